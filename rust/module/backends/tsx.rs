// SPDX-License-Identifier: MIT OR GPL-2.0

//! Mimosa: the whole operation is one RTM transaction, so whoever reads the arena aborts it, and
//! finds zeros. So does an NMI, before it pushes any register.

use super::arena::{Attempt, Block, Shelter};
use super::Available;
use crate::cpu::Cpu;
use crate::custody::Tenure;
use crate::guard::{self, Fpu, PreemptionOff};
use crate::{assembly, shims};
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use kernel::cpu::nr_cpu_ids;
use kernel::prelude::*;
use tinkey_abi::obstacle;
use tinkey_arena::{retry::Cause, Job, Mode};
use tinkey_core::Error as Failure;

/// One arena for each CPU, by its number. Proof that the CPU has RTM.
pub(crate) struct Tsx(KVec<(UnsafeCell<Block>, Counts)>);

// SAFETY: Each block is used only by its own CPU, with interrupts off.
unsafe impl Sync for Tsx {}

/// One CPU's, in a cache line of its own.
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
        run.ok().flatten()
    }
}

/// The flaw comes first: the kernel switches RTM off on such CPUs, and switching it on is no fix.
fn rule_out(has_rtm: bool, has_taa: bool) -> Option<u8> {
    has_taa.then_some(obstacle::TAA).or((!has_rtm).then_some(obstacle::NO_RTM))
}

impl Tsx {
    pub(super) fn new() -> Result<Available<Self>> {
        if let Some(obstacle) = rule_out(shims::tinkey_has_rtm(), shims::tinkey_has_taa()) {
            return Ok(Err(obstacle));
        }
        let mut all = KVec::new();
        for _ in 0..nr_cpu_ids() {
            all.push((UnsafeCell::new(Block::new()?), Counts::default()), GFP_KERNEL)?;
        }
        Ok(Ok(Self(all)))
    }

    /// The commits, and the aborts by [`Cause`].
    pub(super) fn counts(&self) -> (u64, [u32; 3]) {
        self.0.iter().fold((0, [0; 3]), |(commits, aborts), (_, counts)| {
            let sum = |cause: usize| counts.aborts[cause].load(Relaxed).wrapping_add(aborts[cause]);
            (commits + counts.commits.load(Relaxed), core::array::from_fn(sum))
        })
    }

    /// Gives up if the task has moved, as a lost key would be blamed on the wrong CPU.
    fn attempt_here(&self, cpu: Cpu, tenure: &Tenure, job: &Job<'_>, output: &mut [u8]) -> Attempt {
        let mut preemption = PreemptionOff::new();
        // SAFETY: A task that may sleep has no claim to the FPU. The guard below drops first.
        let fpu = unsafe { Fpu::claim(&mut preemption) };
        let interrupts = guard::interrupts_off();
        let custody = tenure.here(&interrupts).filter(|_| Cpu::current() == cpu)?;
        let (block, counts) = self.0.get(cpu.number() as usize)?;
        // Inside the transaction, the hypervisor's trap would only abort it, every time.
        assembly::touch_debug_registers(&interrupts);
        // SAFETY: The block is this CPU's, whose interrupts are off, and `new` found RTM.
        counts.record(unsafe {
            (*block.get()).run(Mode::Transaction, job, custody, output, (&fpu, &interrupts))
        })
    }
}

impl Shelter for Tsx {
    const EXHAUSTED: Failure = Failure::Aborted;

    fn attempt(&self, cpu: Cpu, tenure: &Tenure, job: &Job<'_>, output: &mut [u8]) -> Attempt {
        if cpu == Cpu::current() {
            return self.attempt_here(cpu, tenure, job, output);
        }
        let mut attempt = None;
        cpu.run(|| attempt = self.attempt_here(cpu, tenure, job, output));
        attempt
    }
}

#[kunit_tests(tinkey_tsx)]
mod tests {
    use super::*;

    #[test]
    fn it_needs_rtm_and_no_taa() {
        assert_eq!(rule_out(true, false), None);
        assert_eq!(rule_out(false, false), Some(obstacle::NO_RTM));
        assert_eq!(rule_out(true, true), Some(obstacle::TAA));
        assert_eq!(rule_out(false, true), Some(obstacle::TAA));
    }

    #[test]
    fn commits_and_aborts_are_counted_by_cause_over_all_cpus() -> Result {
        let mut all = KVec::new();
        for _ in 0..2 {
            let counts = Counts::default();
            assert_eq!(counts.record(Ok(Some(Ok(7)))), Some(Ok(7)));
            for status in [0b0110, 0b0100, 0b0100, 0b1000, 0b1000, 0] {
                assert_eq!(counts.record(Err(status)), None);
            }
            all.push((UnsafeCell::new(Block::new()?), counts), GFP_KERNEL)?;
        }
        assert_eq!(Tsx(all).counts(), (2, [6, 4, 2]));
        Ok(())
    }
}
