//! The keys that the agent offers.

use anyhow::{Context, Result};
use ssh_agent_lib::proto::Identity;
use ssh_agent_lib::ssh_key::{public::KeyData, PublicKey};
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tinkey::{Error, Hsm, Key, Store, Use};

pub struct Keys {
    hsm: Hsm,
    store: Store,
    /// If empty, all.
    chosen: Vec<String>,
    /// The name that each public key last had, so that signing reads one file.
    names: Mutex<HashMap<KeyData, String>>,
    report: fn(&anyhow::Error),
}

impl Keys {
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

    /// A key that cannot be read is reported, and hides no other. One that may not sign is left out, as
    /// a server counts each key that is offered as an attempt.
    pub fn identities(&self) -> Result<Vec<Identity>> {
        let names = if self.chosen.is_empty() { self.store.names()? } else { self.chosen.clone() };
        let mut found = Vec::new();
        for name in names {
            match self.read(&name) {
                Ok((public, key)) if self.may_sign(&key) => found.push((public, name)),
                Ok(_) => {}
                Err(error) if matches!(error.downcast_ref(), Some(Error::WrongKeyType { .. })) => {}
                Err(error) => (self.report)(&error),
            }
        }
        *self.names() = found.iter().cloned().collect();
        let identity =
            |(public, comment): (KeyData, _)| Identity { credential: public.into(), comment };
        Ok(found.into_iter().map(identity).collect())
    }

    /// The name and the key that `public` belongs to.
    pub fn find(&self, public: &KeyData) -> Result<(String, Key)> {
        let remembered = || {
            let name = self.names().get(public)?.clone();
            let (own, key) = self.read(&name).ok()?;
            (own == *public).then_some((name, key))
        };
        if let Some(found) = remembered() {
            return Ok(found);
        }
        self.identities()?;
        remembered().with_context(|| {
            format!("the agent has no key {}", public.fingerprint(Default::default()))
        })
    }

    fn may_sign(&self, key: &Key) -> bool {
        key.policy().allows(Use::Sign) && !matches!(self.hsm.check(key), Err(Error::Refused { .. }))
    }

    fn read(&self, name: &str) -> Result<(KeyData, Key)> {
        let read = || -> Result<_> {
            let key = self.store.key(name)?;
            Ok((PublicKey::from_openssh(&key.public_key().to_openssh()?)?.into(), key))
        };
        read().with_context(|| format!("cannot offer {name:?}"))
    }

    fn names(&self) -> MutexGuard<'_, HashMap<KeyData, String>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
