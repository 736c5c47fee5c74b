//! The CLI against the device, with OpenSSL as the judge.

use crate::{soak, unlocked};
use openssl::encrypt::Encrypter;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::rsa::{Padding, Rsa};
use openssl::sha::sha256;
use openssl::sign::{RsaPssSaltlen, Verifier};
use std::fs;
use tinkey_oracle::skip;
use tinkey_vm::{Guest, Key, Store};

const MESSAGE: &[u8] = b"a message\n";

#[test]
fn init_import_sign_and_decrypt_agree_with_openssl() {
    let guest = Guest::options().no_kunit().boot();
    guest.write("message", MESSAGE);
    let new = [("New passphrase:", "in the guest"), ("Repeat", "in the guest")];
    guest.converse("tinkey init --kdf-memory 1", &new).ok();
    guest.converse("tinkey unlock", &[("Passphrase:", "in the guest")]).ok();

    let import_and_sign = |bits: u32| {
        let key = PKey::from_rsa(Rsa::generate(bits).unwrap()).unwrap();
        guest.write(&format!("{bits}.pem"), key.private_key_to_pem_pkcs8().unwrap());
        let script = format!("tinkey import {bits} {bits}.pem; tinkey sign --key {bits} <message");
        let mut signer = openssl::sign::Signer::new(MessageDigest::sha256(), &key).unwrap();
        assert_eq!(
            guest.run(&script).bytes(),
            signer.sign_oneshot_to_vec(MESSAGE).unwrap(),
            "{bits}"
        );
        key
    };
    let [key, ..] = [2048, 1024, 2047, 3072, 4096].map(import_and_sign);

    let signature = guest.run("tinkey sign --key 2048 --padding pss --hash sha384 message").bytes();
    let mut verifier = Verifier::new(MessageDigest::sha384(), &key).unwrap();
    verifier.set_rsa_padding(Padding::PKCS1_PSS).unwrap();
    verifier.set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH).unwrap();
    assert!(verifier.verify_oneshot(&signature, MESSAGE).unwrap());

    for (name, padding, plaintext) in [
        ("oaep", Padding::PKCS1_OAEP, MESSAGE),
        ("pkcs1", Padding::PKCS1, MESSAGE),
        ("none", Padding::NONE, &[7; 256]),
    ] {
        let (mut encrypter, mut ciphertext) = (Encrypter::new(&key).unwrap(), [0; 256]);
        encrypter.set_rsa_padding(padding).unwrap();
        if padding == Padding::PKCS1_OAEP {
            encrypter.set_rsa_oaep_md(MessageDigest::sha256()).unwrap();
        }
        encrypter.encrypt(plaintext, &mut ciphertext).unwrap();
        guest.write(name, ciphertext);
        let decrypt = format!("tinkey decrypt --key 2048 --padding {name} {name}");
        assert_eq!(guest.run(&decrypt).bytes(), plaintext, "{name}");
    }
    guest.run("tinkey decrypt --key 2048 none").fails_with("decryption failed");

    // Three primes: the device raises to d without CRT.
    let generate = "genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:1024 -pkeyopt rsa_keygen_primes:3 -out 3.pem";
    for arguments in [generate, "dgst -sha256 -sign 3.pem -out expected message"] {
        let mut openssl = std::process::Command::new("openssl");
        assert!(openssl
            .args(arguments.split(' '))
            .current_dir(guest.share())
            .status()
            .unwrap()
            .success());
    }
    guest.run("tinkey import 3 3.pem; tinkey sign --key 3 message | cmp - expected").ok();
    guest.finish();
}

/// [`crate::dumps`] generates an RSA-2048 key on every run.
#[test]
fn larger_keys_are_generated() {
    if !soak() {
        return skip("generating RSA-3072 and RSA-4096", "it is slow, so it needs TINKEY_SOAK=1");
    }
    let (guest, store) = unlocked(Guest::options());
    for bits in [3072, 4096] {
        guest.run(&format!("{store} keygen {bits} --type rsa{bits}")).ok();
        generated(&guest, &store, &bits.to_string(), bits);
    }
    guest.finish();
}

