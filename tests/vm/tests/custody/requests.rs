//! What ends a request early.

use crate::rig::{errno, Rig, CLEAR};
use tinkey_abi::errno::{EKEYREVOKED, ENOKEY};
use tinkey_vm::{wait_for, Guest};

/// The probe asserts that a failed request has written no output.
#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn a_request_moves_on_from_a_cpu_that_has_lost_the_key() {
    let rig = Rig::boot(Guest::options());
    let key = rig.unlock();
    assert_ne!(rig.plant(1), key);
    assert_eq!(rig.probe_on(1, "sign"), ["ok"]);
    assert_eq!(rig.debug_registers(), [key, CLEAR]);

    // A real virtual machine, and the status before any request could have noticed.
    let key = rig.unlock();
    assert_eq!(rig.probe_on(1, "bearers kvm"), ["2 of 2", "ok"]);
    assert_eq!(rig.debug_registers(), [key, CLEAR], "control: KVM overwrites them");
    assert_eq!(rig.probe("bearers"), ["1 of 2"]);
    rig.unlock();
    assert_eq!(rig.probe_on(1, "kvm sign bearers"), ["ok", "ok", "1 of 2"]);

    // In the middle of a request, first on one CPU and then on the last.
    rig.unlock();
    let request = rig.guest.spawn("busybox taskset -c 1 ./probe generate-forever");
    let slice = rig.guest.slice();
    for cpu in [1, 0] {
        wait_for("the CPU to work", || {
            assert!(request.try_wait().is_none());
            slice.contains(&rig.guest.freeze().cpus[cpu].rip()).then_some(())
        });
        rig.run(&Rig::hazard_command(cpu, "plant", 1));
    }
    assert_eq!(request.wait().ok(), errno(EKEYREVOKED));
    assert_eq!(rig.probe("bearers sign"), ["0 of 2", &errno(EKEYREVOKED)]);
    rig.guest.finish();
}

#[test]
fn a_fatal_signal_or_a_lock_ends_a_long_request() {
    let rig = Rig::boot(Guest::options());
    rig.unlock();
    // The probe's control is a signal that is not fatal, after which the count must keep rising.
    let candidates_after_the_kill = rig.number("signal-a-generation");
    assert!(candidates_after_the_kill <= 1);

    let request = rig.guest.spawn("./probe generate-forever");
    drop(rig.guest.freeze_in_slice());
    rig.unlock();
    drop(rig.guest.freeze_in_slice());
    assert!(request.try_wait().is_none(), "control: unlocking the same vault ends nothing");
    assert_eq!(rig.probe("lock unlock"), ["ok", "ok"]);
    assert_eq!(request.wait().ok(), errno(ENOKEY));
    rig.guest.finish();
}
