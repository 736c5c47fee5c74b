// SPDX-License-Identifier: MIT OR GPL-2.0

//! What tsx and copker share: an arena, and attempts to run the object of `scripts/arena` in it.

use crate::cpu::Cpu;
use crate::custody::Tenure;
use crate::guard::{Fpu, InterruptsOff};
use crate::session::Session;
use crate::shims;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::time::{delay::fsleep, Delta};
use tinkey_arena::{retry, Arena, Job, Mode, COMPLETED};
use tinkey_core::{Backend, Error as Failure, Request};
use tinkey_registers::{Custody, Host};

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

/// A way to keep an arena out of RAM while it is in use.
pub(super) trait Shelter {
    /// The error of a request whose attempts were all cut short.
    const EXHAUSTED: Failure;

    /// Tries `job` once on `cpu`. The caller is a task that may sleep.
    fn attempt(&self, cpu: Cpu, tenure: &Tenure, job: &Job<'_>, output: &mut [u8]) -> Attempt;
}

/// The backend that computes in `shelter`.
pub(super) struct Sheltered<'a, S> {
    pub(super) shelter: &'a S,
    pub(super) session: &'a mut Session,
}

impl<S: Shelter> Backend for Sheltered<'_, S> {
    /// Makes attempts, with interrupts on between them, until one gets to its end.
    fn perform(&mut self, request: &Request<'_>, output: &mut [u8]) -> Result<usize, Failure> {
        let Self { shelter, session } = self;
        let mut fresh = [0; 15];
        session.fill_fresh(&mut fresh);
        let job = Job::new(request, &session.vault(), fresh, session.next_count())?;
        let attempt = || {
            let (cpu, tenure) = session.holder()?;
            shelter.attempt(cpu, &tenure, &job, output).transpose()
        };
        retry::persist(attempt, |pause| fsleep(Delta::from_millis(pause.into())), S::EXHAUSTED)
    }
}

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
        // SAFETY: The arena and the FPU are ours, and the CPU's features were checked at load. By
        // the safety requirements, `mode` can run and keeps the arena out of RAM.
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
