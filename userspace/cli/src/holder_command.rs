//! Runs a command that asks a holder: the challenge goes to its input, and the answer comes from its output.

use crate::child::Child;
use crate::process;
use anyhow::{bail, ensure, Context, Result};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};
use tinkey::PublicKey;

/// Far more than an answer has, so that the error can say how long a wrong one is.
pub const MAX_ANSWER_LEN: usize = 4096;
const PAUSE: Duration = Duration::from_millis(5);

/// Runs `script` in a shell. It shares the terminal, if there is one, so that ssh can ask its questions.
pub fn by_shell(script: &str, challenge: &PublicKey, seconds: u32) -> Result<Vec<u8>> {
    let command = &["/bin/sh", "-c", "--", script].map(OsStr::new);
    let has_terminal = File::open("/dev/tty").is_ok();
    run(command, !has_terminal, challenge, seconds).context("the command of --via gave no answer")
}

/// Runs `program` without a terminal.
pub fn unattended(program: &Path, challenge: &PublicKey, seconds: u32) -> Result<Vec<u8>> {
    run(&[program.as_os_str()], true, challenge, seconds)
        .with_context(|| format!("{} gave no answer", program.display()))
}

fn run(command: &[&OsStr], detached: bool, challenge: &PublicKey, seconds: u32) -> Result<Vec<u8>> {
    // Any pipe has room for the challenge, so writing it waits for nobody.
    let (input, mut feed) = io::pipe()?;
    feed.write_all(challenge.to_pem().as_bytes())?;
    drop(feed);
    let (answer, output) = io::pipe()?;
    rustix::io::ioctl_fionbio(&answer, true)?;
    let child = Child::start(command, (input, output), detached).context("it cannot be started")?;
    collect(child, &answer, seconds)
}

/// Waits for the command's exit, and not for the end of its output, which a daemon that it starts may keep open.
fn collect(mut child: Child, output: &PipeReader, seconds: u32) -> Result<Vec<u8>> {
    let deadline = Instant::now() + Duration::from_secs(seconds.into());
    let mut answer = Vec::new();
    loop {
        let status = child.try_wait()?;
        let room = MAX_ANSWER_LEN + 1 - answer.len();
        match output.take(room as u64).read_to_end(&mut answer) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => bail!(error),
            _ => ensure!(answer.len() <= MAX_ANSWER_LEN, "it wrote far more than 32 bytes"),
        }
        if let Some(status) = status {
            ensure!(status.success(), "it failed ({status})");
            return Ok(answer);
        }
        ensure!(!process::is_asked_to_end(), "it was cancelled");
        ensure!(Instant::now() < deadline, "it was ended after {seconds} s");
        thread::sleep(PAUSE);
    }
}