/// Unwraps a key that the guest has made, checks it with OpenSSL, and has the guest sign with it.
pub fn generated(guest: &Guest, store: &Store, name: &str, bits: i32) -> Key {
    let key = store.key(name);
    assert!(key.rsa.n().num_bits() == bits && key.rsa.check_key().unwrap());
    assert_eq!(guest.run(&format!("{store} sign --key {name}")).bytes(), key.sign(b""));
    key
}

#[test]
fn each_refusal_names_its_cause() {
    let guest = Guest::options().no_kunit().boot();
    let (store, other) = (Store::create(&guest, "store"), Store::create(&guest, "other"));
    let key = store.import("key", 1024);
    other.import("key", 1024);
    let sign = format!("{store} sign --key key");

    guest.run(&sign).fails_with("the device is locked");
    let wrong = guest.converse(&format!("{store} unlock"), &[("Passphrase:", other.passphrase())]);
    wrong.fails_with("wrong passphrase");
    guest.run(&sign).fails_with("the device is locked");
    guest.run(&format!("setsid -w {store} unlock")).fails_with("no terminal");

    guest.unlock(&store);
    assert_eq!(guest.run(&sign).bytes(), key.sign(b""));
    guest.run(&format!("{other} sign --key key")).fails_with("another vault");

    let sign_with = |file: &[u8]| {
        let name = format!("damaged{}", fastrand::u64(..));
        fs::write(store.dir().join(format!("{name}.key")), file).unwrap();
        guest.run(&format!("{store} sign --key {name}"))
    };
    let mut file = fs::read(store.dir().join("key.key")).unwrap();
    let label = pem::parse(&file).unwrap().tag().to_owned();
    file[200] ^= 1;
    sign_with(&file).fails_with("damaged");
    // With a checksum to match, only the kernel can tell: the nonce, modulus, ciphertext and tag.
    for offset in [24, 100, key.wrapped.len() - 100, key.wrapped.len() - 1] {
        let mut wrapped = key.wrapped.clone();
        wrapped[offset] ^= 1;
        let contents = [&wrapped[..], &sha256(&wrapped)[..8]].concat();
        let file = pem::encode(&pem::Pem::new(&label, contents));
        sign_with(file.as_bytes()).fails_with("fails authentication");
    }

    guest.run(&format!("tinkey lock 2>/dev/null; {sign}")).fails_with("the device is locked");
    guest.run(&format!("busybox rmmod tinkey; {sign}")).fails_with("/dev/tinkey is missing");
    guest.run("load-module").ok();
    guest.unlock(&store);
    assert_eq!(guest.run(&sign).bytes(), key.sign(b""));
    guest.finish();
}

#[test]
fn the_group_may_sign_and_only_root_may_lock_and_unlock() {
    let (guest, store) = unlocked(Guest::options());
    let key = store.import("key", 1024);
    guest.run("cp -r store /tmp/store; chown -R 1234 /tmp/store").ok();
    let user = |groups: &str, command: &str| {
        format!("setpriv --reuid 1234 --regid 1234 {groups} tinkey --store /tmp/store {command}")
    };
    let (outsider, member) = ("--clear-groups", "--groups tinkey");
    let typed = [("Passphrase:", store.passphrase())];

    for command in ["sign --key key", "keygen new --type rsa2048", "lock", "unlock"] {
        guest.run(&user(outsider, command)).fails_with("join the group `tinkey`");
    }
    guest.run(&user(member, "lock")).fails_with("CAP_SYS_ADMIN");
    guest.run("setpriv --bounding-set -sys_admin tinkey lock").fails_with("CAP_SYS_ADMIN");
    assert_eq!(guest.run(&user(member, "sign --key key")).bytes(), key.sign(b""));

    guest.run("tinkey lock").ok();
    guest.converse(&user(member, "unlock"), &typed).fails_with("CAP_SYS_ADMIN");
    guest.run(&user(member, "sign --key key")).fails_with("the device is locked");
    guest.finish();
}
