//! The device under many callers, and under hostile ones.

use crate::{soak, unlocked};
use std::collections::BTreeMap;
use tinkey_abi::errno::*;
use tinkey_abi::operation::RSA_PRIVATE;
use tinkey_core::lattice::Lattice;
use tinkey_vm::{wait_for, Guest, LatticeKey, Store};

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn sixty_four_threads_sign_rightly_on_all_cpus_at_once() {
    const THREADS: usize = 64;
    let (guest, store) = unlocked(Guest::options().smp(4));
    let keys =
        [2048, 1024, 1025, 1024].map(|bits| store.import(&fastrand::u64(..).to_string(), bits));
    let case = |thread: usize| {
        let key = &keys[thread % keys.len()];
        let signature = key.sign(&thread.to_le_bytes());
        [key.wrapped.clone(), key.input_for(&signature), signature]
    };
    guest.write("cases", serde_json::to_vec(&(0..THREADS).map(case).collect::<Vec<_>>()).unwrap());

    let slice = guest.slice();
    let crowd = guest.spawn(&format!("tinkey-guest crowd {THREADS} {RSA_PRIVATE}"));
    wait_for("all CPUs to be in a slice", || {
        assert!(crowd.try_wait().map(|output| output.ok()).is_none());
        guest.freeze().cpus.iter().all(|cpu| slice.contains(&cpu.rip())).then_some(())
    });
    guest.write("stop", "");
    assert!(crowd.wait().ok().parse::<usize>().unwrap() >= THREADS);
    guest.finish();
}

#[test]
fn malformed_requests_cause_no_warning_leak_or_stray_byte() {
    let count = if soak() { 1_000_000 } else { 100_000 };
    let seed = std::env::var("TINKEY_SEED").unwrap_or("1".into());
    // Freed and fresh objects are poisoned, so a byte of one would show in an output. The control's
    // oopses are allowed, but any other would show in the taint.
    let options =
        Guest::options().memory(192).no_kunit().append("kmemleak=on slub_debug=FZP,kmalloc-*");
    let guest =
        options.allow_warning("unable to handle page fault|Oops|suspected memory leak").boot();
    let store = Store::create(&guest, "store");
    let key = store.import("key", 1024);
    let result = key.sign(b"");
    let sample = (store.master_key(), &key.wrapped, &key.private, key.input_for(&result), &result);
    guest.write("sample", serde_json::to_vec(&sample).unwrap());
    let lattices = Lattice::ALL.map(LatticeKey::random).map(|key| {
        store.import_pem(key.name(), &key.pem());
        [store.wrapped(key.name()), key.seed]
    });
    guest.write("lattices", serde_json::to_vec(&lattices).unwrap());

    let report = guest.run(&format!("tinkey-guest fuzz {seed} {count}")).ok();
    println!("by error number, and locks: {report}");
    let (tally, _locks): (BTreeMap<i32, u64>, u64) = serde_json::from_str(&report).unwrap();
    let errors =
        [EINVAL, EDOM, EPROTO, EBADMSG, EOVERFLOW, EILSEQ, EOPNOTSUPP, ENOKEY, EKEYREVOKED];
    for error in errors.into_iter().chain([0, EACCES, libc::EFAULT, libc::ENOTTY]) {
        assert!(tally.contains_key(&error), "no request ended in {error}");
    }

    // Without the module, nothing that it still pointed to can pass for being in use.
    guest.run("busybox rmmod tinkey").ok();
    const OUT_OF_TREE: &str = "4096";
    assert_eq!(guest.run("cat /proc/sys/kernel/tainted").ok(), OUT_OF_TREE);
    guest.run("grep -E 'debug_locks: +1' /proc/lockdep_stats").ok();

    // Control: this crash test allocates, and dies before it frees. kmemleak passes over objects
    // that are young or that a stale word points to, so scan until it reports one of these.
    let crash = "sh -c 'echo EXEC_KMALLOC >/sys/kernel/debug/provoke-crash/DIRECT' || :";
    let scan = format!(
        "{crash}; {crash}; cd /sys/kernel/debug; sleep 3; echo scan >kmemleak; cat kmemleak"
    );
    let mut scans = std::iter::repeat_with(|| guest.run(&scan).ok()).take(20);
    let report = scans.find(|report| !report.is_empty()).expect("the control went unseen");
    for leak in report.split("unreferenced object").skip(1) {
        assert!(leak.contains("lkdtm_EXEC_KMALLOC"), "leaked{leak}");
    }
    guest.finish();
}
