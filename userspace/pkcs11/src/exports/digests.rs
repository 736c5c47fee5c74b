//! The functions that compute digests.

use super::boundary::boundary;
use super::memory::{slice, Buffer};
use super::parameters;
use crate::digest::{hasher, Digesting};
use crate::error::{ensure, Result};
use crate::schema::Class;
use crate::state::{self, Access, Place, Progress};
use cryptoki_sys::*;

const DIGESTING: Place<Digesting> = |session| &mut session.digesting;

#[no_mangle]
pub unsafe extern "C" fn C_DigestInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
) -> CK_RV {
    boundary(|| {
        Access::of(session)?;
        if mechanism.is_null() {
            return state::cancel(session, DIGESTING);
        }
        // SAFETY: the contract.
        let (mechanism, _) = unsafe { parameters::read(mechanism) }?;
        let hash =
            mechanism.hash.filter(|_| mechanism.serves(CKF_DIGEST)).ok_or(CKR_MECHANISM_INVALID)?;
        state::begin(session, DIGESTING, Digesting { hasher: hasher(hash)?, has_parts: false })
    })
}

fn update(session: CK_SESSION_HANDLE, data: Result<&[u8]>) -> Result {
    state::resume(session, DIGESTING, |digesting| {
        digesting.hasher.update(data?);
        digesting.has_parts = true;
        Ok(Progress::Active)
    })
}

/// `whole` is all of the data, unless that has come in parts.
fn finish(
    session: CK_SESSION_HANDLE,
    whole: Option<Result<&[u8]>>,
    out: Result<Buffer<CK_BYTE>>,
) -> Result {
    state::resume(session, DIGESTING, |Digesting { hasher, has_parts }| {
        ensure(whole.is_none() || !*has_parts, CKR_OPERATION_ACTIVE)?;
        let out = out?;
        if !out.announce(hasher.output_size())? {
            return Ok(Progress::Active);
        }
        hasher.update(whole.transpose()?.unwrap_or_default());
        out.deliver(&hasher.finalize_reset())
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_Digest(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe {
        finish(session, Some(slice(data, data_length)), Buffer::new(out, length))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_DigestUpdate(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| update(session, unsafe { slice(data, length) }))
}

#[no_mangle]
pub extern "C" fn C_DigestKey(session: CK_SESSION_HANDLE, key: CK_OBJECT_HANDLE) -> CK_RV {
    boundary(|| {
        let value =
            Access::of(session)?.object(key).or(Err(CKR_KEY_HANDLE_INVALID)).and_then(|key| {
                key.attribute(CKA_VALUE)
                    .ok()
                    .filter(|_| key.class() == Class::Secret)
                    .ok_or(CKR_KEY_INDIGESTIBLE)
            });
        update(session, value.as_ref().map(|value| &value[..]).map_err(|&error| error))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_DigestFinal(
    session: CK_SESSION_HANDLE,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| finish(session, None, unsafe { Buffer::new(out, length) }))
}
