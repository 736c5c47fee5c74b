// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds out which instructions this machine has, and chooses the routines that the assembly uses.
//!
//! The *baseline* is what all of tinkey's assembly may use: AES-NI, PCLMULQDQ, AVX2, BMI2 and ADX.

use crate::shims;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use kernel::prelude::*;
use tinkey_registers::Features;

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

/// The place in [`Features::ALL`] of the set that the assembly uses. It is never one that the CPUs
/// lack.
static IN_USE: AtomicUsize = AtomicUsize::new(0);

/// The set of features that the assembly uses.
pub(crate) fn in_use() -> Features {
    Features::ALL.get(IN_USE.load(Relaxed)).copied().unwrap_or(Features::Baseline)
}

/// Switches to the largest set of features that the CPUs have, and with which `gives_known_answers`
/// holds. Each set includes those before it, so the first that fails ends the search.
///
/// The routines are in use while they are on trial, so this belongs before the device exists.
pub(crate) fn choose_fastest(mut gives_known_answers: impl FnMut() -> bool) {
    for (index, features) in Features::ALL.into_iter().enumerate() {
        let (title, is_present) = match features {
            Features::Baseline => continue,
            Features::Vaes => ("VAES", shims::tinkey_cpu_has_vaes()),
            Features::Avx512 => ("AVX-512", shims::tinkey_cpu_has_avx512()),
        };
        if !is_present {
            return;
        }
        let before = IN_USE.swap(index, Relaxed);
        if !gives_known_answers() {
            IN_USE.store(before, Relaxed);
            pr_info!("{} gave a wrong answer and is off\n", title);
            return;
        }
        pr_info!("{} is in use\n", title);
    }
}
