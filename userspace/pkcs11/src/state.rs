//! The way to the library's state. Each function here holds the lock only to look something up.

use crate::error::{ensure, Result};
use crate::library::{Library, Session};
use crate::lock;
use crate::object::Object;
use crate::settings::Settings;
use cryptoki_sys::*;
use std::sync::Arc;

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

pub fn settings() -> Result<Arc<Settings>> {
    with(|library| Ok(library.settings.clone()))
}

/// Checks a session's handle, and fetches an object for it.
pub fn object(session: CK_SESSION_HANDLE, object: CK_OBJECT_HANDLE) -> Result<Option<Object>> {
    with(|library| {
        library.session(session)?;
        Ok(library.object(object).cloned())
    })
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
