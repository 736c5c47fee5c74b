//! The functions that encapsulate and decapsulate keys.

use super::boundary::boundary;
use super::memory::{self, Buffer, Out};
use super::parameters;
use crate::state::Access;
use crate::{derive, object};
use cryptoki_sys::*;

/// A size query or a short buffer makes no key.
#[no_mangle]
pub unsafe extern "C" fn C_EncapsulateKey(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
    ciphertext: *mut CK_BYTE,
    length: *mut CK_ULONG,
    out: *mut CK_OBJECT_HANDLE,
) -> CK_RV {
    boundary(|| {
        let access = Access::of(session)?;
        // SAFETY: the contract.
        let (mechanism, template, buffer) = unsafe {
            (
                parameters::read(mechanism)?.0,
                memory::template(template, count)?,
                Buffer::new(ciphertext, length)?,
            )
        };
        let key = object::key_for(mechanism, CKF_ENCAPSULATE, access.object(key).ok())?;
        if buffer.announce(derive::ciphertext_len(&key)?)? {
            // SAFETY: the contract.
            let out = unsafe { Out::new(out) }?;
            let (ciphertext, handle) = derive::encapsulate(&access, &key, &template)?;
            buffer.deliver(&ciphertext)?;
            out.set(handle);
        }
        Ok(())
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_DecapsulateKey(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
    ciphertext: *mut CK_BYTE,
    length: CK_ULONG,
    out: *mut CK_OBJECT_HANDLE,
) -> CK_RV {
    boundary(|| {
        let access = Access::of(session)?;
        // SAFETY: the contract.
        let (mechanism, template, ciphertext, out) = unsafe {
            (
                parameters::read(mechanism)?.0,
                memory::template(template, count)?,
                memory::slice(ciphertext, length)?,
                Out::new(out)?,
            )
        };
        let key = object::key_for(mechanism, CKF_DECAPSULATE, access.object(key).ok())?;
        derive::decapsulate(&access, &key, ciphertext, &template).map(|handle| out.set(handle))
    })
}
