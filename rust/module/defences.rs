// SPDX-License-Identifier: MIT OR GPL-2.0

//! Hooks into the kernel's paths that would print, lose or keep the master key.

use crate::guard::{self, InterruptsOff};
use crate::{custody, frame, holder, nmi, shims};
use kernel::bindings::pt_regs;
use kernel::error::to_result;
use kernel::prelude::*;
use tinkey_abi::protection;

/// The hooks, which stay in place until this drops.
pub(crate) struct Defences {
    _hooks: [Hook; 3],
}

impl Defences {
    /// Called once, at load.
    pub(crate) fn raise() -> Result<Self> {
        use shims::*;
        let _hooks = [
            Hook::new("register dumps", tinkey_kprobe_register, tinkey_kprobe_unregister)?,
            Hook::new("NMIs", tinkey_nmi_register, tinkey_nmi_unregister)?,
            Hook::new("power events", tinkey_events_register, tinkey_events_unregister)?,
        ];
        nmi::rehearse()?;
        Ok(Self { _hooks })
    }
}

/// The [`protection`] bits of the hooks that work now.
pub(crate) fn in_force() -> u32 {
    let bit = |works, bit| if works { bit } else { 0 };
    protection::CPU_HOTPLUG
        | protection::SUSPEND_LOCK
        | protection::REBOOT_LOCK
        | bit(shims::tinkey_kprobe_armed(), protection::LOG_GUARD)
        | bit(nmi::can_scrub(), protection::NMI_SCRUB)
}

pub(crate) fn all_in_force() -> bool {
    shims::tinkey_kprobe_armed() && nmi::can_scrub()
}

/// Holds the shim that undoes a registration. The two shims are a pair, and have no other hook.
struct Hook(unsafe extern "C" fn());

impl Hook {
    fn new(
        subject: &str,
        register: unsafe extern "C" fn() -> c_int,
        unregister: unsafe extern "C" fn(),
    ) -> Result<Self> {
        // SAFETY: Nothing else registers this hook.
        to_result(unsafe { register() })
            .inspect_err(|error| pr_err!("cannot guard against {}: {:?}\n", subject, error))?;
        Ok(Self(unregister))
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        // SAFETY: `new` registered the hook.
        unsafe { self.0() };
    }
}

/// If `regs` may be secret, fills in `censored` for the log to show instead. The original stays as
/// it is, since an exception may yet return to it.
#[no_mangle]
extern "C" fn tinkey_on_show_regs(regs: &pt_regs, censored: &mut pt_regs) -> bool {
    let secret = nmi::abort_stub(regs.ip, regs.sp).is_some();
    if secret {
        *censored = frame::scrubbed(regs);
    }
    secret
}

/// Runs on the CPU that is about to go offline.
#[no_mangle]
extern "C" fn tinkey_on_cpu_leaving() {
    holder::clear(&guard::interrupts_off());
}

#[no_mangle]
extern "C" fn tinkey_on_power_down() {
    custody::keeper().power_down();
}

#[no_mangle]
extern "C" fn tinkey_on_resume() {
    custody::keeper().resume();
}

/// # Safety
///
/// Only the panic notifier may call it.
#[no_mangle]
unsafe extern "C" fn tinkey_on_panic() {
    // SAFETY: Before it calls notifiers, `panic` turns interrupts off and stops the other CPUs.
    unsafe { custody::destroy(InterruptsOff::assume_disabled()) };
}
