//! An AMD core that idles in CC6 saves its registers to RAM. QEMU has no such state, so this looks at
//! the limit that the kernel's idle governors obey.

use crate::rig::Rig;
use tinkey_abi::protection::SHALLOW_IDLE;
use tinkey_oracle::skip;
use tinkey_vm::Guest;

/// What the kernel reports if nobody has asked for a limit.
const NO_LIMIT: u32 = 2_000_000_000;

/// The limit in microseconds while the device is unlocked, and whether the status says that it protects.
fn limit_while_unlocked(rig: &Rig) -> (u32, bool) {
    let limit = || rig.run("od -An -tu4 -N4 /dev/cpu_dma_latency").trim().parse().unwrap();
    assert_eq!(limit(), NO_LIMIT);
    rig.unlock();
    let during = (limit(), rig.number("protections") as u32 & SHALLOW_IDLE != 0);
    assert_eq!(rig.probe("lock"), ["ok"]);
    assert_eq!(limit(), NO_LIMIT);
    during
}

#[test]
fn amd_cores_stay_out_of_deep_states_while_unlocked_unless_that_is_waived() {
    skip("CC6 itself", "QEMU has no idle states");
    let rig = Rig::boot(Guest::options());
    assert_eq!(limit_while_unlocked(&rig), (2, true));
    rig.run("busybox rmmod tinkey; load-module deep_idle=1");
    assert_eq!(limit_while_unlocked(&rig), (NO_LIMIT, false));
    rig.guest.finish();
}

#[test]
fn intel_cores_may_sleep() {
    let rig = Rig::boot(Guest::options().qemu(&["-cpu", "max,-vaes,vendor=GenuineIntel"]));
    assert_eq!(limit_while_unlocked(&rig), (NO_LIMIT, true));
    rig.guest.finish();
}
