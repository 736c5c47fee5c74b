// SPDX-License-Identifier: MIT OR GPL-2.0

//! Looks after the CPUs while they hold a key: heals those that lack it, and ends a challenge in time.
//!
//! Nothing tells the module that a virtual machine has overwritten a CPU's debug registers. So a timer
//! takes a census twice a second, which also finds the CPUs that have come online.

use crate::custody::{Challenge, Custodian};
use crate::hook::{self, Attached};
use crate::wipe::StackWiped;
use crate::{blinded, census, shims, transfer};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::prelude::*;

const PERIOD_MILLISECONDS: u32 = 500;

static HEALS: AtomicBool = AtomicBool::new(false);

/// When this drops, the timer stops for good.
pub(crate) struct Watch {
    _hook: Attached,
}

impl Watch {
    pub(crate) fn start(heals: bool) -> Result<Self> {
        HEALS.store(heals, Relaxed);
        Ok(Self { _hook: hook::TIMER.attach()? })
    }

    /// Sets the timer, which sets itself again for as long as there is something to look after.
    pub(crate) fn wake() {
        // SAFETY: Only the device's ioctls and the timer call this, and the device is registered after
        // the hook is attached.
        unsafe { shims::tinkey_timer_start(PERIOD_MILLISECONDS) };
    }
}

/// Runs in a worker thread. Sleeps.
#[no_mangle]
extern "C" fn tinkey_on_timer() {
    let Some(custodian) = Custodian::get() else { return };
    let keeper = &mut *custodian.keeper();
    blinded::expire(keeper, custodian);
    let challenged = match &keeper.challenge {
        Challenge::Waiting(waiting) => Some(waiting.tenure),
        Challenge::None | Challenge::Expired => None,
    };
    let to_heal = custodian.tenure().or(challenged).filter(|_| HEALS.load(Relaxed));
    if challenged.or(to_heal).is_some() {
        Watch::wake();
    }
    let Some(tenure) = to_heal else { return };
    census::check_each(tenure);
    if let Some(Ok(_stack)) = transfer::lacking(tenure).next().map(|_| StackWiped::new()) {
        transfer::spread(keeper, tenure);
    }
}
