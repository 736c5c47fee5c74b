// SPDX-License-Identifier: MIT OR GPL-2.0

//! Puts the master key into the CPUs, takes it out again, and records which CPUs have it.
//!
//! A *bearer* is a CPU whose debug registers hold the master key XOR a random *pad*. A *generation*
//! is the time from one unlock to the next lock. Each CPU has a variable with the number of the
//! generation whose key it holds, or zero. Each also has its own *custody*: its pad, and the identifier
//! that its key must yield. Only that CPU changes either, with interrupts off.

use crate::breakpoints::Breakpoints;
use crate::compat::ENOLINK;
use crate::cpu::{self, Cpu};
use crate::defences::Defences;
use crate::error::errno;
use crate::guard::{self, HotplugOff, InterruptsOff};
use crate::hook::{self, Attached};
use crate::idle::IdleLimit;
use crate::pebs::Pause;
use crate::wipe::wipe;
use crate::{assembly, doitm, shims};
use core::num::NonZeroU64;
use core::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use kernel::error::to_result;
use kernel::prelude::*;
use tinkey_abi::protection;
use tinkey_core::{Error as Failure, MasterKey, VaultId};
use tinkey_registers::Custody;

/// The number of a generation. It never repeats.
pub(crate) type Generation = NonZeroU64;

/// What makes a CPU a bearer, beside the master key.
#[derive(Clone, Copy)]
pub(crate) struct Label<'a> {
    pub(crate) generation: Generation,
    pub(crate) vault: VaultId,
    pub(crate) pad: &'a MasterKey,
}

/// How many NMIs in a row may cut the loading of one CPU short.
const LOAD_ATTEMPTS: usize = 100;

/// The right to make CPUs bearers. It owns all that must be in place while there is one, and clears
/// every CPU before it lets go of any of that.
///
/// # Invariants
///
/// - The hotplug hook can be attached only once, so only one value of this type is ever made.
/// - While a CPU's variable is not zero, the CPU is online, `breakpoints` has all four of its
///   hardware breakpoints, and `idle_limit` is imposed.
pub(crate) struct Bearers {
    breakpoints: Breakpoints,
    idle_limit: IdleLimit,
    _hotplug: Attached,
    defences: Defences,
}

impl Bearers {
    pub(crate) fn new(defences: Defences, idle_limit: IdleLimit) -> Result<Self> {
        let _hotplug = hook::HOTPLUG.attach()?;
        Ok(Self { breakpoints: Breakpoints::none(), idle_limit, _hotplug, defences })
    }

    /// Gets ready for [`Bearers::load`], until [`Bearers::release`]. Sleeps.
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

    /// Makes a bearer of every online CPU that has been prepared. After a failure some may be bearers,
    /// until [`Bearers::clear`].
    pub(crate) fn load(
        &mut self,
        key: &MasterKey,
        label: Label<'_>,
        hotplug: &HotplugOff,
    ) -> Result {
        // A CPU may lose the key again before the last has got it. That is no failure of this.
        let (breakpoints, failure) = (&self.breakpoints, AtomicI32::new(0));
        cpu::on_each(hotplug, |interrupts| {
            if let Err(error) = load_this_cpu(breakpoints, key, label, interrupts) {
                failure.store(error.to_errno(), Relaxed);
            }
        });
        to_result(failure.into_inner())
    }

    /// Prepares one CPU, and makes it a bearer if it is online. Sleeps.
    pub(crate) fn load_one(&mut self, cpu: Cpu, key: &MasterKey, label: Label<'_>) -> Result {
        self.idle_limit.impose()?;
        let (hotplug, mut result) = (HotplugOff::new(), Ok(()));
        self.breakpoints.reserve_on(cpu, &hotplug)?;
        let breakpoints = &self.breakpoints;
        cpu.interrupt(&hotplug, || {
            result = load_this_cpu(breakpoints, key, label, &guard::interrupts_off());
        });
        result
    }

