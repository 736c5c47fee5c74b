//! Each parameter set from the command line to the device.

use serde_json::json;
use tinkey_abi::backend;
use tinkey_abi::errno::{ENOKEY, EPFNOSUPPORT, EROFS, EUSERS};
use tinkey_abi::operation::{CHECK, DECAPSULATE, GENERATE, MLDSA_SIGN};
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::lattice::{Lattice, Scheme, MU_LEN};
use tinkey_oracle::master::open;
use tinkey_oracle::skip;
use tinkey_vm::{Guest, LatticeKey, Store};

const USER: &str = "setpriv --reuid 1001 --regid 1001 --groups tinkey";

/// Signs or decapsulates with the key of this `name`, which must be `key`.
fn use_key(guest: &Guest, store: &Store, name: &str, key: &LatticeKey) {
    let wrapped = store.wrapped(name);
    assert!(WrappedKey::parse(&wrapped).unwrap().public.encoding().1 == key.public(), "{name}");
    let (command, file) = key.task();
    guest.write("file", &file);
    let output = guest.run(&format!("{store} {command} --key {name} file")).bytes();
    assert!(key.is_right(&file, &output), "{name}");
}

pub fn generate(guest: &Guest, store: &Store, lattice: Lattice) -> LatticeKey {
    let name = format!("generated-{}", lattice.descriptor().name);
    guest.run(&format!("{store} keygen {name} --type {}", lattice.descriptor().name)).ok();
    let key = LatticeKey::new(lattice, &open(&store.master_key(), &store.wrapped(&name)));
    use_key(guest, store, &name, &key);
    key
}

fn imported(key: &LatticeKey) -> String {
    format!("imported-{}", key.name())
}

pub fn import(guest: &Guest, store: &Store, lattice: Lattice) -> LatticeKey {
    let key = LatticeKey::random(lattice);
    guest.write("key.pem", key.pem());
    guest.run(&format!("{store} import {} key.pem", imported(&key))).ok();
    use_key(guest, store, &imported(&key), &key);
    key
}

/// The operation that a key serves, and an input for it.
fn request(key: &LatticeKey) -> (u32, Vec<u8>) {
    match key.lattice.scheme() {
        Scheme::Dsa(_) => (MLDSA_SIGN, vec![1; MU_LEN]),
        Scheme::Kem(kem) => (DECAPSULATE, vec![1; kem.ciphertext_len()]),
    }
}

/// The error of a request that `who` sends with no client in between.
fn error(
    guest: &Guest,
    who: &str,
    [operation, backend]: [u32; 2],
    fields: [&[u8]; 2],
) -> Option<i32> {
    guest.write("request", json!(fields).to_string());
    let output = guest.run(&format!("{who} tinkey-guest call {operation} {backend} 1 <request"));
    serde_json::from_slice::<Result<Vec<u8>, i32>>(&output.bytes()).unwrap().err()
}

pub fn copker_refuses(guest: &Guest, store: &Store, key: &LatticeKey) {
    skip(format_args!("tsx's refusal of {}", key.name()), "QEMU has no RTM");
    let ((command, file), name) = (key.task(), imported(key));
    guest.write("file", file);
    let on_copker = format!("{store} --backend copker {command} --key {name} file");
    guest.run(&on_copker).fails_with("use the register backend");
    let ((operation, input), algorithm) = (request(key), [Algorithm::from(key.lattice) as u8]);
    let errors = [
        error(guest, "", [operation, backend::COPKER], [&store.wrapped(&name), &input]),
        error(guest, "", [GENERATE, backend::COPKER], [&algorithm, &[]]),
    ];
    assert_eq!(errors, [Some(EPFNOSUPPORT), Some(EROFS)]);
}

/// One user's budget holds the memory of 32 signatures of ML-DSA-87.
pub fn more_callers_than_the_budget_holds_all_finish(
    guest: &Guest,
    store: &Store,
    key: &LatticeKey,
) {
    let (operation, input) = request(key);
    let cases = vec![[store.wrapped(&imported(key)), input, Vec::new()]; 48];
    guest.write("cases", json!(cases).to_string());
    let crowd =
        guest.spawn(&format!("nice -n 19 {USER} tinkey-guest crowd {} {operation}", cases.len()));
    guest
        .run("until grep -qs wait_until_at_most /proc/[0-9]*/task/*/stack; do sleep 0.1; done")
        .ok();
    // Root has a budget of its own.
    use_key(guest, store, &imported(key), key);
    guest.write("stop", "");
    assert!(crowd.wait().ok().parse::<usize>().unwrap() >= cases.len());
}

pub fn policies_hold_and_outlast_a_rekey(guest: &Guest, store: &Store, keys: &[LatticeKey]) {
    for key in keys {
        guest.run(&format!("{store} restrict {} --user 0 --audit", imported(key))).ok();
    }
    let old = store.master_key();
    guest.converse(&format!("{store} rekey"), &[("Passphrase:", store.passphrase())]).ok();
    assert_ne!(store.master_key(), old);

    let tracing = "/sys/kernel/tracing";
    guest
        .run(&format!("mount -t tracefs none {tracing}; echo 1 >{tracing}/events/tinkey/enable"))
        .ok();
    for key in keys {
        let (wrapped, (operation, input)) = (store.wrapped(&imported(key)), request(key));
        assert!(open(&store.master_key(), &wrapped).starts_with(&key.seed));
        use_key(guest, store, &imported(key), key);
        let errors = [
            error(guest, "", [CHECK, backend::REGISTER], [&wrapped, &[]]),
            error(guest, USER, [CHECK, backend::REGISTER], [&wrapped, &[]]),
            error(guest, USER, [operation, backend::REGISTER], [&wrapped, &input]),
        ];
        assert_eq!(errors, [None, Some(EUSERS), Some(EUSERS)]);
    }
    // Each request has one record, be it refused before it takes its memory or not.
    let trace = guest.run(&format!("cat {tracing}/trace")).ok();
    for (action, keys) in [("op=sign ", 3), ("op=decapsulate ", 2)] {
        let count =
            |end| trace.lines().filter(|line| line.contains(action) && line.contains(end)).count();
        assert_eq!(["errno=0", "reason=user"].map(count), [keys; 2], "{trace}");
    }

    guest.run("tinkey lock").ok();
    let (wrapped, (operation, input)) = (store.wrapped(&imported(&keys[0])), request(&keys[0]));
    assert_eq!(error(guest, "", [operation, backend::REGISTER], [&wrapped, &input]), Some(ENOKEY));
}
