//! Debuggers use the same four registers.

use crate::rig::{errno, Rig, CLEAR};
use libc::{EBUSY, ENOSPC};
use tinkey_abi::protection::BREAKPOINT_SLOTS;
use tinkey_vm::Guest;

#[test]
fn debuggers_get_breakpoints_only_while_locked() {
    let rig = Rig::boot(Guest::options());
    let are_reserved = || rig.number("protections") as u32 & BREAKPOINT_SLOTS != 0;

    let key = rig.unlock();
    assert!(are_reserved());
    for cpu in 0..2 {
        assert_eq!(
            rig.probe_on(cpu, "perf-breakpoint ptrace-breakpoint ptrace-peek sign"),
            [&errno(ENOSPC), &errno(ENOSPC), "[0, 0, 0, 0]", "ok"]
        );
    }
    assert_eq!(rig.debug_registers(), [key; 2]);

    assert_eq!(rig.probe("lock"), ["ok"]);
    assert!(!are_reserved());
    for debugger in ["perf-breakpoint", "ptrace-breakpoint"] {
        let canary = rig.plant(0);
        assert_eq!(rig.probe(debugger), ["ok"]);
        assert_ne!(rig.debug_registers()[0][0], canary[0], "control: {debugger} overwrites DR0");
    }

    assert_eq!(rig.probe("perf-breakpoint unlock unlocked"), ["ok", &errno(EBUSY), "0"]);
    assert_eq!(rig.debug_registers()[1], CLEAR);
    assert!(!are_reserved());
    assert_eq!(rig.probe("unlock sign"), ["ok", "ok"]);
    rig.guest.finish();
}
