//! The recipes of docs/ssh.md, taken from that page and run with Debian's OpenSSH and git. The
//! same boot shows by dumps of RAM that a key from `ssh-add` leaves no plaintext.

use crate::unpacked::UNPACKED;
use openssl::base64::{decode_block, encode_block};
use std::process::Command;
use tinkey_vm::{assert_found, wait_for, Findings, Guest, Output, Scanner, Secrets, Store};

/// Stands in for the user's machine and for the server. The guest's /etc and /run are its own.
const MACHINES: &str = "
    mkdir -p /run/sshd /etc/ssh/sshd_config.d
    rm -f /etc/ssh/sshd_config.d/*
    grep -q ^sshd: /etc/passwd || echo 'sshd:*:61001:65534::/run/sshd:/bin/false' >>/etc/passwd
    echo 'visitor:*:61002:65534::/:/bin/sh' >>/etc/passwd
    cat >/etc/ssh/sshd_config <<END
Include /etc/ssh/sshd_config.d/*.conf
ListenAddress 127.0.0.1:2222
AuthorizedKeysFile /run/authorized_keys
PidFile /run/sshd.pid
END
    cat >/etc/ssh/ssh_config <<END
Host server
HostName 127.0.0.1
Port 2222
User visitor
BatchMode yes
HostKeyAlias server
UserKnownHostsFile /dev/null
StrictHostKeyChecking yes
KexAlgorithms curve25519-sha256
END";

fn recipes() -> [&'static str; 10] {
    let blocks = include_str!("../../../../docs/ssh.md").split("```sh\n").skip(1);
    let blocks: Vec<_> = blocks.map(|block| block.split("```").next().unwrap()).collect();
    blocks.try_into().unwrap()
}

fn sshd() -> String {
    format!("{}/usr/sbin/sshd", *UNPACKED)
}

/// Makes the key file `id_TYPE` in the shared directory, and returns its private numbers and the text
/// that spells them. The numbers follow `public` other fields in the file's private section.
fn key_file(guest: &Guest, kind: &str, public: usize, numbers: &[&str]) -> Secrets {
    let path = guest.share().join(format!("id_{kind}"));
    let mut keygen = Command::new("ssh-keygen");
    assert!(keygen.args(["-qN", "", "-t", kind, "-f"]).arg(&path).status().unwrap().success());
    let text = std::fs::read_to_string(path).unwrap();
    let lines: String = text.lines().filter(|line| !line.starts_with('-')).collect();
    let file = decode_block(&lines).unwrap();
    let string_at = |at: usize| {
        at + 4..at + 4 + u32::from_be_bytes(file[at..at + 4].try_into().unwrap()) as usize
    };
    // The public key is at offset 39. A length and two check numbers follow it.
    let first = string_at(string_at(39).end + 12);
    let fields = std::iter::successors(Some(first), |field| Some(string_at(field.end)));
    let secrets = numbers.iter().zip(fields.skip(public)).map(|(name, field)| {
        // The second half of Ed25519's field is the public key.
        let end = if kind == "ed25519" { field.start + 32 } else { field.end };
        let text = encode_block(&file[field.start.next_multiple_of(3)..end - end % 3]);
        Secrets::of(name, &file[field.start + 1..end])
            + Secrets::of(&format!("{name} as text"), text.as_bytes())
    });
    secrets.sum::<Secrets>().of_key(kind)
}

/// Leaves three added keys in the agent, whose process ID is in /run/agent.pid.
fn added_keys_leave_no_plaintext(guest: &Guest, run: impl Fn(&str) -> Output) {
    let secrets = key_file(guest, "ed25519", 2, &["seed"])
        + key_file(guest, "ecdsa", 3, &["scalar"])
        + key_file(guest, "rsa", 3, &["d", "qinv", "p", "q"]);
    let scanner = Scanner::new(secrets.clone());
    let scan = || scanner.scan(&guest.freeze().dump());

    // The control: the files are in RAM, and the stopped agent has not yet read the requests.
    run("mkdir /run/keys; mv id_* /run/keys; kill -STOP $(cat /run/agent.pid)").ok();
    let adding = ["ed25519", "ecdsa", "rsa"].map(|kind| {
        guest.spawn(&format!("SSH_AUTH_SOCK=/run/tinkey.sock ssh-add /run/keys/id_{kind}"))
    });
    wait_for("the requests", || {
        let waiting =
            run("grep -l ^unix_stream $(pgrep -x ssh-add | sed 's|.*|/proc/&/wchan|') /dev/null");
        (String::from_utf8_lossy(&waiting.stdout).lines().count() == adding.len()).then_some(())
    });
    assert_found(&scan(), secrets.iter().map(|(name, _)| name));

    run("kill -CONT $(cat /run/agent.pid)").ok();
    for job in adding {
        job.wait().ok();
    }
    run("cd /run/keys
        rm id_ed25519 id_ecdsa id_rsa
        for key in *.pub; do ssh-keygen -Y sign -n test -f $key </dev/null; done
        echo 3 >/proc/sys/vm/drop_caches")
    .ok();
    assert_eq!(scan(), Findings::new());
}

#[test]
fn ssh_sshd_and_git_use_the_agent_and_recover_from_a_lock() {
    let [make_key, agent, profile, log_in, commit, add, restrict, certify, make_host_key, host_agent] =
        recipes();
    let sshd = sshd();
    let guest = Guest::options().no_kunit().memory(256).append("init_on_free=1").boot();
    let store = Store::create(&guest, "store");
    store.import("rsa", 2048);
    guest.unlock(&store);
    let dir = store.dir().display();
    let shell = |script: &str| {
        format!("export TINKEY_STORE='{dir}' XDG_RUNTIME_DIR=/run; {profile}{script}")
    };
    let run = |script: &str| guest.run(&shell(script));
    let start = |script: &str, file: &str| {
        let job = guest.spawn(&shell(script));
        let ready =
            format!("for i in $(seq 600); do [ -e {file} ] && exit; sleep .1; done; exit 1");
        assert_eq!(run(&ready).status, 0, "{:?}", job.try_wait());
        job
    };

    for script in [MACHINES, make_key, make_host_key] {
        run(script).ok();
    }
    let agent = start(&format!("echo $$ >/run/agent.pid; exec {agent}"), "/run/tinkey.sock");
    let host_agent = start(host_agent, "/run/tinkey-sshd.sock");
    let sshd = start(&format!("'{sshd}' -D -e"), "/run/sshd.pid");
    assert_eq!(run("stat -c %a /run/tinkey.sock").ok().trim(), "600");

    // The agent is running already, and finds these keys by itself.
    run("tinkey keygen p256 --type p256; tinkey keygen p384 --type p384
        for key in rsa p256 p384; do tinkey pubkey $key --format ssh >~/$key.pub; done
        cat ~/*.pub >/run/authorized_keys
        echo server $(cat /etc/ssh/tinkey_host_key.pub) >/etc/ssh/ssh_known_hosts")
    .ok();
    for key in ["login", "rsa", "p256", "p384"] {
        assert_eq!(run(&log_in.replace("login", key)).ok().trim(), "hello", "{key}");
    }
    run(&log_in.replace("~/login", "/etc/ssh/tinkey_host_key")).fails_with("Permission denied");

    run("git init -q ~/work; cd ~/work; git config user.name A; git config user.email a@localhost")
        .ok();
    let commit = format!("cd ~/work; {commit}");
    let signed = run(&commit);
    assert!(
        signed.stderr.contains("Good \"git\" signature for a@localhost with ED25519"),
        "{signed:?}"
    );

    added_keys_leave_no_plaintext(&guest, run);

    // The server stands in for both hosts of a route.
    run("mkdir -p ~/.ssh; ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_ed25519
        cp ~/.ssh/id_ed25519.pub /run/added.pub; cat /run/added.pub >>/run/authorized_keys")
    .ok();
    let only_added = "-o IdentitiesOnly=yes -i /run/added.pub";
    let two_hops = format!("ssh -A {only_added} server ssh {only_added} server echo hello");
    run(add).ok();
    run("ssh-add -T /run/added.pub; ssh-add -h server ~/.ssh/id_ed25519").ok();
    run("ssh-add -T /run/added.pub").fails_with("agent refused operation");
    run(&two_hops).fails_with("Permission denied");
    run(&restrict.replace("bastion", "server").replace("git@", "visitor@")).ok();
    assert_eq!(run(&two_hops).ok(), "hello");

    run("ssh-keygen -q -s ~/.ssh/id_ed25519 -I login ~/login.pub").ok();
    run(certify).ok();
    run("ssh-add -L | grep -F $(cut -d' ' -f2 ~/login-cert.pub)").ok();

    run("ssh-keygen -qN '' -t ed25519 -C to-be-revoked -f /run/keys/old; ssh-add /run/keys/old")
        .ok();
    run("tinkey import old /run/keys/old; tinkey revoke old").ok();
    assert!(!run("ssh-add -L").ok().contains("to-be-revoked"));
    run("ssh-add /run/keys/old").fails_with("agent refused operation");

    run("tinkey lock").ok();
    run(add).fails_with("agent refused operation");
    run(&commit).fails_with("agent refused operation");
    run(log_in).fails_with("Connection");
    guest.unlock(&store);
    run(&commit).ok();
    assert_eq!(run(log_in).ok().trim(), "hello");

    assert!(sshd.kill().stderr.contains("agent refused operation"));
    for (job, key) in [(agent, "login"), (host_agent, "host")] {
        let log = job.kill().stderr;
        assert!(log.contains(&format!("cannot sign with {key:?}: the device is locked")), "{log}");
    }
    guest.finish();
}
