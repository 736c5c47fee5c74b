//! The routines for AVX-512 IFMA against their equations and the baseline's, on operands that force
//! long chains of carries. Where this CPU lacks IFMA, the leak checker's emulator runs them.

use crate::bench::{awkward, cases_for, step, Bench, A, B, C, D, OUT, SCRATCH, TABLE, TILE};
use crate::montgomery::{bits, radix, random, Model};
use fastrand::Rng;
use num_bigint::BigUint;
use tinkey_registers::step::{Batch, DIGIT_BITS, MAX_WINDOWS, WINDOW_BITS};
use tinkey_registers::workspace::TILE_BITS;
use tinkey_registers::Features;

/// A number whose limbs, or else whose digits, are mostly next to a carry.
fn operand(rng: &mut Rng, batch: Batch) -> BigUint {
    if rng.bool() {
        return awkward(rng, 8 * batch.tiles());
    }
    let limbs = awkward(rng, batch.digits()).to_u64_digits();
    let digit = |limb: u64| limb >> 12 | limb & 3;
    let number =
        limbs.into_iter().rev().fold(BigUint::ZERO, |sum, limb| (sum << DIGIT_BITS) + digit(limb));
    number % radix(batch.tiles())
}

#[test]
fn products_equal_the_baselines() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(30));
    let count = cases_for(Features::Avx512, 20_000, "the products for IFMA");
    for batch in Batch::ALL.into_iter().filter(|batch| batch.numbers() == 1) {
        let tiles = batch.tiles();
        for _ in 0..count {
            let [a, b, n] = [(); 3].map(|()| operand(&mut rng, batch));
            let n = n | BigUint::from(1u8);
            bench.run(step!(Inverse { out: D, a: C }), tiles, &[&a, &b, &n]);
            let factor = if rng.bool() { A } else { B };
            let steps = [
                step!(Multiply {
                    tiles,
                    out: OUT,
                    a: A,
                    b: factor,
                    modulus: C,
                    inverse: D,
                    scratch: SCRATCH
                }),
                step!(MultiplyIfma {
                    batch: batch as usize,
                    out: OUT,
                    a: A,
                    b: factor,
                    modulus: C
                }),
            ];
            let [baseline, ifma] = steps.map(|step| {
                bench.seal(OUT, tiles, &BigUint::ZERO);
                bench.run(step, tiles, &[]);
                bench.unseal(OUT, tiles)
            });
            assert_eq!(ifma, baseline, "{batch:?} {a:x} {b:x} {n:x}");
        }
    }
}

fn side_by_side(numbers: &[BigUint], tiles: usize) -> BigUint {
    numbers.iter().rev().fold(BigUint::ZERO, |sum, number| (sum << (tiles * TILE_BITS)) + number)
}

#[test]
fn tables_hold_the_powers_of_their_bases() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(32));
    for case in 0..cases_for(Features::Avx512, 1000, "the tables for IFMA") {
        let batch = Batch::ALL[case % Batch::ALL.len()];
        let (tiles, entries) = (batch.tiles(), 1 << WINDOW_BITS);
        let [mut firsts, mut bases, mut moduli, mut expected] = [const { Vec::new() }; 4];
        for _ in 0..batch.numbers() {
            let [first, base, n] = [(); 3].map(|()| operand(&mut rng, batch));
            let model = Model::new(n, tiles * TILE_BITS);
            let next = |x: &BigUint| {
                let x = model.divide(x * &base);
                Some(if x < radix(tiles) { x } else { x - &model.n })
            };
            expected.extend(std::iter::successors(Some(first.clone()), next).take(entries));
            firsts.push(first);
            bases.push(base);
            moduli.push(model.n);
        }
        let step =
            step!(TablesIfma { batch: batch as usize, out: TABLE, first: A, bases: B, moduli: C });
        let operands = [firsts, bases, moduli].map(|numbers| side_by_side(&numbers, tiles));
        bench.run(step, batch.all_tiles(), &operands.each_ref());
        let tables = bench.unseal(TABLE, entries * batch.all_tiles());
        assert_eq!(tables, side_by_side(&expected, tiles), "case {case}");
    }
}

#[test]
fn windows_meet_their_equation() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(31));
    for case in 0..cases_for(Features::Avx512, 12_000, "the exponentiation for IFMA") {
        let batch = Batch::ALL[case % Batch::ALL.len()];
        let (tiles, entries) = (batch.tiles(), 1 << WINDOW_BITS);
        let count = if rng.u8(..16) == 0 { rng.usize(1..=MAX_WINDOWS) } else { 1 };
        let start = rng.usize(..=tiles * TILE_BITS - count * WINDOW_BITS);
        let [mut powers, mut exponents, mut moduli, mut expected] = [const { Vec::new() }; 4];
        for number in 0..batch.numbers() {
            // A modulus of R - 1 only rotates bits, so the power stays awkward through the squarings.
            let n = if rng.bool() { radix(tiles) - 1u8 } else { operand(&mut rng, batch) };
            let model = Model::new(n, batch.digits() * DIGIT_BITS);
            let (power, exponent) = (operand(&mut rng, batch), random(&mut rng, tiles));
            let table: Vec<_> = (0..entries).map(|_| operand(&mut rng, batch)).collect();
            bench.seal(
                TABLE + number * entries * tiles * TILE,
                entries * tiles,
                &side_by_side(&table, tiles),
            );
            let x = (0..count).rev().fold(power.clone(), |x, window| {
                let x = (0..WINDOW_BITS).fold(x, |x, _| model.divide(&x * &x));
                model.divide(x * &table[bits(&exponent, start + window * WINDOW_BITS, WINDOW_BITS)])
            });
            expected.push(if x < radix(tiles) { x } else { x - &model.n });
            powers.push(power);
            exponents.push(exponent);
            moduli.push(model.n);
        }
        let step = step!(WindowsIfma {
            batch: batch as usize,
            count,
            start,
            out: OUT,
            power: A,
            exponents: B,
            moduli: C,
            tables: TABLE
        });
        let operands = [powers, exponents, moduli].map(|numbers| side_by_side(&numbers, tiles));
        bench.run(step, batch.all_tiles(), &operands.each_ref());
        assert_eq!(
            bench.unseal(OUT, batch.all_tiles()),
            side_by_side(&expected, tiles),
            "case {case}"
        );
    }
}
