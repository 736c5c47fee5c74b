//! What a reader of all RAM finds of seeds, secret vectors, masks and decrypted messages.

use crate::dumps::Watch;
use crate::soak;
use std::collections::BTreeSet;
use std::{fs, mem};
use tinkey_abi::operation::{GENERATE, IMPORT};
use tinkey_core::key::Algorithm;
use tinkey_core::lattice::{Lattice, Scheme};
use tinkey_oracle::master::open;
use tinkey_vm::{
    assert_found, wait_for, Dumps, Frozen, Guest, LatticeKey, Operation, Request, Scanner, Secrets,
    Store,
};

/// What each kind of request holds under seal at some time. The last dump waits for the last of each.
const SIGNING: &[&str] = &[
    "seed",
    "ρ′",
    "K",
    "streams of s1 and s2",
    "s1",
    "s2",
    "t0",
    "NTT of s1",
    "NTT of s2",
    "NTT of t0",
    "mask",
    "NTT of the mask",
    "w",
    "c s1",
    "c s2",
    "c t0",
    "streams of the mask",
    "ρ″",
];
const DECAPSULATION: &[&str] = &[
    "seed",
    "σ",
    "streams of s",
    "s",
    "NTT of s",
    "r",
    "streams of r",
    "y",
    "NTT of y",
    "e1 and e2",
    "m′",
];
const NEW_DSA_KEY: &[&str] = &["K", "s1", "s2", "NTT of s1", "ρ′"];
const NEW_KEM_KEY: &[&str] = &["s", "e", "streams of e", "NTT of s", "σ"];

/// The size of a task's stack in the kernel, and how much of it a request must leave for other kernels.
const STACK: u64 = 16 << 10;
const HEADROOM: usize = 3 << 10;

pub struct Search<'a> {
    guest: &'a Guest,
    store: &'a Store,
    watch: Watch,
    secrets: Secrets,
}

impl<'a> Search<'a> {
    pub fn new(guest: &'a Guest, store: &'a Store) -> Self {
        Self { guest, store, watch: Watch::new(guest, store), secrets: Secrets::default() }
    }

    /// Signs, or decapsulates a ciphertext of each `validity`. The key was imported on the host.
    pub fn during_use(&mut self, lattice: Lattice, validity: &[bool]) {
        let key = LatticeKey::random(lattice);
        self.store.import_pem(key.name(), &key.pem());
        let requests = match lattice.scheme() {
            Scheme::Dsa(_) => vec![(Request::ml_dsa(&key), SIGNING.to_vec())],
            Scheme::Kem(_) => Vec::from_iter(validity.iter().map(|&is_valid| {
                let withheld = if is_valid { "K̄" } else { "K′" };
                (Request::decapsulation(&key, is_valid), [&[withheld], DECAPSULATION].concat())
            })),
        };
        for (request, sealed) in requests {
            let fields =
                (request.operation, &self.store.wrapped(key.name())[..], &request.input[..]);
            let secrets_of = |operation: &_| request.secrets_in(operation);
            let (output, last) = self.dump(key.name(), fields, &sealed, secrets_of);
            request.check(&output);
            // So the masks that are searched for afterwards are the very ones of that signature.
            if let Ok(mu) = request.input[..].try_into() {
                assert!(key.signing_in(&last, mu).unwrap().signature == output);
            }

            // The workspace has been wiped. The control is the same search before the request's end.
            let matrix = Scanner::new(key.matrix_entry());
            assert_found(&matrix.scan(last.workspace()), ["matrix"]);
            assert_eq!(matrix.scan(self.watch.dumps.latest()), [].into());
        }
    }

    /// Each request makes another key, whose seed is the first tile of its workspace.
    pub fn during_generation(&mut self, lattice: Lattice) {
        let key_of = |operation: &Operation| LatticeKey::new(lattice, &operation.unsealed());
        let fields = (GENERATE, &[Algorithm::from(lattice) as u8][..], &[][..]);
        let name = format!("new {}", lattice.descriptor().name);
        let secrets_of = |operation: &_| key_of(operation).secrets();
        let (wrapped, last) = self.dump(&name, fields, of_a_new_key(lattice), secrets_of);
        assert!(open(&self.store.master_key(), &wrapped).starts_with(&key_of(&last).seed));
    }

