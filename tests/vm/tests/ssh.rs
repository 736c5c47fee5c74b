//! The recipes of docs/ssh.md, taken from that page and run with Debian's OpenSSH and git.

use std::process::Command;
use tinkey_vm::{checkout, Guest, Store};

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
UserKnownHostsFile /run/known_hosts
StrictHostKeyChecking yes
KexAlgorithms curve25519-sha256
END";

fn recipes() -> [&'static str; 7] {
    let blocks = include_str!("../../../docs/ssh.md").split("```sh\n").skip(1);
    let blocks: Vec<_> = blocks.map(|block| block.split("```").next().unwrap()).collect();
    blocks.try_into().unwrap()
}

fn sshd() -> String {
    let script = "scripts/setup --tests && . scripts/env.sh && printf %s \"$cache\"";
    let setup = Command::new("bash").args(["-c", script]).current_dir(checkout("")).output();
    let setup = setup.unwrap();
    assert!(setup.status.success(), "{}", String::from_utf8_lossy(&setup.stderr));
    String::from_utf8(setup.stdout).unwrap() + "/clients/usr/sbin/sshd"
}

#[test]
fn ssh_sshd_and_git_use_the_agent_and_recover_from_a_lock() {
    let [make_key, agent, profile, log_in, commit, make_host_key, host_agent] = recipes();
    let sshd = sshd();
    let guest = Guest::options().no_kunit().memory(256).boot();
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
    let agent = start(agent, "/run/tinkey.sock");
    let host_agent = start(host_agent, "/run/tinkey-sshd.sock");
    let sshd = start(&format!("'{sshd}' -D -e"), "/run/sshd.pid");
    assert_eq!(run("stat -c %a /run/tinkey.sock").ok().trim(), "600");

    // The agent is running already, and finds these keys by itself.
    run("tinkey keygen p256 --type p256; tinkey keygen p384 --type p384
        for key in rsa p256 p384; do tinkey pubkey $key --format ssh >~/$key.pub; done
        cat ~/*.pub >/run/authorized_keys
        echo server $(cat /etc/ssh/tinkey_host_key.pub) >/run/known_hosts")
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

    run("tinkey lock").ok();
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
