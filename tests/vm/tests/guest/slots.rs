//! The blinded unlock: its holders, its refusals, and what it and healing leave in RAM.

use openssl::pkey::{PKey, Private};
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, thread};
use tinkey_core::curve::Curve;
use tinkey_oracle::curve::generate;
use tinkey_oracle::slot::lift;
use tinkey_vm::curves::shared_secret;
use tinkey_vm::{assert_found, wait_for, Dumps, Exchange, Guest, Secrets, Store, Tpm};

/// Adds the slot `laptop` on the host, so that the guest never sees the master key.
fn enrol(guest: &Guest, store: &Store) -> PKey<Private> {
    let holder = generate(Curve::P256);
    guest.write("laptop.pub", holder.public_key_to_pem().unwrap());
    let public = guest.share().join("laptop.pub");
    store.on_host(|tinkey| tinkey.args(["slot", "add", "laptop", "--holder"]).arg(public));
    holder
}

fn answer(holder: &PKey<Private>, challenge: &[u8]) -> Vec<u8> {
    shared_secret(holder, &PKey::public_key_from_pem(challenge).unwrap())
}

/// How many CPUs hold a key that requests can use.
fn cpus_with_key(guest: &Guest) -> Value {
    let status: Value = serde_json::from_slice(&guest.run("tinkey status --json").bytes()).unwrap();
    status["cpus_with_key"].clone()
}

#[test]
fn only_the_right_answer_in_time_unlocks_and_only_once() {
    let guest = Guest::options().no_kunit().smp(3).boot();
    let (store, other) = (Store::create(&guest, "store"), Store::create(&guest, "other"));
    let key = store.import("key", 1024);
    store.import("ended", 1024);
    store.on_host(|tinkey| tinkey.args(["revoke", "ended"]));
    let (holder, stranger) = (enrol(&guest, &store), enrol(&guest, &other));

    let unlock = format!("{store} unlock --slot laptop");
    let challenge = |options| guest.run(&format!("{unlock} --challenge - {options}")).bytes();
    let give = |bytes: &[u8]| {
        guest.write("answer", bytes);
        guest.run(&format!("{unlock} --answer answer"))
    };
    let signs = || {
        let signature = guest.run(&format!("printf hello | {store} sign --key key")).bytes();
        assert_eq!((signature, cpus_with_key(&guest)), (key.sign(b"hello"), 3.into()));
    };
    let words = || Vec::from_iter(guest.freeze().cpus.iter().map(|cpu| cpu.debug_registers()));
    let off_curve = (1..).map(|byte| [byte; 32]).find(|x| lift(x).is_none()).unwrap();

    // Each refusal leaves the CPUs as they were: first empty, and then with the key.
    for _ in ["locked", "unlocked"] {
        let before = words();
        let first = challenge("");
        give(&off_curve).fails_with("not the x of a point");
        give(&answer(&stranger, &first)).fails_with("does not open the slot");
        give(&answer(&holder, &first)).fails_with("no challenge");
        assert_ne!(challenge(""), first);
        give(&answer(&holder, &first)).fails_with("does not open the slot");
        assert_eq!(words(), before);

        let late = answer(&holder, &challenge("--expires 1"));
        guest.run("sleep 2").ok();
        wait_for("the timer", || (words() == before).then_some(()));
        give(&late).fails_with("has expired");

        let right = answer(&holder, &challenge(""));
        give(&right).ok();
        give(&right).fails_with("no challenge");
        signs();
    }
    guest.run(&format!("{store} sign --key ended")).fails_with("revoked");
    guest.run(&format!("{other} unlock --slot laptop --challenge -")).fails_with("another vault");
    let member = "setpriv --reuid 1001 --regid 1001 --groups tinkey";
    guest.run("cp -r store /tmp; chown -R 1001 /tmp/store").ok();
    let as_member =
        format!("{member} tinkey --store /tmp/store unlock --slot laptop --challenge -");
    guest.run(&as_member).fails_with("CAP_SYS_ADMIN");
    signs();

    // A lock ends a challenge. A temporary master key is of no use to a request.
    guest.run("tinkey lock").ok();
    let right = answer(&holder, &challenge(""));
    guest.run(&format!("{store} sign --key key")).fails_with("locked");
    guest.run("tinkey lock").ok();
    give(&right).fails_with("no challenge");

    // OpenSSL's command as the holder, and then a machine with one CPU.
    guest.write("laptop.pem", holder.private_key_to_pem_pkcs8().unwrap());
    let via =
        format!("{unlock} --via 'openssl pkeyutl -derive -inkey laptop.pem -peerkey /dev/stdin'");
    guest.run(&via).ok();
    signs();
    guest
        .run("tinkey lock; for cpu in 1 2; do echo 0 >/sys/devices/system/cpu/cpu$cpu/online; done")
        .ok();
    guest.run(&via).ok();
    assert_eq!(cpus_with_key(&guest), 1);
    guest.finish();
}

