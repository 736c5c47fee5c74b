//! The recipes of docs/unattended.md, and the units that unlock with nobody typing.

use crate::machine::Machine;
use crate::{assert_alice_logs_in, assert_nginx_serves, in_ram, passed, Known, ASKS, QUESTION};
use tinkey_vm::{recipe, wait_for, Findings, Output};

const RESUME_ENDED: &str = "! systemctl -q is-active tinkey-resume";
/// Plain `systemctl` would put the waiting question to the terminal, which a script may not read.
const START_SSHD: &str = "systemctl --no-ask-password start ssh";

/// Runs a recipe that asks for the passphrase so many times.
#[track_caller]
fn follow(machine: &Machine, known: &Known, heading: &str, questions: usize) -> Output {
    let answers = vec![("Passphrase:", known.passphrase.as_str()); questions];
    machine.converse(&recipe("unattended", heading), &answers)
}

/// A command that succeeds once the resume unit has logged `text` in this boot.
fn resume_said(text: &str) -> String {
    format!("journalctl -b -u tinkey-resume | grep '{text}'")
}

/// Returns the recovery code.
pub fn add_tpm(machine: &Machine, known: &Known) -> String {
    // At its usual cost, each of the many questions to come would keep the emulator busy for long.
    let prompts = ["Current passphrase:", "New passphrase:", "Repeat the new passphrase:"];
    let answers = prompts.map(|prompt| (prompt, known.passphrase.as_str()));
    machine.converse("tinkey passwd --kdf-memory 1", &answers).ok();

    let code = follow(machine, known, "Keep a recovery code", 1).ok();
    follow(machine, known, "One server with a TPM", 1).ok();
    assert_eq!(machine.state(), "unlocked");
    passed("a recovery code and a TPM slot");
    code
}

/// This boot lacks `init_on_free=1`, so whatever passed through RAM is still there.
pub fn by_tpm(machine: &Machine, known: &Known) {
    assert_eq!(machine.await_boot(), "");
    assert_nginx_serves(machine);
    assert_alice_logs_in(machine);
    assert_eq!(in_ram(machine, known), Findings::new());
    passed("rebooted: the TPM unlocks, nginx serves, and RAM holds no secret");

    machine.sleep(&format!("{} && {RESUME_ENDED}", resume_said("The slot \"tpm\" opened")));
    assert_nginx_serves(machine);
    assert_eq!(in_ram(machine, known), Findings::new());
    assert!(!machine.guest.log().contains(QUESTION));
    passed("suspended: the same");
}

pub fn changed_pcr(machine: &Machine, known: &Known, code: &str) {
    // TPM2_PCR_Extend of PCR 7. The TPM's tools would bring the libraries that the package must bring.
    let extend =
        format!("80020000004100000182000000070000000940000009000000000000000001000B{:064}", 1);
    machine
        .run(&format!(
            "exec 3<>/dev/tpmrm0; echo {extend} | basenc -d --base16 >&3; head -c 10 <&3"
        ))
        .ok();
    machine.sleep("systemctl -q is-failed tinkey-resume");
    machine.run(&resume_said("the PCRs (7) have changed")).ok();
    assert_eq!(machine.state(), "locked");
    machine.converse("tinkey unlock --slot paper", &[("Recovery code:", code)]).ok();
    assert_nginx_serves(machine);

    machine.run("tinkey lock").ok();
    follow(machine, known, "After an update", 2).ok();
    assert_eq!(machine.state(), "unlocked");

    machine.run("tinkey lock").ok();
    let pins = ["New PIN:", "Repeat the new PIN:", "PIN:"].map(|prompt| (prompt, "246810"));
    let answers = [&[("Passphrase:", known.passphrase.as_str())], &pins[..]].concat();
    machine.converse(&recipe("unattended", "A PIN"), &answers).ok();
    assert_eq!(machine.state(), "unlocked");
    passed(
        "a changed PCR leaves the device locked; the code, a new slot and one with a PIN unlock it",
    );
}

