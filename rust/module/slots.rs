// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps ptrace and perf away from the debug registers, by taking every breakpoint slot.

use crate::cpu::Cpu;
use crate::guard::HotplugOff;
use crate::shims;
use kernel::error::from_err_ptr;
use kernel::prelude::*;

const SLOTS_PER_CPU: usize = 4;

/// Reserved slots, which go back when this drops.
pub(crate) struct Slots(KVVec<Slot>);

impl Slots {
    pub(crate) const fn new() -> Self {
        Self(KVVec::new())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes all slots of the online CPUs. Fails with `EBUSY` if one is in use, and then keeps
    /// those it got, for the caller to drop once hotplug is allowed again.
    pub(crate) fn reserve(&mut self, hotplug: &HotplugOff) -> Result {
        for cpu in Cpu::online(hotplug) {
            // A push that failed would release its slot at once.
            self.0.reserve(SLOTS_PER_CPU, GFP_KERNEL)?;
            for _ in 0..SLOTS_PER_CPU {
                let event = from_err_ptr(shims::tinkey_breakpoint_reserve(cpu.number()))
                    .map_err(|error| if error == ENOSPC { EBUSY } else { error })?;
                self.0.push(Slot(event), GFP_KERNEL)?;
            }
        }
        Ok(())
    }
}

/// Owns a disabled breakpoint.
struct Slot(*mut c_void);

// SAFETY: Any task may release a kernel's perf event.
unsafe impl Send for Slot {}

impl Drop for Slot {
    fn drop(&mut self) {
        // SAFETY: The event was reserved, and is released only here.
        unsafe { shims::tinkey_breakpoint_release(self.0) };
    }
}
