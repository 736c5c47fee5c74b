//! A guest that stays up for many commands.

use crate::jobs::Jobs;
use crate::kernel::offset_of_constant;
use crate::qmp::Qmp;
use crate::{runner, wait_for, Job, Output, Store};
use serde_json::{json, Value};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use tempfile::TempDir;

/// How to boot a [`Guest`]. It has two CPUs and 128 MiB unless told otherwise.
#[must_use]
pub struct Options(Vec<String>);

impl Options {
    /// The number of CPUs.
    pub fn smp(self, cpus: u32) -> Self {
        self.with(&["--smp", &cpus.to_string()])
    }

    /// The size of RAM.
    pub fn memory(self, mib: u32) -> Self {
        self.with(&["--memory", &mib.to_string()])
    }

    /// Adds to the kernel's command line.
    pub fn append(self, arguments: &str) -> Self {
        self.with(&["--append", arguments])
    }

    /// Saves the time that the module's KUnit suites take.
    pub fn no_kunit(self) -> Self {
        self.append("kunit.enable=0")
    }

    /// Adds to QEMU's command line. With `-no-shutdown`, the CPUs can be read after a reboot.
    pub fn qemu(self, arguments: &[&str]) -> Self {
        arguments.iter().fold(self, |options, argument| options.with(&["--qemu", argument]))
    }

    /// Tolerates the kernel warnings whose first line matches an extended regular expression.
    pub fn allow_warning(self, regex: &str) -> Self {
        self.with(&["--allow-warning", regex])
    }

    /// Leaves the module unloaded. The guest's command `load-module [PARAMETER...]` loads it.
    pub fn no_module(self) -> Self {
        self.with(&["--no-module"])
    }

    fn with(mut self, arguments: &[&str]) -> Self {
        self.0.extend(arguments.iter().map(|&argument| argument.into()));
        self
    }

    /// Boots, and waits until the guest takes commands.
    pub fn boot(self) -> Guest {
        self.boot_with(runner())
    }

    /// [`Options::boot`], by another program that takes the arguments of `tests/vm/run`.
    pub fn boot_with(self, mut command: Command) -> Guest {
        let dir = TempDir::new().unwrap();
        let path = |name: &str| dir.path().join(name);
        fs::create_dir(path("share")).unwrap();
        for name in ["share", "qmp", "terminal", "log"] {
            command.arg(format!("--{name}")).arg(path(name));
        }
        let serial = format!("unix:{},server=on,wait=off", path("jobs").display());
        command
            .args(self.qemu(&["-serial", &serial]).0)
            .args(["--", "tinkey-guest", "serve"])
            .current_dir(path("share"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let child = command.stderr(File::create(path("stderr")).unwrap()).spawn().unwrap();
        let mut runner = Runner { child, dir };
        let qmp = Mutex::new(Qmp::new(runner.connect("qmp")));
        let terminal = runner.connect("terminal");
        let line = runner.connect("jobs");
        let jobs = Jobs::new(line.try_clone().unwrap(), line);
        runner.child.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("the guest did not boot");
        Guest { jobs, qmp, terminal, runner }
    }
}

/// The process of `tests/vm/run`, and its files.
struct Runner {
    child: Child,
    dir: TempDir,
}

impl Runner {
    fn connect(&mut self, name: &str) -> UnixStream {
        wait_for("QEMU to start", || {
            assert!(self.child.try_wait().unwrap().is_none(), "{}", self.read("stderr"));
            UnixStream::connect(self.dir.path().join(name)).ok()
        })
    }

    fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.dir.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).replace('\r', "")
    }

    fn wait(&mut self) -> bool {
        wait_for("the guest to end", || self.child.try_wait().unwrap()).success()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // SAFETY: `kill` touches no memory, and an unreaped child still owns its identifier.
            unsafe { libc::kill(self.child.id() as libc::pid_t, libc::SIGTERM) };
            let _ = self.child.wait();
        }
        if std::thread::panicking() {
            let log = self.read("log");
            let lines: Vec<_> = log.lines().collect();
            let end = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("The end of the kernel log:\n{end}\n{}", self.read("stderr"));
        }
    }
}

/// A running guest. End it with [`Guest::finish`], which checks the kernel log; dropping kills it.
pub struct Guest {
    jobs: Jobs,
    qmp: Mutex<Qmp>,
    terminal: UnixStream,
    runner: Runner,
}

impl Guest {
    /// The default options.
    pub fn options() -> Options {
        Options(Vec::new()).memory(128)
    }

    /// The directory that both sides can write to, at the same path. Scripts start there.
    pub fn share(&self) -> PathBuf {
        self.private("share")
    }

    /// A path for a file that the guest has no reason to read, and that goes when the guest does.
    pub(crate) fn private(&self, name: &str) -> PathBuf {
        self.runner.dir.path().join(name)
    }

