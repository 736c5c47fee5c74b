//! Slots are added to a copy of the version-1 store, used, forged and removed. OpenSSL is the holder.

use crate::formats::{armour, assert_gives_the_fixtures_results, fixture, fixture_hsm, PASSPHRASE};
use crate::rekey::copy_of;
use crate::slot_format::{contents, ecdh, key_of_code, open, p256};
use crate::support::assert_fails;
use openssl::ec::EcKey;
use openssl::pkey::{PKey, Private};
use std::cell::RefCell;
use std::fs::{self, Permissions};
use std::os::unix::fs::{symlink, PermissionsExt};
use std::thread;
use tempfile::TempDir;
use tinkey::{Error, Holder, MasterKey, PublicKey, RecoveryCode, Store, Vault, WayIn};

fn new_key() -> (PKey<Private>, PublicKey) {
    let key = PKey::from_ec_key(EcKey::generate(&p256()).unwrap()).unwrap();
    let public = PublicKey::parse(&key.public_key_to_der().unwrap()).unwrap();
    (key, public)
}

/// A store with the passphrase and the slot `laptop`.
struct Rig {
    _dir: TempDir,
    store: Store,
    master_key: MasterKey,
    laptop: PKey<Private>,
}

impl Rig {
    fn new() -> Self {
        let ((_dir, store), (laptop, public)) = (copy_of(&fixture()), new_key());
        let master_key = store.vault().unwrap().open(PASSPHRASE).unwrap();
        store.add_slot(&master_key, Holder::external("laptop", &public).unwrap()).unwrap();
        Self { _dir, store, master_key, laptop }
    }

    fn add(&self, name: &str) -> tinkey::Result<Vault> {
        self.store.add_slot(&self.master_key, Holder::external(name, &new_key().1)?)
    }

    fn file(&self) -> Vec<u8> {
        fs::read(self.store.dir().join("vault")).unwrap()
    }
}

#[test]
fn passwd_and_rekey_keep_every_slot_without_its_holder() {
    let (rig, code, (tpm, public)) = (Rig::new(), RecoveryCode::generate().unwrap(), new_key());
    for holder in [Holder::recovery("paper", &code), Holder::tpm("tpm", &public, b"opaque")] {
        rig.store.add_slot(&rig.master_key, holder.unwrap()).unwrap();
    }
    let (old, old_key) = (rig.store.vault().unwrap(), open(&contents(rig.file()), "tpm", &tpm));
    rig.store.change_passphrase(PASSPHRASE, PASSPHRASE, None).unwrap();
    let new = rig.store.rekey(&fixture_hsm(), PASSPHRASE).unwrap();
    assert!(new.holders().eq(old.holders()) && new.holder("tpm").unwrap().data() == b"opaque");
    let paper = key_of_code(&code.to_line());
    for (name, key) in [("laptop", &rig.laptop), ("paper", &paper), ("tpm", &tpm)] {
        assert_ne!(open(&contents(rig.file()), name, key), old_key);
    }
    assert_gives_the_fixtures_results(&rig.store);
    assert_fails!(rig.add("late"), Error::VaultReplaced);
}

#[test]
fn a_holder_never_sees_the_slots_own_point() {
    let (rig, seen) = (Rig::new(), RefCell::new(Vec::new()));
    let ask = |challenge: &PublicKey| {
        seen.borrow_mut().push(challenge.point().unwrap()[1..33].to_vec());
        Ok(ecdh(&rig.laptop, challenge))
    };
    for _ in 0..2 {
        rig.store.vault().unwrap().open_by(WayIn::Holder("laptop", &ask)).unwrap();
    }
    let [first, second] = &seen.take()[..] else { panic!("not one question for each opening") };
    assert!(first != second && contents(rig.file()).windows(32).all(|x| x != first && x != second));
}

#[test]
fn a_trial_tells_the_holder_from_another() {
    let ((key, public), (other, _)) = (new_key(), new_key());
    let holder = Holder::external("laptop", &public).unwrap();
    holder.try_out(&|challenge| Ok(ecdh(&key, challenge))).unwrap();
    assert_fails!(holder.try_out(&|challenge| Ok(ecdh(&other, challenge))), Error::WrongAnswer);
}

#[test]
fn nothing_is_wrapped_for_a_key_that_was_planted_in_the_list() {
    let (rig, (_, planted)) = (Rig::new(), new_key());
    let (store, mut forged) = (&rig.store, contents(rig.file()));
    forged[35 + 88 + 2 + "laptop".len()..][..65].copy_from_slice(planted.point().unwrap());
    fs::write(store.dir().join("vault"), armour("TINKEY VAULT", &forged)).unwrap();
    assert_eq!(store.vault().unwrap().holder("laptop").unwrap().public_key(), planted);

    let ask = |challenge: &PublicKey| Ok(ecdh(&rig.laptop, challenge));
    let way = WayIn::Holder("laptop", &ask);
    assert_fails!(store.vault().unwrap().open_by(way), Error::ForgedSlots);
    assert_fails!(store.rekey(&fixture_hsm(), PASSPHRASE), Error::ForgedSlots);
    assert_fails!(store.change_passphrase(PASSPHRASE, b"new", None), Error::ForgedSlots);
    assert_fails!(store.set_passphrase(&rig.master_key, b"new", None), Error::ForgedSlots);
    assert_fails!(store.remove_slot(&rig.master_key, "passphrase"), Error::ForgedSlots);
    assert_fails!(rig.add("another"), Error::ForgedSlots);
    assert_fails!(store.reset_slots(way, None), Error::EmptyPassphrase);
    assert!(contents(rig.file()) == forged && !store.has_unfinished_rekey());

    store.reset_slots(WayIn::Passphrase(PASSPHRASE), None).unwrap();
    assert_eq!(rig.file(), fs::read(fixture().dir().join("vault")).unwrap());
}

