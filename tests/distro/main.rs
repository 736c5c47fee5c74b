//! The package on Debian 13 with its stock kernel, used as the manual says. `make test-distro` runs this.

mod machine;
mod unattended;

use machine::Machine;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Verifier;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use tinkey_vm::{
    assert_found, checkout, recipe, wait_for, Dumps, Findings, Key, Operation, Secrets, Store, Tpm,
};

const MESSAGE: &[u8] = b"a message\n";
const SIGN: &str = "echo a message | tinkey --store /var/lib/tinkey sign --key www";
const QUESTION: &str = "Passphrase for tinkey";
const ASKS: &str = "ls /run/systemd/ask-password/ask.*";

/// What the host knows of the store that the guest made.
struct Known {
    passphrase: String,
    master_key: [u8; 32],
    key: Key,
    secrets: Secrets,
}

fn passed(what: &str) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    println!("{:4} s  {what}", START.elapsed().as_secs());
}

#[test]
fn an_administrator_installs_uses_and_removes_the_package() {
    passed("booting");
    let disk = tempfile::NamedTempFile::new_in(checkout("target/distro")).unwrap();
    let disk = disk.path();
    assert!(Command::new("cp")
        .arg(checkout("target/distro/disk"))
        .arg(disk)
        .status()
        .unwrap()
        .success());
    let mut tpm = Tpm::default();

    let machine = Machine::boot(disk, &mut tpm, "");
    let known = set_up(&machine);
    web_server(&machine);
    users(&machine, &known);
    clients(&machine);
    agents(&machine);
    // There is no GRUB here to read this.
    let grub = ". /etc/default/grub.d/tinkey.cfg; echo $GRUB_CMDLINE_LINUX";
    let command_line = machine.run(grub).ok();
    machine.reboot();

    let machine = Machine::boot(disk, &mut tpm, &command_line);
    unlock_at_boot(&machine, &known);
    dumps(&machine, &known);
    resume(&machine, &known);
    control_with_openssl(&machine, &known);
    machine.reboot();

    let machine = Machine::boot(disk, &mut tpm, "");
    without_init_on_free(&machine, &known);
    let code = unattended::add_tpm(&machine, &known);
    machine.reboot();

    let machine = Machine::boot(disk, &mut tpm, "");
    unattended::by_tpm(&machine, &known);
    unattended::changed_pcr(&machine, &known, &code);
    unattended::by_laptop(&machine, &known);
    unattended::add_unlock_host(&machine, &known);
    machine.reboot();

    let machine = Machine::boot(disk, &mut tpm, &command_line);
    unattended::by_unlock_host(&machine);
    removal(&machine);
    machine.reboot();
}

/// Makes the store and its keys in the guest. The host then opens copies of the files.
fn set_up(machine: &Machine) -> Known {
    assert_eq!(machine.await_boot(), "");
    assert_eq!(machine.state(), "locked");
    assert_eq!(machine.run("stat -c '%a %G' /dev/tinkey").ok(), "660 tinkey");
    passed(&format!(
        "the module is loaded: {}",
        machine.run("uname -r; dkms status").ok().replace('\n', ", ")
    ));
    // The last part of an installation, which the chroot had to leave out.
    machine.run("rmmod tinkey; /usr/lib/tinkey/activate").ok();
    assert_eq!(machine.run("stat -c '%a %G' /dev/tinkey").ok(), "660 tinkey");

    let store = Store::create(&machine.guest, "store");
    let prompts = ["New passphrase:", "Repeat the new passphrase:", "Passphrase:"];
    let answers = prompts.map(|prompt| (prompt, store.passphrase()));
    machine.guest.converse(&recipe("install", "The store"), &answers).ok();
    machine.run(&recipe("web-servers", "Keys")).ok();
    for file in ["vault", "www.key"] {
        fs::write(
            store.dir().join(file),
            machine.run(&format!("cat $TINKEY_STORE/{file}")).bytes(),
        )
        .unwrap();
    }
    passed("init, unlock and keygen");
    let key = store.key("www");
    let secrets = store.secrets() + key.signing_secrets(MESSAGE);
    Known { passphrase: store.passphrase().into(), master_key: store.master_key(), key, secrets }
}

fn web_server(machine: &Machine) {
    machine.run(&recipe("web-servers", "Certificates")).ok();
    machine.run(&(recipe("web-servers", "nginx") + "systemctl restart nginx")).ok();
    machine.run(&recipe("install", "Waiting for the unlock")).ok();
    assert_nginx_serves(machine);
    passed("nginx serves with each key");
}

#[track_caller]
fn assert_nginx_serves(machine: &Machine) {
    for (key, algorithm) in [("www", "rsa_pss_rsae_sha256"), ("www-ec", "ecdsa_secp256r1_sha256")] {
        let fetch = format!(
            "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | openssl s_client -connect 127.0.0.1:443 -quiet \
                -sigalgs {algorithm} -ignore_unexpected_eof -verify_return_error -CAfile /etc/tinkey/{key}.crt"
        );
        assert!(machine.run(&fetch).ok().contains("Server: nginx"));
    }
}

