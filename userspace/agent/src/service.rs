//! Decides what each request gets.

use crate::added::{AddedKey, AddedKeys};
use crate::lock::Lock;
use crate::message::{self, Addition, Request, FAILURE, SUCCESS};
use crate::route::Route;
use crate::stored::{Identity, StoredKeys};
use crate::{askpass, public, signature, wire};
use anyhow::{bail, ensure, Context, Result};
use std::sync::{Arc, Mutex, PoisonError};
use tinkey::{Error, Hsm};

pub struct Service {
    hsm: Hsm,
    stored: StoredKeys,
    pub added: AddedKeys,
    lock: Lock,
    /// Held while a question is open, so that the user sees one at a time.
    dialog: Mutex<()>,
}

impl Service {
    pub fn new(hsm: Hsm, stored: StoredKeys) -> Self {
        let (added, lock, dialog) = Default::default();
        Self { hsm, stored, added, lock, dialog }
    }

    /// `route` belongs to the connection that the request came by.
    pub fn respond(&self, request: &[u8], route: &mut Route) -> Result<Vec<u8>> {
        let request = Request::parse(request).context("cannot take a request")?;
        // A binding counts even now. Otherwise a forwarded connection that was opened during the
        // lock would pass for a local one after it.
        if !matches!(request, Request::List | Request::Unlock(_) | Request::Bind(_)) {
            self.lock.check_open()?;
        }
        match request {
            Request::List if self.lock.is_locked() => return message::identities(&[]),
            Request::List => return message::identities(&self.identities(route)?),
            Request::Sign { blob, data, flags } => {
                return Ok(message::signature(&self.sign(blob, data, flags, route)?))
            }
            Request::Query => return Ok(message::extensions()),
            // Clients try these and go on without them, so there is nothing to report.
            Request::UnknownExtension => return Ok(vec![FAILURE]),
            Request::Add(addition) => {
                let comment = wire::printable(addition.comment);
                self.add(addition, route).with_context(|| format!("cannot add {comment:?}"))?
            }
            Request::Remove(blob) => {
                let fingerprint = public::fingerprint(blob)?;
                self.added.remove(blob, route).context(format!("cannot remove {fingerprint}"))?
            }
            Request::RemoveAll => self.added.clear(),
            Request::RemoveAllObsolete => {}
            Request::Lock(password) => self.lock.lock(password)?,
            Request::Unlock(password) => self.lock.unlock(password)?,
            Request::Bind(fields) => route.bind(fields)?,
        }
        Ok(vec![SUCCESS])
    }

    /// An added key stands in for the same key of the store, here and in [`Service::sign`].
    fn identities(&self, route: &Route) -> Result<Vec<Identity>> {
        let added = self.added.all();
        let mut identities = self.stored.identities()?;
        identities.retain(|(blob, _)| added.iter().all(|added| added.blob != *blob));
        let offered = added.iter().filter(|added| {
            added.constraints.show_to(route)
                && signature::is_allowed(&self.hsm, &added.key)
                // A rekey does not reach added keys.
                && !matches!(self.hsm.check(&added.key), Err(Error::OtherVault))
        });
        identities.extend(offered.map(|added| (added.blob.clone(), added.comment.clone())));
        Ok(identities)
    }

    fn add(&self, addition: Addition<'_>, route: &Route) -> Result<()> {
        let Addition { key: plaintext, comment, constraints, request_len } = addition;
        let (key, blob) = (plaintext.wrap(&self.hsm)?, plaintext.blob);
        ensure!(signature::is_allowed(&self.hsm, &key), "the key is revoked");
        if !constraints.are_none() {
            if let Some((name, _)) = self.stored.find(&blob)? {
                bail!("the store offers the same key as {name:?}, which no constraint would bind");
            }
        }
        let comment = comment.into();
        self.added.insert(AddedKey { blob, comment, key, constraints, request_len }, route)
    }

    fn sign(&self, blob: &[u8], data: &[u8], flags: u32, route: &Route) -> Result<Vec<u8>> {
        if let Some(added) = self.added.find(blob) {
            let permitted = self.check_constraints(&added, data, route);
            return permitted
                .and_then(|()| signature::sign(&self.hsm, &added.key, data, flags))
                .with_context(|| {
                    format!("cannot sign with {:?}", wire::printable(&added.comment))
                });
        }
        let Some((name, key)) = self.stored.find(blob)? else {
            bail!("the agent has no key {}", public::fingerprint(blob)?);
        };
        // The store may have got the key after it was added, and offer it in another form.
        let plain = public::plain(blob)?;
        let binds = |added: &Arc<AddedKey>| {
            !added.constraints.are_none()
                && public::plain(&added.blob).is_ok_and(|own| own == plain)
        };
        ensure!(
            !self.added.all().iter().any(binds),
            "cannot sign with {name:?} while the same key is added with constraints"
        );
        signature::sign(&self.hsm, &key, data, flags).context(format!("cannot sign with {name:?}"))
    }

    fn check_constraints(&self, added: &Arc<AddedKey>, data: &[u8], route: &Route) -> Result<()> {
        let destinations = added.constraints.destinations.as_ref();
        let login = destinations.map(|to| to.check_login(route, &added.blob, data)).transpose()?;
        if !added.constraints.confirm {
            return Ok(());
        }
        let question = format!(
            "Allow use of key {}?\nKey fingerprint {}.{}",
            wire::printable(&added.comment),
            public::fingerprint(&added.blob)?,
            login.map_or(String::new(), |login| format!("\nIt is for a login as {login}.")),
        );
        // Both the turn to ask and the answer can take any time.
        let _turn = self.dialog.lock().unwrap_or_else(PoisonError::into_inner);
        self.check_still_usable(added)?;
        askpass::confirm(&question)?;
        self.check_still_usable(added)
    }

    fn check_still_usable(&self, added: &Arc<AddedKey>) -> Result<()> {
        let is_held = self.added.find(&added.blob).is_some_and(|now| Arc::ptr_eq(&now, added));
        ensure!(is_held, "it expired, or was removed or replaced, before the user answered");
        self.lock.check_open()
    }
}
