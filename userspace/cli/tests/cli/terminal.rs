//! Passphrases typed at a pseudo-terminal.

use crate::sandbox::Sandbox;
use rustix::pty::{ioctl_tiocgptpeer, openpt, unlockpt, OpenptFlags};
use rustix::termios::{tcgetattr, LocalModes};
use std::fs::File;
use std::io::{Read, Write};

/// Types each answer at the next prompt. Returns whether the command succeeded, and the screen.
fn converse(sandbox: &Sandbox, command: &str, answers: &[&str]) -> (bool, String) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut terminal = File::from(openpt(flags).unwrap());
    unlockpt(&terminal).unwrap();
    let side = || ioctl_tiocgptpeer(&terminal, flags).unwrap();
    let mut child = sandbox
        .command(&format!("timeout 120 setsid --wait {command}"))
        .env_remove("TINKEY_PASSPHRASE_FILE")
        .stdin(side())
        .stdout(side())
        .stderr(side())
        .spawn()
        .unwrap();
    let (mut screen, mut answers, mut byte) = (String::new(), answers.iter(), [0]);
    while terminal.read_exact(&mut byte).is_ok() {
        screen.push(byte[0].into());
        if screen.ends_with("assphrase: ") || screen.ends_with("Recovery code: ") {
            terminal.write_all(answers.next().expect(&screen).as_bytes()).unwrap();
        }
    }
    let modes = tcgetattr(&terminal).unwrap().local_modes;
    assert!(modes.contains(LocalModes::ECHO | LocalModes::ISIG), "the terminal was not restored");
    assert!(answers.next().is_none() && !screen.contains("horse"), "{screen}");
    (child.wait().unwrap().success(), screen)
}

#[test]
fn a_typed_passphrase_is_not_echoed_and_equals_that_of_a_file() {
    // With a controlling terminal, and with one on standard input only.
    for setsid in ["--ctty", ""] {
        let sandbox = Sandbox::new();
        let init = format!("{setsid} tinkey init --kdf-memory 1");
        assert!(converse(&sandbox, &init, &["old horse\n"; 2]).0);
        let answers = ["old horse\n", "correct horse\n", "correct horsf\x7fe\n"];
        assert!(converse(&sandbox, &format!("{setsid} tinkey passwd"), &answers).0);
        sandbox.check("openssl genrsa 1024 | tinkey import www -");
    }
}

#[test]
fn a_typed_recovery_code_replaces_a_forgotten_passphrase() {
    let sandbox = Sandbox::with_slots();
    let code = sandbox.check("tr 'A-F-' 'a-f ' < code");
    let answers = [&code, "new horse\n", "new horse\n"];
    let (succeeded, screen) = converse(&sandbox, "--ctty tinkey passwd --slot paper", &answers);
    assert!(succeeded && !screen.contains(code.trim()), "{screen}");
    sandbox.check("echo new horse | tinkey sign --key www --passphrase-file - pass");
}

/// As ssh does, for the passphrase of its key.
#[test]
fn the_command_of_via_can_ask_at_the_terminal() {
    let via =
        "printf 'Key passphrase: ' >/dev/tty; read word </dev/tty; test \\$word = yes && ./ask";
    let command = format!("--ctty tinkey slot remove paper --slot laptop --via \"{via}\"");
    let (succeeded, screen) = converse(&Sandbox::with_slots(), &command, &["yes\n"]);
    assert!(succeeded, "{screen}");
}

#[test]
fn a_slip_at_the_terminal_changes_nothing() {
    let sandbox = Sandbox::with_key();
    let vault = sandbox.check("cat store/vault");
    let cases: [(&[&str], _); 5] = [
        (&["wrong horse\n"], "wrong passphrase"),
        (&["correct horse\n", "one horse\n", "other horse\n"], "differ"),
        (&["correct horse\n", "\n"], "empty"),
        (&["correct horse\x03"], "cancelled"),
        (&["\x04"], "cancelled"),
    ];
    for (answers, message) in cases {
        let (succeeded, screen) = converse(&sandbox, "--ctty tinkey passwd", answers);
        assert!(!succeeded && screen.contains(message), "{screen}");
        assert_eq!(sandbox.check("cat store/vault"), vault);
    }
}
