//! Debuggers use the same four registers.

use crate::rig::{errno, Rig, CLEAR};
use libc::{EBUSY, ENOSPC};
use tinkey_abi::protection::BREAKPOINT_SLOTS;
use tinkey_vm::{wait_for, Guest, Store};

#[test]
fn debuggers_get_breakpoints_only_while_locked() {
    let rig = Rig::boot(Guest::options());
    let are_reserved = || rig.number("protections") as u32 & BREAKPOINT_SLOTS != 0;

    let key = rig.unlock();
    assert!(are_reserved());
    for cpu in 0..2 {
        assert_eq!(
            rig.probe_on(cpu, "perf-breakpoint ptrace-breakpoint ptrace-peek sign"),
            [&errno(ENOSPC), &errno(ENOSPC), "[0, 0, 0, 0]", "ok"]
        );
    }
    assert_eq!(rig.debug_registers(), [key; 2]);

    assert_eq!(rig.probe("lock"), ["ok"]);
    assert!(!are_reserved());
    for debugger in ["perf-breakpoint", "ptrace-breakpoint"] {
        let canary = rig.plant(0);
        assert_eq!(rig.probe(debugger), ["ok"]);
        assert_ne!(rig.debug_registers()[0][0], canary[0], "control: {debugger} overwrites DR0");
    }

    assert_eq!(rig.probe("perf-breakpoint unlock unlocked"), ["ok", &errno(EBUSY), "0"]);
    assert_eq!(rig.debug_registers()[1], CLEAR);
    assert!(!are_reserved());
    assert_eq!(rig.probe("unlock sign"), ["ok", "ok"]);
    rig.guest.finish();
}

#[test]
fn no_user_gets_one_across_an_unlock_or_a_rekey_and_root_learns_who_has_one() {
    let rig = Rig::boot(Guest::options());
    let store = Store::create(&rig.guest, "store");
    let outsider = Rig::as_user(4321, false);
    let holder =
        || Some(rig.run("cat /tmp/holder 2>/dev/null || true")).filter(|id| !id.is_empty());

    rig.unlock();
    let grabber = rig.guest.spawn(&format!("{outsider} ./probe grab-a-breakpoint=/tmp/holder"));
    assert_eq!(rig.probe(&["unlock"; 8].join(" ")), ["ok"; 8]);
    rig.guest.unlock(&store);
    rig.guest.converse(&format!("{store} rekey"), &[("Passphrase:", store.passphrase())]).ok();
    rig.set_online(1, false);
    rig.set_online(1, true);
    assert_eq!(rig.probe("unlock bearers"), ["ok", "2 of 2"]);
    assert_eq!(holder(), None);

    // The control: it has been asking all along, and gets one as soon as the device is locked.
    assert_eq!(rig.probe("lock"), ["ok"]);
    let is_named = || {
        let id = wait_for("the breakpoint", holder);
        rig.guest.try_unlock(&store).fails_with(&format!("process {id} (\"probe\", user 4321)"));
        id
    };
    rig.run(&format!("kill -KILL {}", is_named()));
    rig.unlock();
    rig.run("rm /tmp/holder; ./probe lock");
    grabber.wait().ok();

    rig.run("echo -1 >/proc/sys/kernel/perf_event_paranoid");
    let perf = rig.guest.spawn(&format!("{outsider} ./probe perf-breakpoint hold=/tmp/holder"));
    let id = is_named();
    rig.run("busybox rmmod tinkey; ! load-module 2>/dev/null");
    assert!(rig.run("busybox dmesg").contains(&format!("thread {id} has a hardware breakpoint")));
    rig.run("rm /tmp/holder");
    perf.wait().ok();
    rig.guest.finish();
}
