//! Each arithmetic routine against its equation, on operands that force carries.

use crate::bench::{awkward, cases_for, step, Bench, A, B, C, D, OUT, SCRATCH, TABLE, TILE};
use crate::keys::{is_prime, MASTER_KEY};
use crate::montgomery::{bits, radix, random, Model};
use crate::scale;
use fastrand::Rng;
use num_bigint::BigUint;
use tinkey_core::subkey::GENERATE;
use tinkey_oracle::master::{encrypt, subkey};
use tinkey_registers::step::{Operand, Routine, MAX_TILES, MAX_WINDOWS, SIEVE_PRIMES, WINDOW_BITS};
use tinkey_registers::workspace::TILE_BITS;

/// Runs `case` on three awkward numbers of every width, `count` times.
fn cases(seed: u64, count: usize, mut case: impl FnMut(&mut Bench, &mut Rng, usize, [BigUint; 3])) {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(seed));
    for tiles in (1..=MAX_TILES).cycle().take(MAX_TILES * count) {
        let numbers = [(); 3].map(|()| awkward(&mut rng, 8 * tiles));
        case(&mut bench, &mut rng, tiles, numbers);
    }
}

#[test]
fn montgomery_products() {
    for &form in Routine::Multiply.forms() {
        let count = cases_for(form, 400, format_args!("the products for {form:?}"));
        cases(1, count, |bench, _, tiles, [a, b, n]| {
            let model = Model::new(n, tiles * TILE_BITS);
            bench.run(step!(Inverse { out: D, a: A }), tiles, &[&model.n]);
            assert_eq!(bench.unseal(D, 1), &model.negated_inverse & BigUint::from(u64::MAX));
            for (place, factor) in [(B, &b), (A, &a)] {
                let step = step!(Multiply {
                    tiles,
                    out: OUT,
                    a: A,
                    b: place,
                    modulus: C,
                    inverse: D,
                    scratch: SCRATCH
                });
                let opcode = Routine::Multiply.opcode(form).into();
                bench.run(step.with(Operand::OPCODE, opcode), tiles, &[&a, &b, &model.n]);
                let (product, n) = (model.multiply(&a, factor), &model.n);
                assert_eq!(bench.unseal(OUT, tiles), product, "{form:?} {a:x} {factor:x} {n:x}");
            }
        });
    }
}

#[test]
fn sums_differences_and_products() {
    cases(2, 400 * scale(), |bench, _, tiles, [a, b, _]| {
        bench.run(step!(Product { tiles, out: OUT, a: A, b: B }), tiles, &[&a, &b]);
        assert_eq!(bench.unseal(OUT, 2 * tiles), &a * &b);
        bench.run(step!(Add { tiles, out: OUT, carry: C, a: A, b: B }), tiles, &[]);
        assert_eq!(bench.unseal(OUT, tiles) + bench.unseal(C, 1) * radix(tiles), &a + &b);
        bench.run(step!(Subtract { tiles, out: OUT, carry: C, a: A, b: B }), tiles, &[]);
        assert_eq!(bench.unseal(OUT, tiles) + b, a + bench.unseal(C, 1) * radix(tiles));
    });
}

#[test]
fn copies_and_choices() {
    cases(7, 50 * scale(), |bench, rng, tiles, [a, b, _]| {
        bench.run(step!(Copy { tiles, out: OUT, a: A }), tiles, &[&a]);
        assert_eq!(bench.unseal(OUT, tiles), a);
        // The two numbers may lie in either order.
        let (flag, [then, otherwise]) = (rng.bool(), if rng.bool() { [A, B] } else { [B, A] });
        let step = step!(Choose { tiles, out: OUT, flag: C, then, otherwise });
        bench.run(step, tiles, &[&a, &b, &flag.into()]);
        assert_eq!(bench.unseal(OUT, tiles), if flag == (then == A) { a } else { b });
    });
}

/// Fills the window table with awkward numbers.
fn table(bench: &mut Bench, rng: &mut Rng, tiles: usize, entries: usize) -> Vec<BigUint> {
    let entry = |index| {
        let entry = awkward(rng, 8 * tiles);
        bench.seal(TABLE + index * tiles * TILE, tiles, &entry);
        entry
    };
    (0..entries).map(entry).collect()
}

