// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reserves the hardware breakpoints.
//!
//! The debug registers DR0-DR3 normally hold the addresses of a CPU's four hardware breakpoints.
//! The kernel writes them for whoever has been given a breakpoint, such as ptrace or perf. Once the
//! module has reserved all four, nobody else can be given one, and the registers are plain storage.

use crate::cpu::Cpu;
use crate::guard::HotplugOff;
use crate::shims;
use kernel::error::from_err_ptr;
use kernel::prelude::*;

const PER_CPU: usize = 4;

/// Reserved breakpoints, which are given back when this drops.
pub(crate) struct Breakpoints(KVVec<Breakpoint>);

impl Breakpoints {
    pub(crate) const fn none() -> Self {
        Self(KVVec::new())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reserves all breakpoints of the online CPUs, or fails with `EBUSY` if one is in use.
    ///
    /// None may be given back while hotplug is off. So a failure keeps those that were reserved,
    /// for the caller to drop later.
    pub(crate) fn reserve(&mut self, hotplug: &HotplugOff) -> Result {
        for cpu in Cpu::online(hotplug) {
            // A push that failed would give its breakpoint back at once, so the room comes first.
            self.0.reserve(PER_CPU, GFP_KERNEL)?;
            for _ in 0..PER_CPU {
                self.0.push(Breakpoint::reserve(cpu)?, GFP_KERNEL)?;
            }
        }
        Ok(())
    }
}

/// Owns the perf event of one disabled breakpoint.
struct Breakpoint(*mut c_void);

// SAFETY: Any task may release a perf event that belongs to the kernel.
unsafe impl Send for Breakpoint {}

impl Breakpoint {
    fn reserve(cpu: Cpu) -> Result<Self> {
        // SAFETY: A `Cpu` is possible.
        let event = from_err_ptr(unsafe { shims::tinkey_breakpoint_reserve(cpu.number()) });
        event.map(Self).map_err(|error| if error == ENOSPC { EBUSY } else { error })
    }
}

impl Drop for Breakpoint {
    fn drop(&mut self) {
        // SAFETY: The event was reserved, and is released only here.
        unsafe { shims::tinkey_breakpoint_release(self.0) };
    }
}
