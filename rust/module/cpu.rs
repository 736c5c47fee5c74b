// SPDX-License-Identifier: MIT OR GPL-2.0

//! CPUs: their own variables, and running code on them.

use crate::guard::{HotplugOff, InterruptsOff};
use crate::shims;
use core::sync::atomic::{AtomicPtr, AtomicU64};
use kernel::cpu::{nr_cpu_ids, CpuId};
use kernel::prelude::*;

/// The name of a baseline feature that this machine lacks.
pub(crate) fn missing_feature() -> Option<&'static CStr> {
    let name = shims::tinkey_missing_cpu_feature();
    // SAFETY: Unless it is null, it is a string literal.
    (!name.is_null()).then(|| unsafe { CStr::from_char_ptr(name) })
}

/// The number of a possible CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cpu(u32);

impl Cpu {
    /// The CPU that runs the caller. Without a guard that may change at any time.
    pub(crate) fn current() -> Self {
        Self(CpuId::current().as_u32())
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> + Clone {
        // SAFETY: The numbers are below `nr_cpu_ids`.
        (0..nr_cpu_ids()).filter(|&cpu| unsafe { shims::tinkey_cpu_possible(cpu) }).map(Self)
    }

    pub(crate) fn online(_: &HotplugOff) -> impl Iterator<Item = Self> + '_ {
        // SAFETY: A possible CPU's number is below `nr_cpu_ids`.
        Self::all().filter(|cpu| unsafe { shims::tinkey_cpu_online(cpu.0) })
    }

    pub(crate) fn number(self) -> u32 {
        self.0
    }

    /// The variable of [`crate::holder`].
    pub(crate) fn generation(self) -> &'static AtomicU64 {
        // SAFETY: The CPU is possible. Its variable lives as long as the module, and is reached
        // only from here.
        unsafe { AtomicU64::from_ptr(shims::tinkey_cpu_generation(self.0)) }
    }

    /// The variable of [`crate::scratch`].
    pub(crate) fn spare(self) -> &'static AtomicPtr<c_void> {
        // SAFETY: As in `generation`.
        unsafe { AtomicPtr::from_ptr(shims::tinkey_cpu_spare(self.0)) }
    }

    /// Calls `work` in a worker thread of this CPU, or of any other if this one has gone offline.
    /// Sleeps until it has returned.
    pub(crate) fn run<F: FnMut() + Send>(self, mut work: F) {
        /// # Safety
        ///
        /// `work` points to an `F` that nothing else uses.
        unsafe extern "C" fn call<F: FnMut()>(work: *mut c_void) -> c_long {
            // SAFETY: By the safety requirements, `work` is a live `F` and the only way to it.
            unsafe { (*work.cast::<F>())() };
            0
        }
        // SAFETY: `work` is `Send`, and outlives the one call, which the shim waits for.
        unsafe { shims::tinkey_work_on_cpu(self.0, call::<F>, (&raw mut work).cast()) };
    }
}

/// Calls `work` on every online CPU, and waits. So any section that began earlier with interrupts
/// off has ended when this returns.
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
