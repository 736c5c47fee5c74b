//! Flips bits during operations on the curves: in the workspace, and in the request.

use crate::bench::{routine, step_by_step, Raw};
use crate::curves::{import, public_part};
use crate::keys::{vault, MASTER_KEY};
use crate::scale;
use fastrand::Rng;
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use tinkey_abi::operation::{DERIVE, ECDSA_SIGN, EDDSA_SIGN};
use tinkey_abi::MAX_OUTPUT;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Signing;
use tinkey_core::{Backend, Error, Request, VaultId};
use tinkey_engine::Native;
use tinkey_leakcheck::sealed_inputs;
use tinkey_registers::step::{at, Routine, Step};
use tinkey_registers::workspace::{Control, Cursor, Parity, PARITY_CHUNK};
use tinkey_registers::{Features, Host, Registers, Slice, Workspace};

/// Runs one step at a time, and lets `before` at the workspace ahead of each.
struct Stepper<F> {
    native: Native,
    features: Features,
    /// The control passes over the step that checks the parity.
    checks: bool,
    /// Flips each verdict of no, once its slice has ended.
    says_yes: bool,
    steps: usize,
    before: F,
}

impl<F: FnMut(usize, &mut Raw, &Step)> Host for Stepper<F> {
    fn vault(&self) -> VaultId {
        self.native.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        step_by_step(&slice, |raw, offset| {
            let step = Step(*raw.entry(offset));
            if raw.control().refused != 0 {
                return;
            }
            (self.before)(self.steps, raw, &step);
            self.steps += 1;
            if !self.checks && routine(&step) == Routine::CheckParity {
                raw.control().cursor = Cursor::new(offset + size_of::<Step>(), 0);
            }
            self.native.run(&slice);
        });
        Raw(slice.as_mut_ptr()).control().verdict |= u32::from(self.says_yes);
        Ok(())
    }

    /// The same every time, so that ECDSA has one right answer.
    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        bytes.fill(1);
    }

    fn next_count(&mut self) -> u64 {
        0
    }

    fn features(&self) -> Features {
        self.features
    }
}

/// A request that uses a key on a curve, on one CPU path.
struct Case {
    name: String,
    features: Features,
    operation: u32,
    key: Vec<u8>,
    input: Vec<u8>,
    says_yes: bool,
}

impl Case {
    fn all() -> Vec<Self> {
        let mut paths = vec![Features::Baseline];
        match tinkey_engine::features() {
            Features::Avx512 => paths.push(Features::Avx512),
            _ => tinkey_oracle::skip("faults on the curves with AVX-512", "this CPU lacks it"),
        }
        let mut cases = Vec::new();
        for curve in Curve::ALL {
            let [key, peer] = [9, 7].map(|private| import(curve, &[private; 20], &[]).unwrap());
            let sign = curve.descriptor().signing.map(|signing| match signing {
                Signing::Ed25519 => (EDDSA_SIGN, vec![3; 2500]),
                _ => (ECDSA_SIGN, vec![3; 32]),
            });
            let derive = curve.descriptor().derives.then(|| (DERIVE, public_part(&peer).to_vec()));
            for (operation, input) in sign.into_iter().chain(derive) {
                cases.extend(paths.iter().map(|&features| {
                    let name = format!("operation {operation} on {curve:?} with {features:?}");
                    Self {
                        name,
                        features,
                        operation,
                        key: key.clone(),
                        input: input.clone(),
                        says_yes: false,
                    }
                }));
            }
        }
        cases
    }

    /// The answer, and how many steps ran.
    fn perform(
        &self,
        checks: bool,
        before: impl FnMut(usize, &mut Raw, &Step),
    ) -> (Result<Vec<u8>, Error>, usize) {
        let native = Native::new(&MASTER_KEY, vault()).unwrap();
        let mut host = Stepper {
            native,
            features: self.features,
            checks,
            says_yes: self.says_yes,
            steps: 0,
            before,
        };
        let (mut output, mut workspace) = ([0; MAX_OUTPUT], Workspace::new());
        let request = Request::parse(self.operation, &self.key, &self.input).unwrap();
        let result = Registers::new(&mut host, &mut workspace).perform(&request, &mut output);
        assert!(result.is_ok() || output == [0; MAX_OUTPUT]);
        (result.map(|len| output[..len].to_vec()), host.steps)
    }

