//! `selftest` without the device. The tests in the guest cover the rest.

use crate::sandbox::Sandbox;
use openssl::derive::Deriver;
use openssl::hash::MessageDigest;
use openssl::pkey::{Id, PKey};
use openssl::sign::Signer;
use openssl::symm::{encrypt_aead, Cipher};
use serde_json::Value;
use std::fs;
use tinkey_engine::Features;
use tinkey_oracle::openssl4::Openssl4;

const KNOWN_ANSWERS: &str = include_str!("../../src/selftest/known-answers.txt");

/// The type, the key, the signature and the shared secret of each line.
fn known_answers() -> Vec<[&'static str; 4]> {
    let lines = KNOWN_ANSWERS.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| Vec::from_iter(line.split(' ')).try_into().unwrap()).collect()
}

fn check<'a>(report: &'a Value, name: &str) -> (&'a str, &'a str) {
    let checks = report["checks"].as_array().unwrap();
    let check = checks.iter().find(|check| check["name"] == name).expect(name);
    (check["result"].as_str().unwrap(), check["detail"].as_str().unwrap())
}

/// What OpenSSL makes of a secret key, or `None` if `key_type` is that of a private key.
fn answers_of_secret(key_type: &str, key: &[u8]) -> Option<[Vec<u8>; 2]> {
    let (short, long) = (b"tinkey selftest", b"tinkey selftest".repeat(10_000));
    let (gcm, cbc) = match key_type {
        "aes128" => (Cipher::aes_128_gcm(), Cipher::aes_128_cbc()),
        "aes256" => (Cipher::aes_256_gcm(), Cipher::aes_256_cbc()),
        "hmac" => {
            let key = PKey::hmac(key).unwrap();
            let tag = |hash| Signer::new(hash, &key).unwrap().sign_oneshot_to_vec(&long).unwrap();
            return Some([MessageDigest::sha256(), MessageDigest::sha512()].map(tag));
        }
        _ => return None,
    };
    let mut tag = [0; 16];
    let text = encrypt_aead(gcm, key, Some(b"twelve bytes"), short, &long, &mut tag).unwrap();
    let key = PKey::cmac(&cbc, key).unwrap();
    let cmac = Signer::new_without_digest(&key).unwrap().sign_oneshot_to_vec(&long).unwrap();
    Some([openssl::sha::sha256(&[&text[..], &tag].concat()).into(), cmac])
}

/// What OpenSSL 4 makes of a key of ML-DSA, or of one of ML-KEM with its ciphertext.
fn check_with_openssl_4([key_type, fields, secret, rejection]: [&str; 4]) {
    let dir = tempfile::tempdir().unwrap();
    let Some(openssl) = Openssl4::new(key_type, dir.path()) else { return };
    let mut fields = fields.split(':').map(|field| base16ct::lower::decode_vec(field).unwrap());
    fs::write(dir.path().join("key"), fields.next().unwrap()).unwrap();
    let text = String::from_utf8(openssl.run("pkey -in key -noout -text_pub", &[])).unwrap();
    assert!(text.replace('-', "").to_lowercase().starts_with(key_type), "{text}");
    let answers = fields.next().map_or(["-"; 2].map(String::from), |mut ciphertext| {
        [0, 0xff].map(|change| {
            *ciphertext.last_mut().unwrap() ^= change;
            base16ct::lower::encode_string(&openssl.run("pkeyutl -decap -inkey key", &ciphertext))
        })
    });
    assert_eq!(answers, [secret, rejection], "{key_type}");
}

#[test]
fn the_known_answers_are_openssls() {
    assert!(!known_answers().is_empty());
    for line @ [key_type, key, signature, secret] in known_answers() {
        if key_type.starts_with("ml") {
            check_with_openssl_4(line);
            continue;
        }
        let key = base16ct::lower::decode_vec(key).unwrap();
        if let Some(answers) = answers_of_secret(key_type, &key) {
            let answers = answers.map(|bytes| base16ct::lower::encode_string(&bytes));
            assert_eq!(answers, [signature, secret], "{key_type}");
            continue;
        }
        let key = PKey::private_key_from_pkcs8(&key).unwrap();
        let signer = match key.id() {
            Id::RSA => Signer::new(MessageDigest::sha256(), &key).ok(),
            Id::ED25519 => Signer::new_without_digest(&key).ok(),
            _ => None,
        };
        let signed = signer.map(|mut signer| signer.sign_oneshot_to_vec(b"tinkey selftest"));
        let derived = Deriver::new(&key).and_then(|mut deriver| {
            deriver.set_peer(&key)?;
            deriver.derive_to_vec()
        });
        let answers = [signed.map(Result::unwrap), derived.ok()]
            .map(|bytes| bytes.map_or("-".into(), |bytes| base16ct::lower::encode_string(&bytes)));
        assert_eq!(answers, [signature, secret], "{key_type}");
    }
}

#[test]
fn it_checks_each_cpu_path_and_says_why_it_skips_the_rest() {
    let sandbox = Sandbox::new();
    let report: Value = serde_json::from_str(&sandbox.check("tinkey selftest --json")).unwrap();
    for path in Features::ALL {
        let (result, detail) = check(&report, &format!("answers.process.{}", path.name()));
        let due = if path <= tinkey_engine::features() { "passed" } else { "skipped" };
        assert_eq!(result, due, "{detail}");
    }
    for name in ["answers.register.baseline", "slices.baseline", "rate.tsx", "custody.cpus"] {
        assert_eq!(check(&report, name), ("skipped", "--unprotected leaves the device out"));
    }
    assert_eq!(report["failed"], 0);
    assert_eq!(sandbox.check("ls -A"), "pass\n", "it made no store");

    let text = sandbox.check("tinkey selftest custody");
    assert!(text.starts_with("skipped  custody.cpus "), "{text}");
    assert!(text.ends_with("\n0 passed, 3 skipped, 0 failed\n"), "{text}");
    assert_eq!(sandbox.run("tinkey selftest nothing").0, 2);
}

/// Each answer in turn is changed in a copy of the command.
#[test]
fn every_wrong_answer_fails() {
    let sandbox = Sandbox::new();
    sandbox.check("cp \"$(command -v tinkey)\" original");
    let program = fs::read(sandbox.path("original")).unwrap();
    let table = program.windows(64).position(|bytes| *bytes == KNOWN_ANSWERS.as_bytes()[..64]);
    for [key_type, _, signature, secret] in known_answers() {
        for answer in [signature, secret].into_iter().filter(|&answer| answer != "-") {
            let digit = table.unwrap() + KNOWN_ANSWERS.find(answer).unwrap();
            let other = u8::from(answer.starts_with('0'));
            let (status, text) = sandbox.run(&format!(
                "cp original changed; printf {other} | dd of=changed bs=1 seek={digit} conv=notrunc status=none
                ./changed selftest answers --type {key_type}"
            ));
            let line = text.lines().next().unwrap();
            assert!(line.starts_with("FAILED   answers.process.baseline   CPU "), "{text}");
            assert!(line.contains(key_type) && line.ends_with("the answer is wrong"), "{text}");
            assert!(status == 1 && text.ends_with("error: the self-test failed\n"), "{text}");
        }
    }
}