    /// Gives `cpu` another label, if it is a bearer in the generation `old`. Its debug registers stay as
    /// they are. Sleeps.
    pub(crate) fn relabel(&mut self, cpu: Cpu, old: Generation, label: Label<'_>) {
        cpu.interrupt(&HotplugOff::new(), || {
            if holds(Cpu::current(), old) {
                label_this_cpu(label, &guard::interrupts_off());
            }
        });
    }

    /// Clears every bearer of `generation`. Sleeps.
    pub(crate) fn dismiss(&mut self, generation: Generation) {
        let hotplug = HotplugOff::new();
        for cpu in all(generation) {
            cpu.interrupt(&hotplug, || clear_this_cpu(&guard::interrupts_off()));
        }
    }

    /// Clears every bearer. This interrupts every online CPU, so whatever one was doing with its
    /// interrupts off is over afterwards. Sleeps.
    pub(crate) fn clear(&mut self) {
        cpu::on_each(&HotplugOff::new(), clear_this_cpu);
    }

    /// As [`Bearers::clear`], and then undoes [`Bearers::prepare`].
    pub(crate) fn release(&mut self) {
        self.clear();
        // INVARIANT: No CPU is a bearer. Those that are offline were cleared as they left.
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

impl Drop for Bearers {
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

/// Does nothing on a CPU whose breakpoints are not reserved.
fn load_this_cpu(
    breakpoints: &Breakpoints,
    key: &MasterKey,
    label: Label<'_>,
    interrupts: &InterruptsOff,
) -> Result {
    if !breakpoints.cover(Cpu::current()) {
        return Ok(());
    }
    // INVARIANT: This CPU's breakpoints are reserved, and its callers have imposed the limit.
    label_this_cpu(label, interrupts);
    let pause = Pause::new(interrupts);
    // SAFETY: This CPU's breakpoints are reserved.
    let attempt = |_| unsafe { assembly::load_debug_registers(key, label.pad, &pause) };
    let result = match doitm::turn_on(interrupts) {
        true => (0..LOAD_ATTEMPTS).any(attempt).then_some(()).ok_or(errno(Failure::NmiStorm)),
        false => Err(ENOLINK),
    };
    result.inspect_err(|_| clear_this_cpu(interrupts))
}

/// Only an interrupt calls this, and so never within a section.
fn label_this_cpu(Label { generation, vault, pad }: Label<'_>, _: &InterruptsOff) {
    let custody = custody(Cpu::current());
    // SAFETY: Only this CPU uses its custody, and only a section borrows it.
    unsafe {
        (&raw mut (*custody).pad).copy_from_nonoverlapping(pad, 1);
        (*custody).vault = vault;
    }
    variable(Cpu::current()).store(generation.get(), Relaxed);
}

/// Wipes every CPU's pad, without which its debug registers mean nothing.
///
/// # Safety
///
/// No other CPU will run again.
pub(crate) unsafe fn wipe_all_pads(_: &InterruptsOff) {
    // SAFETY: Nothing that could read a custody will run again.
    Cpu::all().for_each(|cpu| unsafe { wipe(custody(cpu), 1) });
}

/// The custody of `cpu`. Only that CPU may use it, and only in a section that does not meanwhile call
/// [`clear_this_cpu`].
pub(crate) fn custody(cpu: Cpu) -> *mut Custody {
    const { assert!(size_of::<Custody>() == 48 && align_of::<Custody>() <= 8) };
    // SAFETY: The CPU is possible.
    unsafe { shims::tinkey_cpu_custody(cpu.number()) }.cast()
}

/// Clears this CPU if it is a bearer. Any other CPU's debug registers may belong to a debugger.
pub(crate) fn clear_this_cpu(interrupts: &InterruptsOff) {
    if variable(Cpu::current()).swap(0, Relaxed) != 0 {
        // SAFETY: By the invariant of `Bearers`, this CPU's breakpoints were reserved. They cannot
        // be given back before this CPU has taken an interrupt.
        unsafe { assembly::clear_debug_registers(interrupts) };
        // SAFETY: Only this CPU uses its custody, and no section that borrows it calls this.
        unsafe { wipe(custody(Cpu::current()), 1) };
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