    /// Writes a file in the shared directory.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.share().join(name), bytes).unwrap();
    }

    /// Reads a file in the shared directory, once it has some contents. `writer` must not end first.
    #[track_caller]
    pub fn await_file(&self, name: &str, writer: &Job<'_>) -> Vec<u8> {
        wait_for(name, || {
            if let Some(output) = writer.try_wait() {
                panic!("the writer of {name} ended: {output:?}");
            }
            fs::read(self.share().join(name)).ok().filter(|bytes| !bytes.is_empty())
        })
    }

    /// Runs a script as root with `sh -e`, and waits.
    #[track_caller]
    pub fn run(&self, script: &str) -> Output {
        self.spawn(script).wait()
    }

    /// Starts a script as root with `sh -e`, in a process group of its own.
    pub fn spawn(&self, script: &str) -> Job<'_> {
        self.jobs.start("spawn", script.into())
    }

    /// Runs a script that may use the terminal, and types each answer once its prompt has shown.
    /// The kernel lets only one such script run at a time.
    #[track_caller]
    pub fn converse(&self, script: &str, answers: &[(&str, &str)]) -> Output {
        let job = self.jobs.start("converse", script.into());
        let mut terminal = &self.terminal;
        terminal.set_nonblocking(true).unwrap();
        for (prompt, answer) in answers {
            let mut screen = Vec::new();
            let early = wait_for(prompt, || {
                let _ = terminal.read_to_end(&mut screen);
                let shown = String::from_utf8_lossy(&screen).contains(prompt);
                shown.then_some(None).or_else(|| job.try_wait().map(Some))
            });
            if let Some(output) = early {
                return output;
            }
            terminal.write_all(format!("{answer}\r").as_bytes()).unwrap();
        }
        job.wait()
    }

    /// Scripts run in a chroot, where the kernel makes no user namespace. This makes that the real root.
    pub fn allow_user_namespaces(&self) {
        self.run("chroot /proc/1/root /bin/mount --move /host /").ok();
    }

    /// Runs `tinkey unlock`, and types the passphrase.
    pub fn try_unlock(&self, store: &Store) -> Output {
        self.converse(&format!("{store} unlock"), &[("Passphrase:", store.passphrase())])
    }

    /// [`Guest::try_unlock`], which must succeed.
    #[track_caller]
    pub fn unlock(&self, store: &Store) {
        self.try_unlock(store).ok();
    }

    /// The address of a function of the kernel or of a module, or of one of tinkey's constants.
    pub fn symbol(&self, name: &str) -> u64 {
        let line = self.run(&format!("grep -m1 -E ' {name}(\\s|$)' /proc/kallsyms || true")).ok();
        if let Some(address) = line.get(..16) {
            return u64::from_str_radix(address, 16).unwrap();
        }
        // Without `CONFIG_KALLSYMS_ALL` the kernel lists only functions.
        let constants = self.run("cat /sys/module/tinkey/sections/.rodata").ok();
        u64::from_str_radix(&constants[2..], 16).unwrap() + offset_of_constant(name)
    }

    /// All that the kernel has printed on its console, from warnings during boot onwards.
    pub fn log(&self) -> String {
        self.runner.read("log")
    }

    /// Executes a QMP command.
    pub fn qmp(&self, command: &str, arguments: Value) -> Value {
        self.qmp.lock().unwrap().execute(command, arguments)
    }

    /// Executes a command of QEMU's human monitor.
    pub fn monitor(&self, line: &str) -> String {
        self.qmp("human-monitor-command", json!({"command-line": line})).as_str().unwrap().into()
    }

    /// Sends an NMI to CPU 0.
    pub fn inject_nmi(&self) {
        self.qmp("inject-nmi", json!({}));
    }

    /// Waits for one of QEMU's run states, such as `suspended` or `shutdown`.
    pub fn wait_for_state(&self, state: &str) {
        wait_for(state, || (self.qmp("query-status", json!({}))["status"] == state).then_some(()));
    }

    /// Suspends to RAM, calls `asleep`, and wakes the guest.
    ///
    /// Neither 9p nor the virtio ports survive that. So later scripts find only busybox, `tinkey` and a copy of
    /// the shared directory, and the guest must end by [`Guest::cut_power`].
    pub fn suspend(&self, asleep: impl FnOnce()) {
        self.run(include_str!("../ram-root")).ok();
        self.jobs.start("chroot", "/run/ram".into()).wait().ok();
        let job = self.spawn("echo deep >/sys/power/mem_sleep; echo mem >/sys/power/state");
        self.wait_for_state("suspended");
        asleep();
        self.qmp("system_wakeup", json!({}));
        job.wait().ok();
    }

    /// Powers off, and asserts that the kernel gave no warning but the allowed ones.
    #[track_caller]
    pub fn finish(mut self) {
        drop(self.runner.child.stdin.take());
        assert!(self.runner.wait(), "the guest failed");
    }

    /// [`Guest::finish`] for a guest that can no longer power off.
    #[track_caller]
    pub fn cut_power(mut self) {
        self.qmp.lock().unwrap().send("quit", json!({}));
        self.runner.wait();
        assert!(self.runner.read("stderr").ends_with("stopped before the command ended\n"));
    }
}
