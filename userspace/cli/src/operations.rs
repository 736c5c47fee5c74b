//! The commands that use a key: `sign`, `verify` and `decrypt`.

use crate::args::{Decrypt, EncryptionPadding, Message, Output, SignaturePadding};
use crate::files;
use crate::session::Session;
use anyhow::Result;
use std::path::Path;
use tinkey::{Oaep, Padding, Scheme};

/// Far more than any signature or ciphertext has.
const MAX_BLOCK_LEN: usize = 64 << 10;

pub fn sign(session: &Session, message: &Message, output: &Output) -> Result<()> {
    let key = session.key(&message.key)?;
    let hsm = session.hsm()?;
    let signature = hsm.sign_digest(&key, scheme(message), &digest(message)?)?;
    files::write(&output.path, &signature, 0o666)
}

pub fn verify(session: &Session, message: &Message, signature: &Path) -> Result<()> {
    let key = session.key(&message.key)?;
    let signature = files::read(signature, MAX_BLOCK_LEN)?;
    key.public_key().verify_digest(scheme(message), &digest(message)?, &signature)?;
    files::print("Verified OK\n")
}

pub fn decrypt(session: &Session, args: &Decrypt) -> Result<()> {
    let padding = match args.padding {
        EncryptionPadding::Oaep => Padding::Oaep(Oaep::new(args.hash)),
        EncryptionPadding::Pkcs1 => Padding::Pkcs1v15,
        EncryptionPadding::None => Padding::None,
    };
    let key = session.key(&args.key)?;
    let hsm = session.hsm()?;
    let plaintext = hsm.decrypt(&key, &padding, &files::read(&args.file, MAX_BLOCK_LEN)?)?;
    files::write(&args.output.path, &plaintext, 0o600)
}

fn scheme(message: &Message) -> Scheme {
    match message.padding {
        SignaturePadding::Pkcs1 => Scheme::Pkcs1v15(message.hash),
        SignaturePadding::Pss => Scheme::Pss(message.hash),
    }
}

fn digest(message: &Message) -> Result<Vec<u8>> {
    files::with_input(&message.file, |file| message.hash.digest_reader(file))
}
