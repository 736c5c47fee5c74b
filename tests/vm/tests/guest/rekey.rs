//! `tinkey rekey` with the device, and stores that move between machines.

use std::process::Command;
use std::{fs, thread};
use tinkey_abi::errno::{EACCES, ENOKEY};
use tinkey_vm::{
    assert_found, checkout, wait_for, Dumps, Guest, Operation, Scanner, Secrets, Store,
};

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn rekey_and_move() {
    let guest = Guest::options().no_kunit().boot();
    let (store, other) = (Store::create(&guest, "store"), Store::create(&guest, "other"));
    the_kernel_refuses(&guest, &store, &other);
    the_command_refuses(&guest, &store, &other);
    a_killed_rekey_is_finished(&guest, &store);
    a_store_moves_here_and_back(&guest);
    no_private_key_is_in_ram_meanwhile_and_no_master_key_afterwards(&guest);
    guest.finish();
}

fn no_private_key_is_in_ram_meanwhile_and_no_master_key_afterwards(guest: &Guest) {
    let store = Store::create(guest, "many");
    guest.unlock(&store);
    let rsa = store.import("rsa", 2048);
    let private = rsa.secrets();
    // So many keys that some freezes fall in their slices.
    guest.run("cp -r many /tmp; cd /tmp/many; tee $(seq -f %g.key 150) <rsa.key >/dev/null").ok();

    let (slice, mut unsealed) = (guest.slice(), Vec::new());
    for _ in 0..20 {
        let (master_key, old) = (store.master_key(), store.secrets());
        let (mut during, mut secrets) = (Dumps::default(), private.clone());
        thread::scope(|scope| {
            let typed = [("Passphrase:", store.passphrase())];
            let rekey =
                scope.spawn(move || guest.converse("tinkey --store /tmp/many rekey", &typed).ok());
            wait_for("the rekey", || {
                let frozen = guest.freeze();
                let cpu = frozen.cpu_in(&slice);
                if let Some(cpu) = cpu.filter(|_| during.count() < 6) {
                    let operation = Operation::read(&frozen, cpu, &master_key);
                    during.take(&frozen);
                    unsealed.extend(operation.unsealed());
                    secrets = std::mem::take(&mut secrets) + operation.secrets;
                }
                rekey.is_finished().then_some(())
            });
        });
        let mut after = Dumps::default();
        after.take(&guest.freeze());
        guest.run("cp /tmp/many/vault /tmp/many/rsa.key many").ok();
        assert_ne!(store.master_key(), master_key);
        assert_eq!(store.key("rsa").private, rsa.private);

        secrets = secrets + store.key("rsa").secrets();
        let findings = during.find(secrets.clone());
        assert!(findings.is_empty(), "the rekey shows {findings:x?}");
        let findings = after.find(secrets + old + store.secrets());
        assert!(findings.is_empty(), "the rekey left {findings:x?}");

        // Controls: the private keys were there, sealed, and the search does find the master keys.
        println!("{} dumps in tinkey_slice", during.count());
        let sealed = Scanner::new(private.clone()).scan(&unsealed);
        if during.count() > 0
            && ["p", "q", "dp", "dq", "qinv"].iter().all(|&name| sealed.contains_key(name))
        {
            let both = Secrets::of("old", &master_key) + Secrets::of("new", &store.master_key());
            return assert_found(&during.find(both), ["old", "new"]);
        }
    }
    panic!("no dump was taken while the keys were rewrapped");
}

fn the_kernel_refuses(guest: &Guest, store: &Store, other: &Store) {
    let key = store.import("key", 1024);
    other.import("key", 1024);
    guest.write("key", &key.wrapped);
    guest.write("right", store.master_key());
    guest.write("new-master-key", other.master_key());
    guest.write("new-vault", &other.wrapped("key")[8..24]);
    guest.write("identifier", key.wrapped[8..24].repeat(2));
    let rewrap = |prefix: &str, proof: &str| -> Result<Vec<u8>, i32> {
        let outcome = guest.run(&format!("{prefix} tinkey-guest rewrap {proof}")).ok();
        serde_json::from_str(&outcome).unwrap()
    };

    assert_eq!(rewrap("", "right"), Err(ENOKEY));
    guest.unlock(store);
    assert_eq!(rewrap("setpriv --bounding-set -sys_admin", "right"), Err(libc::EPERM));
    assert_eq!(rewrap("", "identifier"), Err(EACCES));
    assert_eq!(rewrap("", "new-master-key"), Err(EACCES));

    let moved = rewrap("", "right").unwrap();
    let contents = [&moved[..], &openssl::sha::sha256(&moved)[..8]].concat();
    let file = pem::encode(&pem::Pem::new("TINKEY WRAPPED KEY", contents));
    fs::write(other.dir().join("moved.key"), file).unwrap();
    assert_eq!(other.key("moved").private, key.private);
}

