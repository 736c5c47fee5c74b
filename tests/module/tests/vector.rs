//! Derives the module's self-test vector with OpenSSL and `aes-gcm-siv`, and none of tinkey's code.
//!
//! `TINKEY_WRITE_VECTOR=1` writes the files in place of comparing them.

use aes_gcm_siv::aead::{Aead, KeyInit, Payload};
use aes_gcm_siv::Aes256GcmSiv;
use openssl::bn::{BigNum, BigNumContext, BigNumRef};
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcKey, EcPoint, PointConversionForm};
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::rsa::{Padding, Rsa};
use openssl::sha::{sha256, sha512};
use openssl::sign::Signer;
use openssl::symm::{encrypt, Cipher};
use std::{env, fs, path::Path};
use tinkey_abi::operation::{DERIVE, EDDSA_SIGN, IMPORT};

fn little_endian(number: Option<&BigNumRef>) -> Vec<u8> {
    number.unwrap().to_vec_padded(128).unwrap().into_iter().rev().collect()
}

/// A key on the curve with this algorithm byte, with its public and its private part.
fn curve_key(algorithm: u8, seed: u8) -> (PKey<Private>, Vec<u8>, [u8; 64]) {
    let mut private = sha512(&[algorithm, seed]);
    let (name, len) = match algorithm {
        3 => (Nid::X9_62_PRIME256V1, 32),
        4 => (Nid::SECP384R1, 48),
        7 => (Nid::SECT163K1, 20),
        _ => {
            private[32..].fill(0);
            let id = if algorithm == 5 { Id::ED25519 } else { Id::X25519 };
            let key = PKey::private_key_from_raw_bytes(&private[..32], id).unwrap();
            let public = key.raw_public_key().unwrap();
            return (key, public, private);
        }
    };
    private[len..].fill(0);
    let scalar = BigNum::from_slice(&private.into_iter().rev().collect::<Vec<_>>()).unwrap();
    let (group, context) =
        (EcGroup::from_curve_name(name).unwrap(), &mut BigNumContext::new().unwrap());
    let mut point = EcPoint::new(&group).unwrap();
    point.mul_generator2(&group, &scalar, context).unwrap();
    let key = EcKey::from_private_components(&group, &scalar, &point).unwrap();
    let public = point.to_bytes(&group, PointConversionForm::UNCOMPRESSED, context).unwrap();
    (key.try_into().unwrap(), public, private)
}

/// For each curve an import, and a signature or a shared secret.
fn curves(wrap: impl Fn(u8, &[u8], &[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut records = Vec::new();
    let mut record = |operation: u32, fields: [&[u8]; 3]| {
        records.push(operation as u8);
        for field in fields {
            records.push(field.len().try_into().unwrap());
            records.extend(field);
        }
    };
    for algorithm in 3..=7 {
        let (key, public, private) = curve_key(algorithm, 0);
        let (peer, input, _) = curve_key(algorithm, 1);
        record(IMPORT, [&[&[algorithm], &public[..]].concat(), &private, &[]]);
        let (operation, answer) = if key.id() == Id::ED25519 {
            (EDDSA_SIGN, Signer::new_without_digest(&key).unwrap().sign_oneshot_to_vec(&input))
        } else {
            let mut deriver = Deriver::new(&key).unwrap();
            deriver.set_peer(&peer).unwrap();
            (DERIVE, deriver.derive_to_vec())
        };
        record(operation, [&wrap(algorithm, &public, &private), &input, &answer.unwrap()]);
    }
    records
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
    let wrap = |algorithm: u8, public: &[u8], private: &[u8]| {
        let nonce = b"tinkey nonce";
        let public_len = u16::try_from(public.len()).unwrap().to_le_bytes();
        let header =
            [&b"tinkey\x01"[..], &[algorithm], &vault, nonce, &public_len, public].concat();
        let encrypted = Aes256GcmSiv::new_from_slice(&wrapping_key)
            .unwrap()
            .encrypt(nonce.into(), Payload { msg: private, aad: &header })
            .unwrap();
        [header, encrypted].concat()
    };

    let mut input: Vec<u8> = (0..4).flat_map(|part| sha512(&[part])).collect();
    input[0] = 0x7f;
    let mut output = vec![0; 256];
    rsa.private_decrypt(&input, &mut output, Padding::NONE).unwrap();

    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../rust/module/vector");
    for (name, bytes) in [
        ("master-key.bin", master_key.to_vec()),
        ("vault.bin", vault.clone()),
        ("wrapped-key.bin", wrap(1, &public, &private)),
        ("input.bin", input),
        ("output.bin", output),
        ("curves.bin", curves(wrap)),
    ] {
        if env::var_os("TINKEY_WRITE_VECTOR").is_some() {
            fs::write(directory.join(name), &bytes).unwrap();
        }
        assert_eq!(fs::read(directory.join(name)).unwrap(), bytes, "{name}");
    }
}
