// SPDX-License-Identifier: MIT OR GPL-2.0

//! The assembly routines of the register backend, and those that reach the debug registers.

use crate::guard::{Fpu, InterruptsOff};
use tinkey_registers::{Custody, Slice, Workspace};

extern "C" {
    #[allow(improper_ctypes, reason = "the workspace's layout is the assembly's business")]
    fn tinkey_slice(workspace: *mut Workspace, custody: *const Custody, words: *const [u64; 4]);
    static tinkey_slice_offsets: Offsets;

    fn tinkey_debugreg_load(key: *const [u8; 32], pad: *const [u8; 32]) -> bool;
    static tinkey_debugreg_load_offsets: Offsets;

    fn tinkey_debugreg_clear();
}

/// From `begin` up to `end` a routine's registers may be secret, and its stack pointer is constant.
/// From `abort` it returns without using any other general register.
#[repr(C)]
struct Offsets {
    begin: u32,
    abort: u32,
    end: u32,
}

impl Offsets {
    fn abort_stub(&self, routine: *const (), ip: usize) -> Option<usize> {
        let secret = self.begin as usize..self.end as usize;
        let routine = routine as usize;
        secret.contains(&ip.wrapping_sub(routine)).then(|| routine + self.abort as usize)
    }
}

/// If the registers may be secret at `ip`, where to go once they have been zeroed.
pub(crate) fn abort_stub(ip: usize) -> Option<usize> {
    // SAFETY: The assembly defines both as three 32-bit constants.
    let (slice, load) = unsafe { (&tinkey_slice_offsets, &tinkey_debugreg_load_offsets) };
    slice
        .abort_stub(tinkey_slice as *const (), ip)
        .or_else(|| load.abort_stub(tinkey_debugreg_load as *const (), ip))
}

/// An address at which the registers may be secret, for tests.
#[cfg(CONFIG_KUNIT = "y")]
pub(crate) fn secret_address() -> usize {
    // SAFETY: As in `abort_stub`.
    tinkey_slice as *const () as usize + unsafe { tinkey_slice_offsets.begin } as usize
}

/// Runs the steps of `slice`, or those that finish before an NMI.
pub(crate) fn run(slice: &Slice<'_>, custody: &Custody, _: &Fpu<'_>, _: &InterruptsOff) {
    // SAFETY: A `Slice` is a workspace with valid steps, which write nothing outside it. The CPU's
    // features were checked at load, the FPU is ours, and the kernel's form ignores `words`.
    unsafe { tinkey_slice(slice.as_mut_ptr(), custody, core::ptr::null()) };
}

/// Sets this CPU's DR0-DR3 to `key` XOR `pad`. Returns false if an NMI cut that short.
///
/// # Safety
///
/// This CPU's breakpoint slots are reserved.
pub(crate) unsafe fn load_debug_registers(
    key: &[u8; 32],
    pad: &[u8; 32],
    _: &InterruptsOff,
) -> bool {
    // SAFETY: It reads the two arrays. No breakpoint is enabled, so DR0-DR3 are plain storage.
    unsafe { tinkey_debugreg_load(key, pad) }
}

/// A hypervisor traps the first access to a debug register, and lets the later ones pass.
pub(crate) fn touch_debug_registers(_: &InterruptsOff) {
    // SAFETY: Reading DR6 has no effect, and it holds no secret.
    unsafe { core::arch::asm!("mov {}, dr6", out(reg) _, options(nomem, nostack)) };
}

/// Zeroes this CPU's DR0-DR3.
///
/// # Safety
///
/// This CPU's breakpoint slots are reserved.
pub(crate) unsafe fn clear_debug_registers(_: &InterruptsOff) {
    // SAFETY: No breakpoint is enabled, so DR0-DR3 are plain storage.
    unsafe { tinkey_debugreg_clear() };
}

#[kernel::macros::kunit_tests(tinkey_assembly)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secret_part_of_a_routine_has_an_abort_stub() {
        // SAFETY: As in `abort_stub`.
        let offsets = unsafe { &tinkey_slice_offsets };
        let at = |offset: u32| tinkey_slice as *const () as usize + offset as usize;
        assert_eq!(abort_stub(at(offsets.begin - 1)), None);
        assert_eq!(abort_stub(at(offsets.begin)), Some(at(offsets.abort)));
        assert_eq!(abort_stub(at(offsets.end - 1)), Some(at(offsets.abort)));
        assert_eq!(abort_stub(at(offsets.end)), None);
        assert_eq!(abort_stub(0), None);
    }
}
