//! The functions that sign and verify.

use super::boundary::boundary;
use super::memory::{slice, Buffer};
use super::start::start;
use crate::error::Result;
use crate::mechanism::{Mechanism, Parameters};
use crate::object::Object;
use crate::operation::{Operation, Proof};
use crate::secret::Tagging;
use crate::sign::Signing;
use crate::state::{self, Place, Progress};
use crate::token;
use cryptoki_sys::*;
use std::sync::Arc;

const SIGNING: Place<Operation<Proof>> = |session| &mut session.signing;
const VERIFICATION: Place<Operation<Proof>> = |session| &mut session.verification;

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

fn update(
    session: CK_SESSION_HANDLE,
    place: Place<Operation<Proof>>,
    data: Result<&[u8]>,
) -> Result {
    state::resume(session, place, |operation| {
        operation.has_parts = true;
        operation.work.update(data?).and(Ok(Progress::Active))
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

fn verify(
    session: CK_SESSION_HANDLE,
    whole: Option<Result<&[u8]>>,
    signature: Result<&[u8]>,
) -> Result {
    state::resume(session, VERIFICATION, |operation| {
        let (whole, signature) = (operation.last(whole)?.unwrap_or_default(), signature?);
        match &mut operation.work {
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
    boundary(|| unsafe { start(session, mechanism, key, (CKF_VERIFY, VERIFICATION), proof) })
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
