//! The curves' field arithmetic against plain models, on values at the edges.
//!
//! A ladder takes its state in the field's own form, so the limbs that these tests choose are the
//! limbs that the adders and multipliers see.

use crate::bench::{awkward, cases_for, step, Bench, A, B, C, OUT, TABLE, TILE};
use crate::curves::{order, scalar_with_windows};
use crate::scale;
use fastrand::Rng;
use num_bigint::{BigInt, BigUint};
use tinkey_core::curve::{Curve, K163_REDUCTION};
use tinkey_core::descriptor::{CoefficientA, Shape};
use tinkey_registers::step::{
    has_comb, has_ladder, has_packs, tiles_of, Field, Step, MAX_LADDER_BITS,
};
use tinkey_registers::workspace::TILE_BITS;
use tinkey_registers::Features;

/// A field in the plainest terms.
struct Model {
    size: BigUint,
    binary: bool,
    limbs: usize,
    tiles: usize,
    /// Whether the assembly takes any limbs, reduced or not.
    redundant: bool,
}

impl Model {
    fn new(field: Field) -> Self {
        let (Field::Coordinates(curve) | Field::Scalars(curve)) = field;
        let size = BigUint::from_bytes_be(field.modulus());
        let (binary, redundant) = match curve.shape() {
            Shape::Koblitz163 => (true, true),
            Shape::Weierstrass(_) | Shape::Edwards25519 | Shape::Montgomery25519 => {
                (false, ((BigUint::from(1u8) << 256u32) % &size).bits() < 64)
            }
        };
        Self {
            size,
            binary,
            limbs: curve.element_len().div_ceil(8),
            tiles: tiles_of(curve),
            redundant,
        }
    }

    fn element(&self, rng: &mut Rng) -> BigUint {
        let number = match rng.u8(..5) {
            0 => &self.size - rng.u8(1..40),
            1 => rng.u8(..40).into(),
            2 if self.limbs == 4 => awkward_digits(rng, if self.redundant { 51 } else { 52 }),
            // A remainder would break up the runs of equal limbs.
            _ if self.tiles > 1 => {
                awkward(rng, self.limbs) >> (64 * self.limbs as u64 - self.size.bits())
            }
            _ => awkward(rng, self.limbs),
        };
        if self.redundant {
            number
        } else {
            number % &self.size
        }
    }

    fn reduce(&self, mut number: BigUint) -> BigUint {
        while self.binary && number >= self.size {
            number ^= (&self.size + K163_REDUCTION) << (number.bits() - self.size.bits());
        }
        number % &self.size
    }

    fn multiply(&self, a: &BigUint, b: &BigUint) -> BigUint {
        let carryless = || {
            (0..b.bits()).filter(|&bit| b.bit(bit)).fold(BigUint::ZERO, |sum, bit| sum ^ (a << bit))
        };
        self.reduce(if self.binary { carryless() } else { a * b })
    }
}

/// A number of four limbs whose digits of so many `bits` are mostly next to a carry.
fn awkward_digits(rng: &mut Rng, bits: usize) -> BigUint {
    let limbs = awkward(rng, 5).to_u64_digits().into_iter();
    let number =
        limbs.fold(BigUint::ZERO, |sum, limb| (sum << bits) + (limb >> (64 - bits) | limb & 3));
    number % (BigUint::from(1u8) << 256)
}

/// One number of `elements`, with so many `tiles` to each.
fn side_by_side(elements: &[BigUint], tiles: usize) -> BigUint {
    elements.iter().rev().fold(BigUint::ZERO, |sum, element| (sum << (tiles * TILE_BITS)) + element)
}

