//! NIST's and RSA Laboratories' known answers. The data file names the sources.

use crate::support::{hsm, parts, Pair};
use openssl::bn::BigNum;
use tinkey::{Oaep, Padding, Scheme};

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
