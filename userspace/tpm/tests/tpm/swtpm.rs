//! A software TPM for one test.

use std::env;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::Duration;
use tempfile::TempDir;

/// The crate finds its TPM in the environment, so the tests take turns.
static TURN: Mutex<()> = Mutex::new(());

pub struct Swtpm {
    process: Child,
    state: TempDir,
    /// Takes commands. The next port is for control.
    pub port: u16,
    _turn: MutexGuard<'static, ()>,
}

impl Swtpm {
    /// Starts a new TPM, and points the crate at it.
    pub fn start() -> Self {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let state = TempDir::new().unwrap();
        let (process, port) = launch(&state);
        Self { process, state, port, _turn }
    }

    /// As at a reboot: the seeds stay, and the PCRs start anew.
    pub fn restart(&mut self) {
        self.tool("shutdown --clear");
        self.stop();
        (self.process, self.port) = launch(&self.state);
    }

    pub fn stop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Runs a command of tpm2-tools, which must succeed, and returns its output.
    #[track_caller]
    pub fn tool(&self, line: &str) -> String {
        self.try_tool(line).unwrap()
    }

    /// Runs it in the TPM's directory. The error is what it wrote to standard error.
    pub fn try_tool(&self, line: &str) -> Result<String, String> {
        let mut tool = tool(self.port, line);
        let output = tool.current_dir(&self.state).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        output.status.success().then(|| text(&output.stdout)).ok_or_else(|| text(&output.stderr))
    }

    /// Puts a file where the tools find it.
    pub fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.state.path().join(name), bytes).unwrap();
    }
}

impl Drop for Swtpm {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn tool(port: u16, line: &str) -> Command {
    let mut command = Command::new("tpm2");
    command.args(line.split(' ')).env("TPM2TOOLS_TCTI", tcti(port)).env_remove("TSS2_LOG");
    command
}

/// The arguments with which a tool changes a PCR.
pub fn extend(pcr: u32) -> String {
    format!("pcrextend {pcr}:sha256={}", "5a".repeat(32))
}

pub fn point_crate_at(port: u16) {
    env::set_var("TINKEY_TCTI", tcti(port));
}

fn tcti(port: u16) -> String {
    format!("swtpm:host=127.0.0.1,port={port}")
}

/// Listens on two ports in a row, as the library expects of a software TPM.
pub fn listen() -> (u16, [TcpListener; 2]) {
    loop {
        let first = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = first.local_addr().unwrap().port();
        if let Some(Ok(next)) = port.checked_add(1).map(|p| TcpListener::bind(("127.0.0.1", p))) {
            return (port, [first, next]);
        }
    }
}

fn launch(state: &TempDir) -> (Child, u16) {
    let pid_file = state.path().join("pid");
    // Another process may take a port before swtpm does, which then ends without writing this file.
    for _ in 0..10 {
        let _ = std::fs::remove_file(&pid_file);
        let (port, _) = listen();
        let mut process = Command::new("setpriv")
            .args(
                "--pdeathsig KILL swtpm socket --tpm2 --flags not-need-init,startup-clear"
                    .split(' '),
            )
            .args(["--tpmstate", "dir=.", "--pid", "file=pid"])
            .args(["--server", &format!("type=tcp,bindaddr=127.0.0.1,port={port}")])
            .args(["--ctrl", &format!("type=tcp,bindaddr=127.0.0.1,port={}", port + 1)])
            .current_dir(state)
            .stdin(Stdio::null())
            .spawn()
            .unwrap();
        while process.try_wait().unwrap().is_none() {
            if pid_file.exists() {
                point_crate_at(port);
                return (process, port);
            }
            sleep(Duration::from_millis(2));
        }
    }
    panic!("swtpm does not start: `scripts/setup --tests` installs it");
}
