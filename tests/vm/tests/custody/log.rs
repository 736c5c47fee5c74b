//! The kernel prints registers when something goes wrong. None of them may hold key material.

use crate::rig::{errno, Rig, Strike, Words, CLEAR};
use tinkey_abi::errno::ENOLINK;
use tinkey_abi::protection::LOG_GUARD;
use tinkey_vm::{wait_for, Guest};

const WARN: &str = "echo WARNING >/sys/kernel/debug/provoke-crash/DIRECT";
const OOPS: &str = "echo EXCEPTION >/sys/kernel/debug/provoke-crash/DIRECT";
/// An idle CPU prints no registers, so CPU 1 is kept busy.
const SYSRQ_L: &str = "rm -f /tmp/busy; mkfifo /tmp/busy
    busybox taskset -c 1 sh -c \"echo >/tmp/busy; exec busybox dd if=/dev/zero of=/dev/null bs=1M\" &
    read line </tmp/busy
    until busybox dmesg | grep -A12 \"backtrace for cpu 1\" | grep -q \"RIP: 0010\"; do
        echo l >/proc/sysrq-trigger
    done
    kill $!";

fn boot() -> Rig {
    let options = Guest::options().append("panic=0").allow_warning("WARNING: .*(lkdtm|hazards)");
    // The decoy makes an unwinder that follows frame pointers complain.
    let options = options.allow_warning("has bad 'bp' value");
    Rig::boot(options.allow_warning("BUG: kernel NULL|Oops: |not syncing: Fatal exception"))
}

fn shows(log: &str, words: Words) -> bool {
    assert!(log.contains("RAX: "), "no registers were printed:\n{log}");
    words.iter().any(|word| log.contains(&format!("{word:016x}")))
}

fn log_of(rig: &Rig, event: impl FnOnce()) -> String {
    rig.run("busybox dmesg -c");
    event();
    rig.run("busybox dmesg")
}

/// An oops kills the script, so its status says nothing.
fn provoke(rig: &Rig, script: &str) -> String {
    log_of(rig, || drop(rig.guest.run(&format!("busybox taskset -c 0 sh -c '{script}'"))))
}

#[test]
fn warn_oops_and_sysrq_print_no_debug_register() {
    let rig = boot();
    let key = rig.unlock();
    for event in [WARN, SYSRQ_L, OOPS] {
        assert!(!shows(&provoke(&rig, event), key), "{event}");
    }
    assert_eq!(rig.probe("sign"), ["ok"]);

    // The guard disarmed after an unlock, and before one.
    let guard_is_on = || rig.number("protections") as u32 & LOG_GUARD != 0;
    assert!(guard_is_on());
    rig.run("echo 0 >/sys/kernel/debug/kprobes/enabled");
    assert!(!guard_is_on());
    assert!(shows(&provoke(&rig, WARN), key), "control");
    assert_eq!(rig.probe("unlock unlocked unlock"), [&errno(ENOLINK), "0", &errno(ENOLINK)]);
    assert_eq!(rig.debug_registers(), [CLEAR; 2]);
    rig.run("echo 1 >/sys/kernel/debug/kprobes/enabled");
    assert!(guard_is_on());
    rig.unlock();

    rig.run("busybox rmmod tinkey");
    let canaries = [rig.plant(0), rig.plant(1)];
    for (event, cpu) in [(WARN, 0), (SYSRQ_L, 1), (OOPS, 0)] {
        assert!(shows(&provoke(&rig, event), canaries[cpu]), "control: {event}");
    }
    rig.guest.finish();
}

#[test]
fn warn_oops_and_sysrq_inside_the_assembly_print_no_general_register() {
    let rig = boot();
    rig.aim_at("tinkey_slice");
    let control = rig.unlock();
    for strike in [Strike::Warn, Strike::SysrqL] {
        assert!(shows(&log_of(&rig, || rig.strike_decoy(strike)), control), "control");
    }
    assert!(shows(&provoke(&rig, "echo 1 >/sys/kernel/debug/hazards/decoy"), control), "control");

    let key = rig.unlock();
    let assert_clean = |log: &str| {
        assert!(log.contains("RIP: 0010:tinkey_slice+") && !shows(log, key), "{log}");
    };
    for strike in [Strike::Warn, Strike::SysrqL] {
        rig.stall(1, strike);
        assert_clean(&log_of(&rig, || assert_eq!(rig.probe("sign"), ["ok"])));
    }

    // With the FPU claimed, an oops is a panic.
    rig.hazard("fault", 1);
    drop(rig.guest.spawn("./probe sign"));
    let log = wait_for("the panic", || {
        Some(rig.guest.log()).filter(|log| log.contains("end Kernel panic"))
    });
    assert_clean(log.rsplit_once("Oops: invalid opcode").unwrap().1);
    rig.guest.cut_power();
}
