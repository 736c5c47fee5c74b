//! aws-lc-rs as a peer.

use crate::case::{messages, Case, Keys, Operation, Work, MESSAGE};
use aws_lc_rs::agreement::{self, ParsedPublicKey, UnparsedPublicKey};
use aws_lc_rs::kem::{self, DecapsulationKey};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{OaepPrivateDecryptingKey, PrivateDecryptingKey, OAEP_SHA256_MGF1SHA256};
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, PqdsaKeyPair, RsaKeyPair};
use tinkey::{KeyType, PublicKey};

/// Parses every key once, the peer's too. Gives `None` for a case that it lacks, such as K-163.
pub fn operation(case: Case, keys: &Keys) -> Option<Operation> {
    let (der, random) = (keys.own.private_key_to_pkcs8().unwrap(), SystemRandom::new());
    let ecdsa = |algorithm| -> Operation {
        let key = EcdsaKeyPair::from_pkcs8(algorithm, &der).unwrap();
        Box::new(move || key.sign(&SystemRandom::new(), MESSAGE).unwrap().as_ref().into())
    };
    let derive = |key: agreement::PrivateKey| -> Operation {
        let peer = PublicKey::parse(&keys.peer.public_key_to_der().unwrap()).unwrap();
        let peer = UnparsedPublicKey::new(key.algorithm(), peer.point().unwrap());
        let peer = ParsedPublicKey::try_from(peer).unwrap();
        Box::new(move || {
            agreement::agree(&key, peer.clone(), (), |secret| Ok(secret.into())).unwrap()
        })
    };
    let ml_dsa = |algorithm| -> Operation {
        let key =
            PqdsaKeyPair::from_raw_private_key(algorithm, &keys.own.raw_private_key().unwrap())
                .unwrap();
        let message = messages();
        Box::new(move || {
            let mut output = vec![0; key.algorithm().signature_len()];
            key.sign(&message(), &mut output).unwrap();
            output
        })
    };
    let ml_kem = |algorithm| -> Operation {
        let key = DecapsulationKey::new(algorithm, &keys.own.raw_private_key().unwrap()).unwrap();
        let ciphertext = keys.ciphertext.clone();
        Box::new(move || key.decapsulate(ciphertext[..].into()).unwrap().as_ref().into())
    };
    Some(match (case.work, case.key_type) {
        (Work::Sign, KeyType::Rsa { .. }) => {
            let key = RsaKeyPair::from_pkcs8(&der).unwrap();
            Box::new(move || {
                let mut output = vec![0; key.public_modulus_len()];
                key.sign(&signature::RSA_PKCS1_SHA256, &random, MESSAGE, &mut output).unwrap();
                output
            })
        }
        (Work::Decrypt, KeyType::Rsa { .. }) => {
            let key = PrivateDecryptingKey::from_pkcs8(&der).unwrap();
            let key = OaepPrivateDecryptingKey::new(key).unwrap();
            let (ciphertext, mut output) =
                (keys.ciphertext.clone(), vec![0; key.min_output_size()]);
            Box::new(move || {
                key.decrypt(&OAEP_SHA256_MGF1SHA256, &ciphertext, &mut output, None)
                    .unwrap()
                    .to_vec()
            })
        }
        (Work::Sign, KeyType::P256) => ecdsa(&signature::ECDSA_P256_SHA256_ASN1_SIGNING),
        (Work::Sign, KeyType::P384) => ecdsa(&signature::ECDSA_P384_SHA384_ASN1_SIGNING),
        (Work::Sign, KeyType::P521) => ecdsa(&signature::ECDSA_P521_SHA512_ASN1_SIGNING),
        (Work::Sign, KeyType::Ed25519) => {
            let key = Ed25519KeyPair::from_pkcs8_maybe_unchecked(&der).unwrap();
            Box::new(move || key.sign(MESSAGE).as_ref().into())
        }
        (Work::Derive, KeyType::P256) => derive(
            agreement::PrivateKey::from_private_key_der(&agreement::ECDH_P256, &der).unwrap(),
        ),
        (Work::Derive, KeyType::P521) => derive(
            agreement::PrivateKey::from_private_key_der(&agreement::ECDH_P521, &der).unwrap(),
        ),
        (Work::Derive, KeyType::X25519) => {
            let raw = keys.own.raw_private_key().unwrap();
            derive(agreement::PrivateKey::from_private_key(&agreement::X25519, &raw).unwrap())
        }
        (Work::Sign, KeyType::MlDsa44) => ml_dsa(&signature::ML_DSA_44_SIGNING),
        (Work::Sign, KeyType::MlDsa65) => ml_dsa(&signature::ML_DSA_65_SIGNING),
        (Work::Sign, KeyType::MlDsa87) => ml_dsa(&signature::ML_DSA_87_SIGNING),
        (Work::Decapsulate, KeyType::MlKem768) => ml_kem(&kem::ML_KEM_768),
        (Work::Decapsulate, KeyType::MlKem1024) => ml_kem(&kem::ML_KEM_1024),
        _ => return None,
    })
}
