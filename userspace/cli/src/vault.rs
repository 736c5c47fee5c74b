//! The commands that handle the master key: `init`, `unlock`, `lock`, `passwd` and `rekey`.

use crate::flaws::{flaws, Flaw};
use crate::passphrase::{explain, Source};
use crate::session::Session;
use crate::{files, process};
use anyhow::{ensure, Result};
use std::path::Path;
use tinkey::{Device, Error, KdfCost, Store};

pub fn init(session: &Session, cost: Option<KdfCost>) -> Result<()> {
    let store = session.store()?;
    ensure!(store.vault().is_err(), Error::VaultExists(store.dir().into()));
    process::avoid_swap();
    let passphrase = session.passphrase().read_new()?;
    process::finish_undisturbed();
    session.passphrase().warn_of_page_cache();
    store.init(&passphrase, cost.unwrap_or_default())?;
    files::note(format_args!(
        "Created a vault in {}. Back it up: without it and its passphrase, every key is lost.",
        store.dir().display()
    ));
    Ok(())
}

pub fn unlock(session: &Session) -> Result<()> {
    ensure!(
        !session.is_unprotected(),
        "--unprotected has nothing to unlock: it opens the vault anew for each command"
    );
    let device = Device::open()?;
    let store = session.store()?;
    store.vault()?;
    // The unlock reads it again, but nobody should type the passphrase in vain.
    store.revocations()?;
    flaws().iter().filter_map(Flaw::warning).for_each(files::note);
    process::avoid_swap();
    let passphrase = session.passphrase().read("Passphrase: ")?;
    process::finish_undisturbed();
    session.passphrase().warn_of_page_cache();
    // The question may have stood for days, and a rekey may have retired that vault meanwhile.
    device
        .unlock(&store.vault()?.open(&passphrase).map_err(|error| explain(error, &passphrase))?)?;
    files::note("Unlocked.");
    note_unfinished_rekey(&store);
    Ok(())
}

fn note_unfinished_rekey(store: &Store) {
    if store.has_unfinished_rekey() {
        files::note(format_args!("note: {}", Error::RekeyUnfinished(store.dir().into())));
    }
}

pub fn lock() -> Result<()> {
    Device::open()?.lock()?;
    files::note("Locked.");
    Ok(())
}

pub fn passwd(session: &Session, new_file: Option<&Path>, cost: Option<KdfCost>) -> Result<()> {
    let store = session.store()?;
    let vault = store.vault()?;
    let new_source = Source { file: new_file, option: "--new-passphrase-file" };
    process::avoid_swap();
    let old = session.passphrase().read("Current passphrase: ")?;
    if new_file.is_none() {
        // Nobody should type a new passphrase twice in vain.
        process::undisturbed(|| vault.open(&old).map(drop))
            .map_err(|error| explain(error, &old))?;
    }
    let new = new_source.read_new()?;
    process::finish_undisturbed();
    session.passphrase().warn_of_page_cache();
    new_source.warn_of_page_cache();
    store.change_passphrase(&old, &new, cost).map_err(|error| explain(error, &old))?;
    files::note("Changed the passphrase. Copies of the old vault still open with the old one.");
    Ok(())
}

pub fn rekey(session: &Session) -> Result<()> {
    let store = session.store()?;
    let vault = store.vault()?;
    // Nobody should type the passphrase for a device that cannot be opened.
    let device = (!session.is_unprotected()).then(|| session.hsm()).transpose()?;
    let done = if store.has_unfinished_rekey() { "Finished moving" } else { "Moved" };
    files::note(
        "warning: keys of this vault that lie in other stores, such as users' own, will stop working",
    );
    process::avoid_swap();
    let passphrase = session.passphrase().read("Passphrase: ")?;
    process::finish_undisturbed();
    session.passphrase().warn_of_page_cache();
    let open = || vault.open(&passphrase).map_err(|error| explain(error, &passphrase));
    let hsm = device.map_or_else(|| session.hsm_or(open), Ok)?;
    store.rekey(&hsm, &passphrase).map_err(|error| {
        note_unfinished_rekey(&store);
        explain(error, &passphrase)
    })?;
    files::note(format_args!(
        "{done} {} to a new master key. {}\n\
         Restart the servers that use its keys, and make a new backup.\n\
         Key files elsewhere open only with the old vault, {}. Delete it once none is needed.",
        store.dir().display(),
        if session.is_unprotected() {
            "Run `tinkey unlock` to give it to the device."
        } else {
            "The device is unlocked with it."
        },
        store.retired_vault_path(vault.id()).display(),
    ));
    Ok(())
}
