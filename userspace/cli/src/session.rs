//! What the global options select: a store, a passphrase, and the device or the unprotected engine.

use crate::args::Options;
use crate::passphrase::{self, Source};
use crate::{debuggers, files, process};
use anyhow::{anyhow, bail, ensure, Context, Result};
use std::path::Path;
use tinkey::{Backend, Error, Hsm, Key, MasterKey, Store};

pub struct Session(Options);

impl Session {
    pub fn new(options: Options) -> Self {
        Self(options)
    }

    pub fn backend(&self) -> Backend {
        self.0.backend
    }

    pub fn is_unprotected(&self) -> bool {
        self.0.unprotected
    }

    pub fn store(&self) -> Result<Store> {
        let named = self.0.store.as_ref().map(Store::new);
        named.or_else(Store::of_user).context("there is no home directory: use --store")
    }

    pub fn key(&self, name: &str) -> Result<Key> {
        let store = self.store()?;
        store.key(name).map_err(|error| match (&error, store.key_path(name)) {
            (Error::DamagedKey(_) | Error::Utf16 | Error::Unsupported(_), Ok(path)) => {
                anyhow!("{}: {error}", path.display())
            }
            _ => error.into(),
        })
    }

    /// Blames a rekey, if that is why a key is of another vault, and names whoever has a breakpoint
    /// that is in the way.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match (error.downcast_ref(), self.store()) {
            (Some(Error::OtherVault), Ok(store)) if store.has_unfinished_rekey() => {
                Error::RekeyUnfinished(store.dir().into()).into()
            }
            // The engine took its master key from this very store.
            (Some(Error::OtherStore(dir)), _) if self.0.unprotected => overtaken(dir),
            (Some(Error::BreakpointInUse), _) => anyhow!("{error}\n{}", debuggers::list()),
            _ => error,
        }
    }

    pub fn passphrase(&self) -> Source<'_> {
        Source { file: self.0.passphrase_file.as_deref(), option: "--passphrase-file" }
    }

    /// Only the unprotected engine needs the vault and the passphrase.
    pub fn hsm(&self) -> Result<Hsm> {
        self.hsm_or(|| {
            let vault = self.store()?.vault()?;
            ensure!(
                vault.has_passphrase(),
                "--unprotected needs a passphrase, and the vault has none: add one with `tinkey passwd --slot NAME`"
            );
            process::avoid_swap();
            let passphrase = self.passphrase().read("Passphrase: ")?;
            vault.open(&passphrase).map_err(|error| passphrase::explain(error, &passphrase))
        })
    }

    /// The device or, with `--unprotected`, the engine on what `master_key` gives.
    pub fn hsm_or(&self, master_key: impl FnOnce() -> Result<MasterKey>) -> Result<Hsm> {
        let hsm = if self.0.unprotected {
            files::note("warning: --unprotected keeps the master key in RAM, and protects nothing");
            Hsm::unprotected(&master_key()?)?
        } else {
            match Hsm::device() {
                Err(error @ Error::DeviceMissing) => {
                    bail!("{error}, or try tinkey with --unprotected")
                }
                opened => opened?,
            }
        };
        Ok(hsm.with_backend(self.0.backend)?)
    }
}

pub fn note_unfinished_rekey(store: &Store) {
    if store.has_unfinished_rekey() {
        files::note(format_args!("note: {}", Error::RekeyUnfinished(store.dir().into())));
    }
}

/// The error of a command that started under a master key that the store has left since.
pub fn overtaken(store: &Path) -> anyhow::Error {
    anyhow!(
        "{} got a new master key while this command ran: run the command again",
        store.display()
    )
}