fn users(machine: &Machine, known: &Known) {
    machine.run("useradd -m alice; useradd -m outsider").ok();
    machine.run(&recipe("install", "Other users")).ok();
    assert_alice_signs(machine, known);
    machine.run_as("alice", &SIGN.replace("www", "www-ec")).fails_with("Permission denied");
    machine.run_as("alice", "tinkey lock").fails_with("CAP_SYS_ADMIN");
    machine.run("install -o outsider $TINKEY_STORE/www.key /home/outsider").ok();
    machine.run_as("outsider", &SIGN.replace("/var/lib/tinkey", ".")).fails_with("group");
    passed("a member of the group signs, and an outsider with the key file cannot");
}

#[track_caller]
fn assert_alice_signs(machine: &Machine, known: &Known) {
    let signature = machine.run_as("alice", SIGN).bytes();
    let key = PKey::from_rsa(known.key.rsa.clone()).unwrap();
    let mut verifier = Verifier::new(MessageDigest::sha256(), &key).unwrap();
    assert!(verifier.verify_oneshot(&signature, MESSAGE).unwrap());
}

fn clients(machine: &Machine) {
    assert!(machine.run("p11-kit list-modules").ok().contains("token: tinkey"));
    machine.run("echo a message >message").ok();
    assert!(machine.run(&recipe("pkcs11", "OpenSC")).ok().contains("No errors"));
    machine.run(&recipe("pkcs11", "GnuTLS")).ok();
    for heading in ["OpenSSL through libp11", "OpenSSL through pkcs11-provider"] {
        machine.run(&recipe("pkcs11", heading)).ok();
        let verify = "for key in www www-ec; do
            tinkey pubkey $key | openssl dgst -sha256 -verify /dev/stdin -signature $key.sig message; rm $key.sig
        done";
        machine.run(verify).ok();
    }
    let log_in = recipe("pkcs11", "OpenSSH");
    let trust = "mkdir -p .ssh; ln -s ../tinkey.pub .ssh/authorized_keys; ssh-keyscan localhost >.ssh/known_hosts";
    assert_eq!(machine.run(&format!("{trust}\n{log_in}")).ok(), "logged in");

    assert!(machine.run("man tinkey-keygen").ok().contains("--type"));
    let complete = "bash -c '. /usr/share/bash-completion/completions/tinkey
        COMP_WORDS=(tinkey keyg) COMP_CWORD=1; _tinkey tinkey keyg tinkey; echo $COMPREPLY'";
    assert_eq!(machine.run(complete).ok(), "keygen");
    passed("p11-kit, OpenSC, GnuTLS, libp11, pkcs11-provider, ssh -I, man and completion");
}

/// Alice logs in with her agent, to an sshd that has its host key from the other.
fn agents(machine: &Machine) {
    machine.run(&recipe("ssh", "A host key for sshd")).ok();
    machine.run("systemctl enable --now tinkey-sshd-agent; systemctl restart ssh").ok();
    let prepare = "mkdir .ssh; cp login.pub .ssh/authorized_keys
        echo localhost $(cat /run/host.pub) >.ssh/known_hosts
        systemctl --user enable --now tinkey-agent";
    machine.run("tinkey pubkey host --format ssh >/run/host.pub").ok();
    machine.run("loginctl enable-linger alice; systemctl start user@$(id -u alice)").ok();
    machine
        .run_as("alice", &format!("{}{RUNTIME_DIR}\n{prepare}", recipe("ssh", "Start the agent")))
        .ok();
    assert_alice_logs_in(machine);
    passed("the units of both agents");
}

/// The harness's own session keeps PAM from setting this.
const RUNTIME_DIR: &str = "export XDG_RUNTIME_DIR=/run/user/$(id -u)";

#[track_caller]
fn assert_alice_logs_in(machine: &Machine) {
    let log_in = recipe("ssh", "Log in").replace("server", "-n localhost");
    let script =
        format!("{RUNTIME_DIR}; export SSH_AUTH_SOCK=$XDG_RUNTIME_DIR/tinkey.sock; {log_in}");
    assert_eq!(machine.run_as("alice", &script).ok(), "hello");
}

fn unlock_at_boot(machine: &Machine, known: &Known) {
    machine.answer(QUESTION, "not the passphrase");
    wait_for("another question", || machine.guest.log().contains("Wrong. ").then_some(()));
    assert_eq!(machine.state(), "locked");
    assert_eq!(machine.run("systemctl is-active nginx || true").ok(), "inactive");
    machine.answer("Wrong. ", &known.passphrase);
    assert_eq!(machine.await_boot(), "");
    assert_eq!(machine.state(), "unlocked");
    assert!(!machine.guest.log().contains(&known.passphrase));
    assert_eq!(in_ram(machine, known), Findings::new());
    passed("rebooted: a wrong passphrase is asked again, nginx waits, and the right one is not left in RAM");
    assert_alice_signs(machine, known);
    assert_nginx_serves(machine);
    assert_alice_logs_in(machine);
    passed("the same keys sign, serve and log in");
}

