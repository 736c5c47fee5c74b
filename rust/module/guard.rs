// SPDX-License-Identifier: MIT OR GPL-2.0

//! Guards: values that prove a state of this CPU, or a duty to wipe, for as long as they live.
//! None is `Send`.

use crate::shims;
use core::marker::PhantomData;
use kernel::types::NotThreadSafe;
use kernel::{bindings, prelude::*};

pub(crate) use kernel::interrupt::local_interrupt_disable as interrupts_off;
pub(crate) use kernel::interrupt::LocalInterruptDisabled as InterruptsOff;

/// The task stays on this CPU, and no other task runs there.
pub(crate) struct PreemptionOff(NotThreadSafe);

impl PreemptionOff {
    pub(crate) fn new() -> Self {
        // SAFETY: `drop` undoes it, in the same task.
        unsafe { shims::tinkey_preempt_disable() };
        Self(NotThreadSafe)
    }
}

impl Drop for PreemptionOff {
    fn drop(&mut self) {
        // SAFETY: `new` disabled preemption.
        unsafe { shims::tinkey_preempt_enable() };
    }
}

/// The vector and MMX registers are ours, and the kernel will not save them to memory.
pub(crate) struct Fpu<'a>(PhantomData<&'a mut PreemptionOff>);

impl<'a> Fpu<'a> {
    /// # Safety
    ///
    /// The caller is a task that has not claimed the FPU already. Interrupts are in the same state
    /// now and when the guard drops.
    pub(crate) unsafe fn claim(_: &'a mut PreemptionOff) -> Self {
        // SAFETY: The FPU is usable in such a task.
        unsafe { shims::tinkey_fpu_begin() };
        Self(PhantomData)
    }
}

impl Drop for Fpu<'_> {
    fn drop(&mut self) {
        // SAFETY: `claim` began the section, in the same interrupt state.
        unsafe { bindings::kernel_fpu_end() };
    }
}

/// No CPU comes or goes.
pub(crate) struct HotplugOff(NotThreadSafe);

impl HotplugOff {
    /// Sleeps.
    pub(crate) fn new() -> Self {
        // SAFETY: `drop` unlocks, in the same task.
        unsafe { bindings::cpus_read_lock() };
        Self(NotThreadSafe)
    }
}

impl Drop for HotplugOff {
    fn drop(&mut self) {
        // SAFETY: `new` took the lock.
        unsafe { bindings::cpus_read_unlock() };
    }
}

/// Bytes that are zeroed when the guard drops. It borrows them, so moving it leaves no copy.
pub(crate) struct Wiped<'a>(&'a mut [u8], NotThreadSafe);

impl<'a> Wiped<'a> {
    pub(crate) fn new(bytes: &'a mut [u8]) -> Self {
        Self(bytes, NotThreadSafe)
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

/// Zeroes the unused part of this task's stack when it drops: an interrupt that arrives while a
/// secret is being copied leaves registers there.
pub(crate) struct StackWiped(NotThreadSafe);

impl StackWiped {
    /// # Safety
    ///
    /// The guard drops on the stack of the current task, not on an interrupt's.
    pub(crate) unsafe fn new() -> Self {
        Self(NotThreadSafe)
    }
}

impl Drop for StackWiped {
    fn drop(&mut self) {
        // SAFETY: All between the limit and `rsp` is free, as the kernel has no red zone.
        unsafe {
            core::arch::asm!(
            "mov rcx, rsp",
            "sub rcx, rdi",
            "rep stosb",
            inout("rdi") shims::tinkey_stack_limit() => _,
            out("rcx") _,
            in("eax") 0,
            );
        }
    }
}

/// Zeroes `count` values, in a way that the compiler cannot drop.
///
/// # Safety
///
/// As for [`core::ptr::write_bytes`].
pub(crate) unsafe fn wipe<T>(start: *mut T, count: usize) {
    // SAFETY: By the safety requirements, zeros may be written there. The assembly is empty, but
    // the compiler must assume that it reads them.
    unsafe {
        start.write_bytes(0, count);
        core::arch::asm!("/* {} */", in(reg) start.cast::<u8>(), options(nostack, readonly));
    }
}

#[kunit_tests(tinkey_guard)]
mod tests {
    use super::*;

    fn fpu_is_free() -> bool {
        // SAFETY: It only reads the state of this CPU.
        unsafe { bindings::irq_fpu_usable() }
    }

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
    fn the_free_stack_is_zero_after_the_drop() {
        let deepest = shims::tinkey_stack_limit().cast::<u64>();
        // SAFETY: This is a task, and its stack is far from full.
        let left = unsafe {
            deepest.write_volatile(0xa5);
            drop(StackWiped::new());
            deepest.read_volatile()
        };
        assert_eq!(left, 0);
    }

    #[test]
    fn the_fpu_is_claimed_until_the_drop() {
        let mut preemption = PreemptionOff::new();
        // SAFETY: KUnit runs tests in a task of their own, with interrupts on.
        let fpu = unsafe { Fpu::claim(&mut preemption) };
        let free_while_claimed = fpu_is_free();
        drop(fpu);
        let free_afterwards = fpu_is_free();
        drop(preemption);
        assert!(!free_while_claimed && free_afterwards);
    }
}
