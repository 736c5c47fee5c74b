//! Derives the self-test's cases for secret keys from OpenSSL's answers, and checks that
//! `rust/module/vector` holds them. With `TINKEY_WRITE_VECTOR=1` the test writes the file first.

use openssl::sha::sha512;
use std::{env, fs, path::Path};
use tinkey_abi::operation::IMPORT;
use tinkey_core::secret::Secret;
use tinkey_oracle::master::{forge, vault_of};
use tinkey_oracle::secret::{algorithm, every_operation, gcm, public_part, Case};

const MASTER_KEY: &[u8; 32] = include_bytes!("../../../rust/module/vector/master-key.bin");

fn wrap(secret: Secret, key: &[u8]) -> Vec<u8> {
    let (public, mut private) = (public_part(secret, key), key.to_vec());
    private.resize(key.len().next_multiple_of(64), 0);
    let (start, len) = ([1, algorithm(secret)], (public.len() as u16).to_le_bytes());
    let room = vec![0; private.len() + 16];
    let fields: [&[u8]; 7] =
        [b"tinkey", &start, &vault_of(MASTER_KEY), b"tinkey nonce", &len, &public, &room];
    forge(MASTER_KEY, &fields.concat(), &private)
}

/// One case, in the form that `rust/module/vector.rs` reads.
fn encode(key: &[u8], Case { operation, input, answer }: Case) -> Vec<u8> {
    let field = |bytes: &[u8]| [&u16::try_from(bytes.len()).unwrap().to_le_bytes(), bytes].concat();
    [vec![u8::try_from(operation).unwrap()], field(key), field(&input), field(&answer)].concat()
}

#[test]
fn the_cases_for_secret_keys_come_from_independent_code() {
    let random: Vec<_> = (0..3).flat_map(|part| sha512(&[b's', part])).collect();
    let mut bytes = Vec::new();
    // The HMAC key is longer than a block of SHA-256, and fills both tiles of one of SHA-512.
    for (secret, len) in [(Secret::Aes128, 16), (Secret::Aes256, 32), (Secret::Hmac, 100)] {
        let (key, text) = (&random[..len], &random[100..148]);
        let claim = [vec![algorithm(secret)], public_part(secret, key)].concat();
        bytes.extend(encode(&claim, Case { operation: IMPORT, input: key.into(), answer: vec![] }));
        // The two sizes of AES differ only in their round keys. This text fills a group of blocks.
        let mut cases = every_operation(secret, key, text);
        if secret == Secret::Aes128 {
            cases.retain(|case| case.operation == tinkey_abi::operation::UNWRAP);
            cases.extend(gcm(key, [&text[..12], &[], &random], 16).into_iter().take(1));
        }
        bytes.extend(cases.into_iter().flat_map(|case| encode(&wrap(secret, key), case)));
    }

    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../rust/module/vector/secrets.bin");
    if env::var_os("TINKEY_WRITE_VECTOR").is_some() {
        fs::write(&file, &bytes).unwrap();
    }
    let is_current = fs::read(file).unwrap() == bytes;
    assert!(is_current, "secrets.bin is out of date: run this test with TINKEY_WRITE_VECTOR=1");
}
