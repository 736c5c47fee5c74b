// SPDX-License-Identifier: MIT OR GPL-2.0

//! Stops every CPU but one, so that nothing can evict that one's cache.
//!
//! A CPU in *no-fill mode* brings no new line into any cache, and so evicts none. The Copker paper
//! patches `wbinvd` and `write_cr0`, so that the other CPUs can neither flush the cache nor leave
//! that mode. A module cannot do that, so here they all wait, with interrupts off.

use crate::cpu::Cpu;
use crate::guard::InterruptsOff;
use crate::shims;
use core::hint::spin_loop;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use kernel::prelude::*;

/// Proof that every other CPU waits with interrupts off, and that those which share a cache with
/// this one are in no-fill mode. No other thread can come by it, because none runs while it exists.
pub(crate) struct Alone(());

/// Keeps this CPU in no-fill mode.
pub(crate) struct NoFill<'a> {
    was_on: bool,
    interrupts: PhantomData<&'a InterruptsOff>,
}

impl<'a> NoFill<'a> {
    pub(crate) fn enter(_: &'a InterruptsOff) -> Self {
        let was_on = shims::tinkey_no_fill();
        // SAFETY: Interrupts are off.
        unsafe { shims::tinkey_set_no_fill(true) };
        Self { was_on, interrupts: PhantomData }
    }
}

impl Drop for NoFill<'_> {
    fn drop(&mut self) {
        // SAFETY: The guard borrows the proof that interrupts are still off.
        unsafe { shims::tinkey_set_no_fill(self.was_on) };
    }
}

/// What the CPUs of a stopped machine share.
struct Standstill<'a> {
    worker: Cpu,
    work: *mut (dyn FnMut(&Alone) + Send + 'a),
    waiting: AtomicUsize,
    done: AtomicBool,
}

/// Calls `work` on `worker` while every other CPU waits. If `worker` is offline, nothing is called.
/// Sleeps.
pub(crate) fn alone_on(worker: Cpu, work: &mut (dyn FnMut(&Alone) + Send)) {
    /// # Safety
    ///
    /// Every online CPU calls this once, with the same `Standstill`, and with interrupts off.
    unsafe extern "C" fn take_part(standstill: *mut c_void) -> c_int {
        // SAFETY: By the safety requirements it is a live `Standstill`, which all CPUs only share.
        let Standstill { worker, work, waiting, done } = unsafe { &*standstill.cast() };
        // SAFETY: By the safety requirements, interrupts are off.
        let interrupts = unsafe { InterruptsOff::assume_disabled() };
        // No CPU comes or goes while the machine is stopped, so all agree on which are online.
        if Cpu::current() == *worker {
            let others = Cpu::all().filter(|cpu| cpu.is_online()).count() - 1;
            spin_until(|| waiting.load(SeqCst) == others);
            // SAFETY: The work is `Send`, and only this CPU uses it.
            unsafe { (**work)(&Alone(())) };
            done.store(true, SeqCst);
        } else if worker.is_online() {
            let shares = cfg!(tinkey_canary) || Cpu::current().cache_set() == worker.cache_set();
            let _no_fill = shares.then(|| NoFill::enter(interrupts));
            #[cfg(tinkey_canary)]
            crate::canary::write_caches_back();
            waiting.fetch_add(1, SeqCst);
            spin_until(|| done.load(SeqCst));
        }
        0
    }
    let mut standstill = Standstill { worker, work, waiting: 0.into(), done: false.into() };
    // SAFETY: The shim calls `take_part` as that requires, and waits for all the calls.
    unsafe { shims::tinkey_stop_machine(take_part, (&raw mut standstill).cast()) };
}

fn spin_until(condition: impl Fn() -> bool) {
    while !condition() {
        spin_loop();
    }
}

#[kunit_tests(tinkey_standstill)]
mod tests {
    use super::*;
    use crate::guard;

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
}
