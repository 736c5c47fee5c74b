//! The debug registers outlast the module, a suspend and the kernel itself, unless they are cleared.

use crate::rig::{errno, Rig, Words, CLEAR};
use tinkey_abi::errno::{EKEYREVOKED, ENOKEY};
use tinkey_vm::{wait_for, Guest};

/// The pad that makes `words` of the probe's master key.
pub fn pad(words: Words) -> Words {
    let key = include_bytes!("../../../../rust/module/vector/master-key.bin").as_chunks().0;
    std::array::from_fn(|n| words[n] ^ u64::from_le_bytes(key[n]))
}

/// Leaves the key in CPUs 0 and 1, and returns the words with a canary that only CPU 2 has.
fn unlock_beside_a_canary(rig: &Rig) -> (Words, Words) {
    rig.set_online(2, false);
    assert_eq!(rig.probe("unlock"), ["ok"]);
    rig.set_online(2, true);
    let canary = rig.plant(2);
    let key = rig.debug_registers()[0];
    assert!(key != CLEAR && rig.debug_registers() == [key, key, canary]);
    (key, canary)
}

/// The canary is the control: the module leaves that CPU alone, and nothing else clears it.
#[test]
fn lock_rmmod_and_reboot_clear_every_cpu() {
    let rig = Rig::boot(Guest::options().smp(3).qemu(&["-no-shutdown"]));
    let mut pads = Vec::new();
    for (script, output) in [
        ("./probe lock unlocked sign", format!("ok\n0\n{}", errno(ENOKEY))),
        ("./probe unlock-with-wrong-key unlocked", format!("{}\n0", errno(EKEYREVOKED))),
        ("busybox rmmod tinkey", String::new()),
    ] {
        let (key, canary) = unlock_beside_a_canary(&rig);
        assert!(!pads.contains(&pad(key)), "the pad is not fresh");
        pads.push(pad(key));
        assert_eq!(rig.copies_in_ram(key), 0);
        assert_eq!(
            rig.copies_in_ram(pad(key)),
            2 * 25,
            "control: each CPU's pad, in 8-byte pieces"
        );
        assert_eq!(rig.run(script), output);
        // An unlock goes to every CPU, even if it then fails.
        let left = if script.contains("wrong-key") { CLEAR } else { canary };
        assert_eq!(rig.debug_registers(), [CLEAR, CLEAR, left], "{script}");
        assert_eq!(rig.copies_in_ram(pad(key)), 0);
    }

    rig.run("load-module");
    let (_, canary) = unlock_beside_a_canary(&rig);
    drop(rig.guest.spawn("busybox reboot -f"));
    rig.guest.wait_for_state("shutdown");
    assert_eq!(rig.debug_registers(), [CLEAR, CLEAR, canary]);
    rig.guest.cut_power();
}

#[test]
fn suspend_locks_first() {
    let rig = Rig::boot(Guest::options());
    let key = rig.unlock();
    rig.guest.suspend(|| {
        assert_eq!(rig.debug_registers(), [CLEAR; 2]);
        assert_eq!(rig.copies_in_ram(key) + rig.copies_in_ram(pad(key)), 0);
    });
    assert_eq!(rig.probe("unlocked sign"), ["0", &errno(ENOKEY)]);
    assert_eq!(rig.probe("unlock bearers sign"), ["ok", "2 of 2", "ok"]);

    rig.run("busybox rmmod tinkey");
    let canaries = [rig.plant(0), rig.plant(1)];
    rig.guest.suspend(|| assert_eq!(rig.debug_registers(), canaries, "control"));
    assert_eq!(rig.debug_registers(), [CLEAR; 2], "control: a key would be lost");
    rig.guest.cut_power();
}

#[test]
fn a_panic_clears_its_cpu_and_wipes_the_pad() {
    let options = Guest::options().append("panic=0").allow_warning("sysrq triggered crash");
    let rig = Rig::boot(options);
    let key = rig.unlock();
    assert!(rig.copies_in_ram(pad(key)) > 0, "control");
    drop(rig.guest.spawn("busybox taskset -c 0 sh -c 'echo c >/proc/sysrq-trigger'"));
    wait_for("the panic", || rig.guest.log().contains("end Kernel panic").then_some(()));
    assert_eq!(rig.debug_registers(), [CLEAR, key], "a stopped CPU keeps its words");
    assert_eq!(rig.copies_in_ram(pad(key)), 0);
    rig.guest.cut_power();
}
