//! An NMI pushes the general registers to its stack.

use crate::rig::{errno, Rig, Strike, CLEAR};
use tinkey_abi::errno::{EAGAIN, ENOKEY};
use tinkey_vm::{wait_for, Guest};

/// How many NMIs in a row may let a routine make no progress before it gives up.
const LIMIT: u64 = 100;

fn boot() -> Rig {
    let rig = Rig::boot(Guest::options());
    rig.aim_at("tinkey_slice");
    rig
}

#[test]
fn an_nmi_leaves_no_secret_on_its_stack() {
    let rig = boot();
    for strike in [Strike::Nmi, Strike::NestedNmi] {
        let key = rig.unlock();
        let before = rig.number("abandoned");
        rig.stall(1, strike);
        assert_eq!(rig.probe("sign"), ["ok"]);
        assert_eq!(rig.number("abandoned"), before + 1);
        assert_eq!(rig.copies_in_ram(key), 0);

        rig.strike_decoy(strike);
        assert!(rig.copies_in_ram(key) >= 15, "control: one for each general register");
    }
    assert_eq!(rig.run("cat /sys/kernel/debug/hazards/nested"), "2");
    rig.guest.finish();
}

#[test]
fn later_handlers_find_no_vector_register_and_only_the_second_of_two_nmis_is_forgiven() {
    let rig = Rig::boot(Guest::options());
    rig.aim_at("tinkey_slice");
    let key = rig.unlock();
    let seen =
        || ["xmm15", "mm7"].map(|name| rig.run(&format!("cat /sys/kernel/debug/hazards/{name}")));
    rig.strike_decoy(Strike::Nmi);
    assert_eq!(seen(), [key[0]; 2].map(|word| word.to_string()), "control");
    rig.stall(1, Strike::Nmi);
    assert_eq!(rig.probe("sign"), ["ok"]);
    assert_eq!(seen(), ["0", "0"]);

    let unknown = |strike| {
        rig.run("busybox dmesg -c");
        rig.stall(1, strike);
        assert_eq!(rig.probe("sign"), ["ok"]);
        rig.run("busybox dmesg").matches("NMI received for unknown reason").count()
    };
    assert_eq!(unknown(Strike::TwoNmis), 0);
    assert_eq!(rig.run("cat /sys/kernel/debug/hazards/seconds"), "1", "control: a second did come");
    assert_eq!(unknown(Strike::UnknownNmi), 1, "control: one that nobody claims is reported");
    rig.guest.finish();
}

#[test]
fn results_are_right_under_1000_nmis_and_endless_ones_give_an_error() {
    let rig = boot();
    rig.unlock();
    rig.hazard("drizzle", 1);
    assert_eq!(rig.probe("sign-until-abandoned=1000"), ["ok"]);
    rig.hazard("drizzle", 0);
    assert!(rig.number("abandoned") >= 1000, "control: they landed in the assembly");

    rig.stall(LIMIT - 1, Strike::Nmi);
    assert_eq!(rig.probe("sign"), ["ok"], "control");
    rig.stall(LIMIT, Strike::Nmi);
    assert_eq!(rig.probe("sign sign"), [&errno(EAGAIN), "ok"]);

    // The same while the key goes into the debug registers. Every CPU would stall there, the
    // striker's too, so this takes one CPU, and NMIs from outside.
    rig.aim_at("tinkey_debugreg_load");
    let load = rig.guest.symbol("tinkey_debugreg_load");
    for (count, output) in
        [(3, "ok\nok".into()), (u64::MAX, [EAGAIN, ENOKEY].map(errno).join("\n"))]
    {
        rig.stall(count, Strike::Nmi);
        rig.set_online(1, false);
        let unlock = rig.guest.spawn("./probe unlock sign");
        let result = wait_for("the unlock", || {
            if (load..load + 32).contains(&rig.guest.freeze().cpus[0].rip()) {
                rig.guest.inject_nmi();
            }
            unlock.try_wait()
        });
        assert_eq!(result.ok(), output);
        rig.set_online(1, true);
    }
    assert_eq!(rig.debug_registers(), [CLEAR; 2]);
    rig.guest.finish();
}