fn the_command_refuses(guest: &Guest, store: &Store, other: &Store) {
    guest.write("pass", store.passphrase());
    let (before, rekey) = (store.master_key(), format!("{store} --passphrase-file pass rekey"));
    guest.run(&format!("setpriv --bounding-set -sys_admin {rekey}")).fails_with("CAP_SYS_ADMIN");
    guest.unlock(other);
    guest.run(&rekey).fails_with("another vault than the unlocked one");
    guest.run(&format!("tinkey lock; {rekey}")).fails_with("the device is locked");
    assert_eq!((store.master_key(), fs::read_dir(store.dir()).unwrap().count()), (before, 2));
}

/// The host's tests kill at every system call. These are the states that the device adds to them.
fn a_killed_rekey_is_finished(guest: &Guest, store: &Store) {
    let key = store.key("key");
    guest.write("expected", key.sign(b""));
    guest.run("cp -r store /tmp; cp /tmp/store/key.key /tmp/store/second.key").ok();
    guest.run("chown 1234:5678 /tmp/store/*; chmod 640 /tmp/store/key.key").ok();
    guest.unlock(store);
    let tinkey = "tinkey --store /tmp/store --passphrase-file pass";
    let sign = |name| format!("{tinkey} sign --key {name} | cmp - expected");
    let kill_at = |call: &str, nth: u32| {
        let strace = format!("strace -o /dev/null -e inject={call}:signal=KILL:when={nth}");
        assert_eq!(guest.run(&format!("{strace} {tinkey} rekey")).status, 128 + 9);
    };
    let finish = || guest.run(&format!("{tinkey} rekey; {}; {}", sign("key"), sign("second"))).ok();

    let agent = guest.spawn(&format!("{tinkey} agent --socket /tmp/agent"));
    guest.run(&format!("{tinkey} pubkey key --format ssh >/tmp/key.pub")).ok();
    let agent_signs = "SSH_AUTH_SOCK=/tmp/agent ssh-keygen -Y sign -n test -f /tmp/key.pub <pass";
    guest.run(&format!("until [ -S /tmp/agent ]; do sleep 0.1; done; {agent_signs}")).ok();

    // Between the two keys, and then the power goes.
    kill_at("renameat", 3);
    guest.run(&sign("second")).ok();
    guest.run(&format!("{tinkey} sign --key key")).fails_with("run `tinkey rekey`");
    guest.run("tinkey lock").ok();
    finish();

    // The device has the new master key, and the vault is still the old one.
    kill_at("rename", 1);
    let status = guest.run(&format!("{}; {tinkey} status", sign("key"))).ok();
    assert!(status.contains("run `tinkey rekey`") && !status.contains("NOT this"), "{status}");
    finish();
    guest.run(agent_signs).ok();
    agent.kill();
    let retired = "stat -c '%u:%g %a' /tmp/store/vault.old-*; rm /tmp/store/vault.old-*";
    assert_eq!(guest.run(retired).ok(), "1234:5678 600\n1234:5678 600");
    let files = guest.run("cd /tmp/store; stat -c '%n %u:%g %a' $(ls -A)").ok();
    assert_eq!(files, "key.key 1234:5678 640\nsecond.key 1234:5678 600\nvault 1234:5678 600");
}

/// The version-1 fixture has a key of each type, and comes from another machine.
fn a_store_moves_here_and_back(guest: &Guest) {
    let fixture = checkout("userspace/client/tests/fixtures/v1");
    let on_host = |script: &str| {
        let mut sh = Command::new("sh");
        sh.args(["-ec", script]).current_dir(guest.share()).env("fixture", &fixture);
        assert!(sh.env("tinkey", checkout("target/release/tinkey")).status().unwrap().success());
    };
    guest.write("pass", "version one");
    on_host("(cd \"$fixture\"; tar c vault *.key) >here.tar");
    let in_guest = "export TINKEY_STORE=/tmp/moved TINKEY_PASSPHRASE_FILE=pass
        mkdir /tmp/moved; tar x -C /tmp/moved <here.tar
        tinkey unlock; tinkey keygen new --type ed25519; tinkey rekey
        tinkey sign --key rsa-crt pass >rsa-crt.sig; tinkey sign --key new pass >new.sig
        tar c -C /tmp moved >back.tar";
    guest.run(in_guest).ok();
    on_host(
        r#"tar xf back.tar; cmp rsa-crt.sig "$fixture/rsa-crt.sig"
        if cmp -s moved/vault "$fixture/vault"; then exit 1; fi
        t() { "$tinkey" --unprotected --store moved --passphrase-file pass "$@" 2>/dev/null; }
        for file in new.sig "$fixture"/*.sig; do
            t sign --key "$(basename "$file" .sig)" pass | cmp - "$file"
        done
        for file in "$fixture"/*.secret; do
            key=$(basename "$file" .secret)
            t pubkey "$key" | t derive --key "$key" --peer - | cmp - "$file"
        done"#,
    );
}
