//! A guest with the module, the hazards module and the probe.

use std::process::Command;
use std::sync::Once;
use tinkey_vm::{built, checkout, Guest, Options, Scanner, Secrets};

/// The debug registers of a CPU that holds nothing.
pub const CLEAR: Words = [0; 4];

/// DR0 to DR3.
pub type Words = [u64; 4];

/// `enum strike` of the hazards module.
#[derive(Clone, Copy)]
pub enum Strike {
    Nmi,
    NestedNmi,
    Warn,
    SysrqL,
    TwoNmis,
    UnknownNmi,
    Trace,
}

pub struct Rig {
    pub guest: Guest,
}

/// What the probe prints for an error.
pub fn errno(number: i32) -> String {
    format!("errno {number}")
}

impl Rig {
    /// Boots, and leaves the device locked. No CPU heals, so a CPU stays as a hazard has left it.
    pub fn boot(options: Options) -> Self {
        Self::boot_healing(options.append("tinkey.no_healing"))
    }

    /// As [`Rig::boot`], with the module's default.
    pub fn boot_healing(options: Options) -> Self {
        static BUILD: Once = Once::new();
        BUILD.call_once(|| {
            let mut build = Command::new(checkout("scripts/module"));
            assert!(build.arg("--hazards").status().unwrap().success());
        });
        let guest = options.append("kunit.enable=0").boot();
        let copy = |from, to| std::fs::copy(from, guest.share().join(to)).unwrap();
        copy(built("hazards/tinkey_hazards.ko"), "hazards.ko");
        copy(env!("CARGO_BIN_EXE_custody-probe").into(), "probe");
        let rig = Self { guest };
        rig.run("busybox insmod hazards.ko");
        rig
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        eprintln!("$ {script}");
        self.guest.run(script).ok()
    }

    /// Has the probe perform `actions` on one CPU, and returns its line for each.
    #[track_caller]
    pub fn probe_on(&self, cpu: usize, actions: &str) -> Vec<String> {
        let lines = self.run(&format!("busybox taskset -c {cpu} ./probe {actions}"));
        lines.lines().map(String::from).collect()
    }

    /// On CPU 0, where the hazards strike.
    #[track_caller]
    pub fn probe(&self, actions: &str) -> Vec<String> {
        self.probe_on(0, actions)
    }

    #[track_caller]
    pub fn number(&self, action: &str) -> u64 {
        self.probe(action)[0].parse().unwrap()
    }

    /// Unlocks, and returns the words that every CPU then holds.
    #[track_caller]
    pub fn unlock(&self) -> Words {
        assert_eq!(self.probe("unlock"), ["ok"]);
        let cpus = self.debug_registers();
        assert!(!cpus[0].contains(&0) && cpus.iter().all(|words| *words == cpus[0]), "{cpus:x?}");
        cpus[0]
    }

    /// The debug registers of each CPU, as QEMU sees them.
    pub fn debug_registers(&self) -> Vec<Words> {
        self.guest.freeze().cpus.iter().map(|cpu| cpu.debug_registers()).collect()
    }

    /// How many copies of any of `words` are in RAM.
    pub fn copies_in_ram(&self, words: Words) -> usize {
        let findings =
            Scanner::new(Secrets::debug_registers(words)).scan(&self.guest.freeze().dump());
        findings.values().map(Vec::len).sum()
    }

    /// The command that writes `value` to a file of the hazards module, from `cpu`.
    pub fn hazard_command(cpu: usize, file: &str, value: u64) -> String {
        format!("busybox taskset -c {cpu} sh -c 'echo {value} >/sys/kernel/debug/hazards/{file}'")
    }

    #[track_caller]
    pub fn hazard(&self, file: &str, value: u64) {
        self.run(&Self::hazard_command(0, file, value));
    }

    /// Overwrites the debug registers of `cpu` behind the kernel's back, and returns the new words.
    pub fn plant(&self, cpu: usize) -> Words {
        self.run(&Self::hazard_command(cpu, "plant", 1000 * (cpu as u64 + 1)));
        let canary = self.debug_registers()[cpu];
        assert!(!canary.contains(&0));
        canary
    }

    /// Points the hazards at one of the module's assembly routines.
    pub fn aim_at(&self, routine: &str) {
        self.hazard("slice", self.guest.symbol(routine));
        self.hazard("offsets", self.guest.symbol(&format!("{routine}_offsets")));
    }

    /// Holds the routine's next `count` calls until each has been struck.
    pub fn stall(&self, count: u64, strike: Strike) {
        self.hazard("strike", strike as u64);
        self.hazard("stall", count);
    }

    /// Strikes code that has DR0 in its registers, and that the module does not protect.
    pub fn strike_decoy(&self, strike: Strike) {
        self.hazard("strike", strike as u64);
        self.hazard("decoy", 0);
    }

    /// The start of a command that runs as `user`, in or outside the group that may use the device.
    pub fn as_user(user: u32, is_member: bool) -> String {
        let groups = if is_member { "--groups tinkey" } else { "--clear-groups" };
        format!("setpriv --reuid {user} --regid {user} {groups}")
    }

    pub fn set_online(&self, cpu: usize, online: bool) {
        self.run(&format!("echo {} >/sys/devices/system/cpu/cpu{cpu}/online", u8::from(online)));
    }
}
