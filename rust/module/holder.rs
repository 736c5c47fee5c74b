// SPDX-License-Identifier: MIT OR GPL-2.0

//! What each CPU holds.
//!
//! A CPU's variable is the generation of the master key in its debug registers, or zero. Only that
//! CPU changes it, with interrupts off. While it is not zero, the CPU's breakpoint slots are
//! reserved.

use crate::assembly;
use crate::cpu::Cpu;
use crate::guard::InterruptsOff;
use core::num::NonZeroU64;
use core::sync::atomic::Ordering::Relaxed;

/// Names the time from an unlock to the next lock. It never repeats.
pub(crate) type Generation = NonZeroU64;

/// How many NMIs in a row may cut a load short.
const LOAD_ATTEMPTS: usize = 100;

/// The answer lasts only if `cpu` is this CPU and interrupts are off.
pub(crate) fn holds(cpu: Cpu, generation: Generation) -> bool {
    cpu.generation().load(Relaxed) == generation.get()
}

/// The CPUs that hold the key of `generation`.
pub(crate) fn all(generation: Generation) -> impl Iterator<Item = Cpu> + Clone {
    Cpu::all().filter(move |&cpu| holds(cpu, generation))
}

/// Makes this CPU a holder, unless NMIs never let it.
///
/// # Safety
///
/// This CPU's breakpoint slots stay reserved until it has called [`clear`].
pub(crate) unsafe fn load(
    key: &[u8; 32],
    pad: &[u8; 32],
    generation: Generation,
    interrupts: &InterruptsOff,
) {
    Cpu::current().generation().store(generation.get(), Relaxed);
    // SAFETY: The caller has reserved the slots.
    let attempt = |_| unsafe { assembly::load_debug_registers(key, pad, interrupts) };
    if !(0..LOAD_ATTEMPTS).any(attempt) {
        clear(interrupts);
    }
}

/// Clears this CPU if it is a holder. Otherwise its debug registers may be a debugger's.
pub(crate) fn clear(interrupts: &InterruptsOff) {
    if Cpu::current().generation().swap(0, Relaxed) != 0 {
        // SAFETY: A holder's slots are reserved.
        unsafe { assembly::clear_debug_registers(interrupts) };
    }
}
