//! What ends a request early.

use crate::rig::{errno, Rig, CLEAR};
use tinkey_abi::errno::{EKEYREVOKED, ENOKEY};
use tinkey_vm::Guest;

/// The probe asserts that a failed request has written no output.
#[test]
fn a_destroyed_key_signs_nothing() {
    let rig = Rig::boot(Guest::options());
    let key = rig.unlock();
    assert_eq!(rig.probe_on(1, "sign"), ["ok"], "control");
    assert_ne!(rig.plant(1), key);
    assert_eq!(rig.probe_on(1, "sign holders sign"), [&errno(EKEYREVOKED), "1 of 2", "ok"]);
    assert_eq!(rig.debug_registers(), [key, CLEAR]);

    // In the middle of a request.
    rig.unlock();
    let request = rig.guest.spawn("busybox taskset -c 1 ./probe generate-forever");
    drop(rig.guest.freeze_in_slice());
    rig.run(&Rig::hazard_command(1, "plant", 1));
    assert_eq!(request.wait().ok(), errno(EKEYREVOKED));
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
