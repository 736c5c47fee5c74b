// SPDX-License-Identifier: MIT OR GPL-2.0

//! Supplies what makes each operation unique: *fresh bytes* from the kernel's generator, and a
//! *count* that never repeats.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::error::to_result;
use kernel::{bindings, prelude::*};

/// Sleeps until the kernel's generator is ready. A signal ends the wait.
pub(crate) fn await_generator() -> Result {
    // SAFETY: The function has no requirements.
    to_result(unsafe { bindings::wait_for_random_bytes() })
}

pub(crate) fn fill(bytes: &mut [u8]) {
    // SAFETY: The pointer and the length are those of `bytes`.
    unsafe { bindings::get_random_bytes(bytes.as_mut_ptr().cast(), bytes.len()) };
}

pub(crate) fn count() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    COUNT.fetch_add(1, Relaxed)
}
