//! What a signature does with its nonce, with the nonce 1 against random ones.
//!
//! A nonce comes out of SHA-512, so no request can choose one. These rows queue the steps themselves:
//! the comb, the division that follows it, and for ECDSA the division by the nonce.

use super::replay::{Operation, Replay};
use super::scalars::scalar;
use super::tape::Tape;
use crate::experiment::Row;
use fastrand::Rng;
use openssl::bn::BigNum;
use tinkey_core::curve::Curve;
use tinkey_engine::Features;
use tinkey_oracle::little_endian;
use tinkey_registers::step::{at, has_comb, has_packs, is_wide, windows_of, Field, Routine, Step};
use tinkey_registers::step::{MAX_WINDOWS, WINDOW_BITS};
use tinkey_registers::workspace::Tile;
use tinkey_registers::Workspace;

/// The offset of a tile in the workspace.
const fn tile(index: usize) -> usize {
    Workspace::BODY + index * size_of::<Tile>()
}

/// Room for any number here.
const fn place(index: usize) -> usize {
    tile(16 * index)
}

const NONCE: usize = place(0);
/// X, Y and Z, in one place or the other.
const POINTS: [usize; 2] = [place(1), place(2)];
const X: usize = place(3);
const QUOTIENT: usize = place(4);
const INVERSE: usize = place(5);
const SCRATCH: usize = place(6);
/// Where the nonce comes in as plaintext, and where x goes out.
const PLAIN: usize = place(7);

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

/// An input is a nonce, as wide as the private part of a key.
struct Nonces {
    curve: Curve,
    steps: Vec<Step>,
}

impl Nonces {
    fn subject(curve: Curve, path: Features, rng: &mut Rng) -> Replay<Self> {
        let steps = if is_wide(curve) { wide_steps(curve) } else { steps(curve, path) };
        Replay::new(Self { curve, steps }, Tape::new(path, rng))
    }
}

fn fields(curve: Curve) -> [usize; 2] {
    [Field::coordinates(curve), Field::Scalars(curve)].map(Field::number)
}

fn steps(curve: Curve, path: Features) -> Vec<Step> {
    let ([coordinates, scalars], point) = (fields(curve), POINTS[0]);
    let z = point + 2 * size_of::<Tile>();
    let mut steps = vec![
        step!(Load { tiles: 1, out: NONCE, bytes: PLAIN }),
        if has_packs(curve) && path >= Features::Avx512 {
            step!(CombIfma { curve: curve as usize, out: point, scalar: NONCE })
        } else {
            step!(Comb { curve: curve as usize, out: point, scalar: NONCE })
        },
        step!(Divide { field: coordinates, tiles: 1, out: X, a: point, b: z }),
        step!(Reveal { tiles: 1, out: PLAIN, a: X, witness: X }),
    ];
    if curve.is_sec1() {
        steps.push(step!(Divide { field: scalars, tiles: 1, out: QUOTIENT, a: X, b: NONCE }));
    }
    steps
}

/// These take [`wide_operands`].
fn wide_steps(curve: Curve) -> Vec<Step> {
    let ([coordinates, scalars], [mut point, mut next]) = (fields(curve), POINTS);
    let element = |number: usize, index: usize| number + 2 * index * size_of::<Tile>();
    let [digits, prime] = [1, 2].map(|index| element(NONCE, index));
    let mut steps = vec![step!(Load { tiles: 6, out: NONCE, bytes: PLAIN })];
    for window in (0..windows_of(curve)).step_by(MAX_WINDOWS) {
        steps.push(step!(CombWide {
            curve: curve as usize,
            count: MAX_WINDOWS.min(windows_of(curve) - window),
            window: window,
            start: window * WINDOW_BITS,
            out: next,
            sum: point,
            digits: digits,
            scratch: SCRATCH
        }));
        (point, next) = (next, point);
    }
    steps.extend([
        step!(Reciprocal { field: coordinates, out: QUOTIENT, a: element(point, 2) }),
        step!(Inverse { out: INVERSE, a: prime }),
        step!(Multiply {
            tiles: 2,
            out: X,
            a: point,
            b: QUOTIENT,
            modulus: prime,
            inverse: INVERSE,
            scratch: SCRATCH
        }),
        step!(Reveal { tiles: 2, out: PLAIN, a: X, witness: X }),
        step!(Reciprocal { field: scalars, out: QUOTIENT, a: NONCE }),
    ]);
    steps
}

/// The nonce, its digits for the comb, and the prime.
fn wide_operands(curve: Curve, nonce: &[u8]) -> Vec<u8> {
    let number = |big_endian: &[u8]| BigNum::from_slice(big_endian).expect("a number");
    let (order, prime) = (number(curve.parameters().order), number(curve.parameters().field_size));
    let offset = &(&number(&[1]) << (windows_of(curve) * WINDOW_BITS - 1) as i32) + &(&order >> 1);
    let big_endian: Vec<_> = nonce.iter().rev().copied().collect();
    let digits = &(&number(&big_endian) + &offset) % &order;
    [nonce, &little_endian(&digits, nonce.len()), &little_endian(&prime, nonce.len())].concat()
}

impl Operation for Nonces {
    fn input(&self, class: usize, rng: &mut Rng) -> Vec<u8> {
        scalar(self.curve, class, rng)
    }

    /// The nonce 1 must give the base point, and a random one must not.
    fn record(&self, nonce: &[u8], tape: &mut Tape) {
        let bytes =
            if is_wide(self.curve) { wide_operands(self.curve, nonce) } else { nonce.into() };
        // SAFETY: the few steps have places of the right sizes, which lie apart in the workspace's
        // body, and the comb was chosen by the tape's path.
        let x = unsafe { tape.steps(&self.steps, PLAIN, &bytes) };
        let is_base =
            x[..self.curve.element_len()].iter().rev().eq(self.curve.parameters().base[0]);
        assert_eq!(is_base, nonce[1..].iter().all(|&byte| byte == 0));
    }

    fn leak_sizes(&self) -> (usize, usize) {
        (self.curve.element_len(), self.curve.element_len())
    }
}
