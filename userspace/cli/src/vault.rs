//! The commands that handle the master key: `init`, `unlock`, `lock` and `passwd`.

use crate::passphrase::{explain, Source};
use crate::session::Session;
use crate::{files, process};
use anyhow::{ensure, Result};
use std::path::Path;
use tinkey::{Device, Error, KdfCost};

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
    let vault = session.store()?.vault()?;
    process::avoid_swap();
    let passphrase = session.passphrase().read("Passphrase: ")?;
    process::finish_undisturbed();
    session.passphrase().warn_of_page_cache();
    device.unlock(&vault.open(&passphrase).map_err(|error| explain(error, &passphrase))?)?;
    files::note("Unlocked.");
    Ok(())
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
        vault.open(&old).map_err(|error| explain(error, &old))?;
    }
    let new = new_source.read_new()?;
    process::finish_undisturbed();
    session.passphrase().warn_of_page_cache();
    new_source.warn_of_page_cache();
    store.change_passphrase(&old, &new, cost).map_err(|error| explain(error, &old))?;
    files::note("Changed the passphrase. Copies of the old vault still open with the old one.");
    Ok(())
}
