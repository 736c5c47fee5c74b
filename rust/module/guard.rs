// SPDX-License-Identifier: MIT OR GPL-2.0

//! Guards that keep interrupts, preemption or CPU hotplug off for as long as they live.
//!
//! None of them is `Send`, because each must be undone by the task that made it.

use crate::shims;
use kernel::bindings;
use kernel::types::NotThreadSafe;

pub(crate) use crate::compat::local_interrupt_disable as interrupts_off;
pub(crate) use crate::compat::LocalInterruptDisabled as InterruptsOff;

/// The task stays on this CPU, and no other task runs there.
pub(crate) struct PreemptionOff(NotThreadSafe);

impl PreemptionOff {
    pub(crate) fn new() -> Self {
        // SAFETY: `drop` undoes it, in the same task.
        unsafe { shims::tinkey_preempt_disable() };
        Self(NotThreadSafe)
    }
}

impl Drop for PreemptionOff {
    fn drop(&mut self) {
        // SAFETY: `new` disabled preemption.
        unsafe { shims::tinkey_preempt_enable() };
    }
}

/// No CPU comes online or goes offline.
pub(crate) struct HotplugOff(NotThreadSafe);

impl HotplugOff {
    /// Sleeps while a CPU is coming or going.
    pub(crate) fn new() -> Self {
        // SAFETY: `drop` unlocks, in the same task.
        unsafe { bindings::cpus_read_lock() };
        Self(NotThreadSafe)
    }
}

impl Drop for HotplugOff {
    fn drop(&mut self) {
        // SAFETY: `new` took the lock.
        unsafe { bindings::cpus_read_unlock() };
    }
}
