// SPDX-License-Identifier: MIT OR GPL-2.0

//! Puts the master key into the CPUs, takes it out again, and records which CPUs have it.
//!
//! A *holder* is a CPU whose debug registers hold the master key XOR a random *pad*. A *generation*
//! is the time from one unlock to the next lock. Each CPU has a variable with the number of the
//! generation whose key it holds, or zero. Only that CPU changes it, with interrupts off.

use crate::breakpoints::Breakpoints;
use crate::compat::ENOLINK;
use crate::cpu::{self, Cpu};
use crate::defences::Defences;
use crate::error::errno;
use crate::guard::{self, HotplugOff, InterruptsOff};
use crate::hook::{self, Attached};
use crate::idle::IdleLimit;
use crate::pebs::Pause;
use crate::{assembly, doitm, shims};
use core::num::NonZeroU64;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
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
/// - While a CPU's variable is not zero, the CPU is online, `breakpoints` has all four of its
///   hardware breakpoints, and `idle_limit` is imposed.
pub(crate) struct Holders {
    breakpoints: Breakpoints,
    idle_limit: IdleLimit,
    _hotplug: Attached,
    defences: Defences,
}

impl Holders {
    pub(crate) fn new(defences: Defences, idle_limit: IdleLimit) -> Result<Self> {
        let _hotplug = hook::HOTPLUG.attach()?;
        Ok(Self { breakpoints: Breakpoints::none(), idle_limit, _hotplug, defences })
    }

    /// Gets ready for [`Holders::load`], until [`Holders::release`]. Sleeps.
    ///
    /// A CPU that has come online since the last call may have a breakpoint in use. That CPU then stays
    /// without the key, so that no user can make a second unlock fail.
    pub(crate) fn prepare(&mut self) -> Result {
        let is_first = self.breakpoints.is_empty();
        match self.breakpoints.reserve() {
            Err(error) if is_first || error != EBUSY => Err(error),
            Ok(()) | Err(_) => self.idle_limit.impose(),
        }
    }

    /// Makes a holder of every online CPU that has been prepared. After a failure some may be holders,
    /// until [`Holders::clear`].
    pub(crate) fn load(
        &mut self,
        key: &[u8; 32],
        pad: &[u8; 32],
        generation: Generation,
        hotplug: &HotplugOff,
    ) -> Result {
        // A CPU may lose the key again before the last has got it. That is no failure of this.
        let (breakpoints, [lacks_doitm, is_stormy]) =
            (&self.breakpoints, <[AtomicBool; 2]>::default());
        cpu::on_each(hotplug, |interrupts| {
            if !breakpoints.cover(Cpu::current()) {
                return;
            }
            // INVARIANT: This CPU's breakpoints are reserved. Only `prepare` does that, and its caller
            // releases them if it fails.
            variable(Cpu::current()).store(generation.get(), Relaxed);
            let pause = Pause::new(interrupts);
            // SAFETY: This CPU's breakpoints are reserved.
            let attempt = |_| unsafe { assembly::load_debug_registers(key, pad, &pause) };
            if !doitm::turn_on(interrupts) {
                lacks_doitm.store(true, Relaxed);
                clear_this_cpu(interrupts);
            } else if !(0..LOAD_ATTEMPTS).any(attempt) {
                is_stormy.store(true, Relaxed);
                clear_this_cpu(interrupts);
            }
        });
        if lacks_doitm.into_inner() {
            return Err(ENOLINK);
        }
        (!is_stormy.into_inner()).then_some(()).ok_or(errno(Failure::NmiStorm))
    }

    /// Clears every holder. This interrupts every online CPU, so whatever one was doing with its
    /// interrupts off is over afterwards. Sleeps.
    pub(crate) fn clear(&mut self) {
        cpu::on_each(&HotplugOff::new(), clear_this_cpu);
    }

    /// As [`Holders::clear`], and then undoes [`Holders::prepare`].
    pub(crate) fn release(&mut self) {
        self.clear();
        // INVARIANT: No CPU is a holder. Those that are offline were cleared as they left.
        self.breakpoints = Breakpoints::none();
        self.idle_limit.lift();
    }

    pub(crate) fn are_defended(&self) -> bool {
        self.defences.all_in_force()
    }

    /// The [`protection`] bits of all that this owns.
    pub(crate) fn protections(&self) -> u32 {
        let reserved = if self.breakpoints.is_empty() { 0 } else { protection::BREAKPOINT_SLOTS };
        let shallow = if self.idle_limit.protects() { protection::SHALLOW_IDLE } else { 0 };
        reserved
            | shallow
            | protection::CPU_HOTPLUG
            | protection::CONSTANT_TIME
            | self.defences.protections()
    }
}

impl Drop for Holders {
    fn drop(&mut self) {
        self.release();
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

/// Clears this CPU if it is a holder. Any other CPU's debug registers may belong to a debugger.
pub(crate) fn clear_this_cpu(interrupts: &InterruptsOff) {
    if variable(Cpu::current()).swap(0, Relaxed) != 0 {
        // SAFETY: By the invariant of `Holders`, this CPU's breakpoints were reserved. They cannot
        // be given back before this CPU has taken an interrupt.
        unsafe { assembly::clear_debug_registers(interrupts) };
        doitm::restore(interrupts);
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
