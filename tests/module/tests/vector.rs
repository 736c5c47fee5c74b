//! Derives the module's self-test vector with OpenSSL and `aes-gcm-siv`, and none of tinkey's code.
//!
//! `TINKEY_WRITE_VECTOR=1` writes the files in place of comparing them.

use aes_gcm_siv::aead::{Aead, KeyInit, Payload};
use aes_gcm_siv::Aes256GcmSiv;
use openssl::bn::BigNumRef;
use openssl::rsa::{Padding, Rsa};
use openssl::sha::{sha256, sha512};
use openssl::symm::{encrypt, Cipher};
use std::{env, fs, path::Path};

fn little_endian(number: Option<&BigNumRef>) -> Vec<u8> {
    number.unwrap().to_vec_padded(128).unwrap().into_iter().rev().collect()
}

#[test]
fn the_self_test_vector_comes_from_independent_code() {
    let master_key = sha256(b"tinkey's public self-test key");
    let block = |label: u8| {
        let block = u128::from(label).to_le_bytes();
        encrypt(Cipher::aes_256_ecb(), &master_key, None, &block).unwrap()[..16].to_vec()
    };
    let (vault, wrapping_key) = (block(1), [block(2), block(3)].concat());

    let rsa = Rsa::private_key_from_pem(include_bytes!("self-test-key.pem")).unwrap();
    let public = [&256_u16.to_le_bytes()[..], &rsa.n().to_vec(), &rsa.e().to_vec()].concat();
    let private =
        [rsa.p(), rsa.q(), rsa.dmp1(), rsa.dmq1(), rsa.iqmp()].map(little_endian).concat();
    let nonce = b"tinkey nonce";
    let public_len = u16::try_from(public.len()).unwrap().to_le_bytes();
    let header = [&b"tinkey\x01\x01"[..], &vault, nonce, &public_len, &public].concat();
    let encrypted = Aes256GcmSiv::new_from_slice(&wrapping_key)
        .unwrap()
        .encrypt(nonce.into(), Payload { msg: &private, aad: &header })
        .unwrap();

    let mut input: Vec<u8> = (0..4).flat_map(|part| sha512(&[part])).collect();
    input[0] = 0x7f;
    let mut output = vec![0; 256];
    rsa.private_decrypt(&input, &mut output, Padding::NONE).unwrap();

    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../rust/module/vector");
    for (name, bytes) in [
        ("master-key.bin", master_key.to_vec()),
        ("vault.bin", vault),
        ("wrapped-key.bin", [header, encrypted].concat()),
        ("input.bin", input),
        ("output.bin", output),
    ] {
        if env::var_os("TINKEY_WRITE_VECTOR").is_some() {
            fs::write(directory.join(name), &bytes).unwrap();
        }
        assert_eq!(fs::read(directory.join(name)).unwrap(), bytes, "{name}");
    }
}
