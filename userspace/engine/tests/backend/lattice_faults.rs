//! Flips bits in the workspace while ML-DSA signs and ML-KEM decapsulates.

use crate::bench::{routine, step, step_by_step, Raw};
use crate::keys::{vault, MASTER_KEY};
use crate::lattices::{algorithm, paths, public_part};
use crate::scale;
use crate::secret_keys::{engine, perform};
use fastrand::Rng;
use ml_dsa::{MlDsa44, Signature, VerifyingKey};
use std::collections::BTreeSet;
use tinkey_abi::operation::{DECAPSULATE, IMPORT, MLDSA_SIGN};
use tinkey_core::lattice::Lattice;
use tinkey_core::{Backend, Error, Request, VaultId};
use tinkey_engine::Native;
use tinkey_oracle::{lattice_dsa, lattice_kem};
use tinkey_registers::step::{at, Operand, Purpose, Routine, Step};
use tinkey_registers::workspace::{Cursor, Tile, FAR_UNIT};
use tinkey_registers::{
    workspace_size, Features, Host, LargeWorkspace, Registers, Slice, Workspace,
};

/// Runs one step at a time. After step number `target`, it flips a bit of what that step has sealed, or
/// without one such result, of any part of the layout.
struct Flipper {
    native: Native,
    features: Features,
    target: usize,
    rng: Rng,
    layout_end: usize,
    /// The control makes every check come out well.
    checks: bool,
    routines: Vec<Routine>,
    /// What else goes wrong: it may change each step, and what the workspace then says.
    meddle: Meddle,
}

type Meddle = fn(&[Routine], &mut Raw, &mut Step);

impl Flipper {
    fn new(features: Features, target: usize, checks: bool) -> Self {
        let (native, rng) =
            (Native::new(&MASTER_KEY, vault()).unwrap(), Rng::with_seed(target as u64));
        Self {
            native,
            features,
            target,
            rng,
            layout_end: 0,
            checks,
            routines: Vec::new(),
            meddle: |_, _, _| (),
        }
    }

    fn perform(&mut self, operation: u32, key: &[u8], input: &[u8]) -> Result<Vec<u8>, Error> {
        let (mut workspace, mut output) = (Box::<LargeWorkspace>::default(), vec![0; 1 << 13]);
        let request = &Request::parse(operation, key, input)?;
        self.layout_end = workspace_size(request) - 64;
        let len = Registers::new(self, &mut *workspace).perform(request, &mut output)?;
        Ok(output[..len].to_vec())
    }

    /// A byte of the first tile that `step` writes, or of a public result.
    fn victim(&mut self, step: &Step) -> usize {
        let far = |operand| FAR_UNIT * step.get(operand);
        let tile = |start: usize| start + 16..start + size_of::<Tile>();
        let place = match routine(step) {
            _ if self.layout_end > 0 && self.rng.u8(..4) == 0 => Workspace::BODY..self.layout_end,
            Routine::Transform | Routine::TransformBack => tile(far(at::Transform::AT.out)),
            Routine::Map => tile(far(at::Map::AT.out)),
            Routine::Scale => tile(far(at::Scale::AT.out)),
            Routine::MatrixProduct => tile(far(at::MatrixProduct::AT.out)),
            // The first half of the tile is ρ, which the public key has too.
            Routine::Hash => step.get(at::Hash::AT.out) + 48..step.get(at::Hash::AT.out) + 80,
            Routine::Screen => far(at::Screen::AT.out)..far(at::Screen::AT.out) + 1,
            Routine::ExpandPublic => {
                far(at::ExpandPublic::AT.out)..far(at::ExpandPublic::AT.out) + 1
            }
            _ => match step.get(Operand::RESULTS[0].0) {
                0 => Workspace::BODY..Workspace::BODY + 1,
                start => start + 16..start + 32,
            },
        };
        self.rng.usize(place)
    }
}

