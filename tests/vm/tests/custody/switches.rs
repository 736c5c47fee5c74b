//! The module's parameters, which must take the same spellings on every kernel.

use serde_json::Value;
use tinkey_oracle::skip;
use tinkey_vm::Guest;

#[test]
#[ignore = "too slow for `make test`; `make test-kernels` runs it"]
fn a_switch_takes_each_spelling_of_a_boolean() {
    let options = Guest::options().no_kunit().no_module();
    let guest = options.qemu(&["-cpu", "max,-hypervisor"]).boot();
    let has_sha = guest.run("cat /proc/cpuinfo").ok().contains("sha_ni");
    if !has_sha {
        skip("the effect of `baseline`", "this QEMU has no path beyond the baseline");
    }
    for (value, on) in [("", true), ("=1", true), ("=Y", true), ("=on", true), ("=true", true)]
        .into_iter()
        .chain([("=0", false), ("=n", false), ("=off", false)])
    {
        // In QEMU only CPU 0 has write-back memory, so copker's self-test fails if it moves to another.
        let load = format!("busybox taskset -c 0 load-module copker{value} baseline{value}");
        guest.run(&format!("busybox dmesg -c; {load}")).ok();
        let status = guest.run("tinkey status --json; busybox rmmod tinkey").bytes();
        let status: Value = serde_json::from_slice(&status).unwrap();
        let reason = status["backends"]["copker"]["reason"].to_string();
        assert_eq!(reason.contains("copker=1"), !on, "copker{value}: {reason}");
        let log = guest.run("busybox dmesg").ok();
        assert_eq!(log.contains("tinkey: SHA-NI"), has_sha && !on, "baseline{value}: {log}");
    }
    for parameter in ["copker=2", "copker=", "baseline=maybe"] {
        guest.run(&format!("load-module {parameter}")).fails_with("nvalid");
    }
    guest.run("test ! -e /dev/tinkey").ok();
    guest.finish();
}