    /// Flips bits before each step, one in each run. Returns how many runs gave a wrong result.
    fn wrong_results(&self, checks: bool) -> usize {
        let mut layout = 0;
        let (right, steps) = self.perform(true, |_, _, step| {
            if routine(step) == Routine::CheckParity {
                layout = step.get(at::CheckParity::AT.chunks) * PARITY_CHUNK;
            }
        });
        let (mut rng, mut wrong) = (Rng::with_seed(self.operation.into()), 0);
        assert!(right.is_ok(), "{}", self.name);
        for (target, round) in (0..steps).flat_map(|step| (0..8 * scale()).map(move |n| (step, n)))
        {
            let (answer, _) = self.perform(checks, |index, raw, step| {
                if index == target {
                    raw.bytes()[victim(step, round, layout, &mut rng)] ^= 1 << rng.u8(..8);
                }
            });
            wrong += usize::from(answer.is_ok() && answer != right);
        }
        wrong
    }
}

/// A byte of an operand, of the state that lasts from slice to slice, or of any part of the layout.
fn victim(step: &Step, round: usize, layout: usize, rng: &mut Rng) -> usize {
    let control = |offset, len| Workspace::CONTROL + offset..Workspace::CONTROL + offset + len;
    let public = |operand| step.get(operand)..step.get(operand) + 64;
    let places = match (round % 4, routine(step)) {
        (0, Routine::Load) => vec![public(at::Load::AT.bytes)],
        (0, Routine::Compress) => vec![public(at::Compress::AT.blocks)],
        (0 | 1, _) => sealed_inputs(step),
        (2, _) => vec![
            control(offset_of!(Control, fresh), 16),
            control(offset_of!(Control, count), 16),
            control(offset_of!(Control, parity), size_of::<Parity>()),
        ],
        _ => vec![],
    };
    let place = rng.choice(places).unwrap_or(Workspace::BODY..Workspace::BODY + layout);
    rng.usize(place)
}

#[test]
fn a_flip_in_the_workspace_gives_an_error_or_the_right_result() {
    Case::all().iter().for_each(|case| assert_eq!(case.wrong_results(true), 0, "{}", case.name));
}

#[test]
fn control_without_the_check_wrong_results_come_out() {
    Case::all().iter().for_each(|case| assert!(case.wrong_results(false) > 5, "{}", case.name));
}

/// A peer off the curve would give a part of the key away, if a flipped verdict let it pass.
#[test]
fn a_flipped_verdict_lets_no_invalid_point_through() {
    let mut case = Case::all().into_iter().find(|case| case.name.contains("6 on P256")).unwrap();
    *case.input.last_mut().unwrap() ^= 1;
    let answer = |case: &Case, checks| case.perform(checks, |_, _, _| ()).0.map(drop);
    assert_eq!(answer(&case, true), Err(Error::InvalidPoint));
    case.says_yes = true;
    assert_eq!((answer(&case, true), answer(&case, false)), (Err(Error::Fault), Ok(())));
}

/// The kernel makes the change, as a flip would: behind the back of the compiler.
#[test]
fn a_flip_in_the_request_gives_an_error_or_the_right_result() {
    for case in Case::all() {
        let (right, steps) = case.perform(true, |_, _, _| ());
        let (mut rng, mut errors) = (Rng::with_seed(1), 0);
        for target in 0..steps {
            let bytes = if target % 2 == 0 { &case.input } else { &case.key };
            let (byte, bit) = (&bytes[rng.usize(..bytes.len())], rng.u8(..8));
            let mut has_flipped = false;
            let (answer, _) = case.perform(true, |index, _, _| {
                if index == target {
                    flip(byte, bit);
                    has_flipped = true;
                }
            });
            assert!(has_flipped && (answer.is_err() || answer == right), "{}", case.name);
            errors += usize::from(answer.is_err());
            flip(byte, bit);
        }
        assert!(errors > 0, "control: no flip was noticed in {}", case.name);
    }
}

/// Flips a bit of this process's memory.
fn flip(byte: *const u8, bit: u8) {
    let memory = File::options().read(true).write(true).open("/proc/self/mem").unwrap();
    let mut value = [0];
    memory.read_exact_at(&mut value, byte.expose_provenance() as u64).unwrap();
    memory.write_all_at(&[value[0] ^ 1 << bit], byte.expose_provenance() as u64).unwrap();
}
