//! What auditd, the tracepoint and Prometheus get to see.

use super::rig::{point, Rig, USER};
use std::io::Write;
use std::process::{Command, Stdio};
use tinkey_abi::backend::REGISTER;
use tinkey_abi::errno::EBADRQC;
use tinkey_abi::operation::{DERIVE, ECDSA_SIGN};
use tinkey_vm::{checkout, wait_for};

const FLOOD: u32 = 5000;
const FLOODER: &str = "setpriv --reuid 1002 --regid 1002 --groups tinkey";

/// Where `scripts/setup` has unpacked auditd and promtool.
fn monitors() -> String {
    let script = r#". scripts/env.sh; printf %s "$cache/monitors""#;
    let output =
        Command::new("bash").args(["-ec", script]).current_dir(checkout("")).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn count(lines: &str, words: &[&str]) -> usize {
    lines
        .lines()
        .filter(|line| words.iter().all(|word| line.split(' ').any(|own| own == *word)))
        .count()
}

pub fn records(rig: &Rig) {
    let tools = format!("export LD_LIBRARY_PATH='{0}/usr/lib/x86_64-linux-gnu:{0}/lib/x86_64-linux-gnu' PATH=\"$PATH:{0}/sbin:{0}/usr/sbin\"", monitors());
    assert_eq!(rig.json("status")["auditing"], false, "control");
    // The reload gives every user a full ration of records.
    rig.guest.run("busybox rmmod tinkey; load-module copker=1
        mount -t tracefs none /sys/kernel/tracing; echo 1 >/sys/kernel/tracing/events/tinkey/enable
        mkdir -p /etc/audit /tmp/audit
        printf 'log_file = /tmp/audit/log\nlog_format = RAW\nflush = NONE\nspace_left = 2\nadmin_space_left = 1\n' >/etc/audit/auditd.conf").ok();
    let auditd = rig.guest.spawn(&format!("{tools}; exec auditd -n"));
    wait_for("auditd", || {
        assert!(auditd.try_wait().map(|output| panic!("auditd ended: {output:?}")).is_none());
        (rig.json("status")["auditing"] == true).then_some(())
    });

    rig.guest.run("openssl genpkey -algorithm ed25519 -out ed.pem").ok();
    for command in [
        "unlock",
        "keygen watched --audit --allow sign",
        "keygen quiet",
        "import brought ed.pem",
        "restrict brought --audit",
    ] {
        rig.tinkey(command).ok();
    }
    let [watched, quiet, brought] = ["watched", "quiet", "brought"].map(|name| {
        format!("fp={}", rig.json(&format!("show {name}"))["fingerprint"].as_str().unwrap())
    });
    let key = rig.store.wrapped("watched");
    assert_eq!(rig.repeat(FLOODER, [DERIVE, REGISTER, FLOOD], &key, point(&key)), Err(EBADRQC));
    // The flood hides neither its author's successes nor another user's refusals.
    rig.repeat(FLOODER, [ECDSA_SIGN, REGISTER, 100], &key, &[0xab; 32]).unwrap();
    rig.call(USER, DERIVE, &key, point(&key)).unwrap_err();
    rig.call(USER, ECDSA_SIGN, &rig.store.wrapped("quiet"), &[1]).unwrap();
    rig.guest.run(&format!("{USER} tinkey lock")).fails_with("as root");
    for command in ["revoke brought", "rekey", "lock"] {
        rig.tinkey(command).ok();
    }

    let log = wait_for("the last record", || {
        let found = rig
            .guest
            .run(&format!(
                "{tools}; ausearch --input /tmp/audit/log --message KERNEL_OTHER --raw || true"
            ))
            .ok();
        (count(&found, &["op=lock", "res=1"]) > 0).then_some(found)
    });
    let trace = rig.guest.run("cat /sys/kernel/tracing/trace").ok();
    let expected: [(&[&str], usize); 12] = [
        (&["op=unlock", "euid=0", "errno=0"], 3),
        (&["op=generate", &watched, "euid=0", "errno=0"], 1),
        (&["op=import", &brought, "errno=0"], 1),
        (&["op=restrict", &brought, "errno=0"], 1),
        (&["op=sign", &watched, "euid=1002", "errno=0"], 100),
        (&["op=sign"], 100),
        (&["op=derive", &watched, "euid=1001", "reason=use"], 1),
        (&["op=lock", "euid=1001", "reason=privilege"], 1),
        (&["op=revoke", &brought, "errno=0"], 1),
        (&["op=rewrap", &watched, "errno=0"], 1),
        (&["op=rewrap", &quiet, "errno=0"], 1),
        (&["op=lock", "euid=0", "errno=0"], 1),
    ];
    for (words, expected) in expected {
        assert_eq!([count(&log, words), count(&trace, words)], [expected; 2], "{words:?}\n{log}");
    }
    assert!(!log.to_lowercase().contains("abababab"), "a record holds an input");

    let flood = ["op=derive", "euid=1002"];
    let suppressed = log
        .split(" suppressed=")
        .skip(1)
        .map(|rest| rest.split_once(' ').unwrap().0.parse::<usize>().unwrap());
    let recorded = count(&log, &flood);
    assert!((32..200).contains(&recorded), "{recorded}");
    assert_eq!([recorded + suppressed.sum::<usize>(), count(&trace, &flood)], [FLOOD as usize; 2]);
    auditd.kill();
}

fn promtool_accepts(metrics: &str) -> bool {
    let mut promtool = Command::new(format!("{}/usr/bin/promtool", monitors()));
    let mut promtool = promtool
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    promtool.wait_with_output().unwrap().status.success()
}

/// It goes on from [`records`], which has left the device locked.
pub fn monitoring(rig: &Rig) {
    let metrics = || {
        let text = String::from_utf8(rig.tinkey("status --prometheus").bytes()).unwrap();
        assert!(
            promtool_accepts(&text) && !promtool_accepts(&text.replace("_total", "")),
            "{text}"
        );
        move |name: &str| -> u32 {
            let value = text.lines().find_map(|line| line.strip_prefix(&format!("tinkey_{name} ")));
            value.unwrap_or_else(|| panic!("no {name} in\n{text}")).parse().unwrap()
        }
    };
    let check = |store: &str| rig.guest.run(&format!("{store} status --check >/dev/null"));
    let before = metrics();
    let state = ["device_state{state=\"locked\"}", "store_usable", "cpus_with_key"];
    assert_eq!(state.map(&before), [1, 0, 0]);
    assert_eq!(
        ["use", "privilege", "user"]
            .map(|rule| before(&format!("refusals_total{{rule=\"{rule}\"}}"))),
        [FLOOD + 1, 1, 0]
    );
    check(&rig.store.to_string()).fails_with("the device is locked");

    rig.tinkey("unlock").ok();
    check(&rig.store.to_string()).ok();
    check("tinkey --store v1").fails_with("another vault");
    check(&format!("{} --backend tsx", rig.store)).fails_with("lacks RTM");
    // A monitor that may read one key and no vault.
    rig.guest.run("rm -r /tmp/own; cp -r store /tmp/own; chmod 755 /tmp/own").ok();
    check(&format!("{USER} tinkey --store /tmp/own")).fails_with("no key that this user can read");
    rig.guest.run("chmod 644 /tmp/own/quiet.key").ok();
    check(&format!("{USER} tinkey --store /tmp/own")).ok();

    let key = rig.store.wrapped("quiet");
    rig.call(USER, ECDSA_SIGN, &key, &[1]).unwrap();
    rig.call(USER, ECDSA_SIGN, &key, &[]).unwrap_err();
    let after = metrics();
    assert_eq!(state.map(&after), [0, 1, 1]);
    assert_eq!(["requests_total", "errors_total"].map(|name| after(name) - before(name)), [2, 1]);
}
