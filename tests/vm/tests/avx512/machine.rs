//! The guest in Bochs: its boot, its scripts and its RAM.

use crate::debugger::Debugger;
use crate::line::{read_available, Line, BURST};
use std::fs;
use std::io::{pipe, PipeReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use tinkey_vm::{checkout, Job, Jobs, Output, Request, Secrets, Store, PATIENCE};

/// The command in the guest, with the store that the host has put there.
pub const TINKEY: &str = "tinkey --store /store";

const MIB: usize = 128;
/// The firmware keeps this much at the top of RAM for its tables, and the kernel does not map it.
const FIRMWARE: usize = 64 << 10;
/// Where a kernel without KASLR maps physical memory.
const DIRECT_MAP: u64 = 0xffff_8880_0000_0000;
/// Where it maps physical memory a second time, for its own image.
const IMAGE_MAP: u64 = 0xffff_ffff_8000_0000;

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
    dir: PathBuf,
    start: Instant,
}

impl Machine {
    /// Boots with the files of `dir/root`, and loads the hazards module but not tinkey.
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
        let machine = Self {
            debugger,
            jobs,
            terminal,
            job_line: line,
            requests,
            dir: dir.into(),
            start: Instant::now(),
        };
        // Lockdep would take most of Bochs's time. It runs in QEMU, and no lock depends on the path.
        machine.debugger.run_any_cpu_to(machine.kernel_symbol("start_kernel"));
        machine.debugger.clear(machine.kernel_symbol("debug_locks") - IMAGE_MAP);
        // Running to a breakpoint is faster than counting instructions.
        machine.debugger.run_any_cpu_to(machine.kernel_symbol("kernel_execve"));
        machine.run_until("the boot", || machine.log().contains("ready\n").then_some(()));
        machine.run("insmod /tinkey_hazards.ko").ok();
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
        println!("{:4} s $ {script:.100}", self.start.elapsed().as_secs());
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

    /// The address of a symbol of the kernel. Bochs would take minutes to read `/proc/kallsyms`.
    pub fn kernel_symbol(&self, name: &str) -> u64 {
        let symbols = fs::read_to_string(self.dir.join("System.map")).unwrap();
        let line = symbols.lines().find(|line| line.split(' ').nth(2) == Some(name));
        hexadecimal(&line.expect(name)[..16])
    }

    /// The address of a symbol of the loaded module: that of its section, plus its offset there.
    pub fn module_symbol(&self, name: &str) -> u64 {
        let table = Command::new("nm").arg("--format=sysv").arg(self.module()).output().unwrap();
        let table = String::from_utf8(table.stdout).unwrap();
        let mut rows = table.lines().map(|row| row.split('|').map(str::trim).collect::<Vec<_>>());
        let row = rows.find(|row| row[0] == name).expect(name);
        let [_, offset, .., section] = row[..] else { panic!("nm says {row:?}") };
        let start = self.run(&format!("cat /sys/module/tinkey/sections/{section}")).ok();
        hexadecimal(&start) + hexadecimal(offset)
    }

    /// The host's copy of the module's file.
    pub fn module(&self) -> PathBuf {
        self.dir.join("root/tinkey.ko")
    }

    /// Writes to a file of the hazards module. `tests/vm/hazards/hazards.c` says what each does.
    pub fn set_hazard(&self, name: &str, value: u64) {
        self.run(&format!("echo {value} >/sys/kernel/debug/hazards/{name}")).ok();
    }

    /// Runs `body` while the guest repeats a request. Returns what [`Request::check`] does.
    pub fn repeat(&self, request: &Request, body: impl FnOnce()) -> Secrets {
        let (dir, operation) = (format!("/requests/{request}"), request.operation);
        let command = if request.is_on_a_lattice() { "last" } else { "repeat" };
        let job = self.spawn(&format!("cd {dir}; tinkey-guest {command} {operation}; rm stop"));
        body();
        self.run(&format!(">{dir}/stop")).ok();
        request.check(&self.wait(job).bytes())
    }

    /// All RAM that the kernel can use.
    pub fn dump(&self) -> Vec<u8> {
        self.debugger.read(DIRECT_MAP, (MIB << 20) - FIRMWARE)
    }

    /// All that the kernel has printed on its console.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join("log")).unwrap_or_default())
            .replace('\r', "")
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The kernel's log:\n{}", self.log());
        }
    }
}

fn hexadecimal(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).expect(text)
}

/// The time that an NMI handler takes says nothing in an emulator.
fn is_warning(line: &str) -> bool {
    WARNINGS.iter().any(|warning| line.contains(warning)) && !line.contains("INFO: NMI handler")
}