fn in_ram(machine: &Machine, known: &Known) -> Findings {
    let mut dumps = Dumps::default();
    dumps.take(&machine.guest.freeze());
    dumps.find(known.secrets.clone())
}

fn dumps(machine: &Machine, known: &Known) {
    let (guest, mut dumps, mut secrets) = (&machine.guest, Dumps::default(), known.secrets.clone());
    let slice = guest.slice();
    let signer = guest.spawn(&format!("while :; do {SIGN} >/dev/null; done"));
    let mut unsealed = Vec::new();
    for _ in 0..12 {
        let frozen = guest.freeze_when(|cpu| cpu.is_at_work_in(&slice));
        let cpu = frozen.cpu_in(&slice).unwrap();
        let operation = Operation::read(&frozen, cpu, &known.master_key);
        dumps.take(&frozen);
        unsealed.extend(operation.unsealed());
        secrets = secrets + operation.secrets;
    }
    assert_eq!(signer.kill().status, 128 + libc::SIGKILL);
    assert_eq!(dumps.find(secrets), Findings::new());
    // Control: the primes were in that RAM, and only sealing hid them.
    assert_found(&tinkey_vm::Scanner::new(known.key.secrets()).scan(&unsealed), ["p", "q"]);
    passed(&format!("{} dumps in mid-signature hold no secret", dumps.count()));
}

fn resume(machine: &Machine, known: &Known) {
    let guest = &machine.guest;
    machine.sleep(ASKS);
    assert_eq!(machine.state(), "locked");

    // The agent wants a controlling terminal as its standard input.
    let agent = "script -qec systemd-tty-ask-password-agent /dev/null </dev/tty >/dev/tty";
    guest.converse(agent, &[(QUESTION, &known.passphrase)]).ok();
    machine.run("while systemctl -q is-active tinkey-resume; do sleep 0.5; done").ok();
    assert_alice_signs(machine, known);
    assert_nginx_serves(machine);
    // The terminal is still open, and has kept what the agent read: the limit that the manual names.
    assert!(in_ram(machine, known).keys().all(|name| name == "passphrase"));
    passed("suspend locks, and the resume unit unlocks");
}

fn control_with_openssl(machine: &Machine, known: &Known) {
    let pem = String::from_utf8(known.key.rsa.private_key_to_pem().unwrap()).unwrap();
    let signer = machine
        .guest
        .spawn(&format!("echo '{pem}' >/run/pem; openssl-signer /run/pem message /run/sig"));
    machine.run("until [ -e /run/sig ]; do sleep 0.5; done").ok();
    assert_found(&in_ram(machine, known), ["p", "q", "d", "dp", "dq", "qinv"]);
    signer.kill();
    passed("control: OpenSSL with the same key is caught");
}

fn without_init_on_free(machine: &Machine, known: &Known) {
    assert_eq!(machine.await_boot(), "tinkey-unlock.service");
    machine.run("journalctl -b -u tinkey-unlock | grep 'Boot with init_on_free=1'").ok();
    assert_eq!(machine.state(), "locked");
    let by_hand = "tinkey --store /var/lib/tinkey unlock";
    machine.guest.converse(by_hand, &[("Passphrase:", &known.passphrase)]).ok();
    assert_nginx_serves(machine);
    assert_eq!(in_ram(machine, known), Findings::new());
    passed("without init_on_free the unit refuses, and `tinkey unlock` leaves nothing");

    let ask = "systemd-ask-password Passphrase: </dev/tty | tinkey --store /var/lib/tinkey --passphrase-file - unlock";
    machine.guest.converse(ask, &[("Passphrase:", &known.passphrase)]).ok();
    assert_found(&in_ram(machine, known), ["passphrase"]);
    passed("control: systemd's prompt does leave the passphrase there");
}

fn removal(machine: &Machine) {
    let store =
        "ls -lA --full-time /var/lib/tinkey; find /var/lib/tinkey -type f | sort | xargs sha256sum; getent group tinkey";
    let before = machine.run(store).ok();
    machine.run("systemctl stop nginx user@$(id -u alice)").ok();
    machine.run(&recipe("install", "Removal")).ok();
    assert_eq!(machine.run(store).ok(), before);
    let left = "find /dev /etc /usr /var/cache /var/lib/dkms -name '*tinkey*' ! -path '*/man/cat1/*' | sort";
    let expected = [
        "/etc/nginx/conf.d/tinkey.conf",
        "/etc/nginx/modules-enabled/tinkey.conf",
        "/etc/ssh/tinkey_host_key.pub",
        "/etc/systemd/system/nginx.service.d/tinkey.conf",
        "/etc/tinkey",
        "/usr/local/bin/tinkey-guest",
    ];
    assert_eq!(machine.run(left).ok().lines().collect::<Vec<_>>(), expected);
    passed("a purge leaves the store, and only the files that the administrator wrote");
}
