//! What RAM and the registers hold during and after the routines for IFMA.

use crate::machine::{Machine, TINKEY};
use crate::nmis::under_nmis;
use crate::MESSAGE;
use std::collections::BTreeMap;
use tinkey_oracle::soak;
use tinkey_registers::Workspace;
use tinkey_vm::{assert_found, digits, Dumps, Key, Operation, Scanner, Secrets, Store};

/// The addresses at which the guest is stopped.
pub struct Landmarks {
    /// The start of `tinkey_slice`.
    pub slice: u64,
    /// Where it starts to clear the registers.
    exit: u64,
    /// Where it has cleared them.
    end: u64,
    /// The kernel's first instruction after an NMI.
    nmi: u64,
}

impl Landmarks {
    pub fn find(machine: &Machine) -> Self {
        let slice = machine.symbol("tinkey_slice");
        let offsets = machine.debugger.read(machine.symbol("tinkey_slice_offsets"), 12);
        let address = |i: usize| slice + u64::from(u32::from_le_bytes(offsets.as_chunks().0[i]));
        Self { slice, exit: address(1), end: address(2), nmi: machine.symbol("asm_exc_nmi") }
    }
}

/// The dump check on one key.
pub fn check(machine: &Machine, landmarks: &Landmarks, store: &Store, name: &str, key: &Key) {
    let mut watch = Watch {
        machine,
        landmarks,
        key,
        master_key: store.master_key(),
        dumps: Dumps::default(),
        secrets: store.secrets(),
        vectors: Vec::new(),
        unsealed: Vec::new(),
    };
    let rounds = if soak() { 30 } else { 4 };
    while_signing(machine, name, || (0..rounds).for_each(|_| watch.stop_in_a_product()));
    under_nmis(machine, landmarks.slice, || {
        while_signing(machine, name, || (0..rounds / 2).for_each(|_| watch.stop_at_an_nmi()));
    });
    watch.dumps.add(machine.dump());

    let secrets = key.ifma_secrets(MESSAGE);
    let findings = watch.dumps.find(watch.secrets + secrets.clone());
    assert!(findings.is_empty(), "secrets at these physical addresses: {findings:x?}");
    println!("{name}: nothing in {} dumps", watch.dumps.count());

    // Control: the search finds the digits in the registers, and the powers under their seal.
    let scanner = Scanner::new(secrets.clone());
    let in_registers = scanner.scan(&watch.vectors);
    let unsealed = scanner.scan(&watch.unsealed);
    for (findings, forms) in [
        (&in_registers, ["p, in digits", "q, in digits"]),
        (&in_registers, ["-1/p mod 2^64, in digits", "-1/q mod 2^64, in digits"]),
        (&unsealed, ["table * 2^δ mod p", "table * 2^δ mod q"]),
        (&unsealed, ["power * 2^δ mod p", "power * 2^δ mod q"]),
    ] {
        let found = forms.iter().any(|&form| findings.contains_key(form));
        assert!(found, "the control missed {forms:?}, and found {:?}", findings.keys());
    }
    find_planted(machine, key, &secrets, &scanner);
}

/// Control: both primes with their digits in alternate words, and then a piece under each name.
fn find_planted(machine: &Machine, key: &Key, secrets: &Secrets, scanner: &Scanner) {
    let plant = |bytes: Vec<u8>| {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        machine.run(&format!("echo {hex} | xxd -r -p >>/tmp/planted")).ok();
        scanner.scan(&machine.dump())
    };
    let findings = plant(interleaved(key).into_iter().flat_map(u64::to_le_bytes).collect());
    assert_found(&findings, ["p, in digits", "q, in digits"]);
    let pieces: BTreeMap<_, _> = secrets.iter().map(|(name, bytes)| (name, &bytes[..8])).collect();
    assert_found(&plant(pieces.values().copied().flatten().copied().collect()), pieces.into_keys());
}

/// Runs `body` while the guest signs over and over, and compares each signature with OpenSSL's.
fn while_signing(machine: &Machine, name: &str, body: impl FnOnce()) {
    let sign = format!("{TINKEY} sign --key {name} /message | cmp - /{name}.signature");
    let signer = machine.spawn(&format!("until rm /tmp/stop 2>/dev/null; do {sign}; done"));
    body();
    machine.run("touch /tmp/stop").ok();
    machine.wait(signer).ok();
}

