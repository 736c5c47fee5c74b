//! Runs scripts for the harness. Each line of input is `[id, verb, argument]` in JSON, and is
//! answered, in any order, by a line `[id, status, stdout, stderr]`, with `stdout` in Latin-1.
//! They go over a serial line, which survives a suspend.

use serde_json::{json, Value};
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::LazyLock;
use std::{env, io, mem, process, thread};

static LINE: LazyLock<File> = LazyLock::new(|| {
    let mut options = File::options();
    let line =
        options.read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ttyS2").unwrap();
    // SAFETY: zeros are a valid `termios`, which is all that these calls read and write.
    unsafe {
        let mut settings = mem::zeroed();
        assert_eq!(libc::tcgetattr(line.as_raw_fd(), &mut settings), 0);
        libc::cfmakeraw(&mut settings);
        libc::cfsetspeed(&mut settings, libc::B115200);
        assert_eq!(libc::tcsetattr(line.as_raw_fd(), libc::TCSANOW, &settings), 0);
    }
    line
});

/// A suspend looks like the end of standard input.
static MAY_SUSPEND: AtomicBool = AtomicBool::new(false);

/// Serves until standard input ends.
pub fn serve() {
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        if !MAY_SUSPEND.load(SeqCst) {
            process::exit(0);
        }
    });
    let lines = BufReader::new(&*LINE).lines();
    println!("ready");
    let mut groups = HashMap::new();
    for line in lines {
        let (id, verb, argument): (u64, String, Value) =
            serde_json::from_str(&line.unwrap()).unwrap();
        match &verb[..] {
            "spawn" => {
                let child = shell(&argument).process_group(0).spawn().unwrap();
                groups.insert(id, child.id() as libc::pid_t);
                reply_when_done(id, child);
            }
            // Only this process's group is in the terminal's foreground.
            "converse" => reply_when_done(id, shell(&argument).spawn().unwrap()),
            "kill" => {
                // SAFETY: `killpg` touches no memory.
                unsafe { libc::killpg(groups[&argument.as_u64().unwrap()], libc::SIGKILL) };
                reply(id, 0, &[], &[]);
            }
            "chroot" => {
                MAY_SUSPEND.store(true, SeqCst);
                leave_the_hosts_files(argument.as_str().unwrap());
                reply(id, 0, &[], &[]);
            }
            _ => panic!("unknown verb {verb}"),
        }
    }
}

fn shell(script: &Value) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-ec", script.as_str().unwrap()]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn reply_when_done(id: u64, child: Child) {
    thread::spawn(move || {
        let output = child.wait_with_output().unwrap();
        let status = output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap());
        reply(id, status, &output.stdout, &output.stderr);
    });
}

fn reply(id: u64, status: i32, stdout: &[u8], stderr: &[u8]) {
    let stdout: String = stdout.iter().copied().map(char::from).collect();
    let line = format!("{}\n", json!([id, status, stdout, String::from_utf8_lossy(stderr)]));
    // The kernel keeps each write to a terminal in one piece.
    (&*LINE).write_all(line.as_bytes()).unwrap();
}

/// Reads in all of this program, and moves to `root` unless that has been done.
fn leave_the_hosts_files(root: &str) {
    if !std::fs::exists(root).unwrap() {
        return;
    }
    // SAFETY: `mlockall` changes no memory's contents.
    assert_eq!(unsafe { libc::mlockall(libc::MCL_CURRENT) }, 0);
    let directory = env::current_dir().unwrap();
    std::os::unix::fs::chroot(root).unwrap();
    env::set_current_dir(directory).unwrap();
}
