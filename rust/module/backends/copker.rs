// SPDX-License-Identifier: MIT OR GPL-2.0

//! Copker: the arena stays in one core's L1 cache, as nothing that could evict it runs.
//!
//! The paper patches `wbinvd` and `write_cr0` so that other CPUs cannot flush the cache or leave
//! no-fill mode. Here they all wait, with interrupts off.

use super::arena::{self, Attempt, Block, Shelter};
use super::Available;
use crate::cpu::Cpu;
use crate::custody::Tenure;
use crate::guard::{self, Fpu, InterruptsOff, PreemptionOff};
use crate::shims;
use core::hint::spin_loop;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Mutex};
use tinkey_abi::obstacle;
use tinkey_arena::{Arena, Job, Mode};
use tinkey_core::Error as Failure;

/// The address of the arena in use, or zero. While it is set, no CPU runs anything else.
static ACTIVE: AtomicUsize = AtomicUsize::new(0);

/// One arena for each set of cores that share a cache.
pub(crate) struct Copker(KVec<(u32, Pin<KBox<Mutex<Block>>>)>);

impl Copker {
    pub(super) fn new(enabled: bool) -> Result<Available<Self>> {
        // A guest reads back the CR0.CD that it set, though the hypervisor ignores it.
        if shims::tinkey_has_hypervisor() {
            return Ok(Err(obstacle::HYPERVISOR));
        }
        if !enabled {
            return Ok(Err(obstacle::NOT_ENABLED));
        }
        let mut sets = KVec::new();
        for set in Cpu::all().map(cache_set) {
            if sets.iter().all(|(known, _)| *known != set) {
                let block = Block::new()?;
                if !block.is_write_back() {
                    return Ok(Err(obstacle::NOT_WRITE_BACK));
                }
                sets.push((set, KBox::pin_init(new_mutex!(block), GFP_KERNEL)?), GFP_KERNEL)?;
            }
        }
        Ok(Ok(Self(sets)))
    }
}

impl Shelter for Copker {
    const EXHAUSTED: Failure = Failure::NmiStorm;

    /// Stops the machine meanwhile.
    fn attempt(&self, cpu: Cpu, tenure: &Tenure, job: &Job<'_>, output: &mut [u8]) -> Attempt {
        // A set that was plugged in after the module was loaded borrows the first one's arena.
        let set = self.0.iter().find(|(set, _)| *set == cache_set(cpu)).or(self.0.first())?;
        let (mut block, mut attempt) = (set.1.lock(), None);
        let block = &mut *block;
        alone_on(cpu, &mut |interrupts| attempt = run(block, tenure, job, output, interrupts));
        attempt
    }
}

/// Runs as the work of [`alone_on`].
fn run(
    block: &mut Block,
    tenure: &Tenure,
    job: &Job<'_>,
    output: &mut [u8],
    interrupts: &InterruptsOff,
) -> Attempt {
    // A thread in no-fill mode takes its sibling with it, whose writes would then go to RAM.
    if shims::tinkey_smt_active() || !block.is_write_back() {
        return Some(Err(Failure::Unsupported));
    }
    let custody = tenure.here(interrupts)?;
    let mut preemption = PreemptionOff::new();
    // SAFETY: The stopper is a task with no claim to the FPU, and its interrupts stay off.
    let fpu = unsafe { Fpu::claim(&mut preemption) };
    ACTIVE.store(block.address(), SeqCst);
    // SAFETY: The other CPUs wait, and `ACTIVE` leads the NMI handler here.
    let run = unsafe { block.run(Mode::Cached, job, custody, output, (&fpu, interrupts)) };
    ACTIVE.store(0, SeqCst);
    run.ok().flatten()
}

/// If `sp` is on the stack of a running arena, where to go once the registers have been zeroed.
pub(crate) fn abort_stub(sp: usize) -> Option<usize> {
    let start = ACTIVE.load(SeqCst);
    let inside = start != 0 && sp.wrapping_sub(start) < size_of::<Arena>();
    inside.then(arena::abort_stub)
}

