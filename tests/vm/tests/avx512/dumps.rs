//! The dump check: what RAM and the registers hold during and after each kind of request.

use crate::debugger::Vectors;
use crate::machine::Machine;
use crate::slice::{Place, Slice};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::{fs, mem};
use tinkey_oracle::soak;
use tinkey_vm::{assert_found, Dumps, Operation, Request, Scanner, Secrets, Store};

/// The name under which the digits that were seen in the registers are searched for.
const SEEN: &str = "digits from the registers";

/// Up to so many instructions run before each stop, which is about half of an RSA-4096 signature.
/// Without a gap, all stops would fall in a request's first few slices. NMIs draw a request
/// out, so the gap grows with each attempt.
const GAP: u64 = 3_000_000;

/// How the guest is stopped in a slice.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    AtRandom,
    AfterAnNmi,
}

/// Dumps, and what was known only at the instants at which they were taken.
pub struct Watch<'a> {
    machine: &'a Machine,
    slice: &'a Slice<'a>,
    store: &'a Store,
    stop: Stop,
    master_key: [u8; 32],
    /// The words at every offset of the module's file. Its constants are among them.
    public_words: HashSet<u64>,
    dumps: Dumps,
    /// All that the dumps are searched for.
    secrets: Secrets,
    /// The ZMM registers at each stop in the present request.
    held: Vec<u8>,
    /// The plaintext of its workspaces.
    unsealed: Vec<u8>,
    /// The registers at each exit or NMI, before that cleared them.
    exits: Vec<Vectors>,
}

impl<'a> Watch<'a> {
    pub fn new(machine: &'a Machine, slice: &'a Slice<'a>, store: &'a Store, stop: Stop) -> Self {
        let module = fs::read(machine.module()).unwrap();
        Self {
            machine,
            slice,
            store,
            stop,
            master_key: store.master_key(),
            public_words: module.array_windows().map(|&word| u64::from_le_bytes(word)).collect(),
            dumps: Dumps::default(),
            secrets: store.secrets(),
            held: Vec::new(),
            unsealed: Vec::new(),
            exits: Vec::new(),
        }
    }

    /// Dumps while the guest repeats a request, at each of `places` in turn.
    ///
    /// The control: it goes on until the search has found the secrets of [`Request::sealed`] in a
    /// workspace, and those of [`Request::held`] in the registers. So it looks for the right forms.
    pub fn observe(&mut self, request: &Request, places: &[Place]) {
        let (machine, mut secrets) = (self.machine, Secrets::default());
        (self.held, self.unsealed) = Default::default();
        // NMIs make the longest step start over and over, so they hardly ever strike those after it.
        let sealed = if self.stop == Stop::AtRandom { request.sealed } else { &[] };
        for attempt in 1..=20 {
            let of_outputs = machine.repeat(request, || {
                for &place in places.iter().cycle().take(if soak() { 20 } else { 4 }) {
                    machine.debugger.run_for(fastrand::u64(1..attempt * GAP));
                    let operation = self.dump_at(place, request);
                    if request.is_on_a_lattice() {
                        secrets = mem::take(&mut secrets) + request.secrets_in(&operation);
                    }
                }
            });
            secrets = secrets + of_outputs;
            let scanner = Scanner::new(secrets.clone());
            let has = |memory, names: &[&str]| {
                let findings = scanner.scan(memory);
                names.iter().all(|&name| findings.contains_key(name))
            };
            if has(&self.unsealed, sealed) && has(&self.held, request.held) {
                return self.search_for(secrets.of_key(&request.key));
            }
        }
        panic!("control: {request} never showed {sealed:?} and {:?}", request.held);
    }

    /// Takes a last dump, and asserts that none has a secret.
    pub fn assert_clean(&mut self) {
        self.dumps.add(self.machine.dump());
        let findings = self.dumps.find(self.secrets.clone());
        assert!(findings.is_empty(), "secrets at these physical addresses: {findings:x?}");
        let (dumps, secrets) = (self.dumps.count(), self.secrets.iter().count());
        println!("none of {secrets} secrets is in {dumps} dumps");
    }

