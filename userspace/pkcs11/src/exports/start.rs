//! What all the functions do that start an operation with a key.

use super::parameters;
use crate::error::Result;
use crate::mechanism::{Mechanism, Parameters};
use crate::object::{self, Object};
use crate::operation::Operation;
use crate::state::{self, Access, Place};
use cryptoki_sys::*;
use std::sync::Arc;

/// Starts an operation or, as in PKCS#11 3.0, cancels it if `mechanism` is null.
///
/// # Safety
///
/// The contract.
pub unsafe fn start<T>(
    session: CK_SESSION_HANDLE,
    mechanism: *const CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
    (purpose, place): (CK_FLAGS, Place<Operation<T>>),
    new: impl FnOnce(CK_SLOT_ID, Arc<Object>, &Mechanism, Parameters<'_>) -> Result<T>,
) -> Result {
    let access = Access::of(session)?;
    if mechanism.is_null() {
        return state::cancel(session, place);
    }
    // SAFETY: the contract.
    let (mechanism, parameters) = unsafe { parameters::read(mechanism) }?;
    let key = object::key_for(mechanism, purpose, access.object(key).ok())?;
    let work = new(access.slot, key, mechanism, parameters)?;
    state::begin(session, place, Operation { slot: access.slot, has_parts: false, work })
}