/// Dumps, and what was known only at the instants at which they were taken.
struct Watch<'a> {
    machine: &'a Machine,
    landmarks: &'a Landmarks,
    key: &'a Key,
    master_key: [u8; 32],
    dumps: Dumps,
    secrets: Secrets,
    /// The contents of the ZMM registers.
    vectors: Vec<u8>,
    /// The plaintext of the workspaces.
    unsealed: Vec<u8>,
}

impl Watch<'_> {
    /// Dumps in the middle of a product, and follows that slice to its end.
    fn stop_in_a_product(&mut self) {
        let debugger = &self.machine.debugger;
        self.machine.run_until("a product", || self.is_at_a_prime(debugger.register("rip")));
        self.dump_in_slice();
        debugger.run_to(self.landmarks.exit);
        self.watch_the_clearing();
    }

    /// Dumps as an NMI has struck a product, and follows that slice to its end.
    fn stop_at_an_nmi(&mut self) {
        let debugger = &self.machine.debugger;
        self.machine.run_until("an NMI in a product", || {
            debugger.run_to(self.landmarks.nmi);
            // The frame begins with the address of the instruction that was interrupted.
            self.is_at_a_prime(debugger.top_of_stack())
        });
        // The module's handler sends the slice to its exit.
        debugger.run_to(self.landmarks.exit);
        self.dump_in_slice();
        self.watch_the_clearing();
    }

    /// Whether IFMA's instruction is at `address`, with all digits of a prime in the ZMM registers.
    /// A product mod the public modulus has none. RSA-2048 must have both primes, interleaved.
    fn is_at_a_prime(&self, address: u64) -> Option<()> {
        let debugger = &self.machine.debugger;
        (self.landmarks.slice..self.landmarks.exit).contains(&address).then_some(())?;
        // EVEX, the opcode map 0F38, and the opcodes of vpmadd52luq and vpmadd52huq.
        let code = debugger.read(address, 5);
        matches!(code[..], [0x62, map, _, _, 0xb4 | 0xb5] if map & 7 == 2).then_some(())?;
        let (vectors, _) = debugger.vectors();
        let is_held = |words: &Vec<u64>| {
            words.chunks(8).all(|words| vectors.iter().any(|vector| vector.starts_with(words)))
        };
        let forms = match self.key.rsa.size() {
            256 => vec![interleaved(self.key)],
            _ => primes(self.key).into(),
        };
        forms.iter().any(is_held).then_some(())
    }

    fn dump_in_slice(&mut self) {
        let debugger = &self.machine.debugger;
        // Throughout a slice, the workspace's address is on top of the stack.
        let workspace = debugger.read(debugger.top_of_stack(), size_of::<Workspace>());
        let operation = Operation::new(workspace, debugger.debug_registers(), &self.master_key);
        self.dumps.add(self.machine.dump());
        self.vectors
            .extend(debugger.vectors().0.as_flattened().iter().flat_map(|w| w.to_le_bytes()));
        self.unsealed.extend(operation.unsealed());
        self.secrets = std::mem::take(&mut self.secrets) + operation.secrets;
    }

    /// Runs from the slice's exit to its end, where no vector or mask register may hold anything.
    fn watch_the_clearing(&mut self) {
        let debugger = &self.machine.debugger;
        let (vectors, masks) = debugger.vectors();
        assert!(vectors[16..] != [[0; 8]; 16] && masks != [0; 8], "control: nothing to clear");
        debugger.run_to(self.landmarks.end);
        assert_eq!(debugger.vectors(), ([[0; 8]; 32], [0; 8]));
    }
}

fn primes(key: &Key) -> [Vec<u64>; 2] {
    [key.rsa.p(), key.rsa.q()].map(|prime| digits(prime.unwrap()))
}

fn interleaved(key: &Key) -> Vec<u64> {
    let [p, q] = primes(key);
    p.into_iter().zip(q).flat_map(<[u64; 2]>::from).collect()
}