    /// Control: every ZMM register, and a mask, held something that an exit or an NMI had to clear.
    pub fn assert_exits_had_work(&self) {
        for number in 0..32 {
            let was_used = self.exits.iter().any(|exit| exit.zmm[number] != [0; 8]);
            assert!(was_used, "control: no exit had to clear ZMM{number}");
        }
        assert!(self.exits.iter().any(|exit| exit.masks != [0; 8]), "control: no mask was in use");
    }

    /// Control, for a guest that leaks its registers: the search finds what each request holds in them,
    /// and the digits of those `with_ifma`.
    pub fn assert_caught(&self, with_ifma: &[&Request], without: &Request) {
        let findings = self.dumps.find(self.secrets.clone());
        let requests = with_ifma.iter().map(|&request| (request, Some(&SEEN)));
        for (request, digits) in requests.chain([(without, None)]) {
            for name in request.held.iter().chain(digits) {
                assert_found(&findings, [&format!("{} {name}", request.key)[..]]);
            }
        }
    }

    /// Control: plants in the guest a piece of a secret of each name, and finds them all.
    pub fn assert_planted_pieces_are_found(&self) {
        let pieces: BTreeMap<_, _> = self
            .secrets
            .iter()
            .map(|(name, bytes)| (name, bytes.last_chunk::<8>().unwrap()))
            .collect();
        let hex: String =
            pieces.values().copied().flatten().map(|byte| format!("{byte:02x}")).collect();
        self.machine.run(&format!("echo {hex} | xxd -r -p >/tmp/planted")).ok();
        let findings = Scanner::new(self.secrets.clone()).scan(&self.machine.dump());
        assert_found(&findings, pieces.into_keys());
    }

    /// Dumps in a slice, and follows that to its end.
    fn dump_at(&mut self, place: Place, request: &Request) -> Operation {
        let Request { key, operation, input, .. } = request;
        let debugger = &self.machine.debugger;
        let vectors = match self.stop {
            Stop::AtRandom => {
                self.slice.stop(place);
                debugger.vectors()
            }
            Stop::AfterAnNmi => self.slice.stop_after_an_nmi(place),
        };
        let workspace = self.slice.workspace(Operation::workspace_size(
            *operation,
            &self.store.wrapped(key),
            input,
        ));
        let operation = Operation::new(workspace, debugger.debug_registers(), &self.master_key);
        self.dumps.add(self.machine.dump());
        self.held.extend(vectors.zmm.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
        self.unsealed.extend(operation.unsealed());
        self.search_for(operation.secrets.clone());
        // Two coefficients of a public matrix can look like a digit.
        if !request.is_on_a_lattice() {
            self.search_for(self.digits_in(&vectors).of_key(key));
        }
        let at_the_exit = self.slice.check_the_exit();
        self.exits.push(if self.stop == Stop::AtRandom { at_the_exit } else { vectors });
        operation
    }

    /// The digits in the registers, whichever numbers they belong to. The host cannot predict the
    /// values within a routine, such as projective coordinates, but it can read them here.
    fn digits_in(&self, vectors: &Vectors) -> Secrets {
        // Ciphertext is rightly in RAM. It hardly ever has two such short words side by side.
        let pairs = vectors.zmm.as_flattened().chunks(2);
        let digits = pairs.filter(|pair| pair.iter().all(|word| word >> 52 == 0)).flatten();
        // A short or a regular word is in RAM by chance.
        let is_rare = |word: u64| word >> 48 != 0 && BTreeSet::from(word.to_le_bytes()).len() >= 6;
        let secret = digits.filter(|&&word| is_rare(word) && !self.public_words.contains(&word));
        secret.map(|word| Secrets::of(SEEN, &word.to_le_bytes())).sum()
    }

    fn search_for(&mut self, secrets: Secrets) {
        self.secrets = mem::take(&mut self.secrets) + secrets;
    }
}
