//! Keys that must be refused. The CLI's transcripts cover the forms of files.

use crate::parsers::{bit_flips, mutate};
use crate::support::{assert_fails, hsm, number, parts, pkcs1_der, prime, random_parts};
use fastrand::Rng;
use openssl::{pkey::PKey, rsa::Rsa, symm::Cipher};
use tinkey::{Error, ImportError, PrivateKey};

#[test]
fn a_key_with_any_wrong_part_is_refused() {
    let mut rng = Rng::with_seed(11);
    for prime_bits in [&[512, 512][..], &[400, 400, 400]] {
        let mut parts = random_parts(&mut rng, prime_bits, &number(65537));
        for index in 0..parts.len() {
            let right = parts[index].to_owned().unwrap();
            for wrong in
                [&right + &number(2), &right + &number(1), number(0), number(1), &right << 2000]
            {
                parts[index] = wrong;
                assert_fails!(
                    PrivateKey::parse(&pkcs1_der(&parts)),
                    Error::Import(ImportError::Inconsistent(_) | ImportError::RsaSize(_))
                );
            }
            parts[index] = right;
        }
        PrivateKey::parse(&pkcs1_der(&parts)).unwrap();
    }
}

#[test]
fn a_composite_factor_fails_the_trial() {
    let (mut rng, e) = (Rng::with_seed(12), number(65537));
    let [a, b, q] = [256, 256, 512].map(|bits| prime(&mut rng, bits, &e));
    let key = PrivateKey::parse(&pkcs1_der(&parts(&[&(&a * &b), &q], &e))).unwrap();
    assert_fails!(hsm().import(&key), Error::Import(ImportError::Inconsistent(_)));
}

#[test]
fn sizes_just_out_of_range_are_refused() {
    let mut rng = Rng::with_seed(13);
    let mut parse = |prime_bits: &[usize]| {
        PrivateKey::parse(&pkcs1_der(&random_parts(&mut rng, prime_bits, &number(65537))))
    };
    assert_fails!(parse(&[512, 511]), Error::Import(ImportError::RsaSize(1023)));
    assert_fails!(parse(&[1024, 1024, 1024, 1025]), Error::Import(ImportError::RsaSize(4097)));
    assert_fails!(PrivateKey::parse(&vec![b'a'; 1 << 21]), Error::Import(ImportError::TooLarge));
}

#[test]
fn a_damaged_file_gives_the_same_key_or_an_error() {
    let (mut rng, hsm) = (Rng::with_seed(14), hsm());
    let der = pkcs1_der(&random_parts(&mut rng, &[512, 512], &number(65537)));
    for changed in bit_flips(&der) {
        assert_fails!(PrivateKey::parse(&changed), Error::Import(_));
    }
    let key = PKey::from_rsa(Rsa::private_key_from_der(&der).unwrap()).unwrap();
    for file in [key.private_key_to_pem_pkcs8().unwrap(), key.private_key_to_pkcs8().unwrap()] {
        for _ in 0..1000 {
            if let Ok(parsed) = PrivateKey::parse(&mutate(&mut rng, &file)) {
                let public = hsm.import(&parsed).unwrap().public_key().to_der();
                assert_eq!(public, key.public_key_to_der().unwrap());
            }
        }
    }
}

fn encrypted_key() -> Vec<u8> {
    let der = pkcs1_der(&random_parts(&mut Rng::with_seed(15), &[512, 512], &number(65537)));
    let key = PKey::from_rsa(Rsa::private_key_from_der(&der).unwrap()).unwrap();
    key.private_key_to_pkcs8_passphrase(Cipher::aes_256_cbc(), b"right").unwrap()
}

/// One wrong passphrase in 256 yields valid CBC padding, and fails only later.
#[test]
fn every_wrong_passphrase_of_an_encrypted_key_is_named_as_such() {
    let file = encrypted_key();
    PrivateKey::parse_with_passphrase(&file, b"right").unwrap();
    assert_fails!(PrivateKey::parse(&file), Error::Import(ImportError::PassphraseNeeded));
    for wrong in (0..1000u16).map(u16::to_le_bytes) {
        assert_fails!(PrivateKey::parse_with_passphrase(&file, &wrong), Error::WrongPassphrase);
    }
}

#[test]
fn an_encrypted_key_of_absurd_cost_is_refused_before_its_passphrase_is_needed() {
    use pkcs8::der::{Decode, Encode};
    use pkcs8::pkcs5::{pbes2::Kdf, EncryptionScheme};

    let file = encrypted_key();
    let mut info = pkcs8::EncryptedPrivateKeyInfoRef::from_der(&file).unwrap();
    let EncryptionScheme::Pbes2(scheme) = &mut info.encryption_algorithm else { panic!() };
    let Kdf::Pbkdf2(kdf) = &mut scheme.kdf else { panic!() };
    kdf.iteration_count = 10_000_001;
    assert_fails!(PrivateKey::parse(&info.to_der().unwrap()), Error::KdfCost(_));
}

#[test]
fn no_parameters_of_scrypt_make_the_import_panic() {
    use pkcs8::der::{Decode, Encode};
    use pkcs8::pkcs5::pbes2::{Kdf, ScryptParams};
    use pkcs8::pkcs5::EncryptionScheme;

    let file = encrypted_key();
    let mut info = pkcs8::EncryptedPrivateKeyInfoRef::from_der(&file).unwrap();
    for number in 0..4 * 3 * 3 {
        let EncryptionScheme::Pbes2(scheme) = &mut info.encryption_algorithm else { panic!() };
        scheme.kdf = Kdf::Scrypt(ScryptParams {
            salt: [7; 8].as_slice().try_into().unwrap(),
            cost_parameter: u64::from(number % 4),
            block_size: number / 4 % 3,
            parallelization: number / 12,
            key_length: None,
        });
        assert!(PrivateKey::parse_with_passphrase(&info.to_der().unwrap(), b"right").is_err());
    }
}
