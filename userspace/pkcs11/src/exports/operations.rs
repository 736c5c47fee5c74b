//! The functions that sign, verify, encrypt and decrypt.

use super::boundary::boundary;
use super::memory::{slice, Buffer};
use super::parameters;
use crate::cipher::Cipher;
use crate::error::{ensure, Result};
use crate::mechanism::{Mechanism, Parameters};
use crate::object::{self, Object};
use crate::sign::Signing;
use crate::state::{self, Access, Place, Progress};
use crate::token;
use cryptoki_sys::*;
use std::sync::Arc;

const SIGNING: Place<Signing> = |session| &mut session.signing;
const VERIFICATION: Place<Signing> = |session| &mut session.verification;
const ENCRYPTION: Place<Cipher> = |session| &mut session.encryption;
const DECRYPTION: Place<Cipher> = |session| &mut session.decryption;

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
    new: fn(CK_SLOT_ID, Arc<Object>, &Mechanism, Parameters<'_>) -> Result<T>,
) -> Result {
    let access = Access::of(session)?;
    if mechanism.is_null() {
        return state::cancel(session, place);
    }
    // SAFETY: the contract.
    let (mechanism, parameters) = unsafe { parameters::read(mechanism) }?;
    let key = object::key_for(mechanism, purpose, access.object(key).ok())?;
    state::begin(session, place, new(access.slot, key, mechanism, parameters)?)
}

fn update(session: CK_SESSION_HANDLE, place: Place<Signing>, data: Result<&[u8]>) -> Result {
    state::resume(session, place, |signing| {
        signing.has_parts = true;
        signing.update(data?).and(Ok(Progress::Active))
    })
}

/// `whole` is all of the data, unless that has come in parts.
fn sign(
    session: CK_SESSION_HANDLE,
    whole: Option<Result<&[u8]>>,
    out: Result<Buffer<CK_BYTE>>,
) -> Result {
    state::resume(session, SIGNING, |signing| {
        ensure(whole.is_none() || !signing.has_parts, CKR_OPERATION_ACTIVE)?;
        let out = out?;
        if !out.announce(signing.signature_len())? {
            return Ok(Progress::Active);
        }
        signing.update(whole.transpose()?.unwrap_or_default())?;
        out.deliver(&signing.sign(&token::hsm(signing.slot)?)?)
    })
}

fn verify(
    session: CK_SESSION_HANDLE,
    whole: Option<Result<&[u8]>>,
    signature: Result<&[u8]>,
) -> Result {
    state::resume(session, VERIFICATION, |signing| {
        ensure(whole.is_none() || !signing.has_parts, CKR_OPERATION_ACTIVE)?;
        signing.update(whole.transpose()?.unwrap_or_default())?;
        signing.verify(signature?).and(Ok(Progress::Finished))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_SignInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { start(session, mechanism, key, (CKF_SIGN, SIGNING), Signing::new) })
}

#[no_mangle]
pub unsafe extern "C" fn C_Sign(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { sign(session, Some(slice(data, data_length)), Buffer::new(out, length)) })
}

#[no_mangle]
pub unsafe extern "C" fn C_SignUpdate(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| update(session, SIGNING, unsafe { slice(data, length) }))
}

#[no_mangle]
pub unsafe extern "C" fn C_SignFinal(
    session: CK_SESSION_HANDLE,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| sign(session, None, unsafe { Buffer::new(out, length) }))
}

#[no_mangle]
pub unsafe extern "C" fn C_VerifyInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { start(session, mechanism, key, (CKF_VERIFY, VERIFICATION), Signing::new) })
}

#[no_mangle]
pub unsafe extern "C" fn C_Verify(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    signature: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe {
        verify(session, Some(slice(data, data_length)), slice(signature, length))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_VerifyUpdate(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| update(session, VERIFICATION, unsafe { slice(data, length) }))
}

#[no_mangle]
pub unsafe extern "C" fn C_VerifyFinal(
    session: CK_SESSION_HANDLE,
    signature: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| verify(session, None, unsafe { slice(signature, length) }))
}

#[no_mangle]
pub unsafe extern "C" fn C_EncryptInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { start(session, mechanism, key, (CKF_ENCRYPT, ENCRYPTION), Cipher::new) })
}

#[no_mangle]
pub unsafe extern "C" fn C_Encrypt(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        state::resume(session, ENCRYPTION, |encryption| {
            // SAFETY: the contract.
            let out = unsafe { Buffer::new(out, length) }?;
            if !out.announce(encryption.block_len())? {
                return Ok(Progress::Active);
            }
            // SAFETY: the contract.
            out.deliver(&encryption.encrypt(unsafe { slice(data, data_length) }?)?)
        })
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_DecryptInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    let kind = (CKF_DECRYPT, DECRYPTION);
    // SAFETY: the contract.
    boundary(|| unsafe { start(session, mechanism, key, kind, Cipher::new) })
}

#[no_mangle]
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
                return out.announce(decryption.block_len()).and(Ok(Progress::Active));
            }
            // SAFETY: the contract.
            let ciphertext = unsafe { slice(data, data_length) }?;
            out.deliver(&decryption.decrypt(&token::hsm(decryption.slot)?, ciphertext)?)
        })
    })
}
