// SPDX-License-Identifier: MIT OR GPL-2.0

//! Puts the master key into the CPUs, takes it out again, and records which CPUs have it.
//!
//! A *holder* is a CPU whose debug registers hold the master key XOR a random *pad*. A *generation*
//! is the time from one unlock to the next lock. Each CPU has a variable with the number of the
//! generation whose key it holds, or zero. Only that CPU changes it, with interrupts off.

use crate::assembly;
use crate::breakpoints::Breakpoints;
use crate::cpu::{self, Cpu};
use crate::defences::Defences;
use crate::error::errno;
use crate::guard::{self, HotplugOff, InterruptsOff};
use crate::hook::{self, Attached};
use crate::shims;
use core::num::NonZeroU64;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::prelude::*;
use tinkey_abi::protection;
use tinkey_core::Error as Failure;

/// The number of a generation. It never repeats.
pub(crate) type Generation = NonZeroU64;

/// How many NMIs in a row may cut the loading of one CPU short.
const LOAD_ATTEMPTS: usize = 100;

/// The right to make CPUs holders. It owns all that must be in place while there is one, and clears
/// every CPU before it lets go of any of that.
///
/// # Invariants
///
/// - The hotplug hook can be attached only once, so only one value of this type is ever made.
/// - While a CPU's variable is not zero, the CPU is online and `breakpoints` has all four of its
///   hardware breakpoints.
pub(crate) struct Holders {
    breakpoints: Breakpoints,
    _hotplug: Attached,
    defences: Defences,
}

impl Holders {
    pub(crate) fn new(defences: Defences) -> Result<Self> {
        Ok(Self { breakpoints: Breakpoints::none(), _hotplug: hook::HOTPLUG.attach()?, defences })
    }

    /// Makes every online CPU a holder. After a failure some may be holders, until
    /// [`Holders::clear`].
    pub(crate) fn load(
        &mut self,
        key: &[u8; 32],
        pad: &[u8; 32],
        generation: Generation,
        hotplug: &HotplugOff,
    ) -> Result {
        self.breakpoints.reserve(hotplug)?;
        cpu::on_each(hotplug, |interrupts| {
            // INVARIANT: The breakpoints of every online CPU have just been reserved.
            variable(Cpu::current()).store(generation.get(), Relaxed);
            // SAFETY: For the same reason, this CPU's are.
            let attempt = |_| unsafe { assembly::load_debug_registers(key, pad, interrupts) };
            if !(0..LOAD_ATTEMPTS).any(attempt) {
                clear_this_cpu(interrupts);
            }
        });
        let all_hold = Cpu::online(hotplug).all(|cpu| holds(cpu, generation));
        all_hold.then_some(()).ok_or(errno(Failure::NmiStorm))
    }

    /// Clears every holder, and gives the breakpoints back. This interrupts every online CPU, so
    /// whatever one was doing with its interrupts off is over afterwards. Sleeps.
    pub(crate) fn clear(&mut self) {
        cpu::on_each(&HotplugOff::new(), clear_this_cpu);
        // INVARIANT: No CPU is a holder. Those that are offline were cleared as they left.
        self.breakpoints = Breakpoints::none();
    }

    pub(crate) fn are_defended(&self) -> bool {
        self.defences.all_in_force()
    }

    /// The [`protection`] bits of all that this owns.
    pub(crate) fn protections(&self) -> u32 {
        let reserved = if self.breakpoints.is_empty() { 0 } else { protection::BREAKPOINT_SLOTS };
        reserved | protection::CPU_HOTPLUG | self.defences.protections()
    }
}

impl Drop for Holders {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Whether `cpu` holds the key of `generation`. The answer lasts only if `cpu` is this CPU and
/// interrupts are off.
pub(crate) fn holds(cpu: Cpu, generation: Generation) -> bool {
    variable(cpu).load(Relaxed) == generation.get()
}

/// The CPUs that hold the key of `generation`.
pub(crate) fn all(generation: Generation) -> impl Iterator<Item = Cpu> + Clone {
    Cpu::all().filter(move |&cpu| holds(cpu, generation))
}

/// Clears `cpu` if it still holds the key of `generation`, so that no more requests go there.
/// Sleeps.
pub(crate) fn retire(cpu: Cpu, generation: Generation) {
    cpu::on_each(&HotplugOff::new(), |interrupts| {
        if Cpu::current() == cpu && holds(cpu, generation) {
            clear_this_cpu(interrupts);
        }
    });
}

/// Clears this CPU if it is a holder. Any other CPU's debug registers may belong to a debugger.
pub(crate) fn clear_this_cpu(interrupts: &InterruptsOff) {
    if variable(Cpu::current()).swap(0, Relaxed) != 0 {
        // SAFETY: By the invariant of `Holders`, this CPU's breakpoints were reserved. They cannot
        // be given back before this CPU has taken an interrupt.
        unsafe { assembly::clear_debug_registers(interrupts) };
    }
}

fn variable(cpu: Cpu) -> &'static AtomicU64 {
    // SAFETY: The CPU is possible. Its variable lives as long as the module's code, and only this
    // function reaches it.
    unsafe { AtomicU64::from_ptr(shims::tinkey_cpu_generation(cpu.number())) }
}

/// Runs on a CPU that is about to go offline, which would otherwise keep its debug registers.
#[no_mangle]
extern "C" fn tinkey_on_cpu_leaving() {
    clear_this_cpu(&guard::interrupts_off());
}
