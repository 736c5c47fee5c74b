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
use kernel::time::{delay::fsleep, Delta};

const PER_CPU: usize = 4;

/// How often, and with what pause, the module asks for a breakpoint that is in use.
const ATTEMPTS: usize = 100;
const PAUSE: Delta = Delta::from_millis(10);

/// Reserved breakpoints, which are given back when this drops. None may be while hotplug is off.
///
/// A CPU's breakpoints stay reserved while it is offline, and when it comes back.
pub(crate) struct Breakpoints(KVVec<(Cpu, Breakpoint)>);

impl Breakpoints {
    pub(crate) const fn none() -> Self {
        Self(KVVec::new())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether all of this CPU's breakpoints are reserved.
    pub(crate) fn cover(&self, cpu: Cpu) -> bool {
        self.missing(cpu) == 0
    }

    fn missing(&self, cpu: Cpu) -> usize {
        PER_CPU - self.0.iter().filter(|(own, _)| *own == cpu).count()
    }

    /// Reserves all breakpoints of the online CPUs, or fails with `EBUSY` if one stays in use. Sleeps.
    ///
    /// It keeps whatever it gets, also after a failure. So a process that lets go of its breakpoint for a
    /// moment does not get it back.
    pub(crate) fn reserve(&mut self) -> Result {
        for _ in 0..ATTEMPTS {
            let (hotplug, mut are_busy) = (HotplugOff::new(), false);
            for cpu in Cpu::online(&hotplug) {
                match self.reserve_on(cpu, &hotplug) {
                    Err(error) if error == ENOSPC => are_busy = true,
                    result => result?,
                }
            }
            if !are_busy {
                return Ok(());
            }
            drop(hotplug);
            fsleep(PAUSE);
        }
        Err(EBUSY)
    }

    /// Asks once for those that one CPU lacks, and fails with `ENOSPC` if one is in use. Sleeps.
    pub(crate) fn reserve_on(&mut self, cpu: Cpu, _: &HotplugOff) -> Result {
        // A push that failed would give its breakpoint back at once, so the room comes first.
        self.0.reserve(PER_CPU, GFP_KERNEL)?;
        for _ in 0..self.missing(cpu) {
            self.0.push((cpu, Breakpoint::reserve(cpu)?), GFP_KERNEL)?;
        }
        Ok(())
    }
}

/// The first thread from the identifier `from` on that has a breakpoint, if any. Sleeps.
pub(crate) fn next_user(from: usize) -> Option<c_int> {
    Some(shims::tinkey_breakpoint_user(from.try_into().ok()?)).filter(|&thread| thread != 0)
}

/// Owns the perf event of one disabled breakpoint.
struct Breakpoint(*mut c_void);

// SAFETY: Any task may release a perf event that belongs to the kernel.
unsafe impl Send for Breakpoint {}
// SAFETY: A shared reference can do nothing with the event.
unsafe impl Sync for Breakpoint {}

impl Breakpoint {
    fn reserve(cpu: Cpu) -> Result<Self> {
        // SAFETY: A `Cpu` is possible.
        from_err_ptr(unsafe { shims::tinkey_breakpoint_reserve(cpu.number()) }).map(Self)
    }
}

impl Drop for Breakpoint {
    fn drop(&mut self) {
        // SAFETY: The event was reserved, and is released only here.
        unsafe { shims::tinkey_breakpoint_release(self.0) };
    }
}
