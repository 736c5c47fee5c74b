// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds out which instructions this machine has, and chooses the routines that the assembly uses.
//!
//! The *baseline* is what all of tinkey's assembly may use: AES-NI, PCLMULQDQ, AVX2, BMI2 and ADX.

use crate::shims;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::prelude::*;

/// Proof that the CPUs have the baseline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Baseline(());

impl Baseline {
    /// Fails with `ENODEV` if a feature is missing, and logs its name.
    pub(crate) fn detect() -> Result<Self> {
        let missing = shims::tinkey_missing_cpu_feature();
        if missing.is_null() {
            return Ok(Self(()));
        }
        // SAFETY: Unless the shim returns null, it returns a string literal.
        pr_err!("this CPU lacks {}\n", unsafe { CStr::from_char_ptr(missing) });
        Err(ENODEV)
    }
}

/// Proof that the CPUs have RTM, the instructions that begin and end a transaction.
#[derive(Clone, Copy)]
pub(crate) struct Rtm(());

impl Rtm {
    pub(crate) fn detect() -> Option<Self> {
        shims::tinkey_has_rtm().then_some(Self(()))
    }
}

/// This is never true on a CPU that lacks VAES.
static USE_VAES: AtomicBool = AtomicBool::new(false);

/// Whether the assembly uses VAES, the 256-bit AES instructions.
pub(crate) fn uses_vaes() -> bool {
    USE_VAES.load(Relaxed)
}

/// Switches to the fastest routines that the CPU has and with which `gives_known_answers` holds.
///
/// The routines are in use while they are on trial, so this belongs before the device exists.
///
/// A VAES that mixes up its lanes, as QEMU 7.2's does, would use keystream twice. It cannot pass,
/// because those routines read numbers that were sealed one block at a time.
pub(crate) fn choose_fastest(gives_known_answers: impl Fn() -> bool) {
    if shims::tinkey_cpu_has_vaes() {
        USE_VAES.store(true, Relaxed);
        let works = gives_known_answers();
        USE_VAES.store(works, Relaxed);
        pr_info!("VAES {}\n", if works { "is in use" } else { "gave a wrong answer and is off" });
    }
}
