// SPDX-License-Identifier: MIT OR GPL-2.0

//! Provides the memory that one request works in, which is called its *scratch*.
//!
//! Allocating that much would slow every request down. So each CPU keeps one wiped scratch as a
//! *spare*, and a request allocates only if it finds none.

use crate::cpu::Cpu;
use crate::shims;
use crate::wipe::wipe;
use core::mem::ManuallyDrop;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::AcqRel};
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

/// A [`Scratch`] that starts as zeros, and is wiped when this drops.
pub(crate) struct Lease(ManuallyDrop<KVBox<Scratch>>);

impl Lease {
    pub(crate) fn new() -> Result<Self> {
        let scratch = match swap_spare(Cpu::current(), None) {
            Some(spare) => spare,
            None => KVBox::zeroed(GFP_KERNEL)?,
        };
        Ok(Self(ManuallyDrop::new(scratch)))
    }
}

impl core::ops::Deref for Lease {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl core::ops::DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Scratch {
        &mut self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: The field is not used again.
        let mut scratch = unsafe { ManuallyDrop::take(&mut self.0) };
        // SAFETY: The box is ours, and zeros are a valid `Scratch`.
        unsafe { wipe(&raw mut *scratch, 1) };
        swap_spare(Cpu::current(), Some(scratch));
    }
}

/// Frees every CPU's spare when it drops.
pub(crate) struct Spares;

impl Drop for Spares {
    fn drop(&mut self) {
        Cpu::all().for_each(|cpu| drop(swap_spare(cpu, None)));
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
        for spare in Cpu::all().filter_map(|cpu| swap_spare(cpu, None)) {
            assert!([&spare.key, &spare.input, &spare.output].iter().all(|b| **b == [0; 4096]));
            spares += 1;
        }
        assert!(spares > 0);
        Ok(())
    }
}
