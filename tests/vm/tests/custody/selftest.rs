//! `tinkey selftest`, with a control for each check that QEMU can run, and the CPU flaws.
//!
//! QEMU has no flaw, but the kernel goes by the CPU's name. So each guest claims a model that has some.

use crate::rig::Rig;
use serde_json::Value;
use std::fs;
use tinkey_oracle::skip;
use tinkey_vm::{checkout, Guest};

const MEMBER: &str = "setpriv --reuid 1234 --regid 1234 --groups tinkey";

/// The output of `tinkey selftest --json`.
struct Report(Value);

impl Report {
    /// Runs `command`, which ends in `tinkey` or a copy, with a fast type of key unless `arguments`
    /// name another. Checks that the exit status agrees with the report.
    #[track_caller]
    fn of(rig: &Rig, command: &str, arguments: &str) -> Self {
        let key = if arguments.contains("--type") { "" } else { "--type ed25519" };
        let output = rig.guest.run(&format!("{command} selftest --json {key} {arguments}"));
        let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
        assert_eq!(output.status, i32::from(report["failed"] != 0), "{report:#}");
        Self(report)
    }

    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.0["checks"].as_array().unwrap().iter()
    }

    /// Asserts that the check ended in `result`, and that its detail has these `words`.
    #[track_caller]
    fn has(&self, name: &str, result: &str, words: &str) -> &Self {
        let check = self.checks().find(|check| check["name"] == name).expect(name);
        let detail = check["detail"].as_str().unwrap();
        assert!(check["result"] == result && detail.contains(words), "{check:#}");
        self
    }

    fn figure(&self, name: &str, figure: &str) -> f64 {
        let check = self.checks().find(|check| check["name"] == name).expect(name);
        check["figures"][figure].as_f64().expect(figure)
    }
}

/// The state of each flaw by `status`, and what `unlock` then says. Leaves the device locked.
fn flaws_and_warnings(rig: &Rig) -> ([String; 5], String) {
    let status: Value = serde_json::from_str(&rig.run("tinkey status --json")).unwrap();
    let state = |flaw| status["flaws"][flaw]["exposure"].as_str().unwrap().into();
    let tinkey = "echo words | tinkey --store /tmp/store --passphrase-file -";
    let said = rig.run(&format!("{tinkey} init --kdf-memory 1; {tinkey} unlock 2>&1; tinkey lock"));
    (["gds", "rfds", "mds", "tsa", "zenbleed"].map(state), said)
}

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn a_machine_in_service_passes_undisturbed_and_each_fault_fails() {
    let skylake = "max,-vaes,vendor=GenuineIntel,family=6,model=94,stepping=3";
    let rig = Rig::boot(Guest::options().qemu(&["-cpu", skylake]));
    let (flaws, said) = flaws_and_warnings(&rig);
    assert_eq!(flaws, ["unknown", "not_affected", "vulnerable", "not_affected", "not_affected"]);
    assert!(said.contains("may be open to gds") && said.contains("is open to mds"), "{said}");
    assert!(said.ends_with("Unlocked."), "{said}");
    assert!(rig.run("tinkey status").contains("  mds:               VULNERABLE (Vulnerable"));

    Report::of(&rig, "tinkey", "")
        .has("answers.process.baseline", "passed", "on 2 CPUs")
        .has("answers.register.baseline", "skipped", "locked")
        .has("custody.protections", "passed", "breakpoint_slots")
        .has("custody.breakpoints", "skipped", "locked");
    assert_eq!(rig.probe("unlocked"), ["0"]);

    in_service(&rig);
    with_faults(&rig);

    rig.run("busybox rmmod tinkey");
    Report::of(&rig, "tinkey", "answers")
        .has("answers.process.baseline", "passed", "on 2 CPUs")
        .has("answers.register.baseline", "skipped", "/dev/tinkey is missing");
    rig.guest.finish();
}

fn in_service(rig: &Rig) {
    let words = rig.unlock();
    rig.run("touch /tmp/serve");
    let service = rig.guest.spawn("./probe sign-while-exists=/tmp/serve");
    let report = Report::of(rig, "tinkey", "--disruptive --type p256");
    rig.run("rm /tmp/serve");
    assert_eq!(service.wait().ok(), "ok");
    assert_eq!(rig.debug_registers(), [words; 2], "an unlock would have changed the pad");

    report
        .has("answers.register.baseline", "passed", "2 of 2 answers are right on 2 CPUs")
        .has("answers.register.avx512", "skipped", "the CPU lacks")
        .has("answers.copker", "skipped", "hypervisor")
        .has("slices.baseline", "skipped", "an emulator's times mean nothing")
        .has("rate.register", "passed", "p256 derive")
        .has("sampling.nmi", "skipped", "no performance counters")
        .has("sampling.pebs", "skipped", "no PEBS")
        .has("mimosa", "skipped", "RTM")
        .has("custody.cpus", "passed", "2 of 2")
        .has("custody.protections", "passed", "all are on")
        .has("custody.breakpoints", "passed", "2 of 2");
    assert!(report.0["failed"] == 0 && report.figure("rate.register", "p256 sign") > 0.0);
    skip("selftest's NMI and PEBS samples, and Mimosa's reader", "QEMU has no counters and no RTM");

    // A key, the vault's identifier or a kernel address would be a long run of hexadecimal digits.
    let has_hex = |text: &str| {
        let runs = text.split(|c: char| !c.is_ascii_hexdigit());
        runs.filter(|run| run.contains(char::is_alphabetic)).any(|run| run.len() >= 12)
    };
    assert!(has_hex(&rig.run("tinkey status --json")), "control");
    assert!(!has_hex(&report.0.to_string()), "{:#}", report.0);

    Report::of(rig, &format!("{MEMBER} tinkey"), "")
        .has("answers.register.baseline", "passed", "on 2 CPUs")
        .has("slices.baseline", "skipped", "CAP_SYS_ADMIN")
        .has("rate.register", "passed", "ed25519 sign")
        .has("sampling.timer", "skipped", "CAP_SYS_ADMIN")
        .has("sampling.nmi", "skipped", "--disruptive")
        .has("custody.cpus", "passed", "2 of 2");
}

