//! The configuration file, and the environment variables that override it.

use crate::process::{distrusts_environment, has_libp11, variable};
use cryptoki_sys::CK_SLOT_ID;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{self, Path, PathBuf};
use tinkey::{Backend, Store, Zeroizing};

const DEFAULT_FILE: &str = "/etc/tinkey/pkcs11.toml";
const MAX_FILE_LEN: usize = 1 << 20;
const DEFAULT_LABEL: &str = "tinkey";
const MAX_LABEL_LEN: usize = 32;

/// The settings of one token.
#[derive(Clone)]
pub struct Settings {
    pub label: String,
    pub store: Store,
    /// The only keys to show, if they are not all.
    pub keys: Option<BTreeSet<String>>,
    pub backend: Backend,
    pub unprotected: bool,
    pub passphrase_file: Option<PathBuf>,
    /// libp11 0.4.12 lists all keys to find one, and finds none if it meets a type that it does not
    /// know. So it sees the keys of newer types only in a search that narrows them down.
    pub unlists_new_types: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Written {
    label: Option<String>,
    store: Option<PathBuf>,
    keys: Option<BTreeSet<String>>,
    backend: Option<String>,
    unprotected: bool,
    passphrase_file: Option<PathBuf>,
    token: Vec<Further>,
}

/// A token after the first.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Further {
    label: String,
    store: PathBuf,
    keys: Option<BTreeSet<String>>,
    passphrase_file: Option<PathBuf>,
}

impl Settings {
    /// Each token with its slot. Fails with a message for the user.
    pub fn load() -> Result<Vec<(CK_SLOT_ID, Self)>, String> {
        let named = variable("TINKEY_PKCS11_CONFIG").map(PathBuf::from);
        let file = named.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
        let written = match read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => {
                Ok(Written::default())
            }
            Err(error) => Err(error.to_string()),
            Ok(text) => toml::from_slice(&text).map_err(|error| error.to_string()),
        };
        let written = written.map_err(|cause| format!("{}: {}", file.display(), cause.trim()))?;

        // Absolute, because daemons change their directory.
        let absolute = |path: PathBuf| {
            path::absolute(&path).map_err(|error| format!("{}: {error}", path.display()))
        };
        let beside_file = |path: PathBuf| file.with_file_name("").join(path);
        let path = |name, written: Option<PathBuf>| {
            variable(name).map(PathBuf::from).or(written.map(beside_file)).map(absolute).transpose()
        };
        let text = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
        let own_store = || Store::of_user().filter(|_| !distrusts_environment());
        let named_store = path("TINKEY_STORE", written.store)?.map(Store::new);
        let has_first = named_store.is_some() || written.token.is_empty();
        let store = named_store
            .or(written.token.first().map(|token| Store::new(&token.store)))
            .or_else(own_store);
        let backend = text("TINKEY_BACKEND").or(written.backend).map(|name| name.parse());
        let first = Self {
            label: written.label.unwrap_or(DEFAULT_LABEL.into()),
            store: store.ok_or_else(|| format!("no store is named: set it in {DEFAULT_FILE}"))?,
            keys: written.keys,
            backend: backend.transpose().map_err(|e| format!("{e}"))?.unwrap_or_default(),
            unprotected: match text("TINKEY_UNPROTECTED").as_deref() {
                None => written.unprotected,
                Some("1" | "true") => true,
                Some("0" | "false") => false,
                Some(_) => return Err("TINKEY_UNPROTECTED must be 1 or 0".into()),
            },
            passphrase_file: path("TINKEY_PASSPHRASE_FILE", written.passphrase_file)?,
            unlists_new_types: has_libp11(),
        };
        let mut all = Vec::from_iter(has_first.then(|| (0, first.clone())));
        for (slot, Further { label, store, keys, passphrase_file }) in (1..).zip(written.token) {
            let own_file = passphrase_file.map(beside_file).map(absolute).transpose()?;
            let passphrase_file = own_file.or(first.passphrase_file.clone());
            all.push((
                slot,
                Self {
                    label,
                    store: Store::new(absolute(beside_file(store))?),
                    keys,
                    passphrase_file,
                    ..first.clone()
                },
            ));
        }
        check_labels(&all).map_err(|cause| format!("{}: {cause}", file.display())).map(|()| all)
    }

    /// Whether the PIN is the vault's passphrase, for want of another way to get that.
    pub fn needs_pin(&self) -> bool {
        self.unprotected && self.passphrase_file.is_none()
    }
}

fn check_labels(tokens: &[(CK_SLOT_ID, Settings)]) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for (_, Settings { label, .. }) in tokens {
        if label.trim_end().is_empty() || label.len() > MAX_LABEL_LEN {
            return Err(format!("the label {label:?} must have 1 to {MAX_LABEL_LEN} bytes"));
        }
        if !seen.insert(label.trim_end()) {
            return Err(format!("two tokens have the label {label:?}"));
        }
    }
    Ok(())
}

/// Reads a file that should be small.
pub fn read(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(8 << 10));
    if File::open(path)?.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes)? > MAX_FILE_LEN {
        return Err(io::Error::other("the file is larger than 1 MiB"));
    }
    Ok(bytes)
}
