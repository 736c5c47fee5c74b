//! Revokes keys, and keeps the list of them.

use super::files::{remove_if_present, PUBLIC};
use super::layout::{Store, REVOKED};
use super::writer::Writer;
use crate::revocations::Watch;
use crate::{Device, Error, Fingerprint, Result, Revocations};
use std::{fs, thread};

impl Store {
    /// Reads the list of revoked keys.
    pub fn revocations(&self) -> Result<Revocations> {
        Revocations::read(&self.dir.join(REVOKED))
    }

    /// Ends every copy of a key, for good. The key's own file stays.
    ///
    /// The store's list gains the key, and so does that of `device`, which needs `CAP_SYS_ADMIN`.
    /// Without `device`, the module learns of it at the next unlock.
    pub fn revoke(&self, name: &str, device: Option<&Device>) -> Result<()> {
        self.revoke_as(self.key(name)?.fingerprint(), name, device)
    }

    /// As [`Store::revoke`], for a key whose file is not in the store.
    pub fn revoke_fingerprint(&self, key: Fingerprint, device: Option<&Device>) -> Result<()> {
        self.revoke_as(key, "", device)
    }

    fn revoke_as(&self, key: Fingerprint, name: &str, device: Option<&Device>) -> Result<()> {
        // No unlock would ever load a list that has no vault beside it.
        if let Err(Error::VaultMissing(dir)) = self.vault() {
            return Err(Error::RevokeElsewhere(dir));
        }
        let Some(device) = device else { return self.add_to_list(key, name) };
        // The device comes first, because a thief can hold the store's lock or fill its disk.
        device.revoke([key])?;
        self.add_to_list(key, name).map_err(|error| Error::RevokedUntilLock(error.into()))?;
        // Meanwhile a lock may have emptied the device's list, and an unlock have read the old file.
        device.revoke([key])
    }

    fn add_to_list(&self, key: Fingerprint, name: &str) -> Result<()> {
        let writer = Writer::impatient(&self.dir)?;
        let mut list = self.revocations()?;
        list.insert(key, name)?;
        writer.replace(&self.dir.join(REVOKED), list.to_text(), PUBLIC)?;
        thread::sleep(Watch::LEASE);
        Ok(())
    }

    /// Rewrites a damaged list with the entries that are whole, and describes what was wrong. The
    /// damaged file stays as `revoked.damaged`. **A key whose entry was lost must be revoked again.**
    pub fn repair_revocations(&self) -> Result<Vec<String>> {
        let (writer, path) = (Writer::new(&self.dir)?, self.dir.join(REVOKED));
        let (list, faults) = Revocations::salvage(&path)?;
        if !faults.is_empty() {
            let kept = path.with_extension("damaged");
            let keep = remove_if_present(&kept).and_then(|()| fs::hard_link(&path, &kept));
            keep.map_err(Error::io("write", &kept))?;
            writer.replace(&path, list.to_text(), PUBLIC)?;
        }
        Ok(faults)
    }
}
