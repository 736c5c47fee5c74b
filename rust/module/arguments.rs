// SPDX-License-Identifier: MIT OR GPL-2.0

//! Copies an ioctl's arguments from the caller, and its results back.
//!
//! The caller can change its memory at any time. So every argument is copied exactly once, and only
//! the copy is checked and used.

use crate::compat::EPROTO;
use kernel::transmute::{AsBytes, FromBytes};
use kernel::uaccess::UserSlice;
use kernel::{bindings, prelude::*};
use tinkey_abi as abi;

pub(crate) fn require(condition: bool, error: Error) -> Result {
    condition.then_some(()).ok_or(error)
}

pub(crate) fn require_version(version: u32) -> Result {
    require(version == abi::VERSION, EPROTO)
}

pub(crate) fn require_admin() -> Result {
    // SAFETY: The capability exists, and the function only reads the current task's credentials.
    require(unsafe { bindings::capable(bindings::CAP_SYS_ADMIN as c_int) }, EPERM)
}

pub(crate) fn user(address: u64, length: usize) -> UserSlice {
    UserSlice::new(UserPtr::from_addr(address as usize), length)
}

pub(crate) fn read<T: Argument>(address: u64) -> Result<T> {
    Ok(user(address, size_of::<T>()).reader().read::<Plain<T>>()?.0)
}

pub(crate) fn write<T: Argument>(address: u64, value: T) -> Result {
    user(address, size_of::<T>()).writer().write(&Plain(value))
}

/// Copies a secret from the caller.
///
/// A wide copy may pass whole words through a register, which an interrupt would leave on a stack.
/// So this copies a byte at a time. The backend takes the same care of a master key, but not of a
/// private key that is being imported.
pub(crate) fn read_secret(address: u64, secret: &mut [u8]) -> Result {
    let mut reader = user(address, secret.len()).reader();
    secret.chunks_mut(1).try_for_each(|byte| reader.read_slice(byte))
}

/// A structure of the ABI.
///
/// # Safety
///
/// It is made of integers, and has no padding. The test of `ffi/tinkey.h` checks the latter.
pub(crate) unsafe trait Argument {}

macro_rules! arguments {
    ($($name:ident)*) => {$(
        // SAFETY: Every structure of the ABI is so.
        unsafe impl Argument for abi::$name {}
    )*};
}

arguments!(Status Unlock UnlockStore Revocations Counters Request Rewrap Observation Challenge Answer);

/// The wrapper lets this crate implement the kernel's traits for an [`Argument`].
#[repr(transparent)]
struct Plain<T>(T);

// SAFETY: It is made of integers, so any bytes are a valid value.
unsafe impl<T: Argument> FromBytes for Plain<T> {}
// SAFETY: It is made of integers, and has no padding.
unsafe impl<T: Argument> AsBytes for Plain<T> {}
