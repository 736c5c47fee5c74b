// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sets *DOITM*, the mode in which Intel promises that instructions take the same time for any data.
//!
//! Linux leaves it off. Switching it costs too much to do for each slice, so a CPU keeps it for as long
//! as it holds the master key.

use crate::cpu::{Cpu, Variable};
use crate::guard::InterruptsOff;
use crate::shims;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One CPU's switch for the mode. Tests put a model in its place.
trait Switch {
    /// Whether the mode is on, or `None` if the CPU has no such mode.
    fn get(&self) -> Option<bool>;
    fn set(&self, on: bool);
}

impl Switch for InterruptsOff {
    fn get(&self) -> Option<bool> {
        shims::tinkey_has_doitm().then(|| shims::tinkey_doitm())
    }

    fn set(&self, on: bool) {
        // SAFETY: Interrupts are off.
        unsafe { shims::tinkey_set_doitm(on) };
    }
}

/// Turns the mode on for this CPU. Returns false if the CPU has it, but it stays off.
pub(crate) fn turn_on(interrupts: &InterruptsOff) -> bool {
    claim(interrupts, Cpu::current().variable(Variable::HasSetDoitm))
}

/// Undoes [`turn_on`], which leaves the mode on if it was so before.
pub(crate) fn restore(interrupts: &InterruptsOff) {
    give_back(interrupts, Cpu::current().variable(Variable::HasSetDoitm));
}

fn claim(switch: &impl Switch, is_ours: &AtomicU64) -> bool {
    if switch.get() == Some(false) {
        is_ours.store(1, Relaxed);
        switch.set(true);
    }
    switch.get() != Some(false)
}

fn give_back(switch: &impl Switch, is_ours: &AtomicU64) {
    if is_ours.swap(0, Relaxed) != 0 {
        switch.set(false);
    }
}

#[kernel::macros::kunit_tests(tinkey_doitm)]
mod tests {
    use super::*;
    use core::cell::Cell;

    struct Model {
        mode: Cell<Option<bool>>,
        is_stuck: bool,
    }

    impl Switch for Model {
        fn get(&self) -> Option<bool> {
            self.mode.get()
        }

        fn set(&self, on: bool) {
            if !self.is_stuck {
                self.mode.set(Some(on));
            }
        }
    }

    /// Whether a CPU may hold the key, its mode while it does, and its mode afterwards.
    fn history(mode: Option<bool>, is_stuck: bool) -> (bool, Option<bool>, Option<bool>) {
        let (switch, is_ours) = (&Model { mode: Cell::new(mode), is_stuck }, &AtomicU64::new(0));
        let (may_hold, during) = (claim(switch, is_ours), switch.get());
        give_back(switch, is_ours);
        (may_hold, during, switch.get())
    }

    #[test]
    fn the_mode_is_on_while_a_cpu_holds_the_key_and_then_as_before() {
        if !shims::tinkey_has_doitm() {
            kernel::pr_info!(
                "skipped DOITM on a real CPU: this one has none, so a model stands in\n"
            );
        }
        assert_eq!(history(Some(false), false), (true, Some(true), Some(false)));
        assert_eq!(history(Some(true), false), (true, Some(true), Some(true)));
        assert_eq!(history(None, false), (true, None, None));
    }

    #[test]
    fn a_cpu_whose_mode_stays_off_gets_no_key() {
        assert_eq!(history(Some(false), true), (false, Some(false), Some(false)));
    }
}
