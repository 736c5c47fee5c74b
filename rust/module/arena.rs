// SPDX-License-Identifier: MIT OR GPL-2.0

//! Owns arenas, and runs jobs in them.
//!
//! An *arena* is a small block of memory with a stack of its own. The tsx and copker backends
//! compute there on plaintext secrets, and each keeps the arena from reaching RAM in its own way.
//! A *job* is a request that fits an arena. The code that performs it comes from `scripts/arena`.

use crate::features::Rtm;
use crate::section::Section;
use crate::standstill::Alone;
use crate::wipe::wipe;
use crate::{assembly, shims};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use tinkey_arena::{Arena, Job, Mode, COMPLETED};
use tinkey_core::Error as Failure;
use tinkey_registers::Custody;

/// The address of the arena that is running in the cache, or zero. While it is set, no other CPU
/// runs anything. A transaction needs no such record, because an NMI aborts it.
static CACHED: AtomicUsize = AtomicUsize::new(0);

/// The length of a job's output, or `None` if the attempt was cut short and is worth another.
pub(crate) type Attempt = Result<Option<usize>, Failure>;

/// An arena that is all zeros between runs.
pub(crate) struct Block(KBox<Zeros>);

#[repr(transparent)]
struct Zeros(Arena);

// SAFETY: An arena is made of integers and bytes.
unsafe impl Zeroable for Zeros {}

impl Block {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(KBox::zeroed(GFP_KERNEL)?))
    }

    pub(crate) fn address(&self) -> usize {
        &raw const *self.0 as usize
    }

    /// Whether a write to the arena can stay in this CPU's cache.
    pub(crate) fn is_write_back(&self) -> bool {
        let mut pages = (self.address()..).take(size_of::<Arena>()).step_by(PAGE_SIZE);
        // SAFETY: A `KBox` lies in the direct map.
        !shims::tinkey_no_fill()
            && pages.all(|page| unsafe { shims::tinkey_page_is_write_back(page as *const _) })
    }

    /// Runs `job` once, as a transaction. If that aborts, the error is the CPU's status.
    pub(crate) fn run_in_transaction(
        &mut self,
        job: &Job<'_>,
        custody: &Custody,
        output: &mut [u8],
        section: &Section,
        _: Rtm,
    ) -> Result<Attempt, u32> {
        // A hypervisor's trap would abort the transaction every time, so it is sprung beforehand.
        assembly::touch_debug_registers(section.interrupts());
        // SAFETY: The CPU has RTM.
        unsafe { self.run(Mode::Transaction, job, custody, output, section) }
    }

    /// Runs `job` once, in this CPU's cache. It refuses if a write could still reach RAM.
    pub(crate) fn run_in_cache(
        &mut self,
        job: &Job<'_>,
        custody: &Custody,
        output: &mut [u8],
        section: &Section,
        _: &Alone,
    ) -> Attempt {
        // A thread in no-fill mode takes the other thread of its core with it, whose writes would
        // then go to RAM.
        if shims::tinkey_smt_active() || !self.is_write_back() {
            return Err(Failure::Unsupported);
        }
        CACHED.store(self.address(), SeqCst);
        // SAFETY: The other CPUs wait, and `CACHED` leads the NMI handler to this arena.
        let run = unsafe { self.run(Mode::Cached, job, custody, output, section) };
        CACHED.store(0, SeqCst);
        run.unwrap_or(Ok(None))
    }

    /// # Safety
    ///
    /// For [`Mode::Transaction`] the CPU has RTM. For [`Mode::Cached`] no other CPU can evict the
    /// arena, and an NMI will wipe it.
    unsafe fn run(
        &mut self,
        mode: Mode,
        job: &Job<'_>,
        custody: &Custody,
        output: &mut [u8],
        _: &Section,
    ) -> Result<Attempt, u32> {
        #[cfg(not(tinkey_canary))]
        use crate::assembly::tinkey_arena_run;
        #[cfg(tinkey_canary)]
        use crate::canary::tinkey_arena_run;

        let arena = &mut self.0 .0;
        // SAFETY: The arena is borrowed exclusively, and the caller is in a section. By the safety
        // requirements, `mode` can run and keeps the arena out of RAM.
        let status =
            arena.post(job, &custody.pad).map(|()| unsafe { tinkey_arena_run(arena, mode) });
        let attempt = arena.collect(output).transpose();
        match status {
            Ok(COMPLETED) => Ok(attempt),
            Ok(aborted) => Err(aborted),
            Err(failure) => Ok(Err(failure)),
        }
    }
}

/// The arena that is running in the cache, if `sp` points into it.
fn cached_around(sp: usize) -> Option<*mut u8> {
    let start = CACHED.load(SeqCst);
    (start != 0 && sp.wrapping_sub(start) < size_of::<Arena>()).then_some(start as *mut u8)
}

/// The abort stub of the code whose stack pointer is `sp`, if that code runs in an arena.
pub(crate) fn abort_stub(sp: usize) -> Option<usize> {
    cached_around(sp).map(|_| assembly::arena_abort_stub())
}

/// Wipes the arena that `sp` points into, if any, before other NMI handlers can evict it.
///
/// # Safety
///
/// `sp` belongs to the code that this NMI interrupted, and that code will go on at its abort stub.
pub(crate) unsafe fn wipe_interrupted(sp: usize) {
    if let Some(arena) = cached_around(sp) {
        // SAFETY: The arena is this CPU's, and the stub needs nothing below the top of its stack.
        unsafe { wipe(arena, Arena::STACK.end) };
    }
}

#[kunit_tests(tinkey_arena)]
mod tests {
    use super::*;
    use crate::guard;
    use crate::standstill::NoFill;

    #[test]
    fn an_arena_is_aligned_to_its_size() -> Result {
        assert_eq!(Block::new()?.address() % size_of::<Arena>(), 0);
        Ok(())
    }

    #[test]
    fn an_arena_is_not_write_back_in_no_fill_mode() -> Result {
        let (block, interrupts) = (Block::new()?, guard::interrupts_off());
        let no_fill = NoFill::enter(&interrupts);
        let write_back = block.is_write_back();
        drop(no_fill);
        drop(interrupts);
        assert!(!write_back);
        Ok(())
    }

    #[test]
    fn no_stack_has_an_abort_stub_between_runs() {
        assert_eq!(abort_stub(0), None);
        assert_eq!(abort_stub(Arena::STACK.end), None);
    }
}
