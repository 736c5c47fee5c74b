//! The functions that wrap and unwrap keys.

use super::boundary::boundary;
use super::memory::{self, Buffer, Out};
use super::parameters;
use crate::state::Access;
use crate::wrap::Wrapper;
use cryptoki_sys::*;

#[no_mangle]
pub unsafe extern "C" fn C_WrapKey(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    wrapping_key: CK_OBJECT_HANDLE,
    key: CK_OBJECT_HANDLE,
    out: *mut CK_BYTE,
    length: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        let access = Access::of(session)?;
        // SAFETY: the contract.
        let (how, out) = unsafe { (parameters::read(mechanism)?, Buffer::new(out, length)?) };
        let wrapper = Wrapper::new(&access, how, CKF_WRAP, wrapping_key)?;
        let (value, wrapped_len) = wrapper.admit(key)?;
        if out.announce(wrapped_len)? {
            out.deliver(&wrapper.wrap(&value)?)?;
        }
        Ok(())
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_UnwrapKey(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    unwrapping_key: CK_OBJECT_HANDLE,
    wrapped: *mut CK_BYTE,
    wrapped_length: CK_ULONG,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
    out: *mut CK_OBJECT_HANDLE,
) -> CK_RV {
    boundary(|| {
        let access = Access::of(session)?;
        // SAFETY: the contract.
        let (how, wrapped, template, out) = unsafe {
            (
                parameters::read(mechanism)?,
                memory::slice(wrapped, wrapped_length)?,
                memory::template(template, count)?,
                Out::new(out)?,
            )
        };
        let wrapper = Wrapper::new(&access, how, CKF_UNWRAP, unwrapping_key)?;
        wrapper.unwrap(wrapped, &template).map(|handle| out.set(handle))
    })
}