#[test]
fn division() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(20));
    for field in Field::all() {
        let model = Model::new(field);
        for _ in 0..2000 * scale() {
            let [a, b] = [(); 2].map(|()| model.element(&mut rng));
            let (step, a) = if field.is_wide() {
                let radix = BigUint::from(1u8) << (2 * TILE_BITS);
                (step!(Reciprocal { field: field.number(), out: OUT, a: B }), radix % &model.size)
            } else {
                (step!(Divide { field: field.number(), tiles: 1, out: OUT, a: A, b: B }), a)
            };
            bench.run(step, model.tiles, &[&a, &b]);
            let quotient = bench.unseal(OUT, model.tiles);
            if model.reduce(b.clone()) == BigUint::ZERO {
                assert_eq!(quotient, BigUint::ZERO);
            } else {
                assert!(
                    quotient < model.size && model.multiply(&quotient, &b) == model.reduce(a),
                    "{field:?} {b:x}"
                );
            }
        }
    }
}

/// (2 P1, P1 + P2) on a curve over a prime field, as integers.
fn prime_step(curve: Curve, [x1, z1, x2, z2]: &[BigInt; 4], x: &BigInt) -> [BigInt; 4] {
    let b = &BigInt::from(BigUint::from_bytes_be(curve.parameters().coefficient));
    let (xx, zz, xz, cross) = (&(x1 * x1), &(z1 * z1), &(x1 * z1), (x1 * z2 - x2 * z1).pow(2));
    match curve.shape() {
        Shape::Montgomery25519 => [
            (xx - zz).pow(2),
            xz * 4u8 * (xx + (b * 4u8 + 2u8) * xz + zz),
            (x1 * x2 - z1 * z2).pow(2) * 4u8,
            x * cross * 4u8,
        ],
        Shape::Weierstrass(a) => {
            let a = match a {
                CoefficientA::MinusThree => -3i8,
                CoefficientA::Zero => 0,
            };
            [
                (xx - zz * a).pow(2) - b * xz * zz * 8u8,
                (xz * (xx + zz * a) + b * zz * zz) * 4u8,
                (x1 * z2 + x2 * z1) * (x1 * x2 + z1 * z2 * a) * 2u8 + b * (z1 * z2).pow(2) * 4u8
                    - x * &cross,
                cross,
            ]
        }
        Shape::Koblitz163 | Shape::Edwards25519 => unreachable!("{curve:?} has no such ladder"),
    }
}

fn binary_step(model: &Model, [x1, z1, x2, z2]: &[BigUint; 4], x: &BigUint) -> [BigUint; 4] {
    let square = |a: BigUint| model.multiply(&a, &a);
    let (a, b) = (model.multiply(x1, z2), model.multiply(x2, z1));
    let z = square(&a ^ &b);
    [
        square(square(x1 ^ z1)),
        square(model.multiply(x1, z1)),
        model.multiply(x, &z) ^ model.multiply(&a, &b),
        z,
    ]
}

/// The step that takes the state at [`A`] through the lowest bit of [`B`].
fn ladder_step(curve: Curve) -> Step {
    let (tiles, curve) = (tiles_of(curve), curve as usize);
    match tiles {
        1 => step!(Ladder { curve, count: 1, out: OUT, state: A, scalar: B, x: C }),
        _ => step!(LadderWide {
            curve,
            count: 1,
            out: OUT,
            state: A,
            scalar: B,
            x: C,
            scratch: TABLE
        }),
    }
}

#[test]
fn one_ladder_step() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(21));
    for curve in Curve::ALL.into_iter().filter(|&curve| has_ladder(curve)) {
        let model = Model::new(Field::Coordinates(curve));
        let p = BigInt::from(model.size.clone());
        // Each formula has degree 4 in the state, so Montgomery form costs it three factors R.
        let factor = BigUint::from(1u8) << if model.redundant { 0 } else { 3 * 64 * model.limbs };
        for _ in 0..5000 / model.tiles * scale() {
            let (mut state, x, bit) = (
                [(); 4].map(|()| model.element(&mut rng)),
                model.element(&mut rng),
                rng.usize(..2),
            );
            if model.tiles > 1 && rng.u8(..8) == 0 {
                // The wide field has this second form of zero.
                state[rng.usize(..4)] = model.size.clone();
            }
            let operands = [&side_by_side(&state, model.tiles), &bit.into(), &x];
            bench.run(ladder_step(curve), 4 * model.tiles, &operands);
            state.rotate_left(2 * bit);
            let mut expected = match model.binary {
                true => binary_step(&model, &state, &x),
                false => prime_step(curve, &state.map(BigInt::from), &x.into())
                    .map(|number| ((number % &p + &p) % &p).into_parts().1),
            };
            expected.rotate_left(2 * bit);
            let limbs = BigUint::from(1u8) << (64 * model.limbs);
            for (index, expected) in expected.into_iter().enumerate() {
                let element = bench.unseal(OUT + index * model.tiles * TILE, model.tiles) % &limbs;
                assert!(model.redundant || element < model.size);
                assert_eq!(model.multiply(&element, &factor), expected, "{curve:?}");
            }
        }
    }
}