impl Host for Flipper {
    fn vault(&self) -> VaultId {
        vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        step_by_step(&slice, |raw, offset| {
            let mut step = Step(*raw.entry(offset));
            (self.meddle)(&self.routines, raw, &mut step);
            *raw.entry(offset) = step.0;
            if raw.control().refused != 0 {
                return;
            }
            if !self.checks && routine(&step) == Routine::CheckParity {
                raw.control().cursor = Cursor::new(offset + size_of::<Step>(), 0);
            }
            self.native.run(&slice);
            // What has been released is the caller's message, which tinkey cannot protect.
            let is_public = matches!(routine(&step), Routine::Release | Routine::Reveal);
            if self.routines.len() == self.target && !is_public {
                let victim = self.victim(&step);
                assert!(victim < slice.size());
                // SAFETY: the byte lies in the workspace, which nothing else uses now.
                unsafe { *slice.as_mut_ptr().cast::<u8>().add(victim) ^= 1 << self.rng.u8(..8) };
            }
            self.routines.push(routine(&step));
        });
        // Only the check of a signature masks a hash just before it asks for a verdict.
        if !self.checks && self.routines.ends_with(&[Routine::Mask, Routine::IsZero]) {
            Raw(slice.as_mut_ptr()).control().verdict = 1;
        }
        Ok(())
    }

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

/// Flips a bit after each step in turn. Returns how many results are wrong, and how many are withheld.
fn outcomes(
    features: Features,
    checks: bool,
    (operation, key, input): (u32, &[u8], &[u8]),
    is_right: impl Fn(&[u8]) -> bool,
) -> [usize; 2] {
    let mut undisturbed = Flipper::new(features, usize::MAX, true);
    assert!(is_right(&undisturbed.perform(operation, key, input).unwrap()));
    let mut counts = [0; 2];
    for (target, round) in
        (0..undisturbed.routines.len()).flat_map(|step| (0..scale().min(8)).map(move |n| (step, n)))
    {
        let mut flipper = Flipper::new(features, target, checks);
        flipper.rng.seed((target + (round << 16)) as u64);
        match flipper.perform(operation, key, input) {
            Ok(result) => counts[0] += usize::from(!is_right(&result)),
            Err(_) => counts[1] += 1,
        }
    }
    counts
}

fn signing(features: Features, checks: bool) -> [usize; 2] {
    let (key, mu) =
        (&perform(&engine(), IMPORT, &algorithm(Lattice::MlDsa44), &[4; 32]).unwrap(), [9; 64]);
    let theirs = VerifyingKey::<MlDsa44>::decode(public_part(key).try_into().unwrap());
    outcomes(features, checks, (MLDSA_SIGN, key, &mu), |signature| {
        Signature::try_from(signature)
            .is_ok_and(|signature| theirs.verify_mu(&mu.into(), &signature))
    })
}

fn decapsulating(features: Features, checks: bool) -> [usize; 2] {
    let (lattice, seed) = (Lattice::MlKem768, [4; 64]);
    let key = &perform(&engine(), IMPORT, &algorithm(lattice), &seed).unwrap();
    let sent = lattice_kem::Key::new(lattice, &seed).encapsulate(&[9; 32]);
    outcomes(features, checks, (DECAPSULATE, key, &sent.ciphertext), |secret| secret == sent.secret)
}

#[test]
fn a_flip_gives_an_error_or_a_right_result() {
    for (features, operation) in
        paths().flat_map(|features| [signing, decapsulating].map(|f| (features, f)))
    {
        let [wrong, withheld] = operation(features, true);
        assert!(wrong == 0 && withheld > 20, "{features:?}: {wrong} wrong, {withheld} withheld");
    }
}

#[test]
fn control_without_the_checks_wrong_results_come_out() {
    for operation in [signing, decapsulating] {
        assert!(operation(Features::Baseline, false)[0] > 10);
    }
}

/// Signs messages whose first attempt is rejected. Returns how many signatures are valid but not the
/// model's, and how many are withheld.
fn valid_but_wrong(meddle: Meddle, checks: bool) -> [usize; 2] {
    let (lattice, seed) = (Lattice::MlDsa44, [4; 32]);
    let key = &perform(&engine(), IMPORT, &algorithm(lattice), &seed).unwrap();
    let theirs = VerifyingKey::<MlDsa44>::decode(public_part(key).try_into().unwrap());
    let (model, mut counts) = (lattice_dsa::Key::new(lattice, &seed), [0; 2]);
    for mu in (0..32).map(|byte| [byte; 64]) {
        let expected = model.sign(&mu, &[1; 32]);
        if expected.attempts[0].is_accepted() {
            continue;
        }
        let mut flipper =
            Flipper { meddle, ..Flipper::new(Features::Baseline, usize::MAX, checks) };
        let Ok(signature) = flipper.perform(MLDSA_SIGN, key, &mu) else {
            counts[1] += 1;
            continue;
        };
        let is_valid =
            Signature::try_from(&signature[..]).is_ok_and(|it| theirs.verify_mu(&mu.into(), &it));
        counts[0] += usize::from(is_valid && signature != expected.signature);
    }
    counts
}

/// The second polynomial of the first mask is the first again, as after a flip in their counter.
#[test]
fn a_signature_with_a_wrong_mask_is_withheld() {
    let [wrong, withheld] = valid_but_wrong(
        |before, _, step| {
            let at = at::Expand::AT;
            let is_second =
                before.iter().filter(|&&routine| routine == Routine::Unpack).count() == 1;
            if routine(step) == Routine::Expand && is_second {
                *step = step.with(at.tail, step.get(at.tail) ^ 1);
            }
        },
        true,
    );
    assert!(wrong == 0 && withheld > 1, "{wrong} {withheld}");
}

/// The first attempt's verdict is yes, whatever its bounds say.
#[test]
fn a_signature_that_should_have_been_rejected_is_withheld() {
    let meddle: Meddle = |before, raw, step| {
        if routine(step) == Routine::IsZero && !before.contains(&Routine::Draw) {
            // This step overwrites the flag, and leaves the verdict alone.
            *step = step!(Draw {
                tiles: 1,
                out: step.get(at::IsZero::AT.a),
                purpose: Purpose::Nonce as usize
            });
            raw.control().verdict = 1;
        }
    };
    let ([wrong, withheld], [control, _]) =
        (valid_but_wrong(meddle, true), valid_but_wrong(meddle, false));
    assert!(wrong == 0 && withheld > 10 && control > 2, "{wrong} {withheld} {control}");
}

#[test]
fn the_test_of_a_cpu_path_notices_each_routine_that_goes_wrong() {
    for features in paths().filter(|&features| features > Features::Baseline) {
        let check = |target| {
            let mut flipper = Flipper::new(features, target, true);
            (Registers::new(&mut flipper, &mut Workspace::new()).check_features(), flipper.routines)
        };
        let (result, routines) = check(usize::MAX);
        assert_eq!(result, Ok(()));
        let is_wanted = |routine: &Routine| {
            *routine >= Routine::Transform && routine.forms().contains(&features)
        };
        // A flip may miss, as in a nibble that is rejected, so a routine has several tries.
        let is_noticed = |&(target, _): &(usize, &Routine)| {
            (0..8).any(|seed| {
                let mut flipper = Flipper::new(features, target, true);
                flipper.rng.seed(seed);
                Registers::new(&mut flipper, &mut Workspace::new()).check_features().is_err()
            })
        };
        let steps = routines.iter().enumerate().filter(|(_, routine)| is_wanted(routine));
        let mut noticed: BTreeSet<_> =
            steps.filter(is_noticed).map(|(_, routine)| routine).collect();
        // The answer is read from what this routine writes.
        noticed
            .extend(routines.last().filter(|&last| *last == Routine::Release && is_wanted(last)));
        assert_eq!(
            noticed,
            Routine::ALL.iter().filter(|routine| is_wanted(routine)).collect(),
            "{features:?}"
        );
    }
}
