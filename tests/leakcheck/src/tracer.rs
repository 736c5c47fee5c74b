//! A [`Host`] that emulates the backend's slices, and holds each against the real CPU.

use crate::contract::{control, Contract, Span};
use crate::keystream::{encrypt, Ledger};
use crate::memory::{field, pending_steps, Arguments, Memory, Region};
use crate::room::{bytes_of, Room};
use crate::slice::Emulator;
use crate::{Aborts, Coverage, Cpuid, Finding, Footprint, Program, Rdrand, Violation};
use memchr::memmem;
use std::collections::{BTreeSet, HashMap};
use tinkey_core::{subkey, Backend, Error, MasterKey, Request, VaultId};
use tinkey_registers::step::{Routine, Step};
use tinkey_registers::{workspace_size, Custody, Features, Host, Registers, Slice, Workspace};

/// The master key that every tracer starts with.
pub const MASTER_KEY: [u8; 32] = *b"the leak checker's public key 01";
const PAD: [u8; 32] = *b"a pad that is not all zeros, too";

/// Performs requests under the checker.
pub struct Tracer<'a> {
    emulator: Emulator<'a>,
    custody: Custody,
    words: [u64; 4],
    count: u64,
    slices_per_kind: usize,
    compares_with_cpu: bool,
    features: Features,
    damages_a_step: bool,
    rdrand: Rdrand,
    hedge: Option<[u8; 32]>,
    operation: Operation,
}

#[derive(Default)]
struct Operation {
    ledger: Option<Ledger>,
    /// The plaintext of the key that is being imported.
    imported: Vec<u8>,
    /// How many slices were traced, by the kinds of step in them.
    traced: HashMap<BTreeSet<Kind>, usize>,
    declassified: Vec<(Routine, Vec<u8>)>,
    finding: Option<Finding>,
}

/// Steps of one kind take the same way through their routine.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Kind {
    routine: Option<(Routine, Features)>,
    /// The sizes of its first input and its first output.
    sizes: [Option<usize>; 2],
    is_square: bool,
    variant: usize,
}

impl Kind {
    fn of(step: &Step) -> Self {
        let Contract { sealed_inputs, outputs, variant, .. } = Contract::of(Some(step));
        Self {
            routine: Routine::of(step),
            sizes: [sealed_inputs.first(), outputs.first()].map(|span| span.map(Span::len)),
            is_square: sealed_inputs.first() == sealed_inputs.get(1),
            variant,
        }
    }
}

impl<'a> Tracer<'a> {
    /// Traces every slice, without aborts. All randomness comes from `seed`.
    pub fn new(program: &'a Program, seed: u64) -> Self {
        assert_eq!(tinkey_engine::missing_cpu_feature(), None, "the code must run natively too");
        let word = |bytes: &[u8], index| u64::from_le_bytes(field(bytes, 8 * index));
        let vault = encrypt(&MASTER_KEY, subkey::block(subkey::VAULT_ID));
        Self {
            emulator: Emulator {
                program,
                coverage: Coverage::new(program),
                footprint: Footprint::default(),
                aborts: Aborts::Never,
                allowed: Cpuid::of(Features::Baseline),
                random: fastrand::Rng::with_seed(seed),
                stalls: 0,
            },
            custody: Custody { pad: PAD, vault },
            words: std::array::from_fn(|index| word(&MASTER_KEY, index) ^ word(&PAD, index)),
            count: seed,
            slices_per_kind: usize::MAX,
            compares_with_cpu: program.is_linked,
            features: Features::Baseline,
            damages_a_step: false,
            rdrand: Rdrand::Working(fastrand::Rng::with_seed(!seed)),
            hedge: None,
            operation: Operation::default(),
        }
    }

    /// From now on, traces only the first `slices` of each kind in an operation, and runs the others
    /// natively. Slices are of one kind if they hold the same routines at the same widths.
    pub fn sample(&mut self, slices: usize) {
        self.slices_per_kind = slices;
    }

    /// From now on, abandons slices as the NMI handler would.
    pub fn abort(&mut self, aborts: Aborts) {
        self.emulator.aborts = aborts;
    }

    /// Holds each slice against the linked code on the CPU, even if another program is traced.
    pub fn compare_with_cpu(&mut self) {
        self.compares_with_cpu = true;
    }

    /// From now on, has the backend use its routines for `features`. Unless
    /// [`Tracer::can_run_natively`], every slice is then traced, and none is held against the CPU.
    pub fn use_features(&mut self, features: Features) {
        self.features = features;
        self.emulator.allowed = Cpuid::of(features);
    }

    /// From now on, does not hold instructions to the features that the backend was told of.
    pub fn allow_all_features(&mut self) {
        self.emulator.allowed = Cpuid::ALL;
    }

