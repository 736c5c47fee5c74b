//! Other users and containers can use the device, but can harm neither it nor each other.

use crate::rig::{errno, Rig};
use libc::{EBADMSG, ENOMEM, EPERM};
use tinkey_abi::MAX_MESSAGE;
use tinkey_vm::{wait_for, Guest, Job, Store};

fn boot(mib: u32) -> Rig {
    let rig = Rig::boot(Guest::options().memory(mib));
    rig.guest.allow_user_namespaces();
    rig.unlock();
    rig
}

/// A process in which some threads each sign a long message.
struct Signer<'a> {
    rig: &'a Rig,
    job: Job<'a>,
    id: String,
}

impl<'a> Signer<'a> {
    fn start(rig: &'a Rig, prefix: &str, bytes: usize, threads: usize) -> Self {
        let command = format!("{prefix} ./probe sign-long={bytes}x{threads}");
        rig.run("rm -f /tmp/id");
        let job = rig.guest.spawn(&format!("echo $$ >/tmp/id; exec nice {command}"));
        let id = rig.run("until [ -s /tmp/id ]; do sleep 0.02; done; cat /tmp/id");
        Self { rig, job, id }
    }

    /// Starts one of which at least so many threads come to sleep in the module's budget. A short message
    /// can slip in just as a long one ends, and is then sent again.
    fn waiting(rig: &'a Rig, prefix: &str, bytes: usize, threads: usize, waiters: usize) -> Self {
        let mut signer = Self::start(rig, prefix, bytes, threads);
        wait_for("threads to wait", || {
            if let Some(output) = signer.job.try_wait() {
                assert_eq!(output.ok(), "ok");
                signer = Self::start(rig, prefix, bytes, threads);
            }
            let script =
                format!("cat /proc/{}/task/*/wchan | grep -o tinkey_wait | wc -l", signer.id);
            (rig.run(&script).parse::<usize>().unwrap() >= waiters).then_some(())
        });
        signer
    }

    /// How many of the longest messages its resident memory amounts to.
    fn resident_messages(&self) -> usize {
        let script = format!("awk '/RssAnon/ {{ print $2 }}' /proc/{}/status", self.id);
        self.rig.run(&script).parse::<usize>().unwrap() * 1024 / MAX_MESSAGE
    }

    fn await_memory(&self) {
        wait_for("the memory", || (self.resident_messages() > 0).then_some(()));
    }
}

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn long_messages_wait_for_their_users_budget_and_the_modules() {
    let rig = boot(512);
    let member = |user| Rig::as_user(user, true);

    let flood = Signer::waiting(&rig, &member(1001), MAX_MESSAGE, 16, 12);
    flood.await_memory();
    assert_eq!(flood.resident_messages(), 1);
    // A user namespace gives no second budget.
    let same_user = Signer::waiting(&rig, &format!("{} unshare -r", member(1001)), 8192, 1, 1);
    assert_eq!(rig.run(&format!("{} ./probe sign", member(1001))), "ok");
    assert_eq!(rig.run(&format!("{} ./probe sign-long=8192x8", member(1002))), "ok");

    // Two users use up the module's budget in a guest of this size. Short requests go on.
    let second = Signer::start(&rig, &member(1002), MAX_MESSAGE, 16);
    second.await_memory();
    let third = Signer::waiting(&rig, &member(1003), 8192, 1, 1);
    assert_eq!(rig.run(&format!("{} ./probe sign", member(1003))), "ok");

    drop([flood, second].map(|signer| signer.job.kill()));
    assert_eq!([same_user, third].map(|signer| signer.job.wait().ok()), ["ok"; 2]);
    assert_eq!(rig.run("grep oom_kill /proc/vmstat"), "oom_kill 0");
    rig.guest.finish();
}

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn a_container_signs_but_cannot_administer_and_its_limit_ends_only_its_request() {
    let rig = boot(256);
    rig.run(
        "mkdir /tmp/groups /tmp/dev; mount -t cgroup2 none /tmp/groups; cd /tmp/groups
        echo +memory >cgroup.subtree_control; mkdir small; echo 24M >small/memory.max",
    );
    // It has namespaces of its own, and of all devices only tinkey's.
    let contained = |command: &str| {
        let setup = "mount -t tmpfs none /tmp/dev; : >/tmp/dev/tinkey
            mount --bind /dev/tinkey /tmp/dev/tinkey; mount --rbind /tmp/dev /dev";
        let unshare = "unshare --map-root-user --mount --pid --fork";
        let user = Rig::as_user(1001, true);
        rig.guest.run(&format!(
            "echo $$ >/tmp/groups/small/cgroup.procs; {user} {unshare} sh -ec '{setup}; {command}'"
        ))
    };
    assert_eq!(contained("id -u; ls /dev").ok(), "0\ntinkey");
    let denied = errno(EPERM);
    let lines = contained("./probe lock unlock rewrap sign").ok();
    assert_eq!(Vec::from_iter(lines.lines()), [&denied, &denied, &denied, "ok"]);
    assert_eq!(rig.probe("rewrap unlock"), ["ok"; 2], "control");

    // The error for the damaged key shows that it was checked before any memory was taken.
    let bystander = rig.guest.spawn("echo $$ >/tmp/groups/small/cgroup.procs; exec sleep 1000");
    // While it starts it needs memory, and would have the caller killed for that.
    rig.run("until grep -qs nanosleep /proc/$(head -n 1 /tmp/groups/small/cgroup.procs)/wchan; do sleep 0.05; done");
    let long = |action| format!("{action}={MAX_MESSAGE}x1");
    let actions =
        [long("sign-long"), long("sign-long-with-a-damaged-key"), "sign-long=8192x1".into()];
    let lines = contained(&format!("./probe {}", actions.join(" "))).ok();
    assert_eq!(Vec::from_iter(lines.lines()), [&errno(ENOMEM), &errno(EBADMSG), "ok"]);
    assert!(bystander.try_wait().is_none());
    assert_eq!(rig.run("grep oom_kill /proc/vmstat"), "oom_kill 0");
    bystander.kill();

    let store = Store::create(&rig.guest, "store");
    let key = store.import("key", 1024);
    rig.guest.unlock(&store);
    rig.run("mkdir /tmp/keys; cp store/key.key /tmp/keys; chown -R 1001 /tmp/keys");
    assert_eq!(contained("tinkey --store /tmp/keys sign --key key").bytes(), key.sign(b""));
    rig.guest.finish();
}
