// SPDX-License-Identifier: MIT OR GPL-2.0

//! The tsx backend, after the Mimosa paper.
//!
//! The whole operation is one hardware *transaction*, whose writes stay in the cache until it
//! commits. Whoever reads the arena before that aborts the transaction, and finds only zeros. An
//! NMI aborts it too, before it pushes any register.

use super::shelter::{Available, Outcome, Shelter};
use crate::arena::{Attempt, Block};
use crate::cpu::Cpu;
use crate::custody::Tenure;
use crate::features::Rtm;
use crate::shims;
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use kernel::cpu::nr_cpu_ids;
use kernel::prelude::*;
use tinkey_abi::obstacle;
use tinkey_arena::{retry::Cause, Job};
use tinkey_core::Error as Failure;

pub(crate) struct Tsx {
    rtm: Rtm,
    /// Whether it has passed the test that comes before its first request.
    pub(super) has_passed: AtomicBool,
    /// One arena for each CPU, by its number.
    cpus: KVec<(UnsafeCell<Block>, Counts)>,
}

// SAFETY: Each block is used only by its own CPU, in a section.
unsafe impl Sync for Tsx {}

/// How one CPU's transactions have ended. It has a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Counts {
    commits: AtomicU64,
    aborts: [AtomicU32; 3],
}

impl Counts {
    fn record(&self, run: Result<Attempt, u32>) -> Attempt {
        if let Err(status) = run {
            self.aborts[Cause::of(status) as usize].fetch_add(1, Relaxed);
        }
        self.commits.fetch_add(run.is_ok().into(), Relaxed);
        run.unwrap_or(Ok(None))
    }

    fn total<'a>(all: impl Iterator<Item = &'a Self>) -> (u64, [u32; 3]) {
        all.fold((0, [0; 3]), |(commits, aborts), counts| {
            let sum = |cause: usize| counts.aborts[cause].load(Relaxed).wrapping_add(aborts[cause]);
            (commits + counts.commits.load(Relaxed), core::array::from_fn(sum))
        })
    }
}

/// Passes the proof of RTM on, unless the CPU has the flaw called TSX Asynchronous Abort (TAA).
///
/// The kernel switches RTM off on such a CPU, and switching it on again is no fix. So the flaw is
/// named first.
fn admit<Proof>(rtm: Option<Proof>, has_taa: bool) -> Available<Proof> {
    if has_taa {
        return Err(obstacle::TAA);
    }
    rtm.ok_or(obstacle::NO_RTM)
}

impl Tsx {
    pub(super) fn new() -> Result<Available<Self>> {
        let rtm = match admit(Rtm::detect(), shims::tinkey_has_taa()) {
            Ok(rtm) => rtm,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let mut cpus = KVec::new();
        for _ in 0..nr_cpu_ids() {
            cpus.push((UnsafeCell::new(Block::new()?), Counts::default()), GFP_KERNEL)?;
        }
        Ok(Ok(Self { rtm, has_passed: AtomicBool::new(false), cpus }))
    }

    /// How many transactions have committed, and how many have aborted for each [`Cause`].
    pub(super) fn counts(&self) -> (u64, [u32; 3]) {
        Counts::total(self.cpus.iter().map(|(_, counts)| counts))
    }

    fn attempt_here(&self, tenure: &Tenure, job: &Job<'_>, output: &mut [u8]) -> Outcome {
        tenure.with_key(|custody, section| {
            let own = self.cpus.get(Cpu::current().number() as usize);
            let Some((block, counts)) = own else { return Ok(None) };
            // SAFETY: The block is this CPU's, and a CPU is in only one section at a time.
            let block = unsafe { &mut *block.get() };
            counts.record(block.run_in_transaction(job, custody, output, section, self.rtm))
        })
    }
}

impl Shelter for Tsx {
    const EXHAUSTED: Failure = Failure::Aborted;

    fn attempt(&self, cpu: Cpu, tenure: &Tenure, job: &Job<'_>, output: &mut [u8]) -> Outcome {
        if cpu == Cpu::current() {
            return self.attempt_here(tenure, job, output);
        }
        let mut attempt = Ok(None);
        cpu.run(|| attempt = self.attempt_here(tenure, job, output));
        attempt
    }
}

#[kunit_tests(tinkey_tsx)]
mod tests {
    use super::*;

    #[test]
    fn it_needs_rtm_and_no_taa() {
        assert_eq!(admit(Some(()), false), Ok(()));
        assert_eq!(admit(None::<()>, false), Err(obstacle::NO_RTM));
        assert_eq!(admit(Some(()), true), Err(obstacle::TAA));
        assert_eq!(admit(None::<()>, true), Err(obstacle::TAA));
    }

    #[test]
    fn commits_and_aborts_are_counted_by_cause_over_all_cpus() {
        let all = [Counts::default(), Counts::default()];
        for counts in &all {
            assert_eq!(counts.record(Ok(Ok(Some(7)))), Ok(Some(7)));
            for status in [0b0110, 0b0100, 0b0100, 0b1000, 0b1000, 0] {
                assert_eq!(counts.record(Err(status)), Ok(None));
            }
        }
        assert_eq!(Counts::total(all.iter()), (2, [6, 4, 2]));
    }
}
