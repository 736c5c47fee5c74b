//! What a signature does with its nonce, with the nonce 1 against random ones.
//!
//! A nonce comes out of SHA-512, so no request can choose one. These rows queue the steps themselves:
//! the comb, the division that follows it, and for ECDSA the division by the nonce.

use super::replay::{Operation, Replay};
use super::scalars::scalar;
use super::tape::Tape;
use crate::experiment::Row;
use fastrand::Rng;
use tinkey_core::curve::Curve;
use tinkey_engine::Features;
use tinkey_registers::step::{at, has_comb, has_packs, Field, Routine, Step};
use tinkey_registers::workspace::Tile;
use tinkey_registers::Workspace;

/// The offset of a tile in the workspace.
const fn tile(index: usize) -> usize {
    Workspace::BODY + index * size_of::<Tile>()
}

const NONCE: usize = tile(0);
/// X, Y and Z.
const POINT: [usize; 3] = [tile(1), tile(2), tile(3)];
const X: usize = tile(4);
const QUOTIENT: usize = tile(5);
/// Where the nonce comes in as plaintext, and where x goes out. A spare tile lies before it.
const PLAIN: usize = tile(8);

/// A step of a routine's first form.
macro_rules! step {
    ($routine:ident { $($operand:ident: $value:expr),* }) => {
        Step::new(Routine::$routine.opcode(Routine::$routine.forms()[0]))
            $(.with(at::$routine::AT.$operand, $value))*
    };
}

pub fn rows(paths: &[Features]) -> Vec<Row> {
    let rows = Curve::ALL.into_iter().filter(|&curve| has_comb(curve)).flat_map(|curve| {
        paths.iter().map(move |&path| {
            let name = format!("{} sign, nonce 1, {}", curve.descriptor().name, path.name());
            Row::new(name, move |rng| Nonces::subject(curve, path, rng))
        })
    });
    rows.collect()
}

/// An input is a nonce, as one tile.
struct Nonces {
    curve: Curve,
    steps: Vec<Step>,
}

impl Nonces {
    fn subject(curve: Curve, path: Features, rng: &mut Rng) -> Replay<Self> {
        let [coordinates, scalars] =
            [Field::coordinates(curve), Field::Scalars(curve)].map(Field::number);
        let mut steps = vec![
            step!(Load { tiles: 1, out: NONCE, bytes: PLAIN }),
            if has_packs(curve) && path >= Features::Avx512 {
                step!(CombIfma { curve: curve as usize, out: POINT[0], scalar: NONCE })
            } else {
                step!(Comb { curve: curve as usize, out: POINT[0], scalar: NONCE })
            },
            step!(Divide { field: coordinates, tiles: 1, out: X, a: POINT[0], b: POINT[2] }),
            step!(Reveal { tiles: 1, out: PLAIN, a: X, witness: X }),
        ];
        if curve.is_sec1() {
            steps.push(step!(Divide { field: scalars, tiles: 1, out: QUOTIENT, a: X, b: NONCE }));
        }
        Replay::new(Self { curve, steps }, Tape::new(path, rng))
    }
}

impl Operation for Nonces {
    fn input(&self, class: usize, rng: &mut Rng) -> Vec<u8> {
        scalar(self.curve, class, rng).into()
    }

    /// The nonce 1 must give the base point, and a random one must not.
    fn record(&self, nonce: &[u8], tape: &mut Tape) {
        // SAFETY: the few steps have places of the right sizes, which lie apart in the workspace's
        // body, and the comb was chosen by the tape's path.
        let x = unsafe { tape.steps(&self.steps, PLAIN, nonce) };
        let is_base =
            x[..self.curve.element_len()].iter().rev().eq(self.curve.parameters().base[0]);
        assert_eq!(is_base, nonce[1..].iter().all(|&byte| byte == 0));
    }

    fn leak_sizes(&self) -> (usize, usize) {
        (self.curve.element_len(), self.curve.element_len())
    }
}
