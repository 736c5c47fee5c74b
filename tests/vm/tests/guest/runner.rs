//! The contract of `tests/vm/run`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Output, Stdio};
use tempfile::TempDir;
use tinkey_vm::{runner, wait_for};

fn small() -> Command {
    let mut command = runner();
    command.args(["--memory", "128", "--append", "kunit.enable=0"]).stdin(Stdio::null());
    command
}

#[track_caller]
fn assert_fails(output: &Output, causes: &[&str]) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(125), "{stderr}");
    assert!(causes.iter().all(|cause| stderr.contains(cause)), "{stderr}");
}

#[test]
fn arguments_streams_files_and_status_pass_through() {
    let dir = TempDir::new_in("/tmp").unwrap();
    let (start, share) = (dir.path().join("start here"), dir.path().join("it's, shared"));
    [&start, &share].iter().for_each(|dir| fs::create_dir(dir).unwrap());
    let mut input = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut input);
    fs::write(start.join("input"), &input).unwrap();
    let words: [&[u8]; 7] =
        [b"", b"a  b", b"it's", b"\"$HOME\" `id` \\ &", b"two\nlines\n", b"*", b"\xff"];
    let script = r#"
        share=$1; shift
        printf '%s\0' "$@" >"$share/arguments"
        {
            pwd; id -u; nproc; stat -c '%G %a' /dev/tinkey; ls /sys/class/net; cat /sys/class/net/lo/carrier
            tinkey status --json | grep '"state"'
            touch /usr/new input 2>&1 | grep -c Read-only
        } >"$share/facts"
        cat /dev/stdin >/tmp/copy
        cmp /tmp/copy input
        sleep 1000 &
        head -c 1000 /tmp/copy >/dev/stderr
        cat /tmp/copy
        exit 42"#;

    let mut command = small();
    command.args(["--smp", "3", "--share"]).arg(&share).args(["--", "sh", "-ec", script, "sh"]);
    command.arg(&share).args(words.map(OsStr::from_bytes)).current_dir(&start);
    let output = command.stdin(File::open(start.join("input")).unwrap()).output().unwrap();

    assert_eq!(output.status.code(), Some(42), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.stdout == input && output.stderr == input[..1000]);
    assert_eq!(fs::read(share.join("arguments")).unwrap(), [words.join(&0), vec![0]].concat());
    let facts =
        format!("{}\n0\n3\ntinkey 660\nlo\n1\n  \"state\": \"locked\",\n2\n", start.display());
    assert_eq!(fs::read_to_string(share.join("facts")).unwrap(), facts);
}

#[test]
fn a_kernel_warning_fails_the_run_and_is_shown() {
    let script = "echo WARNING >/sys/kernel/debug/provoke-crash/DIRECT; echo done";
    let output = small().args(["--no-module", "--", "sh", "-c", script]).output().unwrap();
    assert_fails(&output, &["lkdtm_WARNING", "Call Trace", "kernel warned"]);
    assert_eq!(output.stdout, b"done\n");
}

#[test]
fn a_failed_kunit_test_fails_the_run_and_is_shown() {
    let script = "echo '    not ok 1 planted' >/dev/kmsg";
    let output = small().args(["--no-module", "--", "sh", "-c", script]).output().unwrap();
    assert_fails(&output, &["not ok 1 planted"]);
}

#[test]
fn a_guest_that_stops_early_fails_the_run() {
    let output = small().args(["--no-module", "--", "busybox", "reboot", "-f"]).output().unwrap();
    assert_fails(&output, &["stopped before the command ended"]);
}

#[test]
fn a_killed_runner_leaves_no_qemu() {
    for signal in ["-TERM", "-KILL"] {
        let dir = TempDir::new().unwrap();
        let socket = dir.path().join("qmp");
        let mut command = small();
        command.env("TMPDIR", dir.path()).arg("--qmp").arg(&socket).args(["--", "sleep", "inf"]);
        let mut child = command.spawn().unwrap();
        let mut qmp = wait_for("QEMU", || UnixStream::connect(&socket).ok());
        qmp.read_exact(&mut [0]).unwrap();
        let kill =
            Command::new("sh").args(["-c", &format!("kill {signal} {}", child.id())]).status();
        assert!(kill.unwrap().success() && !child.wait().unwrap().success());
        wait_for("QEMU to end", || UnixStream::connect(&socket).err());
    }
}

#[test]
fn bad_usage_is_named() {
    let cases: [(&[&str], &str); 6] = [
        (&["--"], "no command"),
        (&["--smp"], "needs a value"),
        (&["--smp", "0", "--", "true"], "--smp: '0'"),
        (&["--memory", "1G", "--", "true"], "--memory: '1G'"),
        (&["--share", "/no/such", "--", "true"], "not a directory"),
        (&["--qemu", "-no-such", "--", "true"], "-no-such"),
    ];
    for (arguments, cause) in cases {
        assert_fails(&small().args(arguments).output().unwrap(), &[cause]);
    }
}
