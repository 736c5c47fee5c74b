//! A CPU keeps its debug registers while it is offline, and comes back without them.

use crate::rig::{errno, Rig, CLEAR};
use std::ops::Range;
use tinkey_abi::errno::EKEYREVOKED;
use tinkey_vm::{wait_for, Guest};

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn cpus_leave_cleared_and_return_without_the_key() {
    let rig = Rig::boot(Guest::options().smp(3));
    let canary = rig.plant(1);
    rig.set_online(1, false);
    assert_eq!(rig.debug_registers()[1], canary, "control: the kernel clears nothing");
    rig.set_online(1, true);
    assert_eq!(rig.debug_registers()[1], CLEAR, "control: nor does it restore anything");

    let key = rig.unlock();
    rig.set_online(1, false);
    assert_eq!(rig.debug_registers(), [key, CLEAR, key]);
    assert_eq!(rig.probe("bearers"), ["2 of 2"]);
    rig.set_online(1, true);
    assert_eq!(rig.probe_on(1, "bearers sign affinity"), ["2 of 3", "ok", "1"]);
    assert_eq!(rig.debug_registers(), [key, CLEAR, key]);
    assert_eq!(rig.copies_in_ram(key), 0);

    // Under load. Each unlock changes the pad beneath the requests in progress.
    rig.run("touch /tmp/go");
    let signers = [(); 3].map(|()| rig.guest.spawn("./probe sign-while-exists=/tmp/go"));
    let slice = rig.guest.slice();
    for cpu in [2, 1, 2, 1, 2, 1] {
        rig.unlock();
        wait_until_signing(&rig, cpu, &slice);
        rig.set_online(cpu, false);
        rig.set_online(cpu, true);
        assert_eq!(rig.probe_on(cpu, "bearers sign"), ["2 of 3", "ok"]);
    }
    rig.run("rm /tmp/go");
    assert_eq!(signers.map(|signer| signer.wait().ok()), ["ok"; 3]);

    // With no bearer left, a request fails rather than waits.
    rig.set_online(2, false);
    rig.plant(0);
    let lost = errno(EKEYREVOKED);
    assert_eq!(rig.probe("sign bearers sign"), [&lost, "0 of 2", &lost]);
    rig.set_online(2, true);
    rig.unlock();
    assert_eq!(rig.probe_on(1, "bearers sign"), ["3 of 3", "ok"]);
    rig.guest.finish();
}

fn wait_until_signing(rig: &Rig, cpu: usize, slice: &Range<u64>) {
    wait_for("the CPU to sign", || {
        slice.contains(&rig.guest.freeze().cpus[cpu].rip()).then_some(())
    });
}
