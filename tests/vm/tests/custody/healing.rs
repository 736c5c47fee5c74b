//! A CPU that lacks the master key gets it from another. The control is `hotplug.rs`, which has that
//! turned off.

use crate::clearing::pad;
use crate::rig::{errno, Rig, CLEAR};
use tinkey_abi::errno::EKEYREVOKED;
use tinkey_vm::{wait_for, Guest};

#[track_caller]
fn await_bearers(rig: &Rig, expected: &str) {
    wait_for(expected, || (rig.probe("bearers") == [expected]).then_some(()));
}

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn a_cpu_heals_however_it_lost_the_key() {
    let rig = Rig::boot_healing(
        Guest::options().smp(3).append("panic=0").allow_warning("sysrq triggered crash"),
    );
    rig.set_online(2, false);
    assert_eq!(rig.probe("unlock bearers"), ["ok", "2 of 2"]);
    let key = rig.debug_registers()[0];
    rig.set_online(2, true);
    await_bearers(&rig, "3 of 3");

    // Nothing asks the module here, so it must notice by itself.
    let healed = rig.debug_registers()[2];
    assert_eq!(rig.probe_on(2, "kvm"), ["ok"]);
    wait_for("new words", || (![CLEAR, healed].contains(&rig.debug_registers()[2])).then_some(()));
    await_bearers(&rig, "3 of 3");

    // Healing goes on beside requests, while NMIs cut the slices of CPU 0 short.
    rig.run("touch /tmp/go");
    let signer = rig.guest.spawn("busybox taskset -c 0 ./probe sign-while-exists=/tmp/go");
    rig.aim_at("tinkey_slice");
    let abandoned = rig.number("abandoned");
    rig.hazard("drizzle", 1);
    wait_for("an NMI to land in a slice", || {
        for cpu in [1, 0] {
            rig.run(&Rig::hazard_command(cpu, "plant", 7));
            await_bearers(&rig, "3 of 3");
        }
        (rig.number("abandoned") > abandoned).then_some(())
    });
    rig.hazard("drizzle", 0);
    rig.run("rm /tmp/go");
    assert_eq!(signer.wait().ok(), "ok");

    // No CPU has the words of the unlock any more, and each has words and a pad of its own.
    let words = rig.debug_registers();
    assert!(!words.contains(&key) && words[0] != words[1] && words[1] != words[2]);
    for words in words {
        assert_eq!([words, pad(words)].map(|words| rig.copies_in_ram(words)), [0, 25]);
    }
    assert_eq!(rig.probe_on(1, "sign lock"), ["ok", "ok"]);
    assert_eq!(rig.debug_registers(), [CLEAR; 3]);

    // With no bearer left there is nobody to ask.
    rig.set_online(2, false);
    rig.set_online(1, false);
    assert_eq!(rig.probe("unlock"), ["ok"]);
    rig.run(&Rig::hazard_command(0, "plant", 7));
    rig.set_online(1, true);
    rig.run("sleep 1");
    assert_eq!(rig.probe("bearers sign"), ["0 of 2", &errno(EKEYREVOKED)]);

    // The timer ends with the module, and a panic wipes the pad of a healed CPU.
    rig.run("./probe unlock; busybox rmmod tinkey; sleep 1; load-module; ./probe unlock");
    rig.set_online(2, true);
    await_bearers(&rig, "3 of 3");
    let healed = rig.debug_registers()[2];
    drop(rig.guest.spawn("busybox taskset -c 0 sh -c 'echo c >/proc/sysrq-trigger'"));
    wait_for("the panic", || rig.guest.log().contains("end Kernel panic").then_some(()));
    assert_eq!(rig.copies_in_ram(pad(healed)), 0);
    rig.guest.cut_power();
}
