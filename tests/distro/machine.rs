//! One boot of the Debian disk, with someone at its console.

use serde_json::json;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::thread;
use tinkey_vm::{checkout, wait_for, Guest, Output, Tpm};

pub struct Machine {
    pub guest: Guest,
    console: UnixStream,
}

impl Machine {
    /// Returns early in the boot, before any question is answered.
    pub fn boot(disk: &Path, tpm: &mut Tpm, command_line: &str) -> Self {
        let mut runner = Command::new(checkout("tests/distro/run"));
        runner.arg(disk);
        let guest = tpm.attach(Guest::options()).memory(512).append(command_line).boot_with(runner);
        let console = UnixStream::connect(guest.share().join("console")).unwrap();
        // The guest would wait for a reader. What it shows is in the log too.
        let mut screen = console.try_clone().unwrap();
        thread::spawn(move || io::copy(&mut screen, &mut io::sink()));
        Self { guest, console }
    }

    /// Runs a script as root, on the machine's store.
    #[track_caller]
    pub fn run(&self, script: &str) -> Output {
        self.guest.run(&format!("export TINKEY_STORE=/var/lib/tinkey\n{script}"))
    }

    /// The same, and types each answer once its prompt has shown.
    #[track_caller]
    pub fn converse(&self, script: &str, answers: &[(&str, &str)]) -> Output {
        self.guest.converse(&format!("export TINKEY_STORE=/var/lib/tinkey\n{script}"), answers)
    }

    /// Runs a script in a login session of `user`.
    #[track_caller]
    pub fn run_as(&self, user: &str, script: &str) -> Output {
        self.guest.run(&format!("runuser -l {user} -c 'sh -e' <<'SCRIPT'\n{script}\nSCRIPT"))
    }

    /// Types a line at the console, once that has shown `prompt`.
    #[track_caller]
    pub fn answer(&self, prompt: &str, line: &str) {
        wait_for(prompt, || self.guest.log().contains(prompt).then_some(()));
        // The agent shows its prompt before it sets the terminal up.
        self.run("until stty -F /dev/console | grep -qw -- -icanon; do sleep 0.2; done").ok();
        (&self.console).write_all(format!("{line}\r").as_bytes()).unwrap();
    }

    /// Waits for the end of the boot, and returns the units that failed.
    pub fn await_boot(&self) -> String {
        self.run("systemctl is-system-running --wait >/dev/null || true").ok();
        self.run("systemctl --failed --plain --no-legend | cut -d' ' -f1").ok()
    }

    /// Suspends to RAM, wakes the machine, and returns once `until`, a shell command, succeeds.
    pub fn sleep(&self, until: &str) {
        self.run("echo deep >/sys/power/mem_sleep").ok();
        let sleep =
            self.guest.spawn(&format!("systemctl suspend; until {until}; do sleep 1; done"));
        self.guest.wait_for_state("suspended");
        self.guest.qmp("system_wakeup", json!({}));
        sleep.wait().ok();
    }

    pub fn state(&self) -> String {
        let status: serde_json::Value =
            serde_json::from_str(&self.run("tinkey status --json").ok()).unwrap();
        status["state"].as_str().unwrap().into()
    }

    /// Asserts that the kernel has not warned, and reboots, which ends QEMU.
    #[track_caller]
    pub fn reboot(self) {
        let warnings = self.run("dmesg | grep -E 'WARNING:|BUG[: ]|Oops|UBSAN:' || true").ok();
        assert_eq!(warnings, "");
        drop(self.guest.spawn("systemctl reboot"));
        self.guest.finish();
    }
}
