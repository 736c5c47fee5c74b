//! What the module makes of the CPU that it is loaded on. Every other test is the control.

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

/// QEMU 7.2 claims VAES, but gives both lanes the low lane's result. It has neither the SHA extensions
/// nor VPCLMULQDQ, so no path beyond the baseline is open. Later ones have at least the first.
#[test]
fn a_path_is_used_only_if_the_cpu_has_all_of_it() {
    let guest = Guest::options().no_kunit().qemu(&["-cpu", "max"]).boot();
    let log = guest.run("busybox dmesg").ok();
    assert!(log.contains("tinkey: self-test passed"));
    let flags = guest.run("cat /proc/cpuinfo").ok();
    let has = |flag| flags.split_whitespace().any(|word| word == flag);
    assert!(has("vaes"));
    assert_eq!(log.contains("tinkey: SHA-NI is in use"), has("sha_ni"));
    assert_eq!(log.contains("tinkey: VAES"), has("sha_ni") && has("vpclmulqdq"));
    if !has("sha_ni") {
        assert!(guest.run("tinkey status").ok().contains("CPU path:            baseline"));
        skip("the self-test beyond the baseline", "this QEMU lacks the SHA extensions");
    }

    guest.run("busybox rmmod tinkey; busybox dmesg -c; load-module baseline=1").ok();
    let log = guest.run("busybox dmesg").ok();
    assert!(log.contains("tinkey: self-test passed") && !log.contains("tinkey: SHA-NI"));
    assert!(guest.run("tinkey status --json").ok().contains(r#""cpu_path": "baseline""#));
    guest.finish();
}
