// SPDX-License-Identifier: MIT OR GPL-2.0

//! Takes the master key away before the machine stops.
//!
//! A suspend loses the debug registers, and a reboot or a panic may leave them to whatever runs
//! next. So the device locks first.

use crate::audit::Event;
use crate::custody::{self, Custodian};
use crate::guard::InterruptsOff;
use crate::hook::{self, Attached};
use kernel::prelude::*;
use tinkey_abi::protection;

/// Proof that the kernel calls the functions below.
pub(crate) struct PowerWatch {
    _hook: Attached,
}

impl PowerWatch {
    pub(crate) fn start() -> Result<Self> {
        Ok(Self { _hook: hook::POWER.attach()? })
    }

    pub(crate) fn protections(&self) -> u32 {
        protection::SUSPEND_LOCK | protection::REBOOT_LOCK
    }
}

/// Runs before a suspend, a hibernation, a reboot or a kexec. Sleeps.
#[no_mangle]
extern "C" fn tinkey_on_power_down() {
    if let Some(custodian) = Custodian::get() {
        let was_unlocked = custodian.tenure().is_some();
        custodian.keeper().power_down();
        was_unlocked.then(Event::record_own_lock);
    }
}

/// Runs once a suspend or a hibernation is over, or has failed. Sleeps.
#[no_mangle]
extern "C" fn tinkey_on_resume() {
    if let Some(custodian) = Custodian::get() {
        custodian.keeper().resume();
    }
}

/// # Safety
///
/// Only the panic notifier may call this.
#[no_mangle]
unsafe extern "C" fn tinkey_on_panic() {
    // SAFETY: Before it calls notifiers, `panic` turns interrupts off and stops the other CPUs.
    unsafe { custody::destroy(InterruptsOff::assume_disabled()) };
}
