//! The keys of the store. Each request reads them anew, so a new or deleted key counts at once.

use crate::{attached, public, signature};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tinkey::{Error, Hsm, Key, Store};

/// The blob of a key or a certificate, and its comment.
pub type Identity = (Vec<u8>, Vec<u8>);

pub struct StoredKeys {
    hsm: Hsm,
    store: Store,
    /// If empty, all.
    chosen: Vec<String>,
    /// The name that each public key last had, so that signing reads one file.
    names: Mutex<HashMap<Vec<u8>, String>>,
    report: fn(&anyhow::Error),
}

impl StoredKeys {
    /// Fails if the store or a chosen key cannot be used.
    pub fn new(
        hsm: Hsm,
        store: Store,
        chosen: Vec<String>,
        report: fn(&anyhow::Error),
    ) -> Result<Self> {
        let keys = Self { hsm, store, chosen, names: Mutex::default(), report };
        keys.chosen.iter().try_for_each(|name| keys.read(name).map(drop))?;
        if keys.chosen.is_empty() {
            keys.store.names()?;
        }
        Ok(keys)
    }

    /// Each key, followed by its certificate if it has one.
    pub fn identities(&self) -> Result<Vec<Identity>> {
        let mut identities = Vec::new();
        for (public, name) in self.offered()? {
            let certificate = attached::certificate(&self.store, &name, &public);
            let certificate = certificate.inspect_err(self.report).unwrap_or_default();
            let blobs = [public].into_iter().chain(certificate);
            identities.extend(blobs.map(|blob| (blob, name.clone().into())));
        }
        Ok(identities)
    }

    /// The name and the key that a public key or a certificate belongs to.
    pub fn find(&self, blob: &[u8]) -> Result<Option<(String, Key)>> {
        let public = public::plain(blob)?;
        let remembered = || {
            let name = self.names().get(&public)?.clone();
            let (own, key) = self.read(&name).ok()?;
            (own == public).then_some((name, key))
        };
        if let Some(found) = remembered() {
            return Ok(Some(found));
        }
        self.offered()?;
        Ok(remembered())
    }

    /// The blob and the name of each key. One that cannot be read is reported, and hides no other.
    fn offered(&self) -> Result<Vec<(Vec<u8>, String)>> {
        let names = if self.chosen.is_empty() { self.store.names()? } else { self.chosen.clone() };
        let mut found = Vec::new();
        for name in names {
            match self.read(&name) {
                Ok((public, key)) if signature::is_allowed(&self.hsm, &key) => {
                    found.push((public, name))
                }
                Ok(_) => {}
                Err(error) if matches!(error.downcast_ref(), Some(Error::WrongKeyType { .. })) => {}
                Err(error) => (self.report)(&error),
            }
        }
        *self.names() = found.iter().cloned().collect();
        Ok(found)
    }

    fn read(&self, name: &str) -> Result<(Vec<u8>, Key)> {
        let read = || -> Result<_> {
            let key = self.store.key(name)?;
            Ok((public::from_line(&key.public_key().to_openssh()?)?, key))
        };
        read().with_context(|| format!("cannot offer {name:?}"))
    }

    fn names(&self) -> MutexGuard<'_, HashMap<Vec<u8>, String>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
