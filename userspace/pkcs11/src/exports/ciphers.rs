//! The functions that encrypt and decrypt.

use super::boundary::boundary;
use super::memory::{slice, Buffer};
use super::start::start;
use crate::cipher::Cipher;
use crate::error::{of_ciphertext, Result};
use crate::mechanism::{Mechanism, Parameters};
use crate::object::Object;
use crate::operation::{Crypt, Operation};
use crate::secret::Stream;
use crate::state::{self, Place, Progress};
use crate::token;
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey_core::task::Direction::{self, Back, Forward};

/// The flag of the mechanisms that work in this direction, and where a session keeps the operation.
fn kind(direction: Direction) -> (CK_FLAGS, Place<Operation<Crypt>>) {
    match direction {
        Forward => (CKF_ENCRYPT, |session| &mut session.encryption),
        Back => (CKF_DECRYPT, |session| &mut session.decryption),
    }
}

/// # Safety
///
/// The contract.
unsafe fn init(
    direction: Direction,
    session: CK_SESSION_HANDLE,
    mechanism: *const CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> Result {
    let new = |slot, key: Arc<Object>, mechanism: &Mechanism, parameters: Parameters<'_>| {
        let Parameters::Aes(mode) = parameters else {
            return Cipher::new(key, mechanism, &parameters).map(Crypt::Rsa);
        };
        Ok(Crypt::Aes(Stream::new(token::secret(slot, &key)?, direction, mode)?.into()))
    };
    // SAFETY: the contract.
    unsafe { start(session, mechanism, key, kind(direction), new) }
}

fn resume(
    direction: Direction,
    session: CK_SESSION_HANDLE,
    step: impl FnOnce(&mut Operation<Crypt>) -> Result<Progress>,
) -> Result {
    let outcome = state::resume(session, kind(direction).1, step);
    outcome.map_err(|error| if direction == Back { of_ciphertext(error) } else { error })
}

fn update(
    direction: Direction,
    session: CK_SESSION_HANDLE,
    data: Result<&[u8]>,
    out: Result<Buffer<CK_BYTE>>,
) -> Result {
    resume(direction, session, |operation| {
        let Crypt::Aes(stream) = &mut operation.work else {
            return Err(CKR_FUNCTION_NOT_SUPPORTED);
        };
        let (data, out) = (data?, out?);
        if out.announce(stream.update_len(data.len())?)? {
            operation.has_parts = true;
            out.deliver(&stream.update(data)?)?;
        }
        Ok(Progress::Active)
    })
}

/// `whole` is all of the data, unless that has come in parts.
fn finish(
    direction: Direction,
    session: CK_SESSION_HANDLE,
    whole: Option<Result<&[u8]>>,
    out: Result<Buffer<CK_BYTE>>,
) -> Result {
    resume(direction, session, |operation| {
        let (whole, out) = (operation.last(whole)?, out?);
        // Only decrypting shows how long a plaintext is, so a buffer below the bound may still do.
        if direction == Forward || out.is_query() {
            let bound = match &operation.work {
                Crypt::Rsa(cipher) => cipher.block_len(),
                Crypt::Aes(stream) => stream.finish_len(whole)?,
            };
            if !out.announce(bound)? {
                return Ok(Progress::Active);
            }
        }
        match (&operation.work, direction, whole) {
            (Crypt::Aes(stream), ..) => out.deliver(&stream.finish(whole)?),
            (Crypt::Rsa(cipher), Forward, Some(text)) => out.deliver(&cipher.encrypt(text)?),
            (Crypt::Rsa(cipher), Back, Some(text)) => {
                out.deliver(&cipher.decrypt(&token::hsm(operation.slot)?, text)?)
            }
            (Crypt::Rsa(_), _, None) => Err(CKR_FUNCTION_NOT_SUPPORTED),
        }
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_EncryptInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { init(Forward, session, mechanism, key) })
}

#[no_mangle]
pub unsafe extern "C" fn C_Encrypt(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe {
        finish(Forward, session, Some(slice(data, data_length)), Buffer::new(out, length))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_EncryptUpdate(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe {
        update(Forward, session, slice(data, data_length), Buffer::new(out, length))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_EncryptFinal(
    session: CK_SESSION_HANDLE,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { finish(Forward, session, None, Buffer::new(out, length)) })
}

#[no_mangle]
pub unsafe extern "C" fn C_DecryptInit(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { init(Back, session, mechanism, key) })
}

#[no_mangle]
pub unsafe extern "C" fn C_Decrypt(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe {
        finish(Back, session, Some(slice(data, data_length)), Buffer::new(out, length))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_DecryptUpdate(
    session: CK_SESSION_HANDLE,
    data: *mut CK_BYTE,
    data_length: CK_ULONG,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe {
        update(Back, session, slice(data, data_length), Buffer::new(out, length))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_DecryptFinal(
    session: CK_SESSION_HANDLE,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { finish(Back, session, None, Buffer::new(out, length)) })
}