#[test]
fn an_abandoned_rekey_brings_no_removed_slot_back() {
    let rig = Rig::new();
    let (_dir, copy) = copy_of(&rig.store);
    let abandoned = copy.rekey(&fixture_hsm(), PASSPHRASE).unwrap();
    rig.store.remove_slot(&rig.master_key, "laptop").unwrap();
    let successor = rig.store.dir().join("vault.rekey");
    fs::write(&successor, abandoned.to_pem()).unwrap();
    assert_fails!(rig.store.rekey(&fixture_hsm(), PASSPHRASE), Error::SuccessorSlots(_));
    assert_fails!(rig.add("another"), Error::RekeyUnfinished(_));

    // The way out that docs/backup.md gives.
    let reset = copy.reset_slots(WayIn::Passphrase(PASSPHRASE), None).unwrap();
    fs::write(&successor, reset.to_pem()).unwrap();
    assert_eq!(rig.store.rekey(&fixture_hsm(), PASSPHRASE).unwrap().holders().len(), 0);
}

#[test]
fn without_a_passphrase_an_earlier_vault_is_still_no_successor() {
    let rig = Rig::new();
    let ask = |challenge: &PublicKey| Ok(ecdh(&rig.laptop, challenge));
    let way = WayIn::Holder("laptop", &ask);
    assert_fails!(rig.store.rekey_by(&fixture_hsm(), way), Error::RekeyNeedsPassphrase);
    let old = rig.store.remove_slot(&rig.master_key, "passphrase").unwrap();
    assert_fails!(rig.store.remove_slot(&rig.master_key, "laptop"), Error::LastSlot(_));
    let new = rig.store.rekey_by(&fixture_hsm(), way).unwrap();
    fs::write(rig.store.dir().join("vault.rekey"), old.to_pem()).unwrap();
    let hsm = tinkey::Hsm::unprotected(&new.open_by(way).unwrap()).unwrap();
    assert_fails!(rig.store.rekey_by(&hsm, way), Error::ForeignSuccessor(_));
}

#[test]
fn changes_at_once_lose_no_slot_and_stop_at_the_limit() {
    let rig = &Rig::new();
    thread::scope(|scope| {
        for first in [1, 2] {
            scope
                .spawn(move || (first..32).step_by(2).for_each(|n| drop(rig.add(&format!("{n}")))));
        }
    });
    assert_eq!(rig.store.vault().unwrap().holders().len(), Vault::MAX_HOLDERS);
    assert_fails!(rig.add("one more"), Error::SlotsFull(32));
    assert_fails!(Holder::tpm("tpm", &new_key().1, &[0; 4097]), Error::TooLong { .. });
}

#[test]
fn a_vault_that_others_could_replace_is_not_private() {
    let rig = Rig::new();
    let (dir, vault) = (rig.store.dir(), &*rig.store.dir().join("vault"));
    let chmod = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    for (path, shared, private) in
        [(dir, 0o775, 0o755), (dir, 0o1757, 0o700), (vault, 0o660, 0o640)]
    {
        chmod(path, shared);
        assert_fails!(rig.store.private_vault(), Error::ReplaceableVault(_));
        chmod(path, private);
        assert_eq!(rig.store.private_vault().unwrap(), rig.store.vault().unwrap());
    }
    fs::rename(vault, dir.join("elsewhere")).unwrap();
    symlink("elsewhere", vault).unwrap();
    assert_fails!(rig.store.private_vault(), Error::ReplaceableVault(_));
}

#[test]
fn a_recovery_code_is_read_as_people_type_it_but_no_slip_passes() {
    let line = RecoveryCode::generate().unwrap().to_line();
    let text = str::from_utf8(&line).unwrap();
    for typed in [
        text.to_lowercase(),
        text.replace('-', ""),
        text.replace('-', " – "),
        text.replace('-', "\u{a0}\r\n\t"),
        text.replace('0', "O").replace('1', "l"),
    ] {
        assert_eq!(RecoveryCode::parse(typed.as_bytes()).unwrap().to_line(), line);
    }
    for at in (0..line.len()).filter(|&at| line[at].is_ascii_hexdigit()) {
        let with = |part: &str| {
            RecoveryCode::parse([&text[..at], part, &text[at + 1..]].concat().as_bytes())
        };
        assert_fails!(with(if line[at] == b'7' { "8" } else { "7" }), Error::RecoveryCodeTypo);
        for slip in ["", "77", "G", "é", "７"] {
            assert_fails!(with(slip), Error::RecoveryCodeForm);
        }
    }
}
