//! The keys of the store, with OpenSSL as the judge of signatures.

use crate::rig::{ask, blob, listed, read_string, string, Rig, FAILURE, LIST};
use openssl::{bn::BigNum, ecdsa::EcdsaSig, hash::MessageDigest, pkey::PKey, sign::Verifier};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use tinkey::{Key, KeyType, Policy, Use};

fn sign_request(key: &Key, data: &[u8], flags: u32) -> Vec<u8> {
    let blob = blob(&key.public_key().to_openssh().unwrap());
    [vec![13], string(&blob), string(data), flags.to_be_bytes().into()].concat()
}

/// The algorithm's name, and the signature.
fn sign(stream: &mut UnixStream, key: &Key, data: &[u8], flags: u32) -> (String, Vec<u8>) {
    let response = ask(stream, &sign_request(key, data, flags));
    assert_eq!(response[0], 14);
    let fields = &mut &read_string(&mut &response[1..])[..];
    (String::from_utf8(read_string(fields)).unwrap(), read_string(fields))
}

fn verifies(key: &Key, digest: MessageDigest, data: &[u8], signature: &[u8]) -> bool {
    let key = PKey::public_key_from_der(&key.public_key().to_der()).unwrap();
    let mut verifier = Verifier::new(digest, &key).unwrap();
    verifier.verify_oneshot(signature, data).unwrap()
}

#[test]
fn ecdsa_integers_are_minimal() {
    let rig = Rig::new();
    let stream = &mut rig.connect();
    for (key_type, digest) in [
        (KeyType::P256, MessageDigest::sha256()),
        (KeyType::P384, MessageDigest::sha384()),
        (KeyType::P521, MessageDigest::sha512()),
    ] {
        let (key, mut short) = (rig.add(key_type), 0);
        // One signature in 256 has a short integer, and on P-521 most have.
        let cases = (0..20_000u32).map(u32::to_le_bytes).enumerate();
        for (count, data) in cases {
            if count >= if key_type == KeyType::P521 { 300 } else { 1000 } && short > 0 {
                break;
            }
            let (name, signature) = sign(stream, &key, &data, 0);
            assert_eq!(name, format!("ecdsa-sha2-nist{key_type}"));
            let fields = &mut &signature[..];
            let [r, s] = [(); 2].map(|()| {
                let bytes = read_string(fields);
                assert!(matches!(bytes[..], [1..0x80, ..] | [0, 0x80..=0xff, ..]), "{bytes:?}");
                short += usize::from(bytes.len() < key_type.kind().bits().div_ceil(8));
                BigNum::from_slice(&bytes).unwrap()
            });
            let der = EcdsaSig::from_private_components(r, s).unwrap().to_der().unwrap();
            assert!(verifies(&key, digest, &data, &der));
        }
        assert!(short > 0);
    }
}

#[test]
fn rsa_follows_the_flags_and_refuses_sha1() {
    let rig = Rig::new();
    let (stream, key) = (&mut rig.connect(), rig.add(KeyType::Rsa { bits: 2048 }));
    for (flags, expected, digest) in
        [(2, "rsa-sha2-256", MessageDigest::sha256()), (4, "rsa-sha2-512", MessageDigest::sha512())]
    {
        let (name, signature) = sign(stream, &key, b"data", flags);
        assert_eq!(name, expected);
        assert!(verifies(&key, digest, b"data", &signature));
    }
    for flags in [0, 2 | 8] {
        assert_eq!(ask(stream, &sign_request(&key, b"data", flags)), FAILURE);
    }
}

#[test]
fn the_list_follows_the_store() {
    let rig = Rig::new();
    let (stream, key) = (&mut rig.connect(), rig.add(KeyType::Ed25519));
    rig.add(KeyType::X25519);
    std::fs::write(rig.store.key_path("damaged").unwrap(), "").unwrap();
    let list = ask(stream, &LIST);
    assert!(list.starts_with(&[12, 0, 0, 0, 1]) && list.ends_with(&string(b"ed25519")));
    sign(stream, &key, b"", 0);

    rig.store.remove("ed25519").unwrap();
    let successor = rig.add(KeyType::Ed25519);
    assert_eq!(ask(stream, &sign_request(&key, b"", 0)), FAILURE);
    sign(stream, &successor, b"", 0);

    for index in 0..2048 {
        std::fs::write(rig.store.key_path(&index.to_string()).unwrap(), key.to_pem()).unwrap();
    }
    assert_eq!(ask(stream, &LIST), FAILURE);
    sign(stream, &successor, b"", 0);
}

