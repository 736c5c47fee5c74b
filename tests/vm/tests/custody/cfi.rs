//! Control flow integrity (CFI) stops the kernel at an indirect call whose types do not match.

use crate::rig::{Rig, Strike};
use tinkey_oracle::skip;
use tinkey_vm::{kernel_has, Guest};

/// A kernel chooses FineIBT if the CPU has IBT, and then rewrites the module's calls as it loads it.
/// QEMU has no IBT, but the rewritten code checks its hashes all the same.
#[test]
fn callbacks_have_the_types_that_their_callers_expect() {
    if !kernel_has("CFI") {
        return skip("the module under CFI", "this kernel has none; `make test-kernels` has one");
    }
    for (mode, announcement) in [("kcfi", "retpoline kCFI"), ("fineibt", "FineIBT CFI")] {
        let options = Guest::options().append(&format!("cfi={mode}")).no_module();
        let options = options.qemu(&["-cpu", "max,-vaes,-hypervisor"]);
        let rig = Rig::boot(options.allow_warning("WARNING: .*hazards|Oops: invalid opcode"));

        // copker's self-test stops the machine, and runs the arena's code.
        rig.run("busybox taskset -c 0 load-module copker=1");
        assert!(rig.run("tinkey status").contains("DMA can read the master key"));
        rig.unlock();
        rig.aim_at("tinkey_slice");
        rig.stall(1, Strike::Warn);
        assert_eq!(rig.probe("sign abandoned"), ["ok", "1"]);
        // A CPU without the key hands its slices to a worker.
        rig.set_online(1, false);
        rig.set_online(1, true);
        assert_eq!(rig.probe_on(1, "bearers sign"), ["1 of 2", "ok"]);
        rig.run("busybox rmmod tinkey");
        let log = rig.run("busybox dmesg -c");
        assert!(log.contains(announcement), "{log}");
        assert!(!log.contains("CFI failure") && !log.contains("Oops"), "{log}");

        drop(rig.guest.run("echo CFI_FORWARD_PROTO >/sys/kernel/debug/provoke-crash/DIRECT"));
        assert!(rig.run("busybox dmesg").contains("CFI failure at lkdtm"), "control");
        rig.guest.finish();
    }
}
