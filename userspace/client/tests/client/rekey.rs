//! A copy of the version-1 store moves to a new master key. The CLI's tests cut that short.

use crate::formats::{armour, assert_gives_the_fixtures_results, derive_in, fixture, fixture_hsm};
use crate::formats::{hsm_of, unwrap_in, vault_bytes_of, PASSPHRASE, SCHEME};
use crate::support::assert_fails;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::{io, thread};
use tempfile::TempDir;
use tinkey::{Error, Hsm, MasterKey, Store};

const ACL: &str = "system.posix_acl_access";

fn copy_of_fixture() -> (TempDir, Store) {
    copy_of(&fixture())
}

pub fn copy_of(store: &Store) -> (TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    for (name, contents) in files(store) {
        fs::write(dir.path().join(name), contents).unwrap();
    }
    let store = Store::new(dir.path());
    (dir, store)
}

fn files(store: &Store) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(store.dir()).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn every_type_of_key_opens_with_the_aes_gcm_siv_crate_and_works() {
    let (_dir, store) = copy_of_fixture();
    let (old, new) = (fixture().vault().unwrap(), store.rekey(&fixture_hsm(), PASSPHRASE).unwrap());
    assert_eq!((&store.vault().unwrap(), new.cost()), (&new, old.cost()));
    assert_ne!(new.id(), old.id());
    for name in fixture().names().unwrap() {
        let (before, after) = (fixture().key(&name).unwrap(), store.key(&name).unwrap());
        assert_eq!((after.vault_id(), after.public_key()), (new.id(), before.public_key()));
        assert_eq!(unwrap_in(&store, &after), unwrap_in(&fixture(), &before), "{name}");
    }
    assert_gives_the_fixtures_results(&store);
    fs::remove_file(store.retired_vault_path(old.id())).unwrap();
    assert!(files(&store).keys().eq(files(&fixture()).keys()));

    let copy = fixture().key("rsa-crt").unwrap();
    assert_fails!(hsm_of(&store).sign(&copy, SCHEME, b""), Error::OtherVault);
    let block = [&[0x0a], &new.id().as_bytes()[..15]].concat().try_into().unwrap();
    assert_eq!(vault_bytes_of(&store)[29..45], derive_in(&fixture(), block));
}

#[test]
fn a_rewrap_takes_the_current_master_key() {
    let (key, other) = (fixture().key("p256").unwrap(), MasterKey::generate().unwrap());
    assert_fails!(fixture_hsm().rewrap(&key, &other, &other), Error::WrongMasterKey);
    let hsm = Hsm::unprotected(&other).unwrap();
    assert_fails!(hsm.rewrap(&key, &other, &other), Error::OtherVault);
    assert_fails!(copy_of_fixture().1.rekey(&hsm, PASSPHRASE), Error::OtherStore(_));
}

/// With a checksum to match, only the tag tells. This key is the last to be read.
#[test]
fn a_forged_key_is_named_and_nothing_changes() {
    let (_dir, store) = copy_of_fixture();
    let (path, key) = (store.key_path("x25519").unwrap(), store.key("x25519").unwrap());
    for offset in [24, 40, 100, key.as_bytes().len() - 1] {
        let mut bytes = key.as_bytes().to_vec();
        bytes[offset] ^= 1;
        fs::write(&path, armour("TINKEY WRAPPED KEY", &bytes)).unwrap();
        let before = files(&store);
        let error = store.rekey(&fixture_hsm(), PASSPHRASE).unwrap_err();
        assert!(matches!(&error, Error::Rekey { path: named, .. } if *named == path), "{error}");
        assert_eq!(files(&store), before);
    }
}

/// Linux's form of `user::rw- user:1234:r-- group::--- mask::r-- other::---`.
fn acl() -> Vec<u8> {
    let entries = [(1u16, 6u16, !0), (2, 4, 1234u32), (4, 0, !0), (16, 4, !0), (32, 0, !0)];
    let bytes = entries.into_iter().flat_map(|(tag, rights, id)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    });
    2u32.to_le_bytes().into_iter().chain(bytes).collect()
}