/// Wipes the arena that `sp` points into, if any, before other NMI handlers can evict it.
///
/// # Safety
///
/// `sp` is that of the code that this NMI interrupted, which will go on at its abort stub.
pub(crate) unsafe fn wipe_interrupted(sp: usize) {
    if abort_stub(sp).is_some() {
        // SAFETY: The arena is this CPU's, and the stub needs nothing below the top of its stack.
        unsafe { guard::wipe(ACTIVE.load(SeqCst) as *mut u8, Arena::STACK.end) };
    }
}

fn cache_set(cpu: Cpu) -> u32 {
    // SAFETY: A `Cpu` is possible.
    unsafe { shims::tinkey_cache_set(cpu.number()) }
}

/// This CPU brings no new line into any cache, and so evicts none.
struct NoFill<'a> {
    was_on: bool,
    interrupts: PhantomData<&'a InterruptsOff>,
}

impl<'a> NoFill<'a> {
    fn enter(_: &'a InterruptsOff) -> Self {
        let was_on = shims::tinkey_no_fill();
        // SAFETY: Interrupts are off.
        unsafe { shims::tinkey_set_no_fill(true) };
        Self { was_on, interrupts: PhantomData }
    }
}

impl Drop for NoFill<'_> {
    fn drop(&mut self) {
        // SAFETY: Interrupts are still off.
        unsafe { shims::tinkey_set_no_fill(self.was_on) };
    }
}

/// What the CPUs of a stopped machine share.
struct Standstill<'a> {
    worker: Cpu,
    work: *mut (dyn FnMut(&InterruptsOff) + Send + 'a),
    waiting: AtomicUsize,
    done: AtomicBool,
}

/// Calls `work` on `worker`, unless that is offline, while every other CPU waits with interrupts
/// off, in no-fill mode if it shares a cache with `worker`.
fn alone_on(worker: Cpu, work: &mut (dyn FnMut(&InterruptsOff) + Send)) {
    /// # Safety
    ///
    /// Every online CPU calls it once, with the same `Standstill`, and with interrupts off.
    unsafe extern "C" fn take_part(standstill: *mut c_void) -> c_int {
        // SAFETY: By the safety requirements it is a live `Standstill`, which all CPUs only share.
        let Standstill { worker, work, waiting, done } = unsafe { &*standstill.cast() };
        // SAFETY: By the safety requirements, interrupts are off.
        let interrupts = unsafe { InterruptsOff::assume_disabled() };
        // SAFETY: A `Cpu` is possible. None comes or goes while the machine is stopped.
        let is_online = |cpu: &Cpu| unsafe { shims::tinkey_cpu_online(cpu.number()) };
        if Cpu::current() == *worker {
            let others = Cpu::all().filter(is_online).count() - 1;
            spin_until(|| waiting.load(SeqCst) == others);
            // SAFETY: The work is `Send`, and only this CPU uses it.
            unsafe { (**work)(interrupts) };
            done.store(true, SeqCst);
        } else if is_online(worker) {
            let shares = cfg!(tinkey_canary) || cache_set(Cpu::current()) == cache_set(*worker);
            let _no_fill = shares.then(|| NoFill::enter(interrupts));
            #[cfg(tinkey_canary)]
            super::canary::write_caches_back();
            waiting.fetch_add(1, SeqCst);
            spin_until(|| done.load(SeqCst));
        }
        0
    }
    let mut standstill = Standstill { worker, work, waiting: 0.into(), done: false.into() };
    // SAFETY: That is how the shim calls it, and it waits for all the calls.
    unsafe { shims::tinkey_stop_machine(take_part, (&raw mut standstill).cast()) };
}

fn spin_until(condition: impl Fn() -> bool) {
    while !condition() {
        spin_loop();
    }
}

#[kunit_tests(tinkey_copker)]
mod tests {
    use super::*;

    #[test]
    fn no_fill_mode_lasts_until_the_outermost_drop() {
        let interrupts = guard::interrupts_off();
        let outer = NoFill::enter(&interrupts);
        drop(NoFill::enter(&interrupts));
        let during = shims::tinkey_no_fill();
        drop(outer);
        let after = shims::tinkey_no_fill();
        drop(interrupts);
        assert!(during && !after);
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