    /// Whether this CPU has the features that the traced routines use.
    pub fn can_run_natively(&self) -> bool {
        self.features <= tinkey_engine::features()
    }

    /// Flips a bit in the check word of the first step of the next slice.
    pub fn damage_next_step(&mut self) {
        self.damages_a_step = true;
    }

    /// Flips a bit of a debug register, or flips it back.
    pub fn damage_master_key(&mut self) {
        self.words[3] ^= 1;
    }

    /// From now on, has RDRAND behave so.
    pub fn set_rdrand(&mut self, rdrand: Rdrand) {
        self.rdrand = rdrand;
    }

    /// From now on, gives these bytes whenever the backend asks for as many fresh ones, as it does to
    /// hedge a signature of ML-DSA.
    pub fn set_hedge(&mut self, hedge: [u8; 32]) {
        self.hedge = Some(hedge);
    }

    /// The pad and the identifier, which a host changes once it has seeded or adopted a master key.
    pub fn custody(&mut self) -> &mut Custody {
        &mut self.custody
    }

    /// What the debug registers give with the pad.
    pub fn master_key(&self) -> MasterKey {
        std::array::from_fn(|at| self.words[at / 8].to_le_bytes()[at % 8] ^ self.custody.pad[at])
    }

    /// What this tracer has covered.
    pub fn coverage(&self) -> &Coverage {
        &self.emulator.coverage
    }

    /// The footprint of the slices that were traced since the last call.
    pub fn take_footprint(&mut self) -> Footprint {
        std::mem::take(&mut self.emulator.footprint)
    }

    /// The declared results of the latest operation's steps in order, traced or not. Each is as its
    /// slice left it.
    pub fn declassified(&self) -> &[(Routine, Vec<u8>)] {
        &self.operation.declassified
    }

    /// The backend's answer to `request`, unless it broke a rule on the way.
    pub fn perform(&mut self, request: &Request<'_>) -> Result<Result<Vec<u8>, Error>, Finding> {
        self.operation = Operation::default();
        if let Request::Import { private, .. }
        | Request::ImportOnCurve { private, .. }
        | Request::ImportSecret { private, .. }
        | Request::ImportLattice { seed: private, .. } = request
        {
            self.operation.imported = private.to_vec();
        }
        let (mut room, mut output) = (Room::new(workspace_size(request)), vec![0; 1 << 16]);
        let answer = Registers::new(self, room.workspace()).perform(request, &mut output);
        if let Some(finding) = self.operation.finding.take() {
            return Err(finding);
        }
        let left = room.bytes();
        let has_a_word_of =
            |key: &[u8]| key.chunks(8).any(|word| memmem::find(left, word).is_some());
        let not_wiped = match *request {
            Request::Rewrap { current, new, .. } => (has_a_word_of(current) || has_a_word_of(new))
                .then_some(Violation::MasterKeyNotWiped),
            Request::ImportLattice { seed, .. } => {
                has_a_word_of(seed).then_some(Violation::ImportNotWiped)
            }
            _ => (!self.find_imported(left).is_empty()).then_some(Violation::ImportNotWiped),
        };
        if let Some(violation) = not_wiped {
            return Err(at_the_end(violation, "the operation"));
        }
        Ok(answer.map(|len| output[..len].to_vec()))
    }

    /// The backend's known-answer test of the features in use, unless it broke a rule on the way.
    pub fn check_features(&mut self) -> Result<Result<(), Error>, Finding> {
        self.with_backend(|backend| backend.check_features())
    }

