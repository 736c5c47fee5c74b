//! The module on CPUs with AVX-512, which Bochs emulates. docs/testing.md describes the tests.

mod debugger;
mod dumps;
mod line;
mod machine;
mod nmis;

use dumps::Landmarks;
use machine::{Machine, TINKEY};
use std::fs;
use std::path::Path;
use tempfile::TempDir;
use tinkey_core::curve::Curve;
use tinkey_oracle::curve::generate;
use tinkey_oracle::{skip, soak};
use tinkey_vm::{Key, Store};

const MESSAGE: &[u8] = b"a message\n";

#[test]
fn results_are_right_under_nmis_and_with_the_baseline() {
    let dir = TempDir::new().unwrap();
    let (store, rsa_keys) = prepare(dir.path());
    let curve_keys = Curve::ALL.map(|curve| {
        let key = generate(curve);
        store.import_pem(curve.descriptor().name, &key.private_key_to_pem_pkcs8().unwrap());
        (curve, key)
    });
    let machine = &unlocked(dir.path(), &store);
    nmis::under_nmis(machine, machine.symbol("tinkey_slice"), || {
        rsa_keys.iter().for_each(|(name, key)| nmis::rsa(machine, name, key));
        curve_keys.iter().for_each(|(curve, key)| nmis::curve(machine, *curve, key));
        if soak() {
            nmis::generation(machine);
        } else {
            skip("RSA key generation with AVX-512", "it is slow in Bochs, and needs TINKEY_SOAK=1");
        }
    });

    let before = machine.log().len();
    machine.run("rmmod tinkey; insmod /tinkey.ko baseline=1").ok();
    machine.unlock(&store);
    let log = machine.log().split_off(before);
    assert!(log.contains("tinkey: self-test passed") && !log.contains("AVX-512"));
    let (name, key) = &rsa_keys[0];
    let signature = machine.run(&format!("{TINKEY} sign --key {name} /message")).bytes();
    assert_eq!(signature, key.sign(MESSAGE));
}

#[test]
fn signing_leaves_nothing_in_ram_or_registers() {
    let dir = TempDir::new().unwrap();
    let (store, rsa_keys) = prepare(dir.path());
    let machine = &unlocked(dir.path(), &store);
    let landmarks = &Landmarks::find(machine);
    for (name, key) in &rsa_keys {
        dumps::check(machine, landmarks, &store, name, key);
    }
}

/// Makes the guest's files: a store with an RSA key of each size, a message, and OpenSSL's signatures.
fn prepare(dir: &Path) -> (Store, [(String, Key); 3]) {
    let root = dir.join("root");
    fs::create_dir(&root).unwrap();
    fs::write(root.join("message"), MESSAGE).unwrap();
    let store = Store::create_at(root.join("store"), dir.join("private"));
    let keys = [2048, 3072, 4096].map(|bits| {
        let name = format!("rsa{bits}");
        let key = store.import(&name, bits);
        fs::write(root.join(format!("{name}.signature")), key.sign(MESSAGE)).unwrap();
        (name, key)
    });
    (store, keys)
}

/// A guest whose module uses AVX-512, and is unlocked.
fn unlocked(dir: &Path, store: &Store) -> Machine {
    let machine = Machine::boot(dir);
    machine.run("insmod /tinkey.ko; insmod /tinkey_hazards.ko").ok();
    assert!(machine.log().contains("tinkey: AVX-512 is in use"), "the module does not use AVX-512");
    machine.unlock(store);
    machine
}