pub fn by_laptop(machine: &Machine, known: &Known) {
    let sshd = "rm /etc/ssh/sshd_config.d/tinkey.conf; systemctl restart ssh
        echo 127.0.0.1 server unlock.example.org >>/etc/hosts
        ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; rm .ssh/authorized_keys
        cp .ssh/id_ed25519.pub .ssh/authorized_keys; ssh-keyscan -t ed25519 server >.ssh/known_hosts";
    machine.run(sshd).ok();
    follow(machine, known, "The laptop's key", 0).ok();
    let add = "tinkey slot add laptop --holder laptop.pem; tinkey lock";
    machine.converse(add, &[("Passphrase:", &known.passphrase)]).ok();
    follow(machine, known, "Answering from the laptop", 0).ok();
    assert_nginx_serves(machine);
    passed("OpenSSL answers a challenge over ssh");
}

/// The machine is its own unlock host.
pub fn add_unlock_host(machine: &Machine, known: &Known) {
    follow(machine, known, "The server's ssh key", 0).ok();
    follow(machine, known, "The unlock host", 0).ok();
    machine.run("cp /etc/tinkey/web1-ssh.pub .").ok();
    follow(machine, known, "The server's key on the unlock host", 0).ok();
    follow(machine, known, "The server's slot", 1).ok();

    let ask = "/etc/tinkey/holders/fleet <laptop.pem";
    machine.run(ask).fails_with("Permission denied (publickey");
    machine.run("sed -i s/192.0.2.1/127.0.0.1/ ~unlock/.ssh/authorized_keys").ok();
    let expected = "openssl pkeyutl -derive -inkey laptop.key -peerkey web1-holder.pem";
    assert_eq!(machine.run(ask).bytes(), machine.run(expected).bytes());
    passed("the unlock host answers, and only to the server's address");

    // At the next boot this module is locked, so the unprotected engine stands in for the host's.
    // And PAM would hold every login back until the boot has ended, which waits for this very login.
    let stand_in = format!(
        "cp -r $TINKEY_STORE ~unlock/store; echo {} >~unlock/secret; chown -R unlock ~unlock
        sed -i 's|--store [^ ]*|--store store --passphrase-file secret --unprotected|' ~unlock/.ssh/authorized_keys
        echo UsePAM no >/etc/ssh/sshd_config.d/stand-in.conf; usermod -p '*' unlock
        systemctl disable ssh",
        known.passphrase
    );
    machine.run(&stand_in).ok();
}

/// The reboot has undone the change of the PCR, so the TPM's new slot no longer opens.
pub fn by_unlock_host(machine: &Machine) {
    wait_for("the question", || machine.guest.log().contains(QUESTION).then_some(()));
    assert_eq!(machine.state(), "locked");
    assert_eq!(machine.run("systemctl is-active nginx || true").ok(), "inactive");
    // This file keeps users from logging in during a boot, which here is the unlock host's too.
    machine.run(&format!("rm -f /run/nologin; {START_SSHD}")).ok();
    // On a slow host the question may expire first. The unit is then started again all the same.
    machine.run("until systemctl -q is-active tinkey-unlock; do sleep 1; done").ok();
    assert_eq!(machine.await_boot(), "");
    assert_nginx_serves(machine);
    machine.run(ASKS).fails_with("No such file");
    passed("rebooted: the unlock host comes up late, the question is withdrawn, and nginx serves");

    machine.run("systemctl stop ssh").ok();
    machine.sleep(ASKS);
    assert_eq!(machine.state(), "locked");
    machine.run(&format!("{START_SSHD}; until {RESUME_ENDED}; do sleep 1; done")).ok();
    assert_nginx_serves(machine);
    machine.run(ASKS).fails_with("No such file");
    assert_eq!(machine.await_boot(), "");
    passed("suspended: the same");
}
