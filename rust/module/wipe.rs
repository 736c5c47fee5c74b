// SPDX-License-Identifier: MIT OR GPL-2.0

//! Zeroes memory that has held a secret, in ways that the compiler cannot optimise away.

use crate::shims;
use core::ptr::NonNull;
use kernel::prelude::*;

/// Zeroes `count` values from `start` on.
///
/// # Safety
///
/// The requirements are those of [`core::ptr::write_bytes`].
pub(crate) unsafe fn wipe<T>(start: *mut T, count: usize) {
    // SAFETY: By the safety requirements, zeros may be written there. The assembly is empty, but
    // the compiler must assume that it reads them.
    unsafe {
        start.write_bytes(0, count);
        core::arch::asm!("/* {} */", in(reg) start.cast::<u8>(), options(nostack, readonly));
    }
}

/// Zeroes a long buffer, and lets other tasks run on the way. Sleeps.
pub(crate) fn wipe_in_pieces(bytes: &mut [u8]) {
    for piece in bytes.chunks_mut(256 << 10) {
        drop(Wiped::new(piece));
        shims::tinkey_cond_resched();
    }
}

/// Bytes that are zeroed when this drops. It only borrows them, so moving it leaves no copy.
pub(crate) struct Wiped<'a>(&'a mut [u8]);

impl<'a> Wiped<'a> {
    pub(crate) fn new(bytes: &'a mut [u8]) -> Self {
        Self(bytes)
    }
}

impl core::ops::Deref for Wiped<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0
    }
}

impl core::ops::DerefMut for Wiped<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0
    }
}

impl Drop for Wiped<'_> {
    fn drop(&mut self) {
        // SAFETY: The bytes are borrowed exclusively.
        unsafe { wipe(self.0.as_mut_ptr(), self.0.len()) };
    }
}

/// An interrupt that arrives while a secret is being copied leaves registers on the task's stack.
/// So this guard zeroes the unused part of that stack when it drops.
///
/// # Invariants
///
/// `limit` is the lowest usable address of the stack on which the guard was made. The pointer
/// keeps the guard from being `Send`, so it drops on the same stack.
pub(crate) struct StackWiped {
    limit: NonNull<c_void>,
}

impl StackWiped {
    /// Fails unless the caller runs on its task's stack. An interrupt handler does not.
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { limit: NonNull::new(shims::tinkey_stack_limit()).ok_or(EIO)? })
    }
}

impl Drop for StackWiped {
    fn drop(&mut self) {
        // SAFETY: By the invariant, the limit and `rsp` lie in one stack. All between them is free,
        // because the kernel keeps nothing below `rsp`.
        unsafe {
            core::arch::asm!(
            "mov rcx, rsp",
            "sub rcx, rdi",
            "rep stosb",
            inout("rdi") self.limit.as_ptr() => _,
            out("rcx") _,
            in("eax") 0,
            );
        }
    }
}

#[kunit_tests(tinkey_wipe)]
mod tests {
    use super::*;

    #[test]
    fn wiped_bytes_are_zero_after_the_drop() {
        let mut bytes = [0xa5; 40];
        let guard = Wiped::new(&mut bytes[..33]);
        assert_eq!(guard[32], 0xa5);
        drop(guard);
        assert_eq!(bytes[..33], [0; 33]);
        assert_eq!(bytes[33..], [0xa5; 7]);
    }

    #[test]
    fn the_free_stack_is_zero_after_the_drop() -> Result {
        let guard = StackWiped::new()?;
        let deepest = guard.limit.cast::<u64>();
        // SAFETY: The word belongs to this task's stack, which is far from full.
        let left = unsafe {
            deepest.write_volatile(0xa5);
            drop(guard);
            deepest.read_volatile()
        };
        assert_eq!(left, 0);
        Ok(())
    }
}
