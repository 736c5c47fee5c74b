//! What a reader of all RAM finds.

use crate::cli::generated;
use crate::{soak, unlocked};
use openssl::bn::{BigNum, BigNumContext};
use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use tinkey_oracle::skip;
use tinkey_registers::Workspace;
use tinkey_vm::{assert_found, wait_for, Dumps, Frozen, Guest, Operation, Scanner, Secrets, Store};

const MESSAGE: &[u8] = b"a message\n";

/// Dumps, and the keys that were in the registers as they were taken.
pub struct Watch {
    slice: Range<u64>,
    master_key: [u8; 32],
    pub dumps: Dumps,
    secrets: Secrets,
    /// The plaintext of every workspace that was caught.
    pub unsealed: Vec<u8>,
    /// The bytes of the workspace that the guest's requests have.
    pub workspace_size: usize,
}

impl Watch {
    pub fn new(guest: &Guest, store: &Store) -> Self {
        Self {
            slice: guest.slice(),
            master_key: store.master_key(),
            dumps: Dumps::default(),
            secrets: store.secrets(),
            unsealed: Vec::new(),
            workspace_size: size_of::<Workspace>(),
        }
    }

    /// The operation of a CPU that is in a slice.
    pub fn operation(&self, frozen: &Frozen<'_>) -> Option<Operation> {
        let cpu = frozen.cpu_in(&self.slice)?;
        Some(Operation::read_sized(frozen, cpu, &self.master_key, self.workspace_size))
    }

    /// Dumps if a CPU is in a slice and its operation is `wanted`.
    pub fn try_dump(
        &mut self,
        frozen: &Frozen<'_>,
        wanted: impl FnOnce(&Operation) -> bool,
    ) -> Option<()> {
        let operation = self.operation(frozen).filter(wanted)?;
        self.dumps.take(frozen);
        self.unsealed.extend(operation.unsealed());
        self.secrets = std::mem::take(&mut self.secrets) + operation.secrets;
        Some(())
    }

    #[track_caller]
    pub fn assert_clean(&self, key: Secrets) {
        let findings = self.dumps.find(self.secrets.clone() + key);
        assert!(findings.is_empty(), "secrets at these physical addresses: {findings:x?}");
    }
}

#[test]
fn signing_leaves_nothing_where_the_controls_are_caught() {
    let (guest, store) = unlocked(Guest::options());
    let mut after_unlock = Dumps::default();
    after_unlock.take(&guest.freeze());
    let key = store.import("key", 2048);
    let secrets = key.signing_secrets(MESSAGE);
    let mut watch = Watch::new(&guest, &store);

    // The debug registers are the master key under a pad, which RAM holds next to the vault's name.
    let words = guest.freeze().cpus[0].debug_registers();
    assert!(guest.freeze().cpus.iter().all(|cpu| cpu.debug_registers() == words));
    let pad = words.iter().flat_map(|word| word.to_le_bytes()).zip(watch.master_key);
    let pad: Vec<u8> = pad.map(|(word, key)| word ^ key).collect();
    assert!(after_unlock.find(Secrets::of("pad", &pad))["pad"].len() >= 25);
    let findings = after_unlock.find(store.secrets() + Secrets::debug_registers(words));
    assert!(findings.is_empty(), "unlock left {findings:x?}");

    guest.write("message", MESSAGE);
    guest.write("expected", key.sign(MESSAGE));
    let signer =
        guest.spawn(&format!("while :; do {store} sign --key key message | cmp - expected; done"));
    skip(
        "dumps in the routines that use VAES",
        "the guest's CPU has it off, as QEMU 7.2's is faulty",
    );
    // Some routines keep the round keys in registers. The others need the room for the numbers.
    for round_keys in [true, false].repeat(if soak() { 100 } else { 12 }) {
        let wanted = |operation: &Operation| operation.round_keys_are_in_registers == round_keys;
        wait_for("a slice", || {
            assert!(signer.try_wait().is_none(), "a signature was wrong");
            watch.try_dump(&guest.freeze(), wanted)
        });
    }
    println!("{} dumps in tinkey_slice", watch.dumps.count());
    assert_eq!(signer.kill().status, 128 + 9);
    watch.dumps.take(&guest.freeze());
    guest.run("tinkey lock").ok();
    watch.dumps.take(&guest.freeze());
    watch.assert_clean(secrets.clone());

    // Control: the numbers were there, in the forms that were looked for, and only sealing hid them.
    let findings = Scanner::new(secrets.clone()).scan(&watch.unsealed);
    assert_found(&findings, ["p", "q", "dp", "dq", "qinv"]);
    for form in ["input * R mod", "window table mod"] {
        assert!(
            findings.keys().any(|name| name.starts_with(form)),
            "no {form} in {:?}",
            findings.keys()
        );
    }

    // Control: OpenSSL, with the same key.
    guest.write("key.pem", fs::read(store.plaintext_file("key")).unwrap());
    let openssl = guest.spawn("openssl-signer key.pem message control");
    guest.await_file("control", &openssl);
    let findings = Scanner::new(secrets.clone()).scan(&guest.freeze().dump());
    assert_found(&findings, ["p", "q", "d", "dp", "dq", "qinv", "R^2 mod p", "-1/p mod 2^64"]);
    println!("OpenSSL left {} pieces", findings.values().flatten().count());
    openssl.kill();

    // Control: a passphrase that is typed to a program that takes no care.
    guest
        .converse(
            "echo Passphrase: >/dev/tty; head -n 1 /dev/tty >/tmp/typed",
            &[("Passphrase:", store.passphrase())],
        )
        .ok();
    assert_found(&Scanner::new(store.secrets()).scan(&guest.freeze().dump()), ["passphrase"]);

    // Control: one piece of every secret, planted at an odd offset, every other one backwards.
    let all = watch.secrets + secrets;
    let mut planted = Vec::new();
    for (index, (_, bytes)) in all.iter().enumerate() {
        let mut piece = bytes[index % (bytes.len() - 7)..][..8].to_vec();
        if index % 2 == 1 {
            piece.reverse();
        }
        // No piece straddles two pages, which need not be neighbours in RAM.
        planted.extend([&[0; 3], &piece[..], &[0; 5]].concat());
    }
    guest.write("planted", planted);
    guest.run("cp planted /tmp").ok();
    let findings = Scanner::new(all.clone()).scan(&guest.freeze().dump());
    assert_found(&findings, all.iter().map(|(name, _)| name));
    guest.finish();
}

