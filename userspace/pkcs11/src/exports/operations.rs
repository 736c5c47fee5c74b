//! The functions that sign, verify and decrypt.

use super::boundary::boundary;
use super::memory::{slice, Buffer};
use super::parameters;
use crate::decrypt::Decryption;
use crate::error::Result;
use crate::mechanism::{Mechanism, Parameters};
use crate::object::{self, Pair};
use crate::sign::Signing;
use crate::state::{self, Place, Progress};
use crate::token;
use cryptoki_sys::*;
use std::sync::Arc;

const SIGNING: Place<Signing> = |session| &mut session.signing;
const VERIFICATION: Place<Signing> = |session| &mut session.verification;
const DECRYPTION: Place<Decryption> = |session| &mut session.decryption;

/// Starts an operation or, as in PKCS#11 3.0, cancels it if `mechanism` is null.
///
/// # Safety
///
/// The contract.
unsafe fn start<T>(
    session: CK_SESSION_HANDLE,
    mechanism: *const CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
    (purpose, place): (CK_FLAGS, Place<T>),
    new: fn(Arc<Pair>, &Mechanism, Parameters<'_>) -> Result<T>,
) -> Result {
    let key = state::object(session, key)?;
    if mechanism.is_null() {
        return state::resume(session, place, |_| Ok(Progress::Finished))
            .or(Err(CKR_ARGUMENTS_BAD));
    }
    // SAFETY: the contract.
    let (mechanism, parameters) = unsafe { parameters::read(mechanism) }?;
    let pair = object::key_for(mechanism, purpose, key)?;
    state::begin(session, place, new(pair, mechanism, parameters)?)
}

fn update(session: CK_SESSION_HANDLE, place: Place<Signing>, data: Result<&[u8]>) -> Result {
    state::resume(session, place, |signing| signing.update(data?).and(Ok(Progress::Active)))
}

pub unsafe extern "C" fn C_SignInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { start(session, mechanism, key, (CKF_SIGN, SIGNING), Signing::new) })
}

pub unsafe extern "C" fn C_Sign(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        state::resume(session, SIGNING, |signing| {
            // SAFETY: the contract.
            let out = unsafe { Buffer::new(out, length) }?;
            if !out.announce(signing.signature_len())? {
                return Ok(Progress::Active);
            }
            // SAFETY: the contract.
            signing.update(unsafe { slice(data, data_length) }?)?;
            out.deliver(&signing.sign(&token::hsm()?)?)
        })
    })
}

pub unsafe extern "C" fn C_SignUpdate(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| update(session, SIGNING, unsafe { slice(data, length) }))
}

pub unsafe extern "C" fn C_SignFinal(
    session: CK_SESSION_HANDLE,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract, and there is no more data.
    unsafe { C_Sign(session, std::ptr::null_mut(), 0, out, length) }
}

pub unsafe extern "C" fn C_VerifyInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { start(session, mechanism, key, (CKF_VERIFY, VERIFICATION), Signing::new) })
}

pub unsafe extern "C" fn C_Verify(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    signature: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    boundary(|| {
        state::resume(session, VERIFICATION, |signing| {
            // SAFETY: the contract.
            let [data, signature] = unsafe { [slice(data, data_length), slice(signature, length)] };
            signing.update(data?)?;
            signing.verify(signature?).and(Ok(Progress::Finished))
        })
    })
}

pub unsafe extern "C" fn C_VerifyUpdate(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| update(session, VERIFICATION, unsafe { slice(data, length) }))
}

pub unsafe extern "C" fn C_VerifyFinal(
    session: CK_SESSION_HANDLE,
    signature: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract, and there is no more data.
    unsafe { C_Verify(session, std::ptr::null_mut(), 0, signature, length) }
}

pub unsafe extern "C" fn C_DecryptInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    let kind = (CKF_DECRYPT, DECRYPTION);
    // SAFETY: the contract.
    boundary(|| unsafe { start(session, mechanism, key, kind, Decryption::new) })
}

pub unsafe extern "C" fn C_Decrypt(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        state::resume(session, DECRYPTION, |decryption| {
            // SAFETY: the contract.
            let out = unsafe { Buffer::new(out, length) }?;
            if out.is_query() {
                return out.announce(decryption.max_plaintext_len()).and(Ok(Progress::Active));
            }
            // SAFETY: the contract.
            let ciphertext = unsafe { slice(data, data_length) }?;
            out.deliver(&decryption.decrypt(&token::hsm()?, ciphertext)?)
        })
    })
}
