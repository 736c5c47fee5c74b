// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds out which instructions this machine has, and chooses the routines that the assembly uses.
//!
//! The *baseline* is what all of tinkey's assembly may use: AES-NI, PCLMULQDQ, AVX2, BMI2 and ADX.

use crate::shims;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::prelude::*;
use tinkey_abi::cpu_path;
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

/// The number of the set of features that the assembly uses. It is never one that the CPUs lack.
static IN_USE: AtomicU32 = AtomicU32::new(Features::Baseline.number());

const _: () = assert!(
    Features::Baseline.number() == cpu_path::BASELINE
        && Features::Sha.number() == cpu_path::SHA
        && Features::Vaes.number() == cpu_path::VAES
        && Features::Avx512.number() == cpu_path::AVX512
);

/// The set of features that the assembly uses.
pub(crate) fn in_use() -> Features {
    Features::from_number(IN_USE.load(Relaxed)).unwrap_or(Features::Baseline)
}

/// Switches to the largest set of features that the CPUs have, and with which `check_answers`
/// succeeds. Each set includes those before it, so the first that fails ends the search.
///
/// The routines are in use while they are on trial, so this belongs before the device exists.
pub(crate) fn choose_fastest(mut check_answers: impl FnMut() -> Result) -> Result {
    for features in Features::ALL {
        let (title, is_present) = match features {
            Features::Baseline => continue,
            Features::Sha => ("SHA-NI", shims::tinkey_cpu_has_sha()),
            Features::Vaes => ("VAES", shims::tinkey_cpu_has_vaes()),
            Features::Avx512 => ("AVX-512", shims::tinkey_cpu_has_avx512()),
        };
        if !is_present {
            break;
        }
        let before = IN_USE.swap(features.number(), Relaxed);
        if let Err(error) = check_answers() {
            IN_USE.store(before, Relaxed);
            // These cut the trial short, and so say nothing about the CPU.
            if [ENOMEM, EINTR, EAGAIN].contains(&error) {
                return Err(error);
            }
            pr_info!("{} gave a wrong answer and is off\n", title);
            break;
        }
        pr_info!("{} is in use\n", title);
    }
    Ok(())
}
