//! The directory that holds a vault and key files.

mod change;
mod files;
mod original;
mod rekey;
mod revoke;
mod writer;

use crate::{Certificate, Error, KdfCost, Key, MasterKey, Result, Vault, VaultId};
use files::{read, remove_if_present, PRIVATE, PUBLIC};
use percent_encoding::{utf8_percent_encode, AsciiSet, NON_ALPHANUMERIC};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use writer::Writer;

const VAULT: &str = "vault";
/// The file that holds the new vault during a rekey, from before the first key file is replaced
/// until after the last.
const SUCCESSOR: &str = "vault.rekey";
const REVOKED: &str = "revoked";
const KEY_SUFFIX: &str = ".key";
const CERTIFICATE_EXTENSION: &str = "crt";
const MAX_NAME_LEN: usize = 200;

/// A directory with the file `vault`, a file `NAME.key` for each key, and a file `NAME.crt` for
/// each key that has a certificate. The file `revoked` lists the keys that are revoked.
///
/// Every write is atomic and synced, and creates its file with mode 0600, or 0644 for a
/// certificate. Only [`Store::restrict`] and [`Store::rekey`] replace a key, and only the latter and
/// [`Store::change_passphrase`] replace the vault. Writers in any process take turns.
/// One that was given a passphrase, or that revokes, waits ten seconds at most, and then fails with [`Error::StoreBusy`].
#[derive(Clone, Debug)]
pub struct Store {
    dir: PathBuf,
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

    /// Creates the vault, with a new master key.
    pub fn init(&self, passphrase: &[u8], cost: KdfCost) -> Result<Vault> {
        let vault = Vault::new(&MasterKey::generate()?, passphrase, cost)?;
        self.create_dir()?;
        let exists = Error::VaultExists(self.dir.clone());
        Writer::impatient(&self.dir)?.create(&self.dir.join(VAULT), &vault.to_pem(), exists)?;
        Ok(self.own(vault))
    }

    /// Reads the vault.
    pub fn vault(&self) -> Result<Vault> {
        let text = read(&self.dir.join(VAULT))?;
        Vault::from_pem(text.ok_or_else(|| Error::VaultMissing(self.dir.clone()))?)
            .map(|vault| self.own(vault))
    }

    /// Ties a vault to this store's list of revoked keys.
    fn own(&self, vault: Vault) -> Vault {
        vault.with_revocations(self.dir.join(REVOKED))
    }

    /// Puts the master key under a new passphrase, and a new cost if one is given. Key files stay
    /// as they are. Of two changes at once, the second finds its old passphrase wrong.
    pub fn change_passphrase(&self, old: &[u8], new: &[u8], cost: Option<KdfCost>) -> Result<()> {
        self.vault()?;
        let writer = Writer::impatient(&self.dir)?;
        self.check_no_rekey()?;
        let vault = self.vault()?;
        let vault = Vault::new(&vault.open(old)?, new, cost.unwrap_or(vault.cost()))?;
        writer.replace(&self.dir.join(VAULT), vault.to_pem(), PRIVATE)
    }

    /// The names of all keys, sorted.
    pub fn names(&self) -> Result<Vec<String>> {
        let failed = Error::io("list", &self.dir);
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.dir).map_err(&failed)? {
            let file = entry.map_err(&failed)?.file_name();
            let name = file.to_str().and_then(|file| file.strip_suffix(KEY_SUFFIX));
            names.extend(name.filter(|name| is_key_name(name)).map(String::from));
        }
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

    /// The URI (RFC 7512) by which PKCS#11 clients ask for the key `name`.
    pub fn pkcs11_uri(name: &str) -> String {
        const ESCAPED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        format!("pkcs11:token=tinkey;object={};type=private", utf8_percent_encode(name, ESCAPED))
    }

    /// The key's `CKA_ID`: its name, unless [`Store::set_pkcs11_id`] gave it another.
    pub fn pkcs11_id(&self, name: &str) -> Result<Vec<u8>> {
        Ok(read(&self.id_path(name)?)?.unwrap_or_else(|| name.into()))
    }

    /// Keeps the `CKA_ID` that a PKCS#11 client chose for a key, in the file `NAME.id`.
    pub fn set_pkcs11_id(&self, name: &str, id: &[u8]) -> Result<()> {
        let writer = self.writer()?;
        self.key(name)?;
        writer.replace(&self.id_path(name)?, id, PUBLIC)
    }

