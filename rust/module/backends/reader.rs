// SPDX-License-Identifier: MIT OR GPL-2.0

//! Validates the tsx backend as in section VI-A of the Mimosa paper: while a request runs, a *reader*
//! on another CPU goes over the arena's stack, and must find only zeros.
//!
//! The request has an arena of its own, so the reader aborts nobody else's transaction.

use super::shelter::{Outcome, Shelter};
use super::tsx::Tsx;
use crate::arena::Block;
use crate::cpu::Cpu;
use crate::custody::Tenure;
use crate::features::Rtm;
use crate::session::Session;
use core::cell::Cell;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::prelude::*;
use kernel::time::{delay::fsleep, Delta};
use tinkey_abi::Readings;
use tinkey_arena::{retry::Cause, Arena, Job};
use tinkey_core::{Error as Failure, Request};

/// A sweep aborts the transaction that it meets. So the pause between two doubles from the first
/// of these to the second, which is long enough for any request to commit.
const PAUSE_MICROSECONDS: [i64; 2] = [50, 100_000];

/// Performs `request` on this CPU, in transactions, while `reader` reads. The [`Tsx`] proves that
/// this machine may run them. Sleeps.
pub(crate) fn perform(
    _: &Tsx,
    reader: Cpu,
    session: &mut Session<'_>,
    request: &Request<'_>,
    output: &mut [u8],
    readings: &mut Readings,
) -> Result<usize, Failure> {
    let rtm = Rtm::detect().ok_or(Failure::Unsupported)?;
    let block = Block::new().map_err(|_| Failure::Fault)?;
    let (arena, mut result) = (block.address(), Err(Failure::Fault));
    let shelter = Watched { rtm, block: Cell::new(Some(block)), ends: Cell::default() };
    // SAFETY: `shelter` keeps the arena until after the call.
    unsafe {
        watch(arena, reader, readings, || result = shelter.perform(session, request, output))
    }
    .map_err(|_| Failure::Malformed)?;
    (readings.commits, readings.conflicts) = shelter.ends.get();
    result
}

/// The tsx backend, on one arena and the caller's own CPU.
struct Watched {
    rtm: Rtm,
    /// It is taken out for each attempt, and put back.
    block: Cell<Option<Block>>,
    /// How many transactions have committed, and how many have aborted for a conflict.
    ends: Cell<(u32, u32)>,
}

impl Shelter for Watched {
    const EXHAUSTED: Failure = Failure::Aborted;

    fn attempt(&self, _: Cpu, tenure: &Tenure, job: &Job<'_>, output: &mut [u8]) -> Outcome {
        let (rtm, mut block) = (self.rtm, self.block.take().ok_or(Failure::Fault)?);
        let mut ends = self.ends.get();
        let outcome = tenure.with_key(|custody, section| {
            let run = block.run_in_transaction(job, custody, output, section, rtm);
            ends.0 += u32::from(run.is_ok());
            ends.1 += u32::from(run.is_err_and(|status| Cause::of(status) == Cause::Conflict));
            run.unwrap_or(Ok(None))
        });
        self.block.set(Some(block));
        self.ends.set(ends);
        // No other CPU may stand in for this one.
        outcome?.map(Some).ok_or(Failure::MasterKeyLost)
    }
}

/// Calls `work` while `reader` sweeps the stack of the arena at this address, at least once. Fails
/// if `reader` is offline.
///
/// # Safety
///
/// The arena stays allocated during the call.
unsafe fn watch(
    arena: usize,
    reader: Cpu,
    readings: &mut Readings,
    mut work: impl FnMut(),
) -> Result {
    let done = AtomicBool::new(false);
    let sweep_until_done = || {
        let [mut pause, longest] = PAUSE_MICROSECONDS;
        while readings.sweeps == 0 || !done.load(Relaxed) {
            // SAFETY: Each word lies in the arena, which the caller keeps.
            let seen = Arena::STACK.step_by(8).any(|offset| unsafe { is_set(arena + offset) });
            readings.sweeps = readings.sweeps.saturating_add(1);
            readings.sightings = readings.sightings.saturating_add(seen.into());
            fsleep(Delta::from_micros(pause));
            pause = longest.min(2 * pause);
        }
    };
    reader.run_beside(sweep_until_done, || {
        work();
        done.store(true, Relaxed);
    })
}

/// Whether the word at `address` is not zero. If transactions fail to hide it, the word is a secret.
/// So it is compared where it lies, and enters no register that an interrupt could save.
///
/// # Safety
///
/// The word is mapped. Another CPU may be writing it.
unsafe fn is_set(address: usize) -> bool {
    let set: u8;
    // SAFETY: It only reads the word. The last comparison overwrites the flags that tell more of it.
    unsafe {
        core::arch::asm!(
            "cmp qword ptr [{address}], 0",
            "setne {set}",
            "cmp {set}, {set}",
            address = in(reg) address,
            set = out(reg_byte) set,
            options(nostack, readonly),
        );
    }
    // declassify: whether the reader saw anything.
    set != 0
}

#[kunit_tests(tinkey_reader)]
mod tests {
    use super::*;
    use crate::guard::HotplugOff;

    /// What the reader on the last CPU makes of an arena whose byte at `offset` is set.
    fn readings_with_a_byte_at(offset: usize) -> Result<Readings> {
        let mut arena = KVec::from_elem(0_u8, size_of::<Arena>(), GFP_KERNEL)?;
        *arena.get_mut(offset).ok_or(EINVAL)? = 1;
        let reader = Cpu::online(&HotplugOff::new()).last().ok_or(ENODEV)?;
        let (mut readings, mut calls) = (Readings::default(), 0);
        // SAFETY: `arena` is as long as one, and outlives the call.
        unsafe { watch(arena.as_ptr() as usize, reader, &mut readings, || calls += 1) }?;
        (calls == 1 && readings.sweeps > 0).then_some(readings).ok_or(EIO)
    }

    #[test]
    fn the_reader_sees_a_byte_anywhere_in_the_stack_and_nowhere_else() -> Result {
        let stack = Arena::STACK;
        for offset in [stack.start - 1, stack.start, stack.end - 1, stack.end] {
            let Readings { sweeps, sightings, .. } = readings_with_a_byte_at(offset)?;
            assert_eq!(sightings, if stack.contains(&offset) { sweeps } else { 0 });
        }
        Ok(())
    }
}
