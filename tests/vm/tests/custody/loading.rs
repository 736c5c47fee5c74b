//! What the module makes of the CPU that it is loaded on. Every other test is the control.

use std::process::Command;
use tinkey_oracle::skip;
use tinkey_vm::Guest;

#[test]
fn a_cpu_without_a_baseline_feature_is_refused_by_name() {
    let guest = Guest::options().no_module().qemu(&["-cpu", "max,-vaes,-adx"]).boot();
    guest.run("load-module").fails_with("No such device");
    assert!(guest.run("busybox dmesg").ok().contains("tinkey: this CPU lacks ADX"));
    guest.run("test ! -e /dev/tinkey").ok();
    guest.finish();
}

/// QEMU 7.2 gives both lanes of a VAES instruction the low lane's result. Later ones are right.
#[test]
fn vaes_is_used_only_if_it_gives_the_known_answer() {
    let version = Command::new("qemu-system-x86_64").arg("--version").output().unwrap().stdout;
    let is_faulty = String::from_utf8_lossy(&version).contains("version 7.2.");
    let guest = Guest::options().no_kunit().qemu(&["-cpu", "max"]).boot();
    let log = guest.run("busybox dmesg").ok();
    assert!(log.contains("tinkey: self-test passed"));
    if is_faulty {
        assert!(log.contains("VAES gave a wrong answer and is off"));
        assert!(guest.run("tinkey status").ok().contains("CPU path:            baseline"));
        skip("the self-test with a VAES that works", "QEMU 7.2's is faulty");
    } else {
        assert!(log.contains("tinkey: VAES"));
        skip("the self-test with a faulty VAES", "only QEMU 7.2 is known to have one");
    }

    guest.run("busybox rmmod tinkey; busybox dmesg -c; load-module baseline=1").ok();
    let log = guest.run("busybox dmesg").ok();
    assert!(log.contains("tinkey: self-test passed") && !log.contains("tinkey: VAES"));
    assert!(guest.run("tinkey status --json").ok().contains(r#""cpu_path": "baseline""#));
    guest.finish();
}
