// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps secrets out of the kernel's log.
//!
//! The kernel prints registers at a warning, an oops or a backtrace. The *log guard* is a kprobe on
//! the function that does so. Its shim makes that function leave the debug registers out, and this
//! file censors the general registers whenever they may be secret.
//!
//! An unwinder that follows frame pointers would print such registers too, as words of the stack. So
//! on those kernels a second kprobe stops it.

use crate::hook::{self, Attached};
use crate::{frame, nmi, shims};
use kernel::bindings::pt_regs;
use kernel::prelude::*;

/// Proof that the kprobe is registered.
pub(crate) struct LogGuard {
    _hook: Attached,
}

impl LogGuard {
    pub(crate) fn install() -> Result<Self> {
        Ok(Self { _hook: hook::REGISTER_DUMPS.attach()? })
    }

    /// Whether the kprobe would fire now. An administrator can disarm all kprobes at any time.
    pub(crate) fn is_armed(&self) -> bool {
        shims::tinkey_kprobe_armed()
    }
}

/// Returns whether `regs` may be secret, and if so fills in `censored` for the log to show instead.
/// The original stays as it is, because an exception may yet return to it.
#[no_mangle]
extern "C" fn tinkey_on_show_regs(regs: &pt_regs, censored: &mut pt_regs) -> bool {
    let secret = nmi::abort_stub(regs.ip, regs.sp).is_some();
    if secret {
        *censored = frame::scrubbed(regs);
    }
    secret
}

/// Returns whether the unwinder must stop at `regs`, because they may be secret.
#[cfg(CONFIG_UNWINDER_FRAME_POINTER)]
#[no_mangle]
extern "C" fn tinkey_on_unwind(regs: &pt_regs) -> bool {
    nmi::abort_stub(regs.ip, regs.sp).is_some()
}
