//! `slot`: lists, adds and removes the ways to open the vault.

use crate::args::slots::{Add, Slot, WayIn};
use crate::credential::Credential;
use crate::passphrase::Source;
use crate::session::Session;
use crate::{files, process, tpm};
use anyhow::{ensure, Context, Result};
use serde_json::{json, Value};
use std::iter;
use std::path::Path;
use tinkey::{Error, Hash, Holder, HolderKind, PublicKey, RecoveryCode, Store, Vault};

/// Far more than any public key has.
const MAX_KEY_FILE_LEN: usize = 64 << 10;
const OLD_COPIES: &str =
    "still opens older copies of the vault, such as backups, which have the same \
                          master key: `tinkey rekey` replaces that";

pub fn slot(session: &Session, command: &Slot) -> Result<()> {
    let store = session.store()?;
    match command {
        Slot::List { json: false } => files::print(table(&store.vault()?)),
        Slot::List { json: true } => files::print(format!("{:#}\n", to_json(&store.vault()?))),
        Slot::Add(args) => add(session, &store, args),
        Slot::Remove { name, way_in } => remove(session, &store, name, way_in),
        Slot::Reset { way_in, new_passphrase_file } => {
            reset(session, &store, way_in, new_passphrase_file.as_deref())
        }
    }
}

fn add(session: &Session, store: &Store, args: &Add) -> Result<()> {
    let (name, vault) = (&args.name, changeable_vault(store)?);
    vault.check_add(name)?;
    let external = args.holder.as_deref().map(|path| external_holder(name, path)).transpose()?;
    let credential = Credential::read(session, &vault, &args.way_in, "Passphrase: ")?;
    let pin_source = Source { file: args.pin_file.as_deref(), option: "--pin-file" };
    let pin = (args.pin || args.pin_file.is_some()).then(|| pin_source.read_new_as("PIN"));
    let pin = pin.transpose()?;
    process::finish_undisturbed();
    credential.warn_of_page_cache(session);
    pin_source.warn_of_page_cache();

    let code = args.recovery.then(RecoveryCode::generate).transpose()?;
    let holder = match (external, &code) {
        (Some(holder), _) => holder,
        (None, Some(code)) => Holder::recovery(name, code)?,
        (None, None) => tpm::enrol(name, &args.pcrs.unwrap_or_default(), tpm::pin_bytes(&pin))?,
    };
    let (kind, master_key) = (holder.kind(), credential.open(&store.vault()?)?);
    // The code goes out first. A slot whose code nobody has would pass for a way in.
    code.iter().try_for_each(|code| files::print(&*code.to_line()))?;
    store.add_slot(&master_key, holder).inspect_err(|_| {
        if code.is_some() {
            files::note("note: do not keep that code unless `tinkey slot list` shows its slot");
        }
    })?;
    files::note(format_args!("Added the {kind} slot {name:?}. Make a new backup."));
    if code.is_some() {
        files::note(
            "The code is shown only this once. Print it, and keep it apart from the backups.",
        );
    }
    Ok(())
}

fn external_holder(name: &str, path: &Path) -> Result<Holder> {
    let key = PublicKey::parse(&files::read(path, MAX_KEY_FILE_LEN)?);
    key.and_then(|key| Holder::external(name, &key)).with_context(|| files::name(path))
}

fn remove(session: &Session, store: &Store, name: &str, way_in: &WayIn) -> Result<()> {
    let vault = changeable_vault(store)?;
    vault.check_remove(name)?;
    ensure!(
        way_in.holders_slot().unwrap_or(Vault::PASSPHRASE_SLOT) != name,
        "a slot cannot remove itself: name another with --slot, which shows that a working way in remains"
    );
    let credential = Credential::read(session, &vault, way_in, "Passphrase: ")?;
    process::finish_undisturbed();
    credential.warn_of_page_cache(session);
    let vault = store.remove_slot(&credential.open(&store.vault()?)?, name)?;
    files::note(format_args!("Removed the slot {name:?}. It {OLD_COPIES}."));
    if !vault.has_passphrase() && vault.holders().all(|holder| holder.kind() == HolderKind::Tpm) {
        files::note(
            "warning: only the TPM opens the vault now, so a change of its PCRs loses every key: add a recovery code",
        );
    }
    Ok(())
}

