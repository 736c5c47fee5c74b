//! The processes that `--via` starts.

use crate::sandbox::Sandbox;

const REMOVE: &str = "setsid --wait tinkey slot remove paper --slot laptop --via";

/// `sleep` inherits the pipe to `cat`, which therefore ends only once `sleep` has.
#[test]
fn a_signal_ends_the_command_and_all_that_it_started() {
    let sandbox = Sandbox::with_slots();
    let script = format!("{REMOVE} 'sleep 100 & kill -TERM $PPID; wait' 2>&1 | timeout 50 cat");
    assert_eq!(sandbox.run(&script).0, 143);
    sandbox.check("tinkey slot list | grep paper");
}

/// As ssh leaves one with `ControlPersist`.
#[test]
fn a_daemon_that_keeps_the_output_open_is_not_waited_for() {
    let via = "sleep 100 2>/dev/null & echo $! > daemon; ./ask";
    let sandbox = Sandbox::with_slots();
    sandbox.check(&format!("{REMOVE} '{via}' && kill $(cat daemon)"));
}

/// A fork would leave copies of the stack, and so of the blinding, in freed pages.
#[test]
fn the_command_is_started_without_a_copy_of_this_process() {
    let traced = REMOVE.replace("tinkey", "strace -o trace -e clone,clone3,fork tinkey");
    let check = "grep -q CLONE_VFORK trace && ! grep -E '^(clone|fork)' trace | grep -v CLONE_VM";
    Sandbox::with_slots().check(&format!("{traced} ./ask && {check}"));
}

#[test]
fn the_command_has_no_signal_blocked() {
    let sandbox = Sandbox::with_slots();
    let (_, output) = sandbox.run(&format!("{REMOVE} 'exec grep SigBlk /proc/self/status >&2'"));
    assert!(output.contains("SigBlk:\t0000000000000000"), "{output}");
}