fn with_faults(rig: &Rig) {
    // The sampler goes on until it has enough, but gives up on a very busy host.
    let sampled = |command: &str| {
        let reports = std::iter::repeat_with(|| Report::of(rig, command, "sampling")).take(20);
        let is_over = |report: &Report| report.0["passed"] != 0 || report.0["failed"] != 0;
        reports.into_iter().find(is_over).expect("perf took no samples")
    };
    sampled("tinkey").has("sampling.timer", "passed", "none of");
    // Here the assembly is said to lie in ordinary code of the kernel, which every request runs.
    let elsewhere = rig.guest.symbol("kernel_fpu_end");
    rig.guest.write("kallsyms", format!("{elsewhere:x} t tinkey_slice\t[tinkey]\n"));
    let misled = "unshare -m sh -c 'mount --bind kallsyms /proc/kallsyms; exec \"$@\"' - tinkey";
    sampled(misled).has("sampling.timer", "failed", "hold registers of the assembly");

    // A copy of the command in which one digit of a known answer is changed.
    let answers = fs::read_to_string(checkout("userspace/cli/src/selftest/known-answers.txt"));
    let answers = answers.unwrap();
    let line = answers.lines().find(|line| line.starts_with("ed25519 ")).unwrap();
    let answer = line.split(' ').nth(2).unwrap().as_bytes();
    let changed = rig.guest.share().join("changed");
    fs::copy(checkout("target/release/tinkey"), &changed).unwrap();
    let mut program = fs::read(&changed).unwrap();
    let digit = program.windows(answer.len()).position(|bytes| bytes == answer).unwrap();
    program[digit] = if answer[0] == b'0' { b'1' } else { b'0' };
    fs::write(changed, program).unwrap();
    Report::of(rig, "./changed", "answers rate")
        .has("answers.register.baseline", "failed", "CPU 0: ed25519 sign: the answer is wrong")
        .has("rate.register", "failed", "the answer is wrong");

    rig.run("echo 0 >/sys/kernel/debug/kprobes/enabled");
    Report::of(rig, "tinkey", "custody").has("custody.protections", "failed", "log_guard");
    rig.run("echo 1 >/sys/kernel/debug/kprobes/enabled");

    rig.plant(1);
    let report = Report::of(rig, "tinkey", "answers");
    report.has("answers.register.baseline", "failed", "no longer hold the master key");

    // A CPU that comes online after the unlock has no key, and its breakpoints are free.
    rig.probe("lock");
    rig.set_online(1, false);
    rig.probe("unlock");
    rig.set_online(1, true);
    Report::of(rig, "tinkey", "answers custody")
        .has("answers.register.baseline", "failed", "CPU 1: ")
        .has("custody.cpus", "failed", "1 of 2")
        .has("custody.breakpoints", "failed", "CPU 1 granted");
}

/// This guest hides that it is one. Only its first CPU can run copker, as QEMU gives no other MTRRs.
#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn copker_needs_the_flag_and_an_emulator_in_disguise_fails() {
    let zen2 = "max,-vaes,-hypervisor,tcg-cpuid=off,family=23,model=49,stepping=0";
    let rig = Rig::boot(Guest::options().qemu(&["-cpu", zen2]).no_module());
    let first = "busybox taskset -c 0";
    rig.run(&format!("{first} load-module copker=1"));
    let (flaws, said) = flaws_and_warnings(&rig);
    assert_eq!(
        flaws,
        ["not_affected", "not_affected", "not_affected", "not_affected", "mitigated"]
    );
    assert!(!said.contains("open to") && said.ends_with("Unlocked."), "{said}");

    rig.unlock();
    let tinkey = &format!("{first} tinkey");
    Report::of(&rig, tinkey, "answers rate canary")
        .has("answers.copker", "skipped", "--disruptive")
        .has("answers.other_cpus", "skipped", "leaves out 1")
        .has("rate.copker", "skipped", "--disruptive")
        .has("canary", "skipped", "--disruptive");
    Report::of(&rig, tinkey, "answers rate canary --disruptive")
        .has("answers.copker", "passed", "on CPU 0")
        .has("rate.copker", "passed", "ed25519 sign")
        .has("canary", "skipped", "--canary");
    Report::of(&rig, "tinkey", "answers --disruptive").has("answers.copker", "failed", "CPU 1: ");

    // Such a slice has half a million instructions, many of which QEMU runs as calls.
    let report = Report::of(&rig, tinkey, "slices --type rsa2048");
    report.has("slices.baseline", "failed", "the limit is 250 µs");
    assert!(report.figure("slices.baseline", "longest_us") > 250.0);

    let mut build = std::process::Command::new(checkout("scripts/module"));
    assert!(build.arg("--canary").status().unwrap().success());
    rig.guest.write("canary.ko", fs::read(checkout("target/canary/tinkey.ko")).unwrap());
    rig.run(&format!("busybox rmmod tinkey; {first} busybox insmod canary.ko copker=1"));
    rig.unlock();
    Report::of(&rig, tinkey, "canary --disruptive").has("canary", "failed", "208 cache lines");
    skip("selftest's canary staying intact", "QEMU has no cache");
    rig.guest.finish();
}