fn reset(session: &Session, store: &Store, way_in: &WayIn, new_file: Option<&Path>) -> Result<()> {
    let credential = Credential::read(session, &changeable_vault(store)?, way_in, "Passphrase: ")?;
    let new_source = Source { file: new_file, option: "--new-passphrase-file" };
    let new =
        (credential.passphrase().is_none() || new_file.is_some()).then(|| new_source.read_new());
    let new = new.transpose()?;
    process::finish_undisturbed();
    credential.warn_of_page_cache(session);
    new_source.warn_of_page_cache();
    credential.present(|way| store.reset_slots(way, new.as_ref().map(|new| &new[..])))?;
    files::note(format_args!(
        "Only the passphrase opens the vault now. Each former slot {OLD_COPIES}."
    ));
    Ok(())
}

/// Fails now where the change would, so that nobody types a secret in vain.
fn changeable_vault(store: &Store) -> Result<Vault> {
    ensure!(!store.has_unfinished_rekey(), Error::RekeyUnfinished(store.dir().into()));
    Ok(store.vault()?)
}

/// A line for each slot: its name, its kind, and what tells its holder from others.
pub fn table(vault: &Vault) -> String {
    let passphrase = vault.has_passphrase().then(|| {
        let cost = format!("{} MiB for each guess", vault.cost().memory_mib());
        (Vault::PASSPHRASE_SLOT, Vault::PASSPHRASE_SLOT.to_owned(), cost)
    });
    let holders =
        vault.holders().map(|holder| (holder.name(), holder.kind().to_string(), detail(holder)));
    let rows: Vec<_> = passphrase.into_iter().chain(holders).collect();
    let width = rows.iter().map(|(name, ..)| name.chars().count()).max().unwrap_or(0);
    rows.iter()
        .map(|(name, kind, detail)| format!("{name:width$}  {kind:10}  {detail}\n"))
        .collect()
}

fn detail(holder: &Holder) -> String {
    let tpm = (holder.kind() == HolderKind::Tpm).then(|| match tpm::key(holder) {
        Ok(key) => {
            format!("PCRs {}, {} PIN", key.pcrs(), if key.needs_pin() { "with" } else { "no" })
        }
        Err(error) => format!("{error:#}"),
    });
    iter::once(format!("key {:.32}", key_digest(holder))).chain(tpm).collect::<Vec<_>>().join(", ")
}

fn to_json(vault: &Vault) -> Value {
    let passphrase = vault.has_passphrase().then(|| {
        let name = Vault::PASSPHRASE_SLOT;
        json!({"name": name, "kind": name, "kdf_memory": vault.cost().memory_mib()})
    });
    let holders = vault.holders().map(|holder| {
        let mut slot = json!({
            "name": holder.name(),
            "kind": holder.kind().to_string(),
            "public_key": holder.public_key().to_pem(),
            "key_sha256": key_digest(holder),
        });
        if holder.kind() == HolderKind::Tpm {
            let key = tpm::key(holder).ok();
            slot["pcrs"] = key.as_ref().map(|key| key.pcrs().to_string()).into();
            slot["pin"] = key.map(|key| key.needs_pin()).into();
        }
        slot
    });
    passphrase.into_iter().chain(holders).collect()
}

/// What `openssl pkey -pubout -outform DER | sha256sum` prints for the holder's key.
fn key_digest(holder: &Holder) -> String {
    let digest = Hash::Sha256.digest_reader(&holder.public_key().to_der()[..]);
    base16ct::lower::encode_string(&digest.expect("reading from memory cannot fail"))
}
