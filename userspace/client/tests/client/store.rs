//! The store under concurrent writers and hostile names.

use crate::formats::fixture;
use crate::support::assert_fails;
use std::sync::Barrier;
use std::{fs, thread};
use tinkey::{Error, KdfCost, Store};

/// Runs `write` on eight threads at once. Exactly one must succeed: returns which.
fn race<T: Send>(write: impl Fn(u8) -> tinkey::Result<T> + Sync, lost: fn(&Error) -> bool) -> u8 {
    let (start, write) = (&Barrier::new(8), &write);
    let results: Vec<_> = thread::scope(|scope| {
        let run = |index| move || (start.wait(), write(index)).1.map(|_| index);
        let threads: Vec<_> = (0..8).map(|index| scope.spawn(run(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(results.iter().filter(|r| r.as_ref().is_err_and(lost)).count(), 7, "{results:?}");
    results.into_iter().flatten().next().unwrap()
}

#[test]
fn of_concurrent_inits_and_passphrase_changes_one_wins() {
    let dir = tempfile::tempdir().unwrap();
    let (store, cost) = (Store::new(dir.path().join("a/b")), KdfCost::with_memory(1).unwrap());
    let first = race(|index| store.init(&[index], cost), |e| matches!(e, Error::VaultExists(_)));
    let id = store.vault().unwrap().id();
    let change = |index| store.change_passphrase(&[first], &[index, index], None);
    let second = race(change, |error| matches!(error, Error::WrongPassphrase));
    let vault = store.vault().unwrap();
    assert_eq!((vault.open(&[second, second]).unwrap().vault_id(), vault.cost()), (id, cost));
}

#[test]
fn of_concurrent_inserts_under_one_name_one_wins() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::new(dir.path());
    let key = |index| fixture().key(["rsa-crt", "rsa-plain"][usize::from(index) % 2]).unwrap();
    let winner = race(|index| store.insert("k", &key(index)), |e| matches!(e, Error::KeyExists(_)));
    assert_eq!(store.key("k").unwrap(), key(winner));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn names_are_text_and_stay_inside_the_store() {
    let dir = tempfile::tempdir().unwrap();
    let (store, key) = (Store::new(dir.path().join("store")), fixture().key("rsa-crt").unwrap());
    for name in
        ["", ".", "..", "../x", "/tmp/x", "a/b", ".pending", "a\nb", "a\0", &"x".repeat(201)]
    {
        assert_fails!(store.insert(name, &key), Error::KeyName(_));
        assert_fails!(store.key(name), Error::KeyName(_));
        assert_fails!(store.remove(name), Error::KeyName(_));
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);

    let names = ["*.example.org", "007", "a b", "a.key", "vault", &"x".repeat(200), "ключ"];
    names.iter().for_each(|name| store.insert(name, &key).unwrap());
    assert_eq!(store.names().unwrap(), names);
}

#[test]
fn a_key_of_another_vault_is_not_stored() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::new(dir.path());
    store.init(b"passphrase", KdfCost::with_memory(1).unwrap()).unwrap();
    assert_fails!(store.insert("k", &fixture().key("rsa-crt").unwrap()), Error::OtherStore(_));
}