#[test]
fn selection() {
    cases(3, 200 * scale(), |bench, rng, tiles, _| {
        let width = rng.usize(..=if tiles <= 4 { 5 } else { 4 });
        let (table, index) = (table(bench, rng, tiles, 1 << width), random(rng, tiles));
        let start = rng.usize(..=tiles * TILE_BITS - width.max(1));
        let step = step!(Select { tiles, bits: width, start, out: OUT, table: TABLE, index: A });
        bench.run(step, tiles, &[&index]);
        assert_eq!(bench.unseal(OUT, tiles), table[bits(&index, start, width)]);
    });
}

#[test]
fn resident_windows() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(4));
    for case in 0..4000 * scale() {
        // A modulus of 2^1024 - 1 only rotates bits, so the power stays awkward through the squarings.
        let n = if case % 2 == 0 { radix(2) - 1u8 } else { awkward(&mut rng, 16) };
        let (model, power, exponent) =
            (Model::new(n, 2 * TILE_BITS), awkward(&mut rng, 16), random(&mut rng, 2));
        let table = table(&mut bench, &mut rng, 2, 1 << WINDOW_BITS);
        let count = if case % 16 == 1 { rng.usize(1..=MAX_WINDOWS) } else { 1 };
        let start = rng.usize(..=2 * TILE_BITS - count * WINDOW_BITS);
        let step = step!(Windows {
            count,
            start,
            out: OUT,
            power: A,
            exponent: B,
            modulus: C,
            table: TABLE
        });
        bench.run(step, 2, &[&power, &exponent, &model.n]);
        let expected = (0..count).rev().fold(power, |power, window| {
            let power = (0..WINDOW_BITS).fold(power, |power, _| model.multiply(&power, &power));
            model.multiply(
                &power,
                &table[bits(&exponent, start + window * WINDOW_BITS, WINDOW_BITS)],
            )
        });
        assert_eq!(bench.unseal(OUT, 2), expected, "case {case}");
    }
}

#[test]
fn every_bit_counts_in_a_verdict() {
    let (mut bench, tiles) = (Bench::new(), 3);
    let (ones, public) = (radix(tiles) - 1u8, TABLE);
    let reveal = step!(Reveal { tiles, out: public, a: A, witness: B });
    let is_zero = step!(IsZero { tiles, a: A });
    let revealed =
        |bench: &mut Bench| BigUint::from_bytes_le(&bench.raw().bytes()[public..][..tiles * 64]);
    assert!(bench.run(is_zero, tiles, &[&BigUint::ZERO]));
    assert!(bench.run(reveal, tiles, &[&ones, &ones]));
    assert_eq!(revealed(&mut bench), ones);
    for position in 0..tiles * TILE_BITS {
        let bit = BigUint::from(1u8) << position;
        assert!(!bench.run(is_zero, tiles, &[&bit]));
        assert!(!bench.run(reveal, tiles, &[&ones, &(&ones - bit)]));
        let withheld = (radix(1) - 1u8) << (position - position % TILE_BITS);
        assert_eq!(revealed(&mut bench), &ones - withheld);
    }
}

#[test]
fn sieve_counts_small_factors() {
    let primes: Vec<u32> = (3u32..).filter(|&n| is_prime(&n.into())).take(SIEVE_PRIMES).collect();
    let mut forced = primes.iter().cycle();
    cases(5, SIEVE_PRIMES / MAX_TILES * scale(), |bench, _, tiles, [a, b, _]| {
        for a in [&a - &a % forced.next().unwrap(), b] {
            bench.run(step!(Sieve { tiles, out: OUT, a: A }), tiles, &[&a]);
            let factors = primes.iter().filter(|&prime| &a % prime == BigUint::ZERO).count();
            assert_eq!(bench.unseal(OUT, 1), factors.into(), "{a:x}");
        }
    });
}

#[test]
fn draws_are_aes_under_the_generation_subkey() {
    cases(6, scale(), |bench, rng, tiles, _| {
        let draw = rng.u32(..);
        bench.run(
            step!(Draw { tiles, out: OUT, purpose: GENERATE.into(), number: draw as usize }),
            tiles,
            &[],
        );
        let block = |index: u128| {
            encrypt(&subkey(&MASTER_KEY, GENERATE), (u128::from(draw) << 32 | index).to_le_bytes())
        };
        let expected: Vec<u8> = (0..4 * tiles as u128).flat_map(block).collect();
        assert_eq!(bench.unseal(OUT, tiles), BigUint::from_bytes_le(&expected));
    });
}
