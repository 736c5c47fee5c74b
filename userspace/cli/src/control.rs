//! The commands that take rights from a key: `restrict` and `revoke`.

use crate::args::Revoke;
use crate::session::Session;
use crate::{files, keys, policy};
use anyhow::{ensure, Result};
use std::io::{self, IsTerminal};
use tinkey::{Device, Error, Policy};

pub fn restrict(session: &Session, name: &str, policy: &Policy) -> Result<()> {
    session.key(name)?;
    // A slip in the year would end the key, and nothing undoes that.
    if policy::has_expired(policy) && io::stdin().is_terminal() {
        files::note(format_args!(
            "That date has passed, so it ends the key {name:?} for good. Type yes to go on."
        ));
        let answer = io::stdin().lines().next().transpose()?;
        ensure!(answer.is_some_and(|answer| answer.trim() == "yes"), "the key is unchanged");
    }
    let key = session.store()?.restrict(&session.hsm()?, name, policy)?;
    files::note(format_args!(
        "Restricted the key {name:?}. Restart the servers that use it.\n\
         Older copies of its file stay as wide as they were, until `tinkey rekey` ends them."
    ));
    keys::warn_if_expired(&key);
    Ok(())
}

pub fn revoke(session: &Session, args: &Revoke) -> Result<()> {
    let store = session.store()?;
    let named = args.name.as_deref().map(|name| session.key(name)).transpose()?;
    let Some(key) = named.map(|key| key.fingerprint()).or(args.fingerprint) else {
        return repair(session);
    };
    let device = match (!session.is_unprotected()).then(Device::open) {
        None | Some(Err(Error::DeviceMissing)) => None,
        Some(opened) => Some(opened?),
    };
    match &args.name {
        Some(name) => store.revoke(name, device.as_ref())?,
        None => store.revoke_fingerprint(key, device.as_ref())?,
    }
    files::note(format_args!("Revoked every copy of the key with the fingerprint {key}."));
    if device.is_none() {
        files::note(
            "note: the device was not told, and learns of this at the next `tinkey unlock`",
        );
    }
    Ok(())
}

fn repair(session: &Session) -> Result<()> {
    let store = session.store()?;
    let faults = store.repair_revocations()?;
    if faults.is_empty() {
        files::note("The list of revoked keys is not damaged.");
        return Ok(());
    }
    files::note(format_args!(
        "Repaired the list, in which {}. Keys that it still holds: {}.\n\
         warning: a key whose line was lost works again after the next unlock: revoke it again. \
         The damaged list, with the keys' names, is {}",
        faults.join(", and "),
        store.revocations()?.iter().len(),
        store.dir().join("revoked.damaged").display(),
    ));
    Ok(())
}
