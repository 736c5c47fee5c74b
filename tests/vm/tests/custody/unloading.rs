//! An open file would call into freed code if the module could go.

use crate::rig::Rig;
use tinkey_oracle::skip;
use tinkey_vm::{guest_kernel, Guest};

/// The module's count of references before, while and after `device` is open.
fn references(rig: &Rig, module: &str, device: &str) -> String {
    let count = format!("cat /sys/module/{module}/refcnt");
    rig.run(&format!("{count}; {count} </dev/{device}; {count}")).replace('\n', " ")
}

#[test]
fn rmmod_is_refused_until_the_device_is_closed() {
    let rig = Rig::boot(Guest::options());
    rig.unlock();
    assert_eq!(references(&rig, "tinkey", "tinkey"), "0 1 0");
    rig.guest.run("busybox rmmod tinkey </dev/tinkey").fails_with("temporarily unavailable");
    assert_eq!(rig.probe("unlocked sign"), ["1", "ok"]);
    rig.run("busybox rmmod tinkey; test ! -e /dev/tinkey; load-module");
    assert_eq!(references(&rig, "tinkey", "tinkey"), "0 1 0");

    if rig.run("uname -r").starts_with("7.2.") {
        let sample = guest_kernel().join("samples/rust/rust_misc_device.ko");
        rig.guest.write("sample.ko", std::fs::read(sample).unwrap());
        rig.run("busybox insmod sample.ko");
        let counts = references(&rig, "rust_misc_device", "rust-misc-device");
        assert_eq!(counts, "0 0 0", "control: the kernel's own sample gets no reference");
    } else {
        skip("the control of rmmod", "only Linux 7.2 leaves a Rust device without an owner");
    }
    rig.guest.finish();
}
