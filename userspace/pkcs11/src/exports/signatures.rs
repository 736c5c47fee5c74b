//! The functions that sign and verify.

use super::boundary::boundary;
use super::memory::{slice, Buffer};
use super::start::start;
use crate::error::{ensure, Result};
use crate::mechanism::{Mechanism, Parameters};
use crate::object::Object;
use crate::operation::{Check, Operation, Proof};
use crate::secret::Tagging;
use crate::sign::Signing;
use crate::state::{self, Place, Progress};
use crate::token;
use cryptoki_sys::*;
use std::sync::Arc;

const SIGNING: Place<Operation<Proof>> = |session| &mut session.signing;
const VERIFICATION: Place<Operation<Check>> = |session| &mut session.verification;

fn proof(
    slot: CK_SLOT_ID,
    key: Arc<Object>,
    mechanism: &Mechanism,
    parameters: Parameters<'_>,
) -> Result<Proof> {
    let Parameters::Mac { mac, tag_len } = parameters else {
        return Signing::new(key, mechanism, parameters).map(Proof::Signature);
    };
    Ok(Proof::Tag(Tagging::new(token::secret(slot, &key)?, mac, tag_len)))
}

/// `signature` is there if the caller gives it at the start.
///
/// # Safety
///
/// The contract.
unsafe fn start_verifying(
    session: CK_SESSION_HANDLE,
    mechanism: *const CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
    signature: Option<Result<&[u8]>>,
) -> Result {
    let check = |slot, key, mechanism: &_, parameters: Parameters<'_>| {
        let (proof, signature) = (proof(slot, key, mechanism, parameters)?, signature.transpose()?);
        ensure(signature.is_none_or(|own| own.len() == proof.len()), CKR_SIGNATURE_LEN_RANGE)?;
        Ok(Check { proof, signature: signature.map(Vec::from) })
    };
    // SAFETY: the contract.
    unsafe { start(session, mechanism, key, (CKF_VERIFY, VERIFICATION), check) }
}

fn sign_part(session: CK_SESSION_HANDLE, data: Result<&[u8]>) -> Result {
    state::resume(session, SIGNING, |operation| {
        operation.has_parts = true;
        operation.work.update(data?).and(Ok(Progress::Active))
    })
}

/// `has_signature` says which of the two families of functions the call belongs to.
fn verify_part(session: CK_SESSION_HANDLE, data: Result<&[u8]>, has_signature: bool) -> Result {
    state::resume(session, VERIFICATION, |operation| {
        ensure(operation.work.signature.is_some() == has_signature, CKR_OPERATION_NOT_INITIALIZED)?;
        operation.has_parts = true;
        operation.work.proof.update(data?).and(Ok(Progress::Active))
    })
}

/// `whole` is all of the data, unless that has come in parts.
fn sign(
    session: CK_SESSION_HANDLE,
    whole: Option<Result<&[u8]>>,
    out: Result<Buffer<CK_BYTE>>,
) -> Result {
    state::resume(session, SIGNING, |operation| {
        let (whole, out) = (operation.last(whole)?.unwrap_or_default(), out?);
        if !out.announce(operation.work.len())? {
            return Ok(Progress::Active);
        }
        out.deliver(&match &mut operation.work {
            Proof::Signature(signing) => {
                signing.update(whole)?;
                signing.sign(&token::hsm(operation.slot)?)?
            }
            Proof::Tag(tagging) => tagging.finish(whole)?,
        })
    })
}

/// `signature` is there unless the caller gave it at the start.
fn verify(
    session: CK_SESSION_HANDLE,
    whole: Option<Result<&[u8]>>,
    signature: Option<Result<&[u8]>>,
) -> Result {
    state::resume(session, VERIFICATION, |operation| {
        let first = operation.work.signature.take();
        let signature = signature.xor(first.as_deref().map(Ok));
        let signature = signature.ok_or(CKR_OPERATION_NOT_INITIALIZED)?;
        let (whole, signature) = (operation.last(whole)?.unwrap_or_default(), signature?);
        match &mut operation.work.proof {
            Proof::Signature(signing) => {
                signing.update(whole).and_then(|()| signing.verify(signature))
            }
            Proof::Tag(tagging) => tagging.verify(whole, signature),
        }
        .and(Ok(Progress::Finished))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_SignInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { start(session, mechanism, key, (CKF_SIGN, SIGNING), proof) })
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
    boundary(|| sign_part(session, unsafe { slice(data, length) }))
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
    boundary(|| unsafe { start_verifying(session, mechanism, key, None) })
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
        verify(session, Some(slice(data, data_length)), Some(slice(signature, length)))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_VerifyUpdate(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| verify_part(session, unsafe { slice(data, length) }, false))
}

#[no_mangle]
pub unsafe extern "C" fn C_VerifyFinal(
    session: CK_SESSION_HANDLE,
    signature: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| verify(session, None, Some(unsafe { slice(signature, length) })))
}

#[no_mangle]
pub unsafe extern "C" fn C_VerifySignatureInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
    signature: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { start_verifying(session, mechanism, key, Some(slice(signature, length))) })
}

#[no_mangle]
pub unsafe extern "C" fn C_VerifySignature(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| verify(session, Some(unsafe { slice(data, length) }), None))
}

#[no_mangle]
pub unsafe extern "C" fn C_VerifySignatureUpdate(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| verify_part(session, unsafe { slice(data, length) }, true))
}

#[no_mangle]
pub extern "C" fn C_VerifySignatureFinal(session: CK_SESSION_HANDLE) -> CK_RV {
    boundary(|| verify(session, None, None))
}
