//! `openssl-signer KEY MESSAGE SIGNATURE` has OpenSSL sign a file over and over: the dumps' control.

use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    let [key, message, signature] = [1, 2, 3].map(|i| env::args().nth(i).expect("three files"));
    let (key, message) = (PKey::private_key_from_pem(&fs::read(key)?)?, fs::read(message)?);
    let sign = || Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(&message);
    fs::write(signature, sign()?)?;
    loop {
        sign()?;
    }
}
