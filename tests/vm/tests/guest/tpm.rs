//! Unlocking through the kernel's TPM device, which is an swtpm here.

use tinkey_vm::{Guest, Store, Tpm};

const PIN: &str = "one two three";

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn a_tpm_unlocks_only_with_its_pcrs_and_pin_and_until_it_is_cleared() {
    let mut tpm = Tpm::default();
    let guest = tpm.attach(Guest::options().no_kunit()).boot();
    let store = Store::create(&guest, "store");
    let key = store.import("key", 1024);
    let passphrase = ("Passphrase:", store.passphrase());
    let add_with_pin = format!("{store} slot add guarded --tpm --pcrs 0,2 --pin");
    guest
        .converse(&add_with_pin, &[passphrase, ("New PIN:", PIN), ("Repeat the new PIN:", PIN)])
        .ok();
    guest.converse(&format!("{store} slot add boot --tpm"), &[passphrase]).ok();

    let sign = format!("printf hello | {store} sign --key key");
    let unattended = || guest.run(&format!("{store} unlock --unattended"));
    let with_pin =
        |pin| guest.converse(&format!("{store} unlock --slot guarded"), &[("PIN:", pin)]);
    let signs_and_locks = || {
        assert_eq!(guest.run(&format!("{sign}; tinkey lock")).bytes(), key.sign(b"hello"));
    };
    unattended().ok();
    signs_and_locks();

    guest.run(&format!("tpm2 pcrextend -T device:/dev/tpmrm0 7:sha256={}", "5a".repeat(32))).ok();
    let refused = unattended();
    assert!(!refused.stderr.contains("ERROR:"), "the library's log shows: {refused:?}");
    refused.fails_with("the PCRs (7) have changed");
    with_pin("a guess").fails_with("wrong PIN");
    guest.run(&sign).fails_with("locked");
    with_pin(PIN).ok();
    signs_and_locks();

    guest.run("tpm2 clear -T device:/dev/tpmrm0").ok();
    with_pin(PIN).fails_with("the TPM has been cleared");

    // Adding a slot takes no privilege but the right to open the TPM.
    let as_nobody =
        "echo secret >/tmp/passphrase; setpriv --reuid 65534 --regid 65534 --clear-groups sh -ec '
        tinkey() { command tinkey --store /tmp/store --passphrase-file /tmp/passphrase \"$@\"; }
        tinkey init --kdf-memory 1; tinkey slot add boot --tpm'";
    guest.run(as_nobody).fails_with("no permission to open the TPM at /dev/tpmrm0");
    guest.finish();
}
