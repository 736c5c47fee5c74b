// SPDX-License-Identifier: MIT OR GPL-2.0

//! Registers the module's callbacks with the kernel.
//!
//! A *hook* is a set of callbacks that one of the C shims registers. The shim keeps the kernel's
//! records of them in static objects, so registering a hook twice would corrupt the kernel's lists.
//! Each hook can therefore be attached only once in the life of the module.

use crate::shims;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::error::to_result;
use kernel::prelude::*;

/// Runs before the kernel prints registers.
pub(crate) static REGISTER_DUMPS: Hook =
    Hook::new("register dumps", shims::tinkey_kprobe_register, shims::tinkey_kprobe_unregister);
/// Runs at every NMI.
pub(crate) static NMIS: Hook =
    Hook::new("NMIs", shims::tinkey_nmi_register, shims::tinkey_nmi_unregister);
/// Runs on a CPU that is about to go offline.
pub(crate) static HOTPLUG: Hook =
    Hook::new("CPU hotplug", shims::tinkey_hotplug_register, shims::tinkey_hotplug_unregister);
/// Runs at a suspend, a resume, a reboot and a panic.
pub(crate) static POWER: Hook =
    Hook::new("power events", shims::tinkey_power_register, shims::tinkey_power_unregister);
/// Runs in a worker thread when the module has asked for that.
pub(crate) static TIMER: Hook =
    Hook::new("lost CPUs", shims::tinkey_timer_register, shims::tinkey_timer_unregister);

/// # Invariants
///
/// The statics above are the only values of this type. In each, `unregister` undoes
/// `register`, and no other code calls either.
pub(crate) struct Hook {
    subject: &'static str,
    register: unsafe extern "C" fn() -> c_int,
    unregister: unsafe extern "C" fn(),
    is_spent: AtomicBool,
}

impl Hook {
    const fn new(
        subject: &'static str,
        register: unsafe extern "C" fn() -> c_int,
        unregister: unsafe extern "C" fn(),
    ) -> Self {
        Self { subject, register, unregister, is_spent: AtomicBool::new(false) }
    }

    /// Registers the callbacks. Every call but the first fails with `EEXIST`. Sleeps.
    pub(crate) fn attach(&'static self) -> Result<Attached> {
        if self.is_spent.swap(true, Relaxed) {
            return Err(EEXIST);
        }
        // SAFETY: By the invariant and the swap above, this is the only call there will ever be.
        to_result(unsafe { (self.register)() })
            .inspect_err(|error| pr_err!("cannot guard against {}: {:?}\n", self.subject, error))?;
        Ok(Attached(self))
    }
}

/// A hook whose callbacks are registered until this drops.
pub(crate) struct Attached(&'static Hook);

impl Drop for Attached {
    fn drop(&mut self) {
        // SAFETY: `attach` registered the hook, and made no other value that could unregister it.
        unsafe { (self.0.unregister)() };
    }
}

#[kunit_tests(tinkey_hook)]
mod tests {
    use super::*;

    #[test]
    fn no_hook_can_be_attached_a_second_time() {
        for hook in [&REGISTER_DUMPS, &NMIS, &HOTPLUG, &POWER, &TIMER] {
            assert_eq!(hook.attach().err(), Some(EEXIST));
        }
    }
}
