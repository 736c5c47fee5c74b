// SPDX-License-Identifier: MIT OR GPL-2.0

//! Gives the assembly a CPU to itself.
//!
//! The kernel saves registers to RAM when it switches tasks or takes an interrupt. So secrets are
//! handled only in a *section*: a stretch of code in which interrupts are off and the FPU, which
//! holds the vector and MMX registers, is claimed. PEBS is paused too. Only an NMI can
//! interrupt a section.

use crate::features::Baseline;
use crate::guard::{self, InterruptsOff, PreemptionOff};
use crate::pebs::Pause;
use crate::shims;
use kernel::{bindings, prelude::*};
use tinkey_core::Error as Failure;

/// Proof that the caller is in a section, on a CPU that has the baseline features.
///
/// Sections do not nest, so a CPU has at most one of these at a time.
pub(crate) struct Section(InterruptsOff);

impl Section {
    /// Calls `work` in a section. Fails if the FPU cannot be claimed, as in an NMI or in another
    /// section.
    ///
    /// The kernel releases the FPU rightly only if interrupts are in the state in which it was
    /// claimed. No guard is `Send`, so the bounds keep `work` from taking one in or handing one
    /// out.
    pub(crate) fn run<T: Send>(
        _: Baseline,
        work: impl FnOnce(&Self) -> T + Send,
    ) -> Result<T, Failure> {
        let _preemption = PreemptionOff::new();
        if !fpu_is_free() {
            return Err(Failure::Fault);
        }
        // SAFETY: The FPU is free, and the task cannot have moved to another CPU since it asked.
        unsafe { shims::tinkey_fpu_begin() };
        let section = Self(guard::interrupts_off());
        let pause = Pause::new(section.interrupts());
        let result = work(&section);
        drop(pause);
        drop(section);
        // SAFETY: The FPU was claimed above, and interrupts are back in the state they had then.
        unsafe { bindings::kernel_fpu_end() };
        Ok(result)
    }

    pub(crate) fn interrupts(&self) -> &InterruptsOff {
        &self.0
    }
}

fn fpu_is_free() -> bool {
    // SAFETY: It only reads the state of this CPU.
    unsafe { bindings::irq_fpu_usable() }
}

#[kunit_tests(tinkey_section)]
mod tests {
    use super::*;

    #[test]
    fn the_fpu_is_claimed_until_the_section_ends() -> Result {
        let (baseline, preemption) = (Baseline::detect()?, PreemptionOff::new());
        let free_during = Section::run(baseline, |_| fpu_is_free());
        let free_afterwards = fpu_is_free();
        drop(preemption);
        assert_eq!((free_during, free_afterwards), (Ok(false), true));
        Ok(())
    }

    #[test]
    fn sections_do_not_nest() -> Result {
        let baseline = Baseline::detect()?;
        let inner = Section::run(baseline, |_| Section::run(baseline, |_| ()));
        assert_eq!(inner, Ok(Err(Failure::Fault)));
        Ok(())
    }
}
