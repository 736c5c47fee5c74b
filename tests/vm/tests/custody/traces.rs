//! The assembly uses `rbp` for numbers, where an unwinder may expect a frame pointer.

use crate::rig::{Rig, Strike, Words};
use tinkey_oracle::skip;
use tinkey_vm::{kernel_has, Guest};

const COMPLAINT: &str = "has bad 'bp' value";

/// The unwinder complains and prints the stack once in a boot, so the control comes last.
#[test]
#[ignore = "too slow for `make test`; `make test-kernels` runs it"]
fn a_stack_trace_inside_the_assembly_neither_follows_nor_prints_rbp() {
    let options = Guest::options().allow_warning("WARNING: .*hazards").allow_warning(COMPLAINT);
    let rig = Rig::boot(options);
    let frame_pointers = kernel_has("UNWINDER_FRAME_POINTER");
    let shows = |log: &str, key: Words| log.contains(&format!("{:016x}", key[0]));
    rig.aim_at("tinkey_slice");
    let key = rig.unlock();
    for strike in [Strike::Trace, Strike::Warn, Strike::SysrqL] {
        rig.stall(1, strike);
        assert_eq!(rig.probe("sign"), ["ok"]);
    }
    let log = rig.run("busybox dmesg -c");
    assert!(!log.contains(COMPLAINT) && !shows(&log, key), "{log}");
    assert!(log.contains("NMI backtrace for cpu 0") && log.contains("WARNING: "), "{log}");

    // From the NMI's registers and from its handler, each before and after the scrub.
    let ends = log.lines().filter_map(|line| line.split_once("the trace ends in "));
    let ends: Vec<_> = ends.map(|(_, function)| function).collect();
    assert_eq!(ends.len(), 4, "{log}");
    // ORC needs no `rbp`, so it goes on to the callers.
    assert!(ends.iter().all(|end| end.starts_with("tinkey_slice+") == frame_pointers), "{ends:?}");

    if frame_pointers {
        rig.strike_decoy(Strike::Trace);
        let log = rig.run("busybox dmesg");
        assert!(log.contains(COMPLAINT) && shows(&log, key), "control:\n{log}");
    } else {
        skip("the control of stack traces", "this kernel's unwinder follows no frame pointer");
    }
    rig.guest.finish();
}
