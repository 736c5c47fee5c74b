//! The way to the library's state. Each function here holds the lock only to look something up.

use crate::error::{ensure, Result};
use crate::library::{Library, Session};
use crate::lock;
use crate::object::Object;
use crate::schema::flag;
use crate::settings::Settings;
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey::token::Attributes;
use tinkey::Store;

/// Picks the field in which a session keeps one kind of operation.
pub type Place<T> = fn(&mut Session) -> &mut Option<T>;

/// Whether an operation goes on after a call that has succeeded.
#[derive(PartialEq)]
pub enum Progress {
    Active,
    Finished,
}

/// Runs `look` on the state. Every other thread waits meanwhile, so it must be quick.
pub fn with<T>(look: impl FnOnce(&mut Library) -> Result<T>) -> Result<T> {
    look(lock::lock().as_mut().ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)?)
}

/// What a session may do, and on which token.
pub struct Access {
    pub session: CK_SESSION_HANDLE,
    pub slot: CK_SLOT_ID,
    pub settings: Arc<Settings>,
    pub writable: bool,
    pub user: Option<CK_USER_TYPE>,
}

impl Access {
    pub fn of(session: CK_SESSION_HANDLE) -> Result<Self> {
        with(|library| {
            let &mut Session { slot, writable, .. } = library.session(session)?;
            let token = library.token(slot)?;
            Ok(Self { session, slot, settings: token.settings.clone(), writable, user: token.user })
        })
    }

    pub fn store(&self) -> &Store {
        &self.settings.store
    }

    pub fn object(&self, handle: CK_OBJECT_HANDLE) -> Result<Arc<Object>> {
        with(|library| library.object(self.slot, handle).cloned().ok_or(CKR_OBJECT_HANDLE_INVALID))
    }

    /// Checks that this session may make an object with these attributes.
    pub fn check_choices(&self, given: &Attributes) -> Result {
        self.check_place(given).and(self.check_trust(given))
    }

    pub fn check_place(&self, given: &Attributes) -> Result {
        let is_set = |kind| given.get(&kind) == Some(&flag(true));
        ensure(self.writable || !is_set(CKA_TOKEN), CKR_SESSION_READ_ONLY)?;
        let is_pin_due = self.settings.needs_pin() && self.user != Some(CKU_USER);
        ensure(!(is_pin_due && is_set(CKA_PRIVATE)), CKR_USER_NOT_LOGGED_IN)
    }

    /// Only the security officer marks an object as trusted.
    pub fn check_trust(&self, given: &Attributes) -> Result {
        ensure(
            self.user == Some(CKU_SO) || given.get(&CKA_TRUSTED) != Some(&flag(true)),
            CKR_ATTRIBUTE_READ_ONLY,
        )
    }
}

/// Ends an operation, as PKCS#11 3.0 does for a null mechanism. If there is none, that pointer was a mistake.
pub fn cancel<T>(session: CK_SESSION_HANDLE, place: Place<T>) -> Result {
    resume(session, place, |_| Ok(Progress::Finished)).or(Err(CKR_ARGUMENTS_BAD))
}

/// Starts an operation, unless the session already has one of that kind.
pub fn begin<T>(session: CK_SESSION_HANDLE, place: Place<T>, operation: T) -> Result {
    with(|library| {
        let place = place(library.session(session)?);
        ensure(place.is_none(), CKR_OPERATION_ACTIVE)?;
        *place = Some(operation);
        Ok(())
    })
}

/// Takes an operation out of its session, so that `step` runs with no lock held. Every error but a
/// short buffer ends the operation.
pub fn resume<T>(
    session: CK_SESSION_HANDLE,
    place: Place<T>,
    step: impl FnOnce(&mut T) -> Result<Progress>,
) -> Result {
    let taken = with(|library| Ok(place(library.session(session)?).take()))?;
    let mut operation = taken.ok_or(CKR_OPERATION_NOT_INITIALIZED)?;
    let outcome = step(&mut operation);
    if matches!(outcome, Ok(Progress::Active) | Err(CKR_BUFFER_TOO_SMALL)) {
        begin(session, place, operation)?;
    }
    outcome.map(drop)
}
