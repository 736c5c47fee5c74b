//! Debuggers use the same four registers.

use crate::rig::{errno, Rig, CLEAR};
use libc::{EBUSY, ENOSPC};
use tinkey_abi::protection::BREAKPOINT_SLOTS;
use tinkey_vm::Guest;

#[test]
fn debuggers_get_the_slots_only_while_locked() {
    let rig = Rig::boot(Guest::options());
    let slots_are_held = || rig.number("protections") as u32 & BREAKPOINT_SLOTS != 0;

    let key = rig.unlock();
    assert!(slots_are_held());
    for cpu in 0..2 {
        assert_eq!(
            rig.probe_on(cpu, "perf-breakpoint ptrace-breakpoint ptrace-peek sign"),
            [&errno(ENOSPC), &errno(ENOSPC), "[0, 0, 0, 0]", "ok"]
        );
    }
    assert_eq!(rig.debug_registers(), [key; 2]);

    assert_eq!(rig.probe("lock"), ["ok"]);
    assert!(!slots_are_held());
    for debugger in ["perf-breakpoint", "ptrace-breakpoint"] {
        let canary = rig.plant(0);
        assert_eq!(rig.probe(debugger), ["ok"]);
        assert_ne!(rig.debug_registers()[0][0], canary[0], "control: {debugger} overwrites DR0");
    }

    assert_eq!(rig.probe("perf-breakpoint unlock unlocked"), ["ok", &errno(EBUSY), "0"]);
    assert_eq!(rig.debug_registers()[1], CLEAR);
    assert!(!slots_are_held());
    assert_eq!(rig.probe("unlock sign"), ["ok", "ok"]);
    rig.guest.finish();
}
