//! The commands that write a master key or its passphrase: `init`, `passwd` and `rekey`.

use crate::args::slots::WayIn;
use crate::credential::Credential;
use crate::passphrase::{explain, Source};
use crate::session::{note_unfinished_rekey, Session};
use crate::{files, process, slots};
use anyhow::{ensure, Result};
use std::path::Path;
use tinkey::{Error, KdfCost};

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

pub fn passwd(
    session: &Session,
    way_in: &WayIn,
    new_file: Option<&Path>,
    cost: Option<KdfCost>,
) -> Result<()> {
    let store = session.store()?;
    let vault = store.vault()?;
    let new_source = Source { file: new_file, option: "--new-passphrase-file" };
    let credential = Credential::read(session, &vault, way_in, "Current passphrase: ")?;
    if new_file.is_none() && credential.passphrase().is_some() {
        // Nobody should type a new passphrase twice in vain.
        process::undisturbed(|| credential.open(&vault).map(drop))?;
    }
    let new = new_source.read_new()?;
    process::finish_undisturbed();
    credential.warn_of_page_cache(session);
    new_source.warn_of_page_cache();
    match credential.passphrase() {
        Some(old) => {
            store.change_passphrase(old, &new, cost).map_err(|error| explain(error, old))?
        }
        None => store.set_passphrase(&credential.open(&store.vault()?)?, &new, cost).map(drop)?,
    }
    files::note(if vault.has_passphrase() {
        "Changed the passphrase. Copies of the old vault still open with the old one."
    } else {
        "Added the passphrase slot."
    });
    Ok(())
}

pub fn rekey(session: &Session, way_in: &WayIn) -> Result<()> {
    let store = session.store()?;
    let vault = store.vault()?;
    ensure!(
        !vault.has_passphrase() || way_in.holders_slot().is_none(),
        Error::RekeyNeedsPassphrase
    );
    // Nobody should type the passphrase for a device that cannot be opened.
    let device = (!session.is_unprotected()).then(|| session.hsm()).transpose()?;
    let done = if store.has_unfinished_rekey() { "Finished moving" } else { "Moved" };
    files::note(
        "warning: keys of this vault that lie in other stores, such as users' own, will stop working",
    );
    let credential = Credential::read(session, &vault, way_in, "Passphrase: ")?;
    process::finish_undisturbed();
    credential.warn_of_page_cache(session);
    let hsm = device.map_or_else(|| session.hsm_or(|| credential.open(&vault)), Ok)?;
    let new = credential.present(|way| store.rekey_by(&hsm, way));
    let new = new.inspect_err(|_| note_unfinished_rekey(&store))?;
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
    if new.holders().len() > 0 {
        files::note(format_args!(
            "These slots open the new vault. If one should not, remove it and rekey again.\n{}",
            slots::table(&new).trim_end()
        ));
    }
    Ok(())
}