/// What `step` writes, `N` tiles.
fn results<const N: usize>(bench: &mut Bench, step: Step, operands: &[&BigUint]) -> [BigUint; N] {
    bench.run(step, 4, operands);
    std::array::from_fn(|index| bench.unseal(OUT + index * TILE, 1))
}

/// The state need not be points: both forms compute the same polynomials.
#[test]
fn the_ladder_for_ifma_gives_the_baselines_state() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(22));
    let cases = cases_for(Features::Avx512, 10_000, "the ladder for IFMA");
    for curve in Curve::ALL.into_iter().filter(|&curve| has_ladder(curve) && has_packs(curve)) {
        let model = Model::new(Field::Coordinates(curve));
        for _ in 0..cases {
            let (state, x) = ([(); 4].map(|()| model.element(&mut rng)), model.element(&mut rng));
            let longest = if rng.u8(..32) == 0 { MAX_LADDER_BITS } else { 2 };
            let count = rng.usize(1..=longest);
            let (curve, start) = (curve as usize, rng.usize(..=TILE_BITS - count));
            let operands = [&side_by_side(&state, 1), &awkward(&mut rng, 8), &x];
            let [baseline, ifma] = [
                step!(Ladder { curve, count, start, out: OUT, state: A, scalar: B, x: C }),
                step!(LadderIfma { curve, count, start, out: OUT, state: A, scalar: B, x: C }),
            ]
            .map(|step| results::<4>(&mut bench, step, &operands));
            // On P-256, each bit takes both forms' factors to the fourth power, and the one for IFMA
            // divides by 2^4 more in each of three products.
            let next = |factor: BigUint, _| factor.modpow(&4u8.into(), &model.size) << 12;
            let factor = (0..if model.redundant { 0 } else { count }).fold(1u8.into(), next);
            for (baseline, ifma) in baseline.into_iter().zip(ifma) {
                assert!(ifma < model.size);
                assert_eq!(
                    model.multiply(&ifma, &factor),
                    model.reduce(baseline),
                    "{state:x?} {x:x}"
                );
            }
        }
    }
}

#[test]
fn the_comb_for_ifma_gives_the_baselines_point() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(23));
    let cases = cases_for(Features::Avx512, 3000, "the comb for IFMA");
    for curve in Curve::ALL.into_iter().filter(|&curve| has_comb(curve) && has_packs(curve)) {
        let (model, order) = (Model::new(Field::coordinates(curve)), order(curve));
        for _ in 0..cases {
            let scalar = match rng.bool() {
                true => awkward(&mut rng, 4) % (&order - 1u8) + 1u8,
                false => scalar_with_windows(curve, 52, &(awkward(&mut rng, 4) % &order)),
            };
            let curve = curve as usize;
            let [[x, y, z], [other_x, other_y, other_z]] = [
                step!(Comb { curve, out: OUT, scalar: A }),
                step!(CombIfma { curve, out: OUT, scalar: A }),
            ]
            .map(|step| results(&mut bench, step, &[&scalar]));
            assert!(other_z != BigUint::ZERO && other_z < model.size, "{scalar:x}");
            for (own, other) in [(x, other_x), (y, other_y)] {
                assert_eq!(
                    model.multiply(&own, &other_z),
                    model.multiply(&other, &z),
                    "{scalar:x}"
                );
            }
        }
    }
}
