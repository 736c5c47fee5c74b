// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps Intel's performance counters from recording secrets.
//!
//! With *PEBS*, a counter that overflows makes the CPU itself write the general registers and
//! XMM0-15 to RAM. No interrupt comes first, so nothing could scrub them. While PEBS may be on, all
//! counters of a CPU therefore stand still for as long as it handles secrets.

use crate::cpu::{Cpu, Variable};
use crate::guard::InterruptsOff;
use crate::shims;
use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

static IS_ARCHITECTURAL: AtomicBool = AtomicBool::new(false);

/// Finds out which kind of PEBS the CPUs have. It must come before the first [`Pause`].
pub(crate) fn detect() {
    IS_ARCHITECTURAL.store(shims::tinkey_has_architectural_pebs(), Relaxed);
}

/// One CPU's counters. Tests put a model in their place.
trait Counters {
    fn pebs_may_be_on(&self) -> bool;
    /// A bit for each counter that runs.
    fn running(&self) -> u64;
    fn run(&self, counters: u64);
}

/// The counters of the CPU that runs the caller, which must have interrupts off.
struct Hardware;

impl Counters for Hardware {
    /// The newer, architectural PEBS has a switch for each counter, which are too many to read.
    fn pebs_may_be_on(&self) -> bool {
        IS_ARCHITECTURAL.load(Relaxed) || shims::tinkey_pebs_is_enabled()
    }

    fn running(&self) -> u64 {
        shims::tinkey_running_counters()
    }

    fn run(&self, counters: u64) {
        // SAFETY: Interrupts are off. This is called only if some counter ran, so the register exists,
        // and only with zero or with a value that it had.
        unsafe { shims::tinkey_run_counters(counters) };
    }
}

/// The state of one CPU's pause, which that CPU shares with its NMI handler.
struct Brake<'a, C> {
    counters: C,
    is_on: &'a AtomicU64,
    /// The counters that are to run again.
    stopped: &'a AtomicU64,
}

impl Brake<'static, Hardware> {
    fn here() -> Self {
        let [is_on, stopped] = [Variable::IsPaused, Variable::StoppedCounters];
        let cpu = Cpu::current();
        Self { counters: Hardware, is_on: cpu.variable(is_on), stopped: cpu.variable(stopped) }
    }
}

impl<C: Counters> Brake<'_, C> {
    /// Only task context or an ordinary interrupt switches PEBS on, so one look is enough.
    fn apply(&self) -> bool {
        let is_needed = self.counters.pebs_may_be_on();
        if is_needed {
            self.stopped.store(0, SeqCst);
            self.is_on.store(1, SeqCst);
            self.hold();
        }
        is_needed
    }

    fn hold(&self) {
        let running = if self.is_on.load(SeqCst) == 0 { 0 } else { self.counters.running() };
        if running != 0 {
            self.stopped.store(running, SeqCst);
            self.counters.run(0);
        }
    }

    fn release(&self) {
        self.is_on.store(0, SeqCst);
        match self.stopped.load(SeqCst) {
            0 => {}
            stopped => self.counters.run(stopped),
        }
    }
}

/// Proof that PEBS cannot fire on this CPU. Pauses do not nest.
pub(crate) struct Pause<'a> {
    has_braked: bool,
    interrupts: PhantomData<&'a InterruptsOff>,
}

impl<'a> Pause<'a> {
    pub(crate) fn new(_: &'a InterruptsOff) -> Self {
        Self { has_braked: Brake::here().apply(), interrupts: PhantomData }
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        if self.has_braked {
            Brake::here().release();
        }
    }
}

/// Runs at the end of every NMI, because perf's handler starts the counters whatever it found.
#[no_mangle]
extern "C" fn tinkey_after_nmi() {
    Brake::here().hold();
}

#[kernel::macros::kunit_tests(tinkey_pebs)]
mod tests {
    use super::*;
    use core::cell::Cell;

    const ALL: u64 = 0x7_0000_00ff;

    struct Model {
        pebs: bool,
        running: Cell<u64>,
    }

    impl Counters for Model {
        fn pebs_may_be_on(&self) -> bool {
            self.pebs
        }

        fn running(&self) -> u64 {
            self.running.get()
        }

        fn run(&self, counters: u64) {
            self.running.set(counters);
        }
    }

    /// The counters that run during a pause, after an NMI in it, after it, and after a later NMI.
    fn history(pebs: bool, running: u64, handles_nmis: bool) -> [u64; 4] {
        let (is_on, stopped) = (&AtomicU64::new(0), &AtomicU64::new(u64::MAX));
        let brake = Brake { counters: Model { pebs, running: Cell::new(running) }, is_on, stopped };
        let nmi = || {
            brake.counters.run(running);
            if handles_nmis {
                brake.hold();
            }
            brake.counters.running()
        };
        let has_braked = brake.apply();
        let [during, after_an_nmi] = [brake.counters.running(), nmi()];
        if has_braked {
            brake.release();
        }
        [during, after_an_nmi, brake.counters.running(), nmi()]
    }

    #[test]
    fn no_counter_runs_during_a_pause_with_pebs_on() {
        kernel::pr_info!("skipped PEBS on real counters: it runs against a model of them\n");
        assert_eq!(history(true, ALL, true), [0, 0, ALL, ALL]);
        assert_eq!(history(true, 0, true), [0; 4]);
    }

    #[test]
    fn counters_without_pebs_are_left_alone() {
        assert_eq!(history(false, ALL, true), [ALL; 4]);
    }

    #[test]
    fn control_without_the_last_handler_an_nmi_starts_them() {
        assert_eq!(history(true, ALL, false), [0, ALL, ALL, ALL]);
    }
}
