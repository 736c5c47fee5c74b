//! Flips bits of sealed state between two steps.

use crate::bench::{routine, step_by_step, Raw};
use crate::keys::{vault, RsaKey, MASTER_KEY};
use crate::rsa::lopsided_key;
use crate::scale;
use fastrand::Rng;
use tinkey_abi::{operation, MAX_OUTPUT};
use tinkey_core::key::Algorithm;
use tinkey_core::{Backend, Error, Request, VaultId};
use tinkey_engine::Native;
use tinkey_leakcheck::sealed_inputs;
use tinkey_registers::step::{at::Reveal, Routine, Step};
use tinkey_registers::workspace::TILE_BYTES;
use tinkey_registers::{Host, Registers, Slice, Workspace};

/// Runs one step at a time, and damages an operand of step number `target`.
struct Saboteur {
    native: Native,
    rng: Rng,
    target: usize,
    steps: usize,
    /// For the control: overrules the backend's checks.
    disarm: bool,
    /// All that the routine for results has put in RAM, least significant byte first.
    revealed: Option<Vec<u8>>,
}

impl Saboteur {
    fn new(target: usize) -> Self {
        let native = Native::new(&MASTER_KEY, vault()).unwrap();
        Self {
            native,
            rng: Rng::with_seed(target as u64),
            target,
            steps: 0,
            disarm: false,
            revealed: None,
        }
    }

    fn damage(&mut self, raw: &mut Raw, step: &Step) {
        if let Some(operand) = self.rng.choice(sealed_inputs(step)) {
            raw.bytes()[self.rng.usize(operand)] ^= 1 << self.rng.u8(..8);
        }
    }

    fn perform(&mut self, operation: u32, key: &[u8], input: &[u8]) -> Result<Vec<u8>, Error> {
        let (mut output, mut workspace) = ([0; MAX_OUTPUT], Workspace::new());
        let result = Registers::new(self, &mut workspace)
            .perform(&Request::parse(operation, key, input)?, &mut output);
        assert!(result.is_ok() || operation != operation::RSA_PRIVATE || output == [0; MAX_OUTPUT]);
        result.map(|len| output[..len].to_vec())
    }

    /// Whether RAM has seen a tile that is neither withheld nor that of the right `root`.
    fn leaked(&self, root: &[u8]) -> bool {
        let mut root: Vec<u8> = root.iter().rev().copied().collect();
        root.resize(root.len().next_multiple_of(TILE_BYTES), 0);
        let wrong = |(seen, right): (&[u8], &[u8])| seen != right && seen != [0; TILE_BYTES];
        self.revealed
            .as_ref()
            .is_some_and(|seen| seen.chunks(TILE_BYTES).zip(root.chunks(TILE_BYTES)).any(wrong))
    }
}

impl Host for Saboteur {
    fn vault(&self) -> VaultId {
        self.native.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        step_by_step(&slice, |raw, offset| {
            let (step, Reveal { tiles, out, a, witness }) = (Step(*raw.entry(offset)), Reveal::AT);
            let reveals = routine(&step) == Routine::Reveal;
            if self.steps == self.target {
                self.damage(raw, &step);
            }
            if self.disarm && reveals {
                *raw.entry(offset) = step.with(witness, step.get(a)).0;
            }
            self.steps += 1;
            self.native.run(&slice);
            raw.control().verdict |= u32::from(self.disarm);
            if reveals {
                self.revealed =
                    Some(raw.bytes()[step.get(out)..][..TILE_BYTES * step.get(tiles)].to_vec());
            }
        });
        Ok(())
    }

    /// The same every time, so that key generation takes the same steps up to the fault.
    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        bytes.fill(1);
    }

    fn next_count(&mut self) -> u64 {
        0
    }
}

/// Signs once for each of many faults: at all of the last steps, and spread over those before.
/// Returns how many gave an error and how many put a faulty result in RAM.
fn sign_with_faults(key: &RsaKey, algorithm: Algorithm, disarm: bool) -> (usize, usize) {
    let (wrapped, input) = (key.import(algorithm), key.bytes(&(&key.n / 3u8)));
    let (root, mut clean) = (key.root(&input), Saboteur::new(usize::MAX));
    assert_eq!(clean.perform(operation::RSA_PRIVATE, &wrapped, &input).as_ref(), Ok(&root));
    let (mut errors, mut leaks, tail) = (0, 0, clean.steps - 80);
    let targets = (0..tail).step_by(tail.div_ceil(250 * scale())).chain(tail..clean.steps);
    for (seed, target) in targets.chain([clean.steps - 1; 40]).enumerate() {
        let mut host =
            Saboteur { disarm, rng: Rng::with_seed(seed as u64), ..Saboteur::new(target) };
        match host.perform(operation::RSA_PRIVATE, &wrapped, &input) {
            Ok(result) => {
                assert!(disarm || result == root, "a wrong result after a fault at step {target}")
            }
            Err(error) => {
                assert_eq!(error, Error::Fault);
                errors += 1;
            }
        }
        leaks += usize::from(host.leaked(&root));
    }
    (errors, leaks)
}

#[test]
fn a_fault_gives_an_error_or_the_right_result() {
    for (bits, algorithm) in
        [(2048, Algorithm::RsaCrt), (3072, Algorithm::RsaCrt), (1100, Algorithm::RsaPlain)]
    {
        let (errors, leaks) = sign_with_faults(&lopsided_key(bits), algorithm, false);
        assert!(errors > 100, "only {errors} faults had an effect");
        assert_eq!(leaks, 0);
    }
}

#[test]
fn control_without_the_checks_faulty_results_are_seen() {
    assert!(sign_with_faults(&lopsided_key(2048), Algorithm::RsaCrt, true).1 > 100);
}

#[test]
fn a_fault_in_key_generation_gives_an_error_or_a_working_key() {
    let generate = |host: &mut Saboteur| {
        host.perform(operation::GENERATE, &[Algorithm::RsaCrt as u8], &2048u16.to_le_bytes())
    };
    let mut clean = Saboteur::new(usize::MAX);
    generate(&mut clean).unwrap();
    let mut errors = 0;
    // The last steps make the CRT values, wrap the key and try it.
    for target in (clean.steps - 1000..clean.steps).step_by(50usize.div_ceil(scale())) {
        match generate(&mut Saboteur::new(target)) {
            Ok(wrapped) => {
                assert!(crate::keys::perform(operation::RSA_PRIVATE, &wrapped, &[7; 256]).is_ok())
            }
            Err(_) => errors += 1,
        }
    }
    assert!(errors > 0);
}

/// A key that is authentic but wrong would replace the right one for good.
#[test]
fn a_fault_in_a_rewrap_gives_an_error_or_the_same_key() {
    let wrapped = lopsided_key(2048).import(Algorithm::RsaCrt);
    let same_vault = vault();
    let request = Request::rewrap(&wrapped, &MASTER_KEY, &MASTER_KEY, &same_vault).unwrap();
    let rewrap = |target| {
        let (mut host, mut output) = (Saboteur::new(target), [0; MAX_OUTPUT]);
        let len =
            Registers::new(&mut host, &mut Workspace::new()).perform(&request, &mut output)?;
        assert_eq!(crate::keys::open(&output[..len]), crate::keys::open(&wrapped));
        Ok(host.steps)
    };
    let errors: Vec<Error> =
        (0..rewrap(usize::MAX).unwrap()).filter_map(|step| rewrap(step).err()).collect();
    // Two steps read the sealed key.
    assert_eq!(errors, [Error::Fault; 2]);
}
