//! Revoked keys, and the file that lists them.

use crate::formats::{fixture, hsm_of, PASSPHRASE, SCHEME};
use crate::policy::{fixture_2, on_each_backend, ECDSA};
use crate::rekey::copy_of;
use crate::support::{assert_fails, assert_refused, number, pkcs1_der, random_parts};
use fastrand::Rng;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use tinkey::{Error, Hsm, Policy, PrivateKey, Refusal, Store};

#[test]
fn revoking_ends_every_copy_at_once_and_across_a_rekey() {
    let (_dir, store) = copy_of(&fixture());
    let (running, old) = (hsm_of(&store), store.key("p256").unwrap());
    let narrow = running.restrict(&old, &Policy::new().with_audit()).unwrap();
    store.insert("copy", &narrow).unwrap();
    running.sign(&old, ECDSA, b"").unwrap();
    store.revoke("copy", None).unwrap();
    for hsm in on_each_backend(&running) {
        for key in [&old, &narrow] {
            assert_refused(hsm.sign(key, ECDSA, b""), Refusal::Revoked);
            assert_refused(hsm.derive(key, key.public_key()), Refusal::Revoked);
        }
        hsm.sign(&store.key("p384").unwrap(), ECDSA, b"").unwrap();
    }
    assert_refused(running.restrict(&old, &Policy::new()), Refusal::Revoked);

    store.rekey(&running, PASSPHRASE).unwrap();
    assert_refused(hsm_of(&store).sign(&store.key("p256").unwrap(), ECDSA, b""), Refusal::Revoked);
}

#[test]
fn a_revoked_key_cannot_be_imported_again() {
    let (_dir, store) = copy_of(&fixture());
    let der = pkcs1_der(&random_parts(&mut Rng::with_seed(6), &[512, 512], &number(65537)));
    let (hsm, private) = (hsm_of(&store), PrivateKey::parse(&der).unwrap());
    let [first, second] = [(); 2].map(|()| hsm.import(&private).unwrap());
    store.insert("first", &first).unwrap();
    store.revoke("first", None).unwrap();
    assert_refused(hsm.sign(&second, SCHEME, b""), Refusal::Revoked);
    assert_refused(hsm.import(&private), Refusal::Revoked);
}

#[test]
fn a_store_without_a_vault_cannot_revoke() {
    let (_dir, store) = copy_of(&fixture());
    fs::remove_file(store.dir().join("vault")).unwrap();
    assert_fails!(store.revoke("p256", None), Error::RevokeElsewhere(_));
}

/// These are from Python's `hashlib.blake2s(bytes([algorithm]) + number, digest_size=16)`.
#[test]
fn fingerprints_are_as_documented() {
    for (name, expected) in [
        ("rsa-crt", "a8e4607ecfcad079190090d3ad1939a0"),
        ("rsa-plain", "c952655aade7a65461eee33ff2f0c3f3"),
        ("p256", "dc4b668bf361acfa9982eb25ba8aada4"),
        ("ed25519", "dc624acb9b7ccf551a92268010b15a9f"),
    ] {
        assert_eq!(fixture().key(name).unwrap().fingerprint().to_string(), expected);
    }
}

fn list_of_two() -> (tempfile::TempDir, Store, String) {
    let (dir, store) = copy_of(&fixture_2());
    store.rename("signer", "a \"näme\" ").unwrap();
    store.revoke("a \"näme\" ", None).unwrap();
    let text = fs::read_to_string(store.dir().join("revoked")).unwrap();
    (dir, store, text)
}

#[test]
fn each_line_is_as_documented() {
    let (_dir, store, text) = list_of_two();
    let key = store.key("withdrawn").unwrap().fingerprint();
    let entry = format!("{key} \"withdrawn\"");
    let mut sha256sum =
        Command::new("sha256sum").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    sha256sum.stdin.take().unwrap().write_all(entry.as_bytes()).unwrap();
    let sum = String::from_utf8(sha256sum.wait_with_output().unwrap().stdout).unwrap();
    assert!(
        text.contains(&format!("{entry} {:.8}\n", sum)) && text.ends_with("\nend 2\n"),
        "{text}"
    );
}

#[test]
fn the_list_reads_the_same_however_an_editor_saves_it() {
    let (_dir, store, text) = list_of_two();
    let clean = store.revocations().unwrap();
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        text.trim().into(),
        text.replace('\n', " \n\n"),
    ];
    for variant in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        fs::write(store.dir().join("revoked"), variant).unwrap();
        assert_eq!(store.revocations().unwrap(), clean);
    }
}

#[test]
fn any_changed_bit_or_lost_part_of_the_list_is_noticed() {
    let (_dir, store, text) = list_of_two();
    let master_key = store.vault().unwrap().open(PASSPHRASE).unwrap();
    let flipped = (0..8 * text.len()).map(|bit| {
        let mut bytes = text.clone().into_bytes();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    });
    let cut = (0..text.len() - 1).map(|len| text.as_bytes()[..len].to_vec());
    let without_a_line = text.split_inclusive('\n').map(|line| text.replace(line, "").into_bytes());
    for damaged in flipped.chain(cut).chain(without_a_line) {
        fs::write(store.dir().join("revoked"), damaged).unwrap();
        assert_fails!(Hsm::unprotected(&master_key), Error::DamagedRevocations { .. });
    }
}

#[test]
fn a_damaged_list_stops_a_running_engine_and_a_rekey_until_it_is_repaired() {
    let (_dir, store, text) = list_of_two();
    let (hsm, key) = (hsm_of(&store), store.key("generated").unwrap());
    let damaged = text.replace("withdrawn", "withdrawm");
    fs::write(store.dir().join("revoked"), &damaged).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    assert_fails!(hsm.check(&key), Error::DamagedRevocations { .. });
    assert_fails!(store.rekey(&hsm, PASSPHRASE), Error::DamagedRevocations { .. });
    assert_fails!(store.revoke("generated", None), Error::DamagedRevocations { .. });

    assert_eq!(store.repair_revocations().unwrap().len(), 2);
    assert_eq!(store.revocations().unwrap().iter().len(), 1);
    assert_eq!(fs::read_to_string(store.dir().join("revoked.damaged")).unwrap(), damaged);
    hsm.check(&key).unwrap();
    // What it has once learnt, it keeps.
    assert_refused(hsm.check(&store.key("withdrawn").unwrap()), Refusal::Revoked);
}