#[test]
fn keys_that_may_not_sign_are_not_offered() {
    let rig = Rig::new();
    let stream = &mut rig.connect();
    let policies = [
        Policy::new().with_uses([Use::Derive]),
        Policy::new().with_not_after(std::time::UNIX_EPOCH),
    ];
    for (name, policy) in ["derives", "expired"].into_iter().zip(policies) {
        let key = rig.hsm.generate_with_policy(KeyType::P256, &policy, None).unwrap();
        rig.store.insert(name, &key).unwrap();
        assert_eq!(ask(stream, &sign_request(&key, b"", 0)), FAILURE);
    }
    rig.add(KeyType::P256);
    assert!(ask(stream, &LIST).starts_with(&[12, 0, 0, 0, 1]));
}

#[test]
fn a_certificate_in_the_store_is_offered_only_with_its_own_key() {
    let rig = Rig::new();
    let (stream, key) = (&mut rig.connect(), rig.add(KeyType::P256));
    std::fs::write(rig.path("p256.pub"), key.public_key().to_openssh().unwrap()).unwrap();
    rig.run("new ca; ssh-keygen -q -s ca -I me p256.pub; cp p256-cert.pub store");
    assert_eq!(listed(stream), [rig.blob("p256"), rig.blob("p256-cert")]);
    rig.run("ssh-add -T p256-cert.pub");

    rig.store.remove("p256").unwrap();
    let (successor, file) = (rig.add(KeyType::P256), rig.run("cat p256-cert.pub"));
    let fits = |key: &Key| tinkey_agent::check_certificate(file.as_bytes(), key.public_key());
    assert!(fits(&key).is_ok() && fits(&successor).is_err());
    for make in ["cp p256-cert.pub", "cp p256.pub", "mkfifo", "touch", "truncate -s 1G"] {
        rig.run(&format!("rm -f store/p256-cert.pub; {make} store/p256-cert.pub"));
        assert_eq!(listed(stream).len(), 1, "{make}");
    }
}

#[test]
fn the_agent_names_its_extensions() {
    let rig = Rig::new();
    let names = [vec![29], string(b"query"), string(b"session-bind@openssh.com")].concat();
    assert_eq!(ask(&mut rig.connect(), &[vec![27], string(b"query")].concat()), names);
}

#[test]
fn bad_requests_fail_and_disturb_nobody() {
    let (rig, mut rng) = (Rig::new(), fastrand::Rng::with_seed(1));
    let mut stalled = rig.connect();
    stalled.write_all(&[0, 0, 0, 9, 13]).unwrap();
    let mut oversized = rig.connect();
    oversized.write_all(&[0xff; 4]).unwrap();
    assert_eq!(oversized.read(&mut [0]).unwrap(), 0);

    let (stream, key) = (&mut rig.connect(), rig.add(KeyType::P256));
    let extension = [vec![27], string(b"session-bind@openssh.com"), vec![0; 9]].concat();
    let smartcard = [vec![20], string(b"library.so"), string(b"PIN")].concat();
    for request in [&extension[..], &smartcard, &[19, 0], &[1], &[]] {
        assert_eq!(ask(stream, request), FAILURE);
    }
    let valid = sign_request(&key, b"data", 0);
    for _ in 0..3000 {
        let mut request = valid.clone();
        request[rng.usize(..valid.len())] = rng.u8(..);
        request[0] = if rng.bool() { 13 } else { rng.u8(..30) };
        request.truncate(rng.usize(..2 * valid.len()));
        assert!(matches!(ask(stream, &request)[0], 5 | 6 | 12 | 14));
    }
    sign(stream, &key, b"data", 0);
}
