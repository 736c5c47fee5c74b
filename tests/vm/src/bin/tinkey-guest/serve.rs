//! Runs scripts for the harness. Each line of input is `[id, verb, argument]` in JSON, and is
//! answered, in any order, by a line `[id, status, stdout, stderr]`.

use serde_json::{json, Value};
use std::collections::HashMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::{env, io, thread};

pub fn serve() {
    let mut groups = HashMap::new();
    for line in io::stdin().lines() {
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
    let line = json!([id, status, stdout, String::from_utf8_lossy(stderr)]).to_string();
    println!("{line}");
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
