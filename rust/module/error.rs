// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns the failures of tinkey's shared crates into the kernel's error numbers.

use kernel::error::Error;

/// The error number that the ABI gives to `failure`.
pub(crate) fn errno(failure: tinkey_core::Error) -> Error {
    Error::from_errno(-failure.errno())
}
