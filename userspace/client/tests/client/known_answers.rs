//! NIST's and RSA Laboratories' known answers. The data files name the sources.

use crate::support::{hsm, parts, Pair};
use openssl::bn::BigNum;
use openssl::hash::{hash, MessageDigest};
use openssl::{asn1::Asn1Object, sha::sha256};
use tinkey::{Mu, Oaep, Padding, PrivateKey, PublicKey, Scheme};

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

#[test]
fn known_answers() {
    let hsm = hsm();
    let cases: Vec<_> =
        include_str!("../fixtures/known-answers.txt").split("\nkey ").skip(1).collect();
    assert_eq!(cases.len(), 18);
    for case in cases {
        let [p, q, e, kind, hash, message, answer] =
            case.split_whitespace().collect::<Vec<_>>()[..]
        else {
            panic!("malformed case: {case}");
        };
        let [p, q, e] = [p, q, e].map(|hex| BigNum::from_hex_str(hex).unwrap());
        let key = Pair::new(&hsm, &parts(&[&p, &q], &e)).ours;
        let (hash, message, answer) = (|| hash.parse().unwrap(), unhex(message), unhex(answer));
        let decrypt = |padding| hsm.decrypt(&key, &padding, &answer).unwrap().to_vec();
        match kind {
            "pkcs1" => {
                assert_eq!(hsm.sign(&key, Scheme::Pkcs1v15(hash()), &message).unwrap(), answer)
            }
            "pss" => key.public_key().verify(Scheme::Pss(hash()), &message, &answer).unwrap(),
            "oaep" => assert_eq!(decrypt(Padding::Oaep(Oaep::new(hash()))), message),
            "pkcs1-decrypt" => assert_eq!(decrypt(Padding::Pkcs1v15), message),
            _ => panic!("unknown kind: {kind}"),
        }
    }
}

#[test]
fn known_answers_of_ml_dsa_and_ml_kem() {
    let hsm = hsm();
    let lines = include_str!("../fixtures/lattice-answers.txt").lines();
    let cases: Vec<Vec<_>> =
        lines.filter(|line| !line.starts_with('#')).map(|line| line.split(' ').collect()).collect();
    assert_eq!(cases.len(), 31);
    for case in cases {
        let (key_type, name) = (case[1].parse().unwrap(), &case[..3]);
        let import =
            |seed| hsm.import(&PrivateKey::from_seed(key_type, &unhex(seed)).unwrap()).unwrap();
        match (case[0], &case[3..]) {
            ("keygen", &[seed, digest]) => {
                let found = sha256(import(seed).public_key().encoded().unwrap());
                assert_eq!(found[..], unhex(digest), "{name:?}");
            }
            ("decapsulate", &[seed, ciphertext, secret]) => {
                let found = hsm.decapsulate(&import(seed), &unhex(ciphertext)).unwrap();
                assert_eq!(*found, unhex(secret), "{name:?}");
            }
            ("verify", &[key, context, message, signature, ref prehash @ ..]) => {
                let key = PublicKey::from_encoded(key_type, &unhex(key)).unwrap();
                let mu = mu(&key, &unhex(context), &unhex(message), prehash.first().copied());
                assert!(
                    key.verify_digest(Scheme::MlDsa, &mu, &unhex(signature)).is_ok(),
                    "{name:?}"
                );
            }
            _ => panic!("malformed case: {name:?}"),
        }
    }
}

fn mu(key: &PublicKey, context: &[u8], message: &[u8], prehash: Option<&str>) -> [u8; 64] {
    let Some(name) = prehash else {
        let mut mu = Mu::new(key, context).unwrap();
        mu.update(message);
        return mu.finish();
    };
    let function = MessageDigest::from_name(name).unwrap();
    let oid = Asn1Object::from_str(function.type_().short_name().unwrap()).unwrap();
    let oid = [&[6, oid.as_slice().len() as u8], oid.as_slice()].concat();
    Mu::of_digest(key, context, &oid, &hash(function, message).unwrap()).unwrap()
}
