//! The guest in Bochs: its boot, its scripts and its RAM.

use crate::debugger::Debugger;
use crate::line::{read_available, Line, BURST};
use std::fs;
use std::io::{pipe, PipeReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use tinkey_vm::{checkout, Job, Jobs, Output, Store, PATIENCE};

/// The command in the guest, with the store that the host has put there.
pub const TINKEY: &str = "tinkey --store /store";

const MIB: usize = 128;
/// The firmware keeps this much at the top of RAM for its tables, and the kernel does not map it.
const FIRMWARE: usize = 64 << 10;
/// Where a kernel without KASLR maps physical memory.
const DIRECT_MAP: u64 = 0xffff_8880_0000_0000;

/// The first lines of the kernel's warnings. They are the ones that `tests/vm/run` looks for.
const WARNINGS: [&str; 9] = [
    "WARNING:",
    "BUG:",
    "BUG ",
    "Oops",
    "Kernel panic",
    "INFO: ",
    "UBSAN:",
    "general protection fault",
    "NMI received for unknown reason",
];

pub struct Machine {
    pub debugger: Debugger,
    jobs: Jobs,
    terminal: Line,
    job_line: Line,
    /// The requests that have yet to go down that line.
    requests: PipeReader,
    log: PathBuf,
}

impl Machine {
    /// Boots with the files of `dir/root`, and leaves the module unloaded.
    pub fn boot(dir: &Path) -> Self {
        fs::create_dir_all(dir.join("root/bin")).unwrap();
        fs::copy(env!("CARGO_BIN_EXE_tinkey-guest"), dir.join("root/bin/tinkey-guest")).unwrap();
        assert!(Command::new(checkout("tests/vm/bochs/image"))
            .arg(dir)
            .status()
            .unwrap()
            .success());

        let (terminal, line) = (Line::open(1), Line::open(2));
        let mut bochs = Command::new(checkout("tests/vm/bochs/run"));
        bochs.arg(dir).arg(MIB.to_string()).args([terminal.path(), line.path()]);
        let debugger = Debugger::start(&mut bochs, dir.join("memory"));
        let (requests, writer) = pipe().unwrap();
        let jobs = Jobs::new(line.ours.try_clone().unwrap(), writer);
        let machine =
            Self { debugger, jobs, terminal, job_line: line, requests, log: dir.join("log") };
        // Running to a breakpoint is faster than counting instructions.
        let symbols = fs::read_to_string(dir.join("System.map")).unwrap();
        machine.debugger.run_any_cpu_to(address_in(&symbols, "kernel_execve"));
        machine.run_until("the boot", || machine.log().contains("ready\n").then_some(()));
        machine
    }

    /// Runs the guest until `poll` has an answer. Any warning from the kernel fails the test.
    #[track_caller]
    pub fn run_until<T>(&self, what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            self.debugger.run_for(fastrand::u64(20_000..100_000));
            let log = self.log();
            assert!(!log.lines().any(is_warning), "the guest's kernel warned");
            if let Some(answer) = poll() {
                return answer;
            }
            assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        }
    }

    fn send(&self, line: &Line, bytes: &[u8]) {
        for chunk in bytes.chunks(BURST) {
            line.write(chunk);
            self.run_until("the guest to read", || line.is_drained(&self.debugger).then_some(()));
        }
    }

    fn start(&self, verb: &str, script: &str) -> Job<'_> {
        println!("$ {script:.100}");
        let job = self.jobs.start(verb, script.into());
        self.send(&self.job_line, &read_available(&self.requests));
        job
    }

    /// Starts a script on CPU 0, which is where the NMIs strike and where the debugger looks.
    pub fn spawn(&self, script: &str) -> Job<'_> {
        self.start("spawn", script)
    }

    #[track_caller]
    pub fn wait(&self, job: Job<'_>) -> Output {
        self.run_until("a script", || job.try_wait())
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Output {
        self.wait(self.spawn(script))
    }

    /// Runs `tinkey unlock`, and types the passphrase.
    pub fn unlock(&self, store: &Store) {
        let job = self.start("converse", &format!("{TINKEY} unlock"));
        let mut screen = Vec::new();
        self.run_until("the prompt", || {
            assert!(job.try_wait().map(Output::ok).is_none(), "there was no prompt");
            screen.extend(read_available(&self.terminal.ours));
            String::from_utf8_lossy(&screen).contains("Passphrase:").then_some(())
        });
        self.send(&self.terminal, format!("{}\r", store.passphrase()).as_bytes());
        self.wait(job).ok();
    }

    /// The address of a symbol of the kernel or of a module.
    pub fn symbol(&self, name: &str) -> u64 {
        address_in(&self.run(&format!("grep -m1 -w {name} /proc/kallsyms")).ok(), name)
    }

    /// All RAM that the kernel can use.
    pub fn dump(&self) -> Vec<u8> {
        self.debugger.read(DIRECT_MAP, (MIB << 20) - FIRMWARE)
    }

    /// All that the kernel has printed on its console.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).replace('\r', "")
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The kernel's log:\n{}", self.log());
        }
    }
}

/// Looks up a symbol in lines of an address, a type and a name.
fn address_in(symbols: &str, name: &str) -> u64 {
    let line = symbols.lines().find(|line| line.split_whitespace().nth(2) == Some(name));
    u64::from_str_radix(&line.expect(name)[..16], 16).unwrap()
}

/// The time that an NMI handler takes says nothing in an emulator.
fn is_warning(line: &str) -> bool {
    WARNINGS.iter().any(|warning| line.contains(warning)) && !line.contains("INFO: NMI handler")
}