    /// What `work` gets from the backend, unless that broke a rule on the way.
    pub fn with_backend<T>(
        &mut self,
        work: impl FnOnce(&mut Registers<'_, Self>) -> T,
    ) -> Result<T, Finding> {
        self.operation = Operation::default();
        let answer = work(&mut Registers::new(self, &mut *Box::<Workspace>::default()));
        self.operation.finding.take().map_or(Ok(answer), Err)
    }

    /// Emulates the steps that a test has queued by hand. The workspace's count must be this
    /// tracer's seed.
    pub fn emulate(&mut self, workspace: &mut Workspace) -> Result<(), Finding> {
        // SAFETY: the pointer comes from a reference, which is not used again.
        let bytes = unsafe { bytes_of(workspace, size_of::<Workspace>()) };
        let mut ledger = Ledger::new(&self.master_key(), field(bytes, control!(fresh)), self.count);
        ledger.spend_below(u64::from_le_bytes(field(bytes, control!(counter))) + 4);
        let constants = &self.emulator.program.constants;
        let memory =
            Memory::new(self.arguments(bytes), constants, 0..0, &mut ledger, &mut self.rdrand);
        bytes.copy_from_slice(&self.emulator.run(memory)?.0.workspace.bytes);
        Ok(())
    }

    fn find_imported(&self, workspace: &[u8]) -> Span {
        let key = &self.operation.imported;
        let start = (!key.is_empty()).then(|| memmem::find(workspace, key));
        start.flatten().map_or(0..0, |start| start..start + key.len())
    }

    fn run_natively(&self, slice: &Slice<'_>) {
        // SAFETY: `new` found the CPU's features. A `Slice` borrows its workspace exclusively and is
        // proof that the steps stay inside it. The other two pointers come from references.
        unsafe { tinkey_engine::tinkey_slice(slice.as_mut_ptr(), &self.custody, &self.words) }
    }

    fn trace(&mut self, slice: &Slice<'_>) -> Result<(), Finding> {
        // SAFETY: the slice borrows its workspace exclusively, and each view of it here is dropped
        // before the next is taken or the assembly runs. Only what the assembly wrote is put back.
        let workspace = || unsafe { bytes_of(slice.as_mut_ptr(), slice.size()) };
        if std::mem::take(&mut self.damages_a_step) {
            workspace()[Workspace::STEPS + size_of::<Step>() - 1] ^= 1;
        }
        let steps: Vec<_> = pending_steps(workspace()).collect();
        let kind = steps.iter().map(Kind::of).collect();
        let imported = self.find_imported(workspace());
        let fresh = field(workspace(), control!(fresh));
        let ledger = self.operation.ledger.take();
        let mut ledger =
            ledger.unwrap_or_else(|| Ledger::new(&self.master_key(), fresh, self.count));
        // The CPU's RDRAND would give other numbers than the emulator's.
        let seeds = steps.iter().any(|step| matches!(Routine::of(step), Some((Routine::Seed, _))));
        let can_run_natively = self.can_run_natively() && !seeds;

        let traced = self.operation.traced.get(&kind).copied().unwrap_or(0);
        if traced >= self.slices_per_kind && can_run_natively {
            self.run_natively(slice);
            ledger.spend_below(u64::from_le_bytes(field(workspace(), control!(counter))) + 4);
        } else {
            let program = self.emulator.program;
            let arguments = self.arguments(workspace());
            let memory =
                Memory::new(arguments, &program.constants, imported, &mut ledger, &mut self.rdrand);
            let (after, was_aborted) = self.emulator.run(memory)?;
            let emulated = after.workspace.bytes;
            self.words =
                std::array::from_fn(|word| u64::from_le_bytes(field(&after.words.bytes, 8 * word)));
            *self.operation.traced.entry(kind).or_default() += usize::from(!was_aborted);
            if was_aborted || !self.compares_with_cpu || !can_run_natively {
                workspace().copy_from_slice(&emulated);
            } else {
                self.run_natively(slice);
                if *workspace() != emulated {
                    return Err(at_the_end(Violation::Unfaithful, "a slice"));
                }
            }
        }
        self.operation.ledger = Some(ledger);

        for step in &steps[..steps.len().saturating_sub(pending_steps(workspace()).count())] {
            let (routine, _) = Routine::of(step).expect("a step that ran names a routine");
            let results = Contract::of(Some(step)).declared.into_iter();
            let results = results.map(|result| (routine, workspace()[result.span].to_vec()));
            self.operation.declassified.extend(results);
        }
        Ok(())
    }

    /// Copies of the arguments at their real addresses, as the code stores pointers to them.
    fn arguments(&self, workspace: &[u8]) -> Arguments {
        let Custody { pad, vault } = &self.custody;
        Arguments {
            workspace: Region { address: workspace.as_ptr() as u64, bytes: workspace.to_vec() },
            custody: Region {
                address: &raw const self.custody as u64,
                bytes: [&pad[..], vault].concat(),
            },
            words: Region {
                address: self.words.as_ptr() as u64,
                bytes: self.words.map(u64::to_le_bytes).concat(),
            },
        }
    }
}

impl Host for Tracer<'_> {
    fn vault(&self) -> VaultId {
        self.custody.vault
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        self.trace(&slice).map_err(|finding| {
            self.operation.finding.get_or_insert(finding);
            Error::Fault
        })
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        match self.hedge {
            Some(hedge) if hedge.len() == bytes.len() => bytes.copy_from_slice(&hedge),
            _ => self.emulator.random.fill(bytes),
        }
    }

    fn features(&self) -> Features {
        self.features
    }

    fn next_count(&mut self) -> u64 {
        // A new count means a new sealing key.
        self.operation.ledger = None;
        self.count += 1;
        self.count
    }
}

fn at_the_end(violation: Violation, of: &str) -> Finding {
    Finding { violation, routine: None, place: format!("the end of {of}") }
}
