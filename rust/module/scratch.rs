// SPDX-License-Identifier: MIT OR GPL-2.0

//! Provides the memory that one request works in, which is called its *scratch*.
//!
//! Allocating that much would slow every request down. So each CPU keeps one wiped scratch as a
//! *spare*, and a request allocates only if it finds none. The module pays for a few scratches for each
//! CPU, and only those become spares. Any caller but an administrator pays for more.

use crate::budget::{Budget, Memory, Purpose};
use crate::cpu::Cpu;
use crate::shims;
use crate::wipe::wipe;
use core::ptr::{null_mut, NonNull};
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU32};
use kernel::cpu::nr_cpu_ids;
use kernel::prelude::*;
use tinkey_abi::{MAX_INPUT, MAX_KEY, MAX_OUTPUT};
use tinkey_registers::Workspace;

pub(crate) struct Scratch {
    pub(crate) workspace: Workspace,
    pub(crate) key: [u8; MAX_KEY],
    pub(crate) input: [u8; MAX_INPUT],
    pub(crate) output: [u8; MAX_OUTPUT],
}

// SAFETY: Zeros are a valid `Workspace`, and valid bytes.
unsafe impl Zeroable for Scratch {}

/// How many scratches the module has allocated at its own expense.
static OWN: AtomicU32 = AtomicU32::new(0);

/// A [`Scratch`] that starts as zeros, and is wiped when this drops.
///
/// # Invariants
///
/// It owns `scratch`, which lies in `charged` if there is that, and otherwise came from a [`KVBox`].
pub(crate) struct Lease<'a> {
    scratch: NonNull<Scratch>,
    charged: Option<Memory<'a>>,
}

impl<'a> Lease<'a> {
    /// A scratch for the module's own work, or an administrator's.
    pub(crate) fn new() -> Result<Self> {
        swap_spare(Cpu::current(), None).map_or_else(Self::allocate, |spare| Ok(Self::own(spare)))
    }

    /// A scratch for any caller of the device. Sleeps while that caller's budget is used up.
    pub(crate) fn for_caller(budget: &'a Budget) -> Result<Self> {
        if let Some(spare) = swap_spare(Cpu::current(), None) {
            return Ok(Self::own(spare));
        }
        if OWN.load(Relaxed) < 2 * nr_cpu_ids() || shims::tinkey_caller_is_admin() {
            return Self::allocate();
        }
        const { assert!(size_of::<Scratch>() > 2 * kernel::page::PAGE_SIZE) };
        let memory = budget.allocate(Purpose::Scratch, size_of::<Scratch>())?;
        // INVARIANT: The memory is large enough and so aligned to a page, and zeros are a valid `Scratch`.
        Ok(Self { scratch: memory.as_ptr().cast(), charged: Some(memory) })
    }

    fn allocate() -> Result<Self> {
        // It is counted first, so that callers who come during the allocation see it.
        OWN.fetch_add(1, Relaxed);
        let scratch = KVBox::zeroed(GFP_KERNEL).inspect_err(|_| _ = OWN.fetch_sub(1, Relaxed))?;
        Ok(Self::own(scratch))
    }

    fn own(scratch: KVBox<Scratch>) -> Self {
        Self { scratch: KVBox::leak(scratch).into(), charged: None }
    }
}

impl core::ops::Deref for Lease<'_> {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        // SAFETY: By the invariant, this value owns it.
        unsafe { self.scratch.as_ref() }
    }
}

impl core::ops::DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Scratch {
        // SAFETY: By the invariant, this value owns it.
        unsafe { self.scratch.as_mut() }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // SAFETY: The scratch is ours, and zeros are a valid `Scratch`.
        unsafe { wipe(self.scratch.as_ptr(), 1) };
        if self.charged.is_none() {
            // SAFETY: By the invariant it came from a box, and it is not used again.
            replace_spare(Cpu::current(), Some(unsafe { KVBox::from_raw(self.scratch.as_ptr()) }));
        }
    }
}

/// Frees every CPU's spare when it drops.
pub(crate) struct Spares;

impl Drop for Spares {
    fn drop(&mut self) {
        Cpu::all().for_each(|cpu| replace_spare(cpu, None));
    }
}

fn replace_spare(cpu: Cpu, new: Option<KVBox<Scratch>>) {
    if swap_spare(cpu, new).is_some() {
        OWN.fetch_sub(1, Relaxed);
    }
}

fn swap_spare(cpu: Cpu, new: Option<KVBox<Scratch>>) -> Option<KVBox<Scratch>> {
    // SAFETY: The CPU is possible. Its variable lives as long as the module, and only this function
    // reaches it.
    let spare = unsafe { AtomicPtr::from_ptr(shims::tinkey_cpu_spare(cpu.number())) };
    let old = spare.swap(new.map_or(null_mut(), KVBox::into_raw).cast(), AcqRel);
    // SAFETY: Only the line above writes the variable, and the swap has made the old box ours.
    (!old.is_null()).then(|| unsafe { KVBox::from_raw(old.cast()) })
}

#[kunit_tests(tinkey_scratch)]
mod tests {
    use super::*;

    #[test]
    fn a_spare_holds_nothing_of_its_last_request() -> Result {
        let mut lease = Lease::new()?;
        let Scratch { key, input, output, .. } = &mut *lease;
        [key, input, output].into_iter().for_each(|bytes| bytes.fill(0xa5));
        drop(lease);
        let mut spares = 0;
        for spare in Cpu::all().filter_map(|cpu| swap_spare(cpu, None)).map(Lease::own) {
            assert!([&spare.key, &spare.input, &spare.output].iter().all(|b| **b == [0; 4096]));
            spares += 1;
        }
        assert!(spares > 0);
        Ok(())
    }
}
