//! Asks the user for permission through the program in `SSH_ASKPASS`, as OpenSSH does.

use anyhow::{ensure, Context, Result};
use nix::spawn::{posix_spawnp, PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{waitpid, WaitStatus};
use nix::unistd::Pid;
use std::env;
use std::ffi::{CString, OsStr};
use std::io::{self, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

const DEFAULT_PROGRAM: &str = "ssh-askpass";
const PROMPT_VARIABLE: &str = "SSH_ASKPASS_PROMPT";
const MAX_ANSWER_LEN: u64 = 1024;

/// The user agrees if the program succeeds, and its first line is empty or "yes".
pub fn confirm(question: &str) -> Result<()> {
    ensure!(may_ask(), "nobody can confirm: the agent needs DISPLAY or SSH_ASKPASS_REQUIRE=force");
    let program = env::var_os("SSH_ASKPASS").filter(|program| !program.is_empty());
    let program = program.unwrap_or(DEFAULT_PROGRAM.into());
    let (output, input) = io::pipe()?;
    let child = spawn(&program, question, input)
        .with_context(|| format!("cannot run {} to confirm", program.display()))?;
    let mut answer = Vec::new();
    let read = output.take(MAX_ANSWER_LEN).read_to_end(&mut answer);
    let status = waitpid(child, None)?;
    read?;
    let line = answer.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let agrees = line.is_empty() || line.eq_ignore_ascii_case(b"yes");
    ensure!(agrees && status == WaitStatus::Exited(child, 0), "the user did not confirm");
    Ok(())
}

fn may_ask() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    match env::var("SSH_ASKPASS_REQUIRE").unwrap_or_default().to_lowercase().as_str() {
        "force" => true,
        "never" => false,
        _ => is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"),
    }
}

/// `Command` would hand on the agent's blocked signals, and then a logout could not end the dialog.
/// It can unblock them only after a fork, which would copy a key that another thread is wrapping.
fn spawn(program: &OsStr, question: &str, stdout: PipeWriter) -> Result<Pid> {
    let mut files = PosixSpawnFileActions::init()?;
    files.add_dup2(stdout.as_raw_fd(), io::stdout().as_raw_fd())?;
    let mut signals = PosixSpawnAttr::init()?;
    signals.set_sigmask(&SigSet::empty())?;
    signals.set_sigdefault(&Signal::SIGPIPE.into())?;
    signals.set_flags(
        PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
    )?;
    let environment = env::vars_os()
        .filter(|(name, _)| name != PROMPT_VARIABLE)
        .chain([(PROMPT_VARIABLE.into(), "confirm".into())])
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
        .collect::<Result<Vec<_>, _>>()?;
    let arguments = [CString::new(program.as_bytes())?, CString::new(question)?];
    Ok(posix_spawnp(&arguments[0], &files, &signals, &arguments, &environment)?)
}