    /// The seed is in RAM while it is imported, which is the control. Nothing else is, and nothing stays.
    pub fn during_import(&mut self, lattice: Lattice) {
        let (guest, key) = (self.guest, LatticeKey::random(lattice));
        let algorithm = [Algorithm::from(lattice) as u8];
        guest.write("key", algorithm);
        guest.write("input", Vec::from_iter(key.seed.iter().map(|byte| !byte)));
        self.watch.workspace_size = Operation::workspace_size(IMPORT, &algorithm, &key.seed);
        let (job, scanner) = (guest.spawn("tinkey-guest import"), Scanner::new(key.secrets()));
        let (mut during, vector) = (Dumps::default(), of_a_new_key(lattice)[1]);
        wait_for("a secret vector", || {
            assert!(job.try_wait().is_none(), "the import failed");
            let frozen = guest.freeze();
            let unsealed = self.watch.operation(&frozen)?.unsealed();
            scanner.scan(&unsealed).contains_key(vector).then(|| during.take(&frozen))
        });
        guest.write("stop", "");
        assert!(open(&self.store.master_key(), &job.wait().bytes()).starts_with(&key.seed));
        fs::remove_file(guest.share().join("stop")).unwrap();
        assert_eq!(Vec::from_iter(during.find(key.secrets()).into_keys()), ["seed"]);
        self.watch.dumps.take(&guest.freeze());
        self.search_for(key.secrets().of_key(&format!("imported {}", key.name())));
    }

    /// Dumps while a request is repeated, and once after it. Returns the last output and its operation.
    ///
    /// The control: this goes on until each of `sealed` was in a workspace during a dump.
    fn dump(
        &mut self,
        name: &str,
        (operation, key, input): (u32, &[u8], &[u8]),
        sealed: &[&str],
        secrets_of: impl Fn(&Operation) -> Secrets,
    ) -> (Vec<u8>, Operation) {
        let guest = self.guest;
        guest.write("key", key);
        guest.write("input", input);
        self.watch.workspace_size = Operation::workspace_size(operation, key, input);
        let job = guest.spawn(&format!("tinkey-guest last {operation}"));
        let (&lasting, others) = sealed.split_last().unwrap();
        let mut rounds = vec![BTreeSet::from_iter(others); if soak() { 10 } else { 1 }];
        rounds.push([&lasting].into());
        let (mut last, mut unused) = (None, usize::MAX);
        for mut missing in rounds {
            let is_last_round = missing.contains(&lasting);
            while !missing.is_empty() {
                last = Some(wait_for(&format!("{missing:?} of {name}"), || {
                    assert!(job.try_wait().is_none(), "operation {operation} failed");
                    let frozen = guest.freeze();
                    let operation = self.watch.operation(&frozen)?;
                    let secrets = secrets_of(&operation);
                    let findings = Scanner::new(secrets.clone()).scan(&operation.unsealed());
                    missing.extract_if(.., |&&name| findings.contains_key(name)).last()?;
                    self.watch.try_dump(&frozen, |_| true);
                    self.search_for(secrets.of_key(name));
                    unused = unused.min(unused_stack(&frozen));
                    // The guest looks for this file before its next request.
                    is_last_round.then(|| guest.write("stop", ""));
                    Some(operation)
                }));
            }
        }
        let output = job.wait().bytes();
        fs::remove_file(guest.share().join("stop")).unwrap();
        self.watch.dumps.take(&guest.freeze());
        println!(
            "{name}: {} dumps so far, and {unused} bytes of stack unused",
            self.watch.dumps.count()
        );
        assert!(unused >= HEADROOM);
        (output, last.unwrap())
    }

    fn search_for(&mut self, secrets: Secrets) {
        self.secrets = mem::take(&mut self.secrets) + secrets;
    }

    /// Asserts that no dump has a secret. The control is a piece of each form of each, planted in the guest.
    pub fn finish(self) {
        self.watch.assert_clean(self.secrets.clone());
        let samples = self.secrets.samples();
        // No sample straddles two pages, which need not be neighbours in RAM.
        let slots = samples.iter().flat_map(|(_, bytes)| bytes.iter().chain([&0; 64]).take(64));
        self.guest.write("planted", Vec::from_iter(slots.copied()));
        self.guest.run("cp planted /tmp").ok();
        let findings = Scanner::new(self.secrets.clone()).scan(&self.guest.freeze().dump());
        assert_found(&findings, samples.iter().map(|&(name, _)| name));
    }
}

fn of_a_new_key(lattice: Lattice) -> &'static [&'static str] {
    match lattice.scheme() {
        Scheme::Dsa(_) => NEW_DSA_KEY,
        Scheme::Kem(_) => NEW_KEM_KEY,
    }
}

/// How much of its stack the running task has never written. A new stack is zeros, but for its first word.
fn unused_stack(frozen: &Frozen<'_>) -> usize {
    let stack = frozen.read(frozen.cpus[0].register("RSP") / STACK * STACK, STACK);
    stack[8..].iter().take_while(|&&byte| byte == 0).count()
}
