// SPDX-License-Identifier: MIT OR GPL-2.0

//! Gathers the *defences*, which keep the kernel from copying secret registers to its log or to
//! RAM.

use crate::log_guard::LogGuard;
use crate::nmi::{self, Scrubber};
use crate::pebs;
use kernel::prelude::*;
use tinkey_abi::protection;

/// Proof that the defences were raised. They stay in place until this drops.
pub(crate) struct Defences {
    log_guard: LogGuard,
    _scrubber: Scrubber,
}

impl Defences {
    pub(crate) fn raise() -> Result<Self> {
        pebs::detect();
        Ok(Self { log_guard: LogGuard::install()?, _scrubber: Scrubber::install()? })
    }

    /// The [`protection`] bits of those that work now. Two can stop working after they
    /// were raised.
    pub(crate) fn protections(&self) -> u32 {
        let bit = |works, bit| if works { bit } else { 0 };
        bit(self.log_guard.is_armed(), protection::LOG_GUARD)
            | bit(nmi::can_scrub(), protection::NMI_SCRUB)
            | protection::PEBS_GUARD
    }

    pub(crate) fn all_in_force(&self) -> bool {
        self.log_guard.is_armed() && nmi::can_scrub()
    }
}
