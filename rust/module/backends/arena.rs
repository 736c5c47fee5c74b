// SPDX-License-Identifier: MIT OR GPL-2.0

//! The memory of an arena, and the call into the object that `scripts/arena` builds.

use crate::guard::{Fpu, InterruptsOff};
use crate::shims;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use tinkey_arena::{Arena, Job, Mode, COMPLETED};
use tinkey_core::Error as Failure;
use tinkey_registers::Custody;

unsafe extern "C" {
    pub(super) fn tinkey_arena_run(arena: *mut Arena, mode: Mode) -> u32;
    safe static tinkey_arena_abandon_offset: u32;
}

/// Where a run goes on once an NMI has zeroed its registers.
pub(super) fn abort_stub() -> usize {
    tinkey_arena_run as *const () as usize + tinkey_arena_abandon_offset as usize
}

/// What an attempt gave. `None` if it was cut short, and is worth another.
pub(super) type Attempt = Option<Result<usize, Failure>>;

/// An arena that is all zeros between runs.
pub(super) struct Block(KBox<Zeros>);

#[repr(transparent)]
struct Zeros(Arena);

// SAFETY: An arena is integers and bytes.
unsafe impl Zeroable for Zeros {}

impl Block {
    pub(super) fn new() -> Result<Self> {
        Ok(Self(KBox::zeroed(GFP_KERNEL)?))
    }

    pub(super) fn address(&self) -> usize {
        &raw const *self.0 as usize
    }

    /// Whether a write to it can stay in this CPU's cache.
    pub(super) fn is_write_back(&self) -> bool {
        let mut pages = (self.address()..).take(size_of::<Arena>()).step_by(PAGE_SIZE);
        // SAFETY: A `KBox` lies in the direct map.
        !shims::tinkey_no_fill()
            && pages.all(|page| unsafe { shims::tinkey_page_is_write_back(page as *const _) })
    }

    /// Runs `job` once. The error is the status of an aborted transaction.
    ///
    /// # Safety
    ///
    /// For [`Mode::Transaction`] the CPU has RTM. For [`Mode::Cached`] no other CPU can evict the
    /// arena, and an NMI will wipe it.
    pub(super) unsafe fn run(
        &mut self,
        mode: Mode,
        job: &Job<'_>,
        custody: &Custody,
        output: &mut [u8],
        _: (&Fpu<'_>, &InterruptsOff),
    ) -> Result<Attempt, u32> {
        #[cfg(tinkey_canary)]
        use super::canary::tinkey_arena_run;

        let arena = &mut self.0 .0;
        // SAFETY: The arena and the FPU are ours, and the CPU's features were checked at load.
        let status =
            arena.post(job, &custody.pad).map(|()| unsafe { tinkey_arena_run(arena, mode) });
        let attempt = arena.collect(output);
        match status {
            Ok(COMPLETED) => Ok(attempt),
            Ok(aborted) => Err(aborted),
            Err(error) => Ok(Some(Err(error))),
        }
    }
}

#[kunit_tests(tinkey_arena)]
mod tests {
    use super::*;

    #[test]
    fn an_arena_is_aligned_to_its_size() -> Result {
        assert_eq!(Block::new()?.address() % size_of::<Arena>(), 0);
        Ok(())
    }
}
