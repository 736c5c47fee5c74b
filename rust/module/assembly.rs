// SPDX-License-Identifier: MIT OR GPL-2.0

//! Calls the routines that are written in assembly, which are the only code that sees a secret.
//!
//! A *slice* is one call of the register backend's routine, `tinkey_slice`, which runs a short
//! queue of steps. Every routine that handles secrets has an *abort stub*: an address from which it
//! can return although an NMI handler has zeroed its general registers.

use crate::features;
use crate::guard::InterruptsOff;
use crate::pebs::Pause;
use crate::section::Section;
use tinkey_arena::{Arena, Mode};
use tinkey_core::Error as Failure;
use tinkey_registers::workspace::Control;
use tinkey_registers::{Custody, Features, Slice, Workspace};

unsafe extern "C" {
    #[allow(improper_ctypes, reason = "the workspace's layout is the assembly's business")]
    fn tinkey_slice(workspace: *mut Workspace, custody: *const Custody, words: *const [u64; 4]);
    safe static tinkey_slice_offsets: Offsets;

    fn tinkey_debugreg_load(key: *const [u8; 32], pad: *const [u8; 32]) -> bool;
    safe static tinkey_debugreg_load_offsets: Offsets;

    fn tinkey_debugreg_clear();

    fn tinkey_clear_vectors(avx512: bool);

    /// Performs the job that is posted in `arena`. The caller must own the arena and be in a
    /// section, and [`Mode::Transaction`] needs RTM.
    pub(crate) fn tinkey_arena_run(arena: *mut Arena, mode: Mode) -> u32;
    safe static tinkey_arena_abandon_offset: u32;
}

/// Three places in a routine, as constant offsets from its start.
///
/// From `begin` up to `end` the routine's registers may be secret, and its stack pointer does not
/// change. `abort` is its abort stub.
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

/// The abort stub of the routine that `ip` lies in, if the registers may be secret there.
pub(crate) fn abort_stub(ip: usize) -> Option<usize> {
    tinkey_slice_offsets.abort_stub(tinkey_slice as *const (), ip).or_else(|| load_abort_stub(ip))
}

/// The same for the one routine that runs outside a section, and uses no vector register.
pub(crate) fn load_abort_stub(ip: usize) -> Option<usize> {
    tinkey_debugreg_load_offsets.abort_stub(tinkey_debugreg_load as *const (), ip)
}

/// The abort stub of [`tinkey_arena_run`], whose secret part is told by its stack pointer instead.
pub(crate) fn arena_abort_stub() -> usize {
    tinkey_arena_run as *const () as usize + tinkey_arena_abandon_offset as usize
}

/// The offsets in `tinkey_slice` at which the registers may be secret.
pub(crate) fn secret_offsets() -> core::ops::Range<u32> {
    tinkey_slice_offsets.begin..tinkey_slice_offsets.end
}

/// An address at which the registers may be secret, for tests.
#[cfg(CONFIG_KUNIT = "y")]
pub(crate) fn secret_address() -> usize {
    tinkey_slice as *const () as usize + tinkey_slice_offsets.begin as usize
}

/// The steps of one slice, which these CPUs can run, in a form that can be lent to another thread.
pub(crate) struct Steps<'a>(Slice<'a>);

// SAFETY: A `Slice` is an exclusive borrow of a workspace, which is plain bytes.
unsafe impl Send for Steps<'_> {}

impl<'a> Steps<'a> {
    /// Returns `None` if the slice needs features that are not in use.
    pub(crate) fn new(slice: Slice<'a>) -> Option<Self> {
        (slice.features() <= features::in_use()).then_some(Self(slice))
    }

    /// Runs the steps. If an NMI comes, those that have not finished stay in the queue. If this CPU
    /// has lost the master key, none runs, and another CPU can take over.
    pub(crate) fn run(&mut self, custody: &Custody, _: &Section) -> Result<(), Failure> {
        let control = self.0.as_mut_ptr().wrapping_byte_add(Workspace::CONTROL).cast::<Control>();
        // SAFETY: The workspace is borrowed exclusively, and has its control block there.
        unsafe { (*control).key_is_right = Control::UNCHECKED };
        // SAFETY: A `Slice` is a workspace with valid steps, which write nothing outside it, and it
        // is borrowed exclusively. The section proves that the FPU is ours and that the CPU has the
        // baseline. `new` has checked any further features, and `transfer.rs` checks for RDRAND before
        // it seeds. Only a bearer has a custody, so the debug registers are ours to write. In the
        // kernel the routine ignores `words`.
        unsafe { tinkey_slice(self.0.as_mut_ptr(), custody, core::ptr::null()) };
        // SAFETY: As for the write.
        let is_lost = unsafe { (*control).key_is_right } == 0;
        (!is_lost).then_some(()).ok_or(Failure::MasterKeyLost)
    }
}

/// Zeroes the vector, mask and MMX registers.
///
/// # Safety
///
/// This CPU is in a section, or in an NMI that interrupted one, and no code needs those registers.
pub(crate) unsafe fn clear_vectors() {
    // SAFETY: The section has claimed the FPU. The CPU has AVX-512 if that is in use.
    unsafe { tinkey_clear_vectors(features::in_use() >= Features::Avx512) };
}

/// Sets this CPU's DR0-DR3 to `key` XOR `pad`. Returns false if an NMI cut that short.
///
/// # Safety
///
/// The module has reserved all of this CPU's hardware breakpoints.
pub(crate) unsafe fn load_debug_registers(key: &[u8; 32], pad: &[u8; 32], _: &Pause<'_>) -> bool {
    // SAFETY: It reads the two arrays. No breakpoint is enabled, so DR0-DR3 are plain storage.
    unsafe { tinkey_debugreg_load(key, pad) }
}

/// Makes a harmless access to a debug register. A hypervisor traps the first such access, and lets
/// the later ones pass.
pub(crate) fn touch_debug_registers(_: &InterruptsOff) {
    // SAFETY: Reading DR6 has no effect, and it holds no secret.
    unsafe { core::arch::asm!("mov {}, dr6", out(reg) _, options(nomem, nostack)) };
}

/// Zeroes this CPU's DR0-DR3.
///
/// # Safety
///
/// The module has reserved all of this CPU's hardware breakpoints.
pub(crate) unsafe fn clear_debug_registers(_: &InterruptsOff) {
    // SAFETY: No breakpoint is enabled, so DR0-DR3 are plain storage.
    unsafe { tinkey_debugreg_clear() };
}

#[kernel::macros::kunit_tests(tinkey_assembly)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secret_part_of_a_routine_has_an_abort_stub() {
        let offsets = &tinkey_slice_offsets;
        let at = |offset: u32| tinkey_slice as *const () as usize + offset as usize;
        assert_eq!(abort_stub(at(offsets.begin - 1)), None);
        assert_eq!(abort_stub(at(offsets.begin)), Some(at(offsets.abort)));
        assert_eq!(abort_stub(at(offsets.end - 1)), Some(at(offsets.abort)));
        assert_eq!(abort_stub(at(offsets.end)), None);
        assert_eq!(abort_stub(0), None);
    }
}