/// Dumps taken in slices, and the secrets of the exchanges that they caught.
struct Watch<'a> {
    guest: &'a Guest,
    master_key: [u8; 32],
    dumps: Dumps,
    secrets: Secrets,
}

impl Watch<'_> {
    /// Repeats `script` until there are enough dumps, and the secrets of one have opened a slot.
    fn during(&mut self, script: &str) {
        let (guest, slice) = (self.guest, self.guest.slice());
        guest.run("touch /tmp/go").ok();
        let job = guest.spawn(&format!("while [ -e /tmp/go ]; do {script}; done"));
        let (enough, mut has_opened) =
            (self.dumps.count() + if crate::soak() { 100 } else { 10 }, false);
        wait_for("dumps of whole exchanges", || {
            assert!(job.try_wait().is_none(), "{script}");
            let frozen = guest.freeze();
            frozen.cpu_in(&slice)?;
            let dump = frozen.dump();
            let exchange = Exchange::read(&frozen, &dump, &self.master_key);
            has_opened |= exchange.has_opened;
            self.secrets = std::mem::take(&mut self.secrets) + exchange.secrets;
            self.dumps.add(dump);
            (has_opened && self.dumps.count() >= enough).then_some(())
        });
        guest.run("rm /tmp/go").ok();
        job.wait().ok();
        self.dumps.take(&guest.freeze());
    }
}

#[test]
fn unlocking_through_a_holder_or_a_tpm_and_healing_leave_nothing_in_ram() {
    let mut tpm = Tpm::default();
    let guest = tpm.attach(Guest::options().no_kunit()).boot();
    let store = Store::create(&guest, "store");
    let (master_key, secrets) = (store.master_key(), store.secrets());
    let holder = enrol(&guest, &store);
    let passphrase = [("Passphrase:", store.passphrase())];
    guest.converse(&format!("{store} slot add boot --tpm"), &passphrase).ok();
    let mut watch = Watch { guest: &guest, master_key, dumps: Dumps::default(), secrets };

    // The holder's key stays on the host.
    let ask = "cat >new; mv new challenge; until [ -e answer ]; do sleep 0.05; done; cat answer; rm answer";
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let path = |name| guest.share().join(name);
            wait_for("the last challenge", || {
                if let Ok(challenge) = fs::read(path("challenge")) {
                    fs::remove_file(path("challenge")).unwrap();
                    fs::write(path("reply"), answer(&holder, &challenge)).unwrap();
                    fs::rename(path("reply"), path("answer")).unwrap();
                }
                is_done.load(Relaxed).then_some(())
            });
        });
        watch.during(&format!("tinkey lock; {store} unlock --slot laptop --via '{ask}'"));
        is_done.store(true, Relaxed);
    });
    watch.during(&format!("tinkey lock; {store} unlock --slot boot"));
    let online = "/sys/devices/system/cpu/cpu1/online";
    watch.during(&format!("echo 0 >{online}; echo 1 >{online}; sleep 0.5"));
    wait_for("the CPU to heal", || (cpus_with_key(&guest) == 2).then_some(()));

    let Watch { dumps, secrets, .. } = watch;
    let findings = dumps.find(secrets.clone());
    assert!(findings.is_empty(), "secrets at these physical addresses: {findings:x?}");
    println!("none of {} secrets in {} dumps", secrets.iter().count(), dumps.count());

    // Control: an unlock with the passphrase, which strace holds up as it calls the module.
    let hold = "strace -o /dev/null -P /dev/tinkey -e inject=ioctl:delay_enter=600s";
    let file = store.passphrase_file();
    guest.write("passphrase", fs::read(file).unwrap());
    let job = guest.spawn(&format!("{hold} {store} --passphrase-file passphrase unlock"));
    let scanner = tinkey_vm::Scanner::new(secrets);
    let findings = wait_for("the master key", || {
        assert!(job.try_wait().is_none());
        guest.run("sleep 0.5").ok();
        Some(scanner.scan(&guest.freeze().dump())).filter(|found| found.contains_key("master key"))
    });
    assert_found(&findings, ["master key", "passphrase"]);
    job.kill();
    guest.finish();
}
