//! Changes a key that is in the store: its policy, or its name.

use super::files::remove_if_present;
use super::original::Original;
use super::Store;
use crate::{Error, Hsm, Key, Policy, Result};
use std::fs;
use std::io::ErrorKind;

impl Store {
    /// Has `hsm` narrow a key's policy, as [`Hsm::restrict`] does, and replaces its file. Who may read
    /// the file stays the same. **Other copies of the file stay as wide as they were.**
    pub fn restrict(&self, hsm: &Hsm, name: &str, policy: &Policy) -> Result<Key> {
        self.key(name)?;
        let (path, writer) = (self.key_path(name)?, self.writer()?);
        self.check_no_rekey()?;
        if path.is_symlink() {
            return Err(Error::KeyIsLink(path));
        }
        let original = Original::read(&path)?;
        let key = hsm.restrict(&Key::from_pem(&original.text)?, policy)?;
        writer.clear_stage()?;
        let staged = writer.stage(&path, &key.to_pem(), &original)?;
        staged.persist(&path).map_err(|failure| Error::io("write", &path)(failure.error))?;
        writer.sync().map(|()| key)
    }

    /// Gives a key, its certificates and its ID another name, which must be free. A crash may leave
    /// the key under both names, but never under neither.
    pub fn rename(&self, old: &str, new: &str) -> Result<()> {
        let (from, to) = (self.key_path(old)?, self.key_path(new)?);
        self.check_exists(old)?;
        let writer = self.writer()?;
        self.check_exists(old)?;
        if to.symlink_metadata().is_ok() {
            return Err(Error::KeyExists(new.into()));
        }
        // A side file that a key of that name left behind is not this key's.
        for stale in self.side_files(new)? {
            remove_if_present(&stale).map_err(Error::io("delete", &stale))?;
        }
        fs::hard_link(&from, &to).map_err(Error::io("write", &to))?;
        for (from, to) in self.side_files(old)?.iter().zip(self.side_files(new)?) {
            match fs::hard_link(from, &to) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    self.delete(&writer, new)?;
                    return Err(Error::io("write", &to)(error));
                }
                _ => {}
            }
        }
        writer.sync()?;
        self.delete(&writer, old)
    }
}