#[test]
fn access_control_lists_are_neither_lost_nor_gained() {
    let (dir, store) = copy_of_fixture();
    let [shared, plain] = ["p256", "p384"].map(|name| store.key_path(name).unwrap());
    match xattr::set(&shared, ACL, &acl()) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            return tinkey_oracle::skip("ACLs in a rekey", "the temporary directory has none");
        }
        result => result.unwrap(),
    }
    xattr::set(&dir, "system.posix_acl_default", &acl()).unwrap();
    let access = || {
        [&shared, &plain]
            .map(|path| (path.metadata().unwrap().mode(), xattr::get(path, ACL).unwrap()))
    };
    let before = access();
    store.rekey(&fixture_hsm(), PASSPHRASE).unwrap();
    assert_eq!(access(), before);
}

#[test]
fn a_key_that_waited_out_a_rekey_is_not_stored() {
    let (_other_dir, rekeyed) = copy_of_fixture();
    rekeyed.rekey(&fixture_hsm(), PASSPHRASE).unwrap();
    let (dir, store) = copy_of_fixture();
    let lock = File::open(&dir).unwrap();
    lock.lock().unwrap();
    thread::scope(|scope| {
        let insert = scope.spawn(|| store.insert("late", &fixture().key("p256").unwrap()));
        let inode = format!(":{} ", lock.metadata().unwrap().ino());
        let waits = |line: &str| line.contains("->") && line.contains(&inode);
        // Not every kernel lists those who wait.
        for _ in 0..200 {
            if fs::read_to_string("/proc/locks").is_ok_and(|locks| locks.lines().any(waits)) {
                break;
            }
            thread::sleep(std::time::Duration::from_millis(5));
        }
        fs::copy(rekeyed.dir().join("vault"), dir.path().join("vault")).unwrap();
        lock.unlock().unwrap();
        assert_fails!(insert.join().unwrap(), Error::OtherStore(_));
    });
}

#[test]
fn whoever_holds_the_lock_cannot_keep_a_passphrase_in_ram() {
    let (dir, store) = copy_of_fixture();
    let lock = File::open(&dir).unwrap();
    lock.lock().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| assert_fails!(store.rekey(&fixture_hsm(), PASSPHRASE), Error::StoreBusy(_)));
        assert_fails!(store.change_passphrase(PASSPHRASE, b"new", None), Error::StoreBusy(_));
    });
}

#[test]
fn concurrent_writers_leave_every_key_under_the_vault() {
    let (_dir, store) = copy_of_fixture();
    let key = fixture().key("p256").unwrap();
    store.insert("doomed", &key).unwrap();
    let (rekeys, inserted) = thread::scope(|scope| {
        let rekeys = [(); 2].map(|()| scope.spawn(|| store.rekey(&fixture_hsm(), PASSPHRASE)));
        scope.spawn(|| store.remove("doomed").unwrap());
        scope.spawn(|| store.change_passphrase(PASSPHRASE, PASSPHRASE, None).unwrap());
        let inserted = (0..200).take_while(|n| store.insert(&n.to_string(), &key).is_ok()).count();
        (rekeys.map(|rekey| rekey.join().unwrap()), inserted)
    });
    assert!(matches!(
        rekeys,
        [Ok(_), Err(Error::OtherStore(_))] | [Err(Error::OtherStore(_)), Ok(_)]
    ));
    let (names, vault) = (store.names().unwrap(), store.vault().unwrap().id());
    assert_eq!(names.len(), fixture().names().unwrap().len() + inserted);
    assert!(names.iter().all(|name| store.key(name).unwrap().vault_id() == vault));
    assert_gives_the_fixtures_results(&store);
}