    fn id_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.key_path(name)?.with_extension("id"))
    }

    /// The key's certificate and then those of its issuers, or none.
    pub fn certificates(&self, name: &str) -> Result<Vec<Certificate>> {
        read(&self.certificate_path(name)?)?
            .map_or(Ok(Vec::new()), |text| Certificate::parse_all(&text))
    }

    /// Attaches certificates to a key, in place of any that it has. One must be the key's own. That
    /// is put first, and the others keep their order.
    pub fn set_certificates(&self, name: &str, certificates: &[Certificate]) -> Result<()> {
        self.key(name)?;
        let writer = self.writer()?;
        let key = self.key(name)?;
        let (own, others): (Vec<_>, Vec<_>) =
            certificates.iter().partition(|certificate| certificate.is_for(key.public_key()));
        if own.is_empty() {
            return Err(Error::OtherCertificate(name.into()));
        }
        let text: String = own.into_iter().chain(others).map(Certificate::to_pem).collect();
        Error::check_limit("certificate chain", text.as_bytes(), Certificate::MAX_FILE_LEN)?;
        writer.replace(&self.certificate_path(name)?, text, PUBLIC)
    }

    fn certificate_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.key_path(name)?.with_extension(CERTIFICATE_EXTENSION))
    }

    /// Fails as [`Store::insert`] would for a key of `vault`, so that none is made in vain.
    pub fn check_insert(&self, name: &str, vault: VaultId) -> Result<()> {
        if self.key_path(name)?.symlink_metadata().is_ok() {
            return Err(Error::KeyExists(name.into()));
        }
        self.check_no_rekey()?;
        match self.vault() {
            Ok(own) if own.id() != vault => Err(Error::OtherStore(self.dir.clone())),
            _ => Ok(()),
        }
    }

    /// Adds a key under a new name. The store needs no vault. But if it has one that can be read,
    /// the key must belong to that: otherwise a backup of the store would not open the key.
    pub fn insert(&self, name: &str, key: &Key) -> Result<()> {
        self.check_insert(name, key.vault_id())?;
        self.create_dir()?;
        let writer = self.writer()?;
        // A rekey may have had its turn meanwhile.
        self.check_insert(name, key.vault_id())?;
        writer.create(&self.key_path(name)?, &key.to_pem(), Error::KeyExists(name.into()))
    }

    /// Deletes the file of a key, damaged or not, its certificates and its ID.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.check_exists(name)?;
        self.delete(&self.writer()?, name)
    }

    fn delete(&self, writer: &Writer<'_>, name: &str) -> Result<()> {
        // In this order, no crash leaves a certificate for a later key of the same name to inherit.
        for file in self.side_files(name)? {
            remove_if_present(&file).map_err(Error::io("delete", &file))?;
        }
        let path = self.key_path(name)?;
        fs::remove_file(&path).map_err(self.key_error("delete", name, &path))?;
        writer.sync()
    }

    /// Where the files that belong to a key are, or would be.
    fn side_files(&self, name: &str) -> Result<[PathBuf; 2]> {
        Ok([self.certificate_path(name)?, self.id_path(name)?])
    }

    /// Fails if the key has no file, but not if that is damaged.
    fn check_exists(&self, name: &str) -> Result<()> {
        let path = self.key_path(name)?;
        path.symlink_metadata().map(drop).map_err(self.key_error("find", name, &path))
    }

    fn key_error<'a>(
        &'a self,
        action: &'static str,
        name: &'a str,
        path: &'a Path,
    ) -> impl Fn(io::Error) -> Error + 'a {
        move |error| {
            if error.kind() == ErrorKind::NotFound {
                return self.key_missing(name);
            }
            Error::io(action, path)(error)
        }
    }

    /// Whether a [`Store::rekey`] is under way or was cut short. Until it is finished, some keys may
    /// be under the new master key, and the store takes no new key or passphrase.
    pub fn has_unfinished_rekey(&self) -> bool {
        self.dir.join(SUCCESSOR).symlink_metadata().is_ok()
    }

    fn check_no_rekey(&self) -> Result<()> {
        if self.has_unfinished_rekey() {
            return Err(Error::RekeyUnfinished(self.dir.clone()));
        }
        Ok(())
    }

    fn key_missing(&self, name: &str) -> Error {
        Error::KeyMissing { name: name.into(), store: self.dir.clone() }
    }

    /// Creates the directory and its missing parents, and syncs their names.
    fn create_dir(&self) -> Result<()> {
        let create = || {
            let dir = std::path::absolute(&self.dir)?;
            let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
            DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
            dir.ancestors().skip(1).take(missing).try_for_each(|dir| File::open(dir)?.sync_all())
        };
        create().map_err(Error::io("create", &self.dir))
    }

    fn writer(&self) -> Result<Writer<'_>> {
        Writer::new(&self.dir)
    }
}

fn is_key_name(name: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|c: char| c == '/' || c.is_control())
}
