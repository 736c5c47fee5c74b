//! The module refuses a machine on which it cannot work. Every other test is the control.

use tinkey_vm::Guest;

#[test]
fn a_cpu_without_a_baseline_feature_is_refused_by_name() {
    let guest = Guest::options().no_module().qemu(&["-cpu", "max,-vaes,-adx"]).boot();
    guest.run("load-module").fails_with("No such device");
    assert!(guest.run("busybox dmesg").ok().contains("tinkey: this CPU lacks ADX"));
    guest.run("test ! -e /dev/tinkey").ok();
    guest.finish();
}
