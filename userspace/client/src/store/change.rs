//! The changes that a store's user can ask for. Each takes its own turn to write.

use super::edit::Edit;
use super::files::PUBLIC;
use super::layout::{Store, VAULT};
use super::writer::Writer;
use crate::record::Record;
use crate::{Certificate, Error, Hsm, KdfCost, Key, MasterKey, Policy, Result, Vault};

impl Store {
    /// Creates the vault, with a new master key.
    pub fn init(&self, passphrase: &[u8], cost: KdfCost) -> Result<Vault> {
        let vault = Vault::new(&MasterKey::generate()?, passphrase, cost)?;
        self.create_dir()?;
        let exists = Error::VaultExists(self.dir.clone());
        Writer::impatient(&self.dir)?.create(&self.dir.join(VAULT), &vault.to_pem(), exists)?;
        Ok(self.own(vault))
    }

    /// Gives both halves of a key another `CKA_ID`.
    pub fn set_pkcs11_id(&self, name: &str, id: &[u8]) -> Result<()> {
        self.edit()?.set_id(name, id)
    }

    /// Attaches certificates to a key, in place of any that it has. One must be the key's own. They
    /// are stored in the order of [`Certificate::chain`].
    pub fn set_certificates(&self, name: &str, certificates: &[Certificate]) -> Result<()> {
        self.key(name)?;
        let edit = self.edit()?;
        edit.set_chain(name, &self.key(name)?, certificates)
    }

    /// Keeps an OpenSSH certificate for the agent to offer, in the file `NAME-cert.pub`. The agent checks
    /// that it is the key's.
    pub fn set_ssh_certificate(&self, name: &str, file: &[u8]) -> Result<()> {
        self.edit_key(name)?.writer.replace(&self.ssh_certificate_path(name)?, file, PUBLIC)
    }

    /// Adds a key under a new name. The store needs no vault. But if it has one that can be read,
    /// the key must belong to that: otherwise a backup of the store would not open the key.
    pub fn insert(&self, name: &str, key: &Key) -> Result<()> {
        self.insert_with_certificates(name, key, &[])
    }

    /// As [`Store::insert`] and [`Store::set_certificates`], in one step. There may be no certificate.
    pub fn insert_with_certificates(
        &self,
        name: &str,
        key: &Key,
        certificates: &[Certificate],
    ) -> Result<()> {
        self.check_insert(name, key.vault_id())?;
        self.create_and_edit()?.insert(name, key, &Record::default(), certificates)
    }

    /// Has `hsm` narrow a key's policy, as [`Hsm::restrict`] does, and replaces its file. Who may read
    /// the file stays the same. **Other copies of the file stay as wide as they were.**
    pub fn restrict(&self, hsm: &Hsm, name: &str, policy: &Policy) -> Result<Key> {
        self.key(name)?;
        self.edit()?.replace_key_and(name, |key| hsm.restrict(key, policy), || Ok(()))
    }

    /// Gives a key and its side files another name, which must be free. A crash may leave the key under
    /// both names, but never under neither.
    pub fn rename(&self, old: &str, new: &str) -> Result<()> {
        self.key_path(new)?;
        self.edit_key(old)?.rename(old, new)
    }

    /// Deletes the file of a key, damaged or not, and its side files.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.edit_key(name)?.remove_key(name, &Record::default()).map(drop)
    }

    /// The turn to change a key that exists.
    fn edit_key(&self, name: &str) -> Result<Edit<'_>> {
        self.check_exists(name)?;
        let edit = self.edit()?;
        self.check_exists(name).map(|()| edit)
    }
}
