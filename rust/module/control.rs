// SPDX-License-Identifier: MIT OR GPL-2.0

//! Serves the ioctls that change the device's state: the two kinds of unlock, lock and revoke.

use crate::arguments::{read, read_secret, require, require_admin, require_version, user, write};
use crate::audit::Event;
use crate::revoked::Sorted;
use crate::service::Service;
use crate::watch::Watch;
use crate::wipe::{StackWiped, Wiped};
use crate::{blinded, fresh, session};
use kernel::prelude::*;
use tinkey_abi as abi;
use tinkey_core::key::Fingerprint;

pub(crate) fn unlock(service: &Service, address: u64) -> Result {
    let revoked = abi::Revocations { version: abi::VERSION, ..Default::default() };
    audited(service, "unlock", || {
        load(service, abi::UnlockStore { unlock: read(address)?, revoked })
    })
}

pub(crate) fn unlock_store(service: &Service, address: u64) -> Result {
    audited(service, "unlock", || load(service, read(address)?))
}

fn load(service: &Service, abi::UnlockStore { unlock, revoked }: abi::UnlockStore) -> Result {
    require_version(unlock.version)?;
    require(unlock.reserved == 0, EINVAL)?;
    let revoked = read_list(revoked)?;
    fresh::await_generator()?;

    let _stack = StackWiped::new()?;
    let mut key = KBox::new([0; 32], GFP_KERNEL)?;
    let mut key = Wiped::new(&mut *key);
    read_secret(unlock.master_key, &mut key)?;
    let key = key.first_chunk().ok_or(EINVAL)?;
    // This is held to the end, so that no lock can empty the list before the key is loaded.
    let mut list = service.revoked().edit();
    list.add(&revoked)?;
    service.custodian().keeper().unlock(key, unlock.vault, session::check_master_key)?;
    Watch::wake();
    Ok(())
}

pub(crate) fn challenge(service: &Service, address: u64) -> Result {
    audited(service, "challenge", || {
        let asked: abi::Challenge = read(address)?;
        require_version(asked.version)?;
        require((1..=abi::MAX_CHALLENGE_SECONDS).contains(&asked.seconds), EINVAL)?;
        require(asked.x == [0; 32], EINVAL)?;
        fresh::await_generator()?;

        let _stack = StackWiped::new()?;
        let x = blinded::challenge(service.custodian(), &asked.slot, asked.seconds)?;
        Watch::wake();
        write(address, abi::Challenge { x, ..asked })
    })
}

pub(crate) fn answer(service: &Service, address: u64) -> Result {
    audited(service, "unlock", || {
        let abi::Answer { version, reserved, slot, point, revoked } = read(address)?;
        require_version(version)?;
        require(reserved == 0, EINVAL)?;
        let revoked = read_list(revoked)?;

        let _stack = StackWiped::new()?;
        // As for the other kind of unlock, this is held to the end.
        let mut list = service.revoked().edit();
        blinded::answer(service.custodian(), &slot, &point, || list.add(&revoked))?;
        Watch::wake();
        Ok(())
    })
}

/// The list is emptied only once the key is gone. A request that then finds its key missing from the
/// list has joined a tenure that is over, or one whose unlock has filled the list again.
pub(crate) fn lock(service: &Service) -> Result {
    audited(service, "lock", || {
        let mut list = service.revoked().edit();
        service.custodian().keeper().lock();
        list.clear();
        Ok(())
    })
}

pub(crate) fn revoke(service: &Service, address: u64) -> Result {
    let enter = |key, outcome| service.ledger().enter(Event { action: "revoke", key, outcome });
    let keys = require_admin().and_then(|()| read_list(read(address)?));
    let mut keys = keys.inspect_err(|&error| enter(None, Err(error)))?;
    let mut list = service.revoked().edit();
    list.keep_new(&mut keys);
    let outcome = list.add(&keys);
    // A record may have to wait, and a lock must not.
    drop(list);
    keys.iter().for_each(|key| enter(Some(key), outcome));
    outcome
}

fn read_list(list: abi::Revocations) -> Result<Sorted> {
    require_version(list.version)?;
    require(list.reserved == 0, EINVAL)?;
    let count = list.count as usize;
    let mut reader = user(list.fingerprints, count * size_of::<Fingerprint>()).reader();
    Sorted::collect(count, || reader.read())
}

/// Does `work` for an administrator, and records the attempt, whoever made it.
fn audited(service: &Service, action: &'static str, work: impl FnOnce() -> Result) -> Result {
    let outcome = require_admin().and_then(|()| work());
    service.ledger().enter(Event { action, key: None, outcome });
    outcome
}