#[test]
fn generation_leaves_no_piece_of_the_primes() {
    let (guest, store) = unlocked(Guest::options());
    let mut watch = Watch::new(&guest, &store);
    // The second prime exists only near the end. Should no dump fall there, try another key.
    for attempt in 0..10 {
        let name = format!("key{attempt}");
        let keygen = guest.spawn(&format!("{store} keygen {name} --type rsa2048"));
        // How many dumps are due with no, one and two primes found, and how thinly they are spread.
        let mut due = [(2, 4), (6, 4), (12, 1)];
        let output = wait_for("the key", || {
            watch.try_dump(&guest.freeze(), |operation| {
                let (left, one_in) = &mut due[primes(operation).min(2)];
                let take = *left > 0 && fastrand::u32(..*one_in) == 0;
                *left -= u32::from(take);
                take
            });
            keygen.try_wait()
        });
        output.ok();
        println!("{} dumps in tinkey_slice", watch.dumps.count());
        watch.dumps.take(&guest.freeze());
        let secrets = generated(&guest, &store, &name, 2048).secrets();
        watch.assert_clean(secrets.clone());

        // Control: both primes were there, sealed, as dumps were taken.
        let findings = Scanner::new(secrets).scan(&watch.unsealed);
        if findings.contains_key("p") && findings.contains_key("q") {
            return guest.finish();
        }
    }
    panic!("no dump was taken while the primes existed");
}

/// How many different primes of 1024 bits an operation holds.
fn primes(operation: &Operation) -> usize {
    let (mut plaintext, mut context) = (operation.unsealed(), BigNumContext::new().unwrap());
    plaintext.reverse();
    let numbers: BTreeSet<_> = plaintext.windows(128).step_by(64).collect();
    let numbers = numbers.into_iter().map(|bytes| BigNum::from_slice(bytes).unwrap());
    let two = BigNum::from_u32(2).unwrap();
    // Fermat's test. OpenSSL's own would take 64 rounds.
    let is_prime = |number: &BigNum| {
        let mut power = BigNum::new().unwrap();
        power.mod_exp(&two, number, number, &mut context).unwrap();
        power == two
    };
    numbers
        .filter(|n| n.num_bits() == 1024 && n.is_bit_set(0) && n.is_bit_set(1))
        .filter(is_prime)
        .count()
}
