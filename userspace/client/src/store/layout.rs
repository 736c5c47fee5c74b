//! Where each file of a store lies, and how the vault, keys and certificates are read.

use super::files::read;
use crate::{Certificate, Error, Key, Result, Vault, VaultId};
use percent_encoding::{percent_encode, AsciiSet, NON_ALPHANUMERIC};
use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub(super) const VAULT: &str = "vault";
/// The file that holds the new vault during a rekey, from before the first key file is replaced
/// until after the last.
pub(super) const SUCCESSOR: &str = "vault.rekey";
pub(super) const REVOKED: &str = "revoked";
/// The key that private data objects are encrypted with.
pub(super) const DATA_KEY: &str = "data-key";
const KEY_SUFFIX: &str = ".key";
const CERTIFICATE_EXTENSION: &str = "crt";
const MAX_NAME_LEN: usize = 200;

/// A directory with the file `vault`, a file `NAME.key` for each key, and a file `NAME.crt` for
/// each key that has a certificate. The file `revoked` lists the keys that are revoked.
///
/// Every write is atomic and synced, and creates its file with mode 0600, or 0644 for a
/// certificate. Only [`Store::restrict`] and [`Store::rekey`] replace a key, and only the latter and
/// a change of the passphrase or the slots replace the vault. Writers in any process take turns.
/// One that was given a passphrase, or that revokes, waits ten seconds at most, and then fails with [`Error::StoreBusy`].
#[derive(Clone, Debug)]
pub struct Store {
    pub(super) dir: PathBuf,
}

impl Store {
    /// The store in `dir`. The first write creates that, with mode 0700.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// The user's own store: `tinkey` in `$XDG_DATA_HOME`, or else in `~/.local/share`.
    pub fn of_user() -> Option<Self> {
        let data = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|d| d.is_absolute());
        let data = data.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?;
        Some(Self::new(data.join("tinkey")))
    }

    /// The directory.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Reads the vault.
    pub fn vault(&self) -> Result<Vault> {
        let text = read(&self.dir.join(VAULT))?;
        Vault::from_pem(text.ok_or_else(|| Error::VaultMissing(self.dir.clone()))?)
            .map(|vault| self.own(vault))
    }

    /// Ties a vault to this store's list of revoked keys.
    pub(super) fn own(&self, vault: Vault) -> Vault {
        vault.with_revocations(self.dir.join(REVOKED))
    }

    /// The names of all keys, sorted.
    pub fn names(&self) -> Result<Vec<String>> {
        let name = |file: &String| {
            Some(file.strip_suffix(KEY_SUFFIX).filter(|name| is_key_name(name))?.into())
        };
        let mut names: Vec<String> = self.file_names()?.iter().filter_map(name).collect();
        names.sort();
        Ok(names)
    }

    /// Reads a key. It takes no longer with many keys in the store.
    pub fn key(&self, name: &str) -> Result<Key> {
        Key::from_pem(read(&self.key_path(name)?)?.ok_or_else(|| self.key_missing(name))?)
    }

    /// Where the file of a key is, or would be. A name has 1 to 200 bytes, no `/`, no control
    /// character and no leading `.`.
    pub fn key_path(&self, name: &str) -> Result<PathBuf> {
        if !is_key_name(name) {
            return Err(Error::KeyName(name.into()));
        }
        Ok(self.dir.join(format!("{name}{KEY_SUFFIX}")))
    }

    /// The URI (RFC 7512) by which PKCS#11 clients ask for the private key `name`.
    pub fn pkcs11_uri(name: &str) -> String {
        uri(name.as_bytes(), None, "private")
    }

    pub(super) fn id_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.key_path(name)?.with_extension("id"))
    }

    /// The key's certificate and then those of its issuers, or none.
    pub fn certificates(&self, name: &str) -> Result<Vec<Certificate>> {
        let Some(text) = read(&self.certificate_path(name)?)? else { return Ok(Vec::new()) };
        let chain = Certificate::parse_all(&text)?;
        // The key's file may have been swapped by hand. Whoever cannot read that file cannot tell.
        let is_stale =
            self.key(name).is_ok_and(|key| !chain.iter().any(|own| own.is_for(key.public_key())));
        Ok(if is_stale { Vec::new() } else { chain })
    }

    pub(super) fn ssh_certificate_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.key_path(name)?.with_file_name(format!("{name}-cert.pub")))
    }

    pub(super) fn certificate_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.key_path(name)?.with_extension(CERTIFICATE_EXTENSION))
    }

    /// Fails as [`Store::insert`] would for a key of `vault`, so that none is made in vain.
    pub fn check_insert(&self, name: &str, vault: VaultId) -> Result<()> {
        if self.key_path(name)?.symlink_metadata().is_ok() {
            return Err(Error::KeyExists(name.into()));
        }
        self.check_vault(vault)
    }

    pub(super) fn check_vault(&self, vault: VaultId) -> Result<()> {
        self.check_no_rekey()?;
        match self.vault() {
            Ok(own) if own.id() != vault => Err(Error::OtherStore(self.dir.clone())),
            _ => Ok(()),
        }
    }

    /// Fails if the key has no file, but not if that is damaged.
    pub(super) fn check_exists(&self, name: &str) -> Result<()> {
        let path = self.key_path(name)?;
        match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.key_missing(name)),
            found => found.map(drop).map_err(Error::io("find", &path)),
        }
    }

    /// Whether a [`Store::rekey`] is under way or was cut short. Until it is finished, some keys may
    /// be under the new master key, and the store takes no new key or passphrase.
    pub fn has_unfinished_rekey(&self) -> bool {
        self.dir.join(SUCCESSOR).symlink_metadata().is_ok()
    }

    pub(super) fn check_no_rekey(&self) -> Result<()> {
        if self.has_unfinished_rekey() {
            return Err(Error::RekeyUnfinished(self.dir.clone()));
        }
        Ok(())
    }

    pub(super) fn file_names(&self) -> Result<Vec<String>> {
        let list = || {
            fs::read_dir(&self.dir)?
                .map(|file| Ok(file?.file_name()))
                .collect::<Result<Vec<_>, _>>()
        };
        let files = list().map_err(Error::io("list", &self.dir))?;
        Ok(files.into_iter().filter_map(|file| file.into_string().ok()).collect())
    }

    fn key_missing(&self, name: &str) -> Error {
        Error::KeyMissing { name: name.into(), store: self.dir.clone() }
    }

    /// Creates the directory and its missing parents, and syncs their names.
    pub(super) fn create_dir(&self) -> Result<()> {
        let create = || {
            let dir = std::path::absolute(&self.dir)?;
            let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
            DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
            dir.ancestors().skip(1).take(missing).try_for_each(|dir| File::open(dir)?.sync_all())
        };
        create().map_err(Error::io("create", &self.dir))
    }
}

pub(super) fn uri(label: &[u8], id: Option<&[u8]>, class: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let id = id.map_or(String::new(), |id| format!(";id={}", percent_encode(id, ESCAPED)));
    format!("pkcs11:token=tinkey;object={}{id};type={class}", percent_encode(label, ESCAPED))
}

pub(super) fn is_key_name(name: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|c: char| c == '/' || c.is_control())
}
