// SPDX-License-Identifier: MIT OR GPL-2.0

//! Names the machine's CPUs, and runs code on them.
//!
//! A CPU is *possible* if the kernel has set memory aside for it, and *online* while it runs tasks.

use crate::guard::{HotplugOff, InterruptsOff};
use crate::shims;
use core::sync::atomic::AtomicU64;
use kernel::cpu::{nr_cpu_ids, CpuId};
use kernel::prelude::*;

/// The words that each CPU has for itself, which start as zero. The shim has room for four.
#[derive(Clone, Copy)]
pub(crate) enum Variable {
    /// For `pebs.rs`.
    IsPaused,
    /// For `pebs.rs`.
    StoppedCounters,
    /// For `doitm.rs`.
    HasSetDoitm,
    /// For `nmi.rs`: the abort stub that the last NMI was sent to, or zero.
    LastStub,
}

/// The number of a possible CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cpu(u32);

impl Cpu {
    /// The CPU that runs the caller. The answer may change at any time, unless preemption or
    /// interrupts are off.
    pub(crate) fn current() -> Self {
        Self(CpuId::current().as_u32())
    }

    /// Every possible CPU.
    pub(crate) fn all() -> impl Iterator<Item = Self> + Clone {
        // SAFETY: The numbers are below `nr_cpu_ids`.
        (0..nr_cpu_ids()).filter(|&cpu| unsafe { shims::tinkey_cpu_possible(cpu) }).map(Self)
    }

    pub(crate) fn online(_: &HotplugOff) -> impl Iterator<Item = Self> + '_ {
        Self::all().filter(|cpu| cpu.is_online())
    }

    /// The answer may change at any time, unless something keeps CPUs from coming and going.
    pub(crate) fn is_online(self) -> bool {
        // SAFETY: A possible CPU's number is below `nr_cpu_ids`.
        unsafe { shims::tinkey_cpu_online(self.0) }
    }

    pub(crate) fn number(self) -> u32 {
        self.0
    }

    /// A number that is the same for all CPUs that share a last-level cache.
    pub(crate) fn cache_set(self) -> u32 {
        // SAFETY: The CPU is possible.
        unsafe { shims::tinkey_cache_set(self.0) }
    }

    pub(crate) fn variable(self, variable: Variable) -> &'static AtomicU64 {
        // SAFETY: The CPU is possible, and has a word for each variable. That lives as long as the
        // module's code, and only this function reaches it.
        unsafe { AtomicU64::from_ptr(shims::tinkey_cpu_variables(self.0).add(variable as usize)) }
    }

    /// Calls `work` on this CPU from an interrupt, unless the CPU is offline, and waits for that.
    pub(crate) fn interrupt<F: FnMut() + Send>(self, _: &HotplugOff, mut work: F) {
        /// # Safety
        ///
        /// `work` points to an `F` that nothing else uses.
        unsafe extern "C" fn call<F: FnMut()>(work: *mut c_void) {
            // SAFETY: By the safety requirements, `work` is a live `F` and the only way to it.
            unsafe { (*work.cast::<F>())() };
        }
        // SAFETY: The CPU is possible. `work` is `Send`, and outlives the call, which the shim waits for.
        unsafe { shims::tinkey_on_cpu(self.0, call::<F>, (&raw mut work).cast()) };
    }

    /// Calls `work` in a worker thread of this CPU, or of any other if this one has gone offline.
    /// Sleeps until it has returned.
    pub(crate) fn run<F: FnMut() + Send>(self, mut work: F) {
        // SAFETY: `work` is `Send`, and outlives the one call, which the shim waits for.
        unsafe { shims::tinkey_work_on_cpu(self.0, call::<F>, (&raw mut work).cast()) };
    }

    /// Calls `there` as [`Cpu::run`] does, and `here` in the calling task meanwhile. Calls neither if
    /// this CPU is offline.
    pub(crate) fn run_beside<F: FnMut() + Send, G: FnMut()>(
        self,
        mut there: F,
        mut here: G,
    ) -> Result {
        if !self.is_online() {
            return Err(EINVAL);
        }
        let (there, here) = ((&raw mut there).cast(), (&raw mut here).cast());
        // SAFETY: The CPU has been online. `there` is `Send`, and both closures outlive their one
        // call, which the shim waits for.
        unsafe { shims::tinkey_work_beside(self.0, call::<F>, there, call::<G>, here) };
        Ok(())
    }
}

/// # Safety
///
/// `work` points to an `F` that nothing else uses.
unsafe extern "C" fn call<F: FnMut()>(work: *mut c_void) -> c_long {
    // SAFETY: By the safety requirements, `work` is a live `F` and the only way to it.
    unsafe { (*work.cast::<F>())() };
    0
}

/// Calls `work` on every online CPU, and waits for all the calls.
///
/// A CPU makes its call from an interrupt. So if a CPU had its interrupts off when this began, it
/// has turned them on again by the time this returns.
pub(crate) fn on_each<F: Fn(&InterruptsOff) + Sync>(_: &HotplugOff, work: F) {
    /// # Safety
    ///
    /// `work` points to an `F`, and interrupts are off.
    unsafe extern "C" fn call<F: Fn(&InterruptsOff)>(work: *mut c_void) {
        // SAFETY: By the safety requirements, `work` is a live `F`, and interrupts are off.
        unsafe { (*work.cast::<F>())(InterruptsOff::assume_disabled()) };
    }
    // SAFETY: `work` is `Sync`, and outlives the calls, which the shim makes with interrupts off
    // and waits for.
    unsafe { shims::tinkey_on_each_cpu(call::<F>, (&raw const work).cast_mut().cast()) };
}
