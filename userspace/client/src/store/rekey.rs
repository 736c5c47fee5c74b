//! Moves a store to a new master key. docs/formats.md has the order of the steps.

use super::layout::{Store, DATA_KEY, SUCCESSOR, VAULT};
use super::original::Original;
use super::writer::Writer;
use crate::{Error, Hsm, Key, MasterKey, Result, Vault, VaultId, WayIn};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

impl Store {
    /// Draws a new master key, has `hsm` wrap every key under it, and replaces the vault. Returns the
    /// new one. The passphrase stays, and so does who may read each file. The old vault stays at
    /// [`Store::retired_vault_path`].
    ///
    /// The device must hold this store's master key, and holds the new one afterwards. That needs
    /// `CAP_SYS_ADMIN`. A [`Key`] that was read before is of no more use: read it again.
    ///
    /// Every key is rewrapped before any file is replaced. If the call ends early after that, the
    /// store [has an unfinished rekey](Store::has_unfinished_rekey), and the next call finishes it,
    /// also on a locked device.
    pub fn rekey(&self, hsm: &Hsm, passphrase: &[u8]) -> Result<Vault> {
        self.rekey_by(hsm, WayIn::Passphrase(passphrase))
    }

    /// As [`Store::rekey`], which also keeps every other slot, without asking its holder. `way` must be the
    /// passphrase if the vault has one. Otherwise its holder is asked twice, once for each vault.
    ///
    /// Whoever can write the vault can put back a list of slots that it once had. So show the user the
    /// [holders](Vault::holders) of the result.
    pub fn rekey_by(&self, hsm: &Hsm, way: WayIn<'_>) -> Result<Vault> {
        self.vault()?;
        let writer = Writer::impatient(&self.dir)?;
        let (vault_path, successor_path) = (self.dir.join(VAULT), self.dir.join(SUCCESSOR));
        let original = Original::read(&vault_path)?;
        self.check_writers(&original)?;
        let (vault, begun) = (self.own(Vault::from_pem(&original.text)?), self.successor()?);
        self.revocations()?;
        let holds_successor = self.check_master_key(hsm, &vault, begun.as_ref())?;
        let current = vault.open_by(way)?;
        let is_begun = begun.is_some();
        let successor = self.own(begun.map_or_else(|| vault.successor(&current, way), Ok)?);
        // Planted here, an earlier vault would bring back a master key that was given up.
        if !successor.succeeds(&current) {
            return Err(Error::ForeignSuccessor(successor_path));
        }
        // One from before a slot was removed has a master key that the slot's holder can get.
        if !successor.has_slots_of(&vault) {
            return Err(Error::SuccessorSlots(successor_path));
        }
        // Also for a vault that was just made: every key is about to depend on its opening.
        let new = successor.open_by(way)?;

        // Also where it is loaded already, to learn now whether the device would refuse the new one.
        // But the device never goes back: it gets the new one only once every key has moved.
        if !holds_successor {
            hsm.load(&current)?;
        }
        writer.clear_stage()?;
        let mut staged = Vec::new();
        for (path, key, original) in self.rewrapped_keys(hsm, &current, &new)? {
            staged.push((writer.stage(&path, &key.to_pem(), &original)?, path));
        }
        let retired = self.retired_vault_path(vault.id());
        staged.push((writer.stage(&retired, &vault.to_pem(), &original)?, retired));

        if !is_begun {
            install(writer.stage(&vault_path, &successor.to_pem(), &original)?, &successor_path)?;
        }
        writer.sync()?;
        staged.into_iter().try_for_each(|(file, path)| install(file, &path))?;
        writer.sync()?;
        hsm.load(&new)?;
        fs::rename(&successor_path, &vault_path).map_err(Error::io("write", &vault_path))?;
        writer.sync()?;
        Ok(successor)
    }

    /// Where a rekey keeps the vault that it replaces. Key files in other directories may need it.
    pub fn retired_vault_path(&self, vault: VaultId) -> PathBuf {
        self.dir.join(format!("{VAULT}.old-{:.8}", vault.to_string()))
    }

    fn successor(&self) -> Result<Option<Vault>> {
        if !self.has_unfinished_rekey() {
            return Ok(None);
        }
        let path = self.dir.join(SUCCESSOR);
        Vault::from_pem(Original::read(&path)?.text).map(Some).map_err(in_file(&path))
    }

    /// Whoever can write to the directory could pass off an older state, or another machine's, as
    /// this store's.
    fn check_writers(&self, vault: &Original) -> Result<()> {
        let is_private = vault.is_in_private(&self.dir)?;
        is_private.then_some(()).ok_or_else(|| Error::SharedStore(self.dir.clone()))
    }

    /// Whether `hsm` holds the successor already. A rekey never takes the device from another store,
    /// and unlocks it only to finish.
    fn check_master_key(
        &self,
        hsm: &Hsm,
        vault: &Vault,
        successor: Option<&Vault>,
    ) -> Result<bool> {
        match hsm.vault_id() {
            Ok(id) if id == vault.id() => Ok(false),
            Ok(id) if Some(id) == successor.map(Vault::id) => Ok(true),
            Ok(_) => Err(Error::OtherStore(self.dir.clone())),
            Err(Error::Locked) if successor.is_some() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Each key file that is not under `new` yet, and what is to replace it.
    fn rewrapped_keys(
        &self,
        hsm: &Hsm,
        current: &MasterKey,
        new: &MasterKey,
    ) -> Result<Vec<(PathBuf, Key, Original)>> {
        let (names, mut keys) = (self.names()?, Vec::new());
        let data_key = Some(self.dir.join(DATA_KEY)).filter(|path| path.symlink_metadata().is_ok());
        for path in names.iter().map(|name| self.key_path(name)).chain(data_key.map(Ok)) {
            let path = path?;
            if self.is_alias(&path, &names) {
                continue;
            }
            let original = Original::read(&path)?;
            let key = Key::from_pem(&original.text).map_err(in_file(&path))?;
            if key.vault_id() == current.vault_id() {
                let key = hsm.rewrap(&key, current, new).map_err(in_file(&path))?;
                keys.push((path, key, original));
            } else if key.vault_id() != new.vault_id() {
                return Err(Error::ForeignKey(path));
            }
        }
        Ok(keys)
    }

    /// Whether `path` is a symbolic link to another key of this store, and so moves with that.
    fn is_alias(&self, path: &Path, names: &[String]) -> bool {
        let is_key = |target: PathBuf| {
            let name = target.file_stem()?.to_str()?.to_owned();
            let is_here = target.parent()? == self.dir.canonicalize().ok()?;
            Some(is_here && target.extension()? == "key" && names.binary_search(&name).is_ok())
        };
        path.is_symlink() && path.canonicalize().ok().and_then(is_key) == Some(true)
    }
}

/// Names the file in an error that is about its contents.
#[expect(clippy::wildcard_enum_match_arm, reason = "any other error is passed on unchanged")]
fn in_file(path: &Path) -> impl Fn(Error) -> Error + '_ {
    move |error| match error {
        Error::DamagedKey(_) | Error::DamagedVault(_) | Error::Utf16 | Error::Unsupported(_) => {
            Error::Rekey { path: path.into(), source: Box::new(error) }
        }
        other => other,
    }
}

fn install(staged: TempPath, path: &Path) -> Result<()> {
    staged.persist(path).map_err(|failure| Error::io("write", path)(failure.error))
}
