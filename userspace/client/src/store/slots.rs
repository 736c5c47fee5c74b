//! Changes the slots of a store's vault. The master key stays, and so do the key files.

use super::files::PRIVATE;
use super::layout::{Store, VAULT};
use super::original::Original;
use super::writer::Writer;
use crate::{Error, Holder, KdfCost, MasterKey, Result, Vault, WayIn};
use std::os::unix::fs::MetadataExt;

impl Store {
    /// Reads the vault, and fails if anyone but root and its owner could have put it there.
    ///
    /// A holder's key is public, so anyone can make a vault that this holder opens, with a master key that
    /// they know. A blinded unlock has no passphrase that would show this.
    pub fn private_vault(&self) -> Result<Vault> {
        self.vault()?;
        let path = self.dir.join(VAULT);
        if !path.is_symlink() {
            let file = Original::read(&path)?;
            if file.metadata.mode() & 0o022 == 0 && file.is_in_private(&self.dir)? {
                return Ok(self.own(Vault::from_pem(&file.text)?));
            }
        }
        Err(Error::ReplaceableVault(path))
    }

    /// Puts the master key under a new passphrase, and a new cost if one is given. Key files and other
    /// slots stay as they are. Of two changes at once, the second finds its old passphrase wrong.
    pub fn change_passphrase(&self, old: &[u8], new: &[u8], cost: Option<KdfCost>) -> Result<()> {
        self.change_vault(|vault| vault.with_passphrase(&vault.open(old)?, new, cost)).map(drop)
    }

    /// As [`Store::change_passphrase`], for a caller who has opened the vault by another slot. It adds the
    /// passphrase slot if there is none.
    pub fn set_passphrase(
        &self,
        master_key: &MasterKey,
        new: &[u8],
        cost: Option<KdfCost>,
    ) -> Result<Vault> {
        self.change_vault(|vault| vault.with_passphrase(master_key, new, cost))
    }

    /// Lets `holder` open the vault from now on, and returns the new vault. The holder is not asked.
    pub fn add_slot(&self, master_key: &MasterKey, holder: Holder) -> Result<Vault> {
        self.change_vault(|vault| vault.with_slot(master_key, holder))
    }

    /// Removes a slot, unless it is the last. The slot still opens older copies of the vault, and so yields
    /// the master key until [`Store::rekey`] replaces that.
    pub fn remove_slot(&self, master_key: &MasterKey, name: &str) -> Result<Vault> {
        self.change_vault(|vault| vault.without_slot(master_key, name))
    }

    /// Leaves only a passphrase slot, and works in spite of [`Error::ForgedSlots`]. Unless `way` is the
    /// passphrase, it needs a `new_passphrase`, which gets the default cost.
    pub fn reset_slots(&self, way: WayIn<'_>, new_passphrase: Option<&[u8]>) -> Result<Vault> {
        self.change_vault(|vault| vault.reset(way, new_passphrase))
    }

    /// An unfinished rekey has its own copy of the slots, and would undo the change.
    fn change_vault(&self, change: impl FnOnce(&Vault) -> Result<Vault>) -> Result<Vault> {
        self.vault()?;
        let writer = Writer::impatient(&self.dir)?;
        self.check_no_rekey()?;
        let vault = change(&self.vault()?)?;
        writer.replace(&self.dir.join(VAULT), vault.to_pem(), PRIVATE)?;
        Ok(self.own(vault))
    }
}
