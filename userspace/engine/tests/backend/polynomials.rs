//! The routines for polynomials against their equations, at the bounds that real keys rarely reach.

use crate::bench::{cases_for, Bench, A, B, C, D, OUT, TABLE};
use fastrand::Rng;
use num_bigint::BigUint;
use std::array::from_fn;
use tinkey_core::lattice::{Dsa, Lattice};
use tinkey_oracle::lattice::{Polynomial, Ring as Model};
use tinkey_registers::step::{
    at, shape_of, Formula, Operand, Ring, Routine, Step, FLAW, POLYNOMIAL,
};
use tinkey_registers::workspace::{Tile, FAR_UNIT};
use tinkey_registers::Features;

const Q: i32 = Ring::Dsa.q();
const KEM_Q: i32 = Ring::Kem.q();

impl Bench {
    fn put(&mut self, offset: usize, list: &[Polynomial]) {
        let bytes: Vec<_> =
            list.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect();
        self.seal(offset, list.len() * POLYNOMIAL, &BigUint::from_bytes_le(&bytes));
    }

    /// Runs a form of `routine`, and returns the polynomial at [`OUT`].
    fn compute(
        &mut self,
        (routine, form): (Routine, Features),
        operands: &[(Operand, usize)],
    ) -> Polynomial {
        let step = operands
            .iter()
            .fold(Step::new(routine.opcode(form)), |step, &(at, value)| step.with(at, value));
        assert!(self.accepts(step));
        let mut bytes = self.unseal(OUT, POLYNOMIAL).to_bytes_le();
        bytes.resize(size_of::<Polynomial>(), 0);
        from_fn(|index| i32::from_le_bytes(bytes.as_chunks().0[index]))
    }
}

const fn far(offset: usize) -> usize {
    offset / FAR_UNIT
}

fn forms(routine: Routine) -> impl Iterator<Item = (Routine, Features)> {
    routine.forms().iter().map(move |&form| (routine, form))
}

/// Coefficients up to `bound` in absolute value. The first cases have all at one end of that range.
fn extreme(rng: &mut Rng, case: usize, bound: i32) -> Polynomial {
    from_fn(|index| match case {
        0 => bound,
        1 => -bound,
        2..10 => {
            if index >> (case - 2) & 1 == 0 {
                bound
            } else {
                -bound
            }
        }
        _ if case.is_multiple_of(2) => {
            if rng.bool() {
                bound
            } else {
                -bound
            }
        }
        _ => rng.i32(-bound..=bound),
    })
}

fn model(ring: Ring) -> Model {
    match ring {
        Ring::Dsa => Model::DSA,
        Ring::Kem => Model::KEM,
    }
}

/// `a` times 2^32, reduced.
fn times_radix(a: Polynomial, q: i32) -> Polynomial {
    a.map(|number| (i64::from(number) << 32).rem_euclid(q.into()) as i32)
}

fn reduced(a: Polynomial, q: i32) -> Polynomial {
    a.map(|number| number.rem_euclid(q))
}

#[test]
fn the_transforms_hold_up_to_their_bounds() {
    let (mut bench, mut rng, at) = (Bench::new(), Rng::with_seed(1), at::Transform::AT);
    for ((form, back), ring) in forms(Routine::Transform)
        .zip(forms(Routine::TransformBack))
        .flat_map(|forms| Ring::ALL.map(|ring| (forms, ring)))
    {
        let (q, operands) = (
            ring.q(),
            &[(at.ring, ring as usize), (at.count, 1), (at.out, far(OUT)), (at.a, far(A))],
        );
        for case in 0..cases_for(form.1, 120, "the NTT") {
            let a = extreme(&mut rng, case, q.min(1 << 21) - 1);
            bench.put(A, &[a]);
            let transformed = bench.compute(form, operands);
            assert_eq!(
                reduced(transformed, q),
                model(ring).ntt(&reduced(a, q)),
                "{form:?} {ring:?}"
            );
            assert!(transformed.iter().all(|number| number.abs() < 9 * q));

            let a = extreme(&mut rng, case, q - 1);
            bench.put(A, &[a]);
            let result = bench.compute(back, operands);
            assert_eq!(
                reduced(result, q),
                times_radix(model(ring).inverse_ntt(&reduced(a, q)), q),
                "{back:?} {ring:?}"
            );
            assert!(result.iter().all(|number| number.abs() <= q / 2));
        }
    }
}

/// Checks a result against the sum of the products of `a` and `b`, and the inverse NTT's bound.
fn assert_is_product(ring: Ring, result: Polynomial, a: &[Polynomial], b: &[Polynomial]) {
    let q = ring.q();
    let products: Vec<_> = a
        .iter()
        .zip(b)
        .map(|(&a, &b)| model(ring).multiply(&reduced(a, q), &reduced(b, q)))
        .collect();
    let sum = from_fn(|index| products.iter().map(|product| product[index]).sum());
    assert_eq!(times_radix(result, q), reduced(sum, q));
    assert!(result.iter().all(|number| number.abs() < q));
}

#[test]
fn the_products_hold_up_to_their_bounds() {
    let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(2));
    let mut list =
        |case, count, bound| (0..count).map(|_| extreme(&mut rng, case, bound)).collect::<Vec<_>>();
    let after_table = TABLE + 7 * POLYNOMIAL * size_of::<Tile>();
    for (form, lattice) in
        forms(Routine::MatrixProduct).flat_map(|form| Lattice::ALL.map(|set| (form, set)))
    {
        let (at, ring, (_, columns)) =
            (at::MatrixProduct::AT, Ring::of(lattice), shape_of(lattice));
        for case in 0..cases_for(form.1, 30, "a product with a matrix") {
            let [row, a] =
                [(0, 1), (case, 9)].map(|(case, times)| list(case, columns, times * ring.q() - 1));
            let bytes = row
                .as_flattened()
                .iter()
                .flat_map(|number| number.to_le_bytes()[..ring.entry_len() / 256].to_vec());
            bench.raw().bytes()[after_table..]
                .iter_mut()
                .zip(bytes)
                .for_each(|(to, from)| *to = from);
            bench.put(TABLE, &a);
            let operands = [
                (at.lattice, lattice as usize),
                (at.rows, 1),
                (at.out, far(OUT)),
                (at.matrix, far(after_table)),
                (at.a, far(TABLE)),
            ];
            assert_is_product(ring, bench.compute(form, &operands), &row, &a);
        }
    }
    for form in forms(Routine::Scale).chain(forms(Routine::InnerProduct)) {
        let (ring, count) = if form.0 == Routine::Scale { (Ring::Dsa, 1) } else { (Ring::Kem, 4) };
        let at::InnerProduct { count: counted, out, a: first, b: second } = at::InnerProduct::AT;
        assert_eq!(
            [counted, out, first, second],
            [at::Scale::AT.count, at::Scale::AT.out, at::Scale::AT.factor, at::Scale::AT.a]
        );
        for case in 0..cases_for(form.1, 30, "a product of NTTs") {
            let [a, b] = [case / 2, case].map(|case| list(case, count, 9 * ring.q() - 1));
            bench.put(A, &a);
            bench.put(TABLE, &b);
            let operands =
                [(counted, count), (out, far(OUT)), (first, far(A)), (second, far(TABLE))];
            assert_is_product(ring, bench.compute(form, &operands), &a, &b);
        }
    }
}

/// Algorithm 36 of FIPS 204.
fn decompose(dsa: &Dsa, number: i32) -> (i32, i32) {
    let (positive, alpha) = (number.rem_euclid(Q), 2 * dsa.gamma2 as i32);
    let low = positive % alpha - if positive % alpha > alpha / 2 { alpha } else { 0 };
    if positive - low == Q - 1 {
        (0, low - 1)
    } else {
        ((positive - low) / alpha, low)
    }
}

fn compress(number: i32, bits: usize) -> i32 {
    (f64::from(number.rem_euclid(KEM_Q) << bits) / f64::from(KEM_Q)).round() as i32 % (1 << bits)
}

/// The result of a formula, and what it counts.
fn expected(formula: Formula, [a, b, c]: [i32; 3]) -> (i32, usize) {
    let flaw =
        |number: i32, bound: usize| FLAW * usize::from(number.unsigned_abs() as usize >= bound);
    match formula {
        Formula::Sum => (a + b, 0),
        Formula::Same => (a, FLAW * usize::from(a != b)),
        Formula::Top => {
            let t = (a + b).rem_euclid(Q);
            (t / 8192 + i32::from(t % 8192 > 4096), 0)
        }
        Formula::Remainder => ((a + b).rem_euclid(Q) - 8192 * c, 0),
        Formula::Reduced => (a.rem_euclid(KEM_Q), 0),
        Formula::Decompressed(bits) => {
            ((f64::from(a * KEM_Q) / f64::from(1 << bits)).round() as i32, 0)
        }
        Formula::Message => (compress(a - b, 1), 0),
        Formula::Compressed(bits) => {
            (compress(a + b, bits), usize::from(compress(a + b, bits) != c))
        }
        Formula::High(dsa) => (decompose(dsa, a).0, 0),
        Formula::Response(dsa) => (a + b, flaw(a + b, (1 << dsa.gamma1_bits) - dsa.beta())),
        Formula::Hint(dsa) => {
            let (high, low) = decompose(dsa, a - b);
            let hint = decompose(dsa, a - b + c).0 != high;
            (
                hint.into(),
                usize::from(hint) + flaw(low, dsa.gamma2 - dsa.beta()) + flaw(c, dsa.gamma2),
            )
        }
        Formula::Hinted(dsa) => {
            let ((high, low), values) = (decompose(dsa, a - b), (Q - 1) / (2 * dsa.gamma2 as i32));
            ((high + c * if low > 0 { 1 } else { -1 }).rem_euclid(values), 0)
        }
    }
}

/// Inputs for a formula. ML-KEM's `index` goes through every number. ML-DSA's lie next to the edges.
fn inputs(formula: Formula, index: i32, rng: &mut Rng) -> [i32; 3] {
    let (b, every) = (rng.i32(-2..=2), index % (3 * KEM_Q - 4) + 2 - KEM_Q);
    let near = |rng: &mut Rng, edges: &[usize]| {
        rng.choice(edges).map_or(0, |&edge| edge as i32) * rng.choice([-1, 1]).unwrap()
            + rng.i32(-2..=2)
    };
    let near_a_multiple = |rng: &mut Rng, step: usize, edges: &[usize]| {
        let number = rng.i32(0..=Q / step as i32 + 1) * step as i32 + near(rng, edges);
        (number + Q / 2).rem_euclid(Q) - Q / 2
    };
    match formula {
        Formula::Sum | Formula::Top | Formula::Remainder => {
            [near_a_multiple(rng, 4096, &[]), b, rng.i32(0..1024)]
        }
        Formula::Reduced => [every + rng.i32(-13..=13) * KEM_Q, 0, 0],
        Formula::Decompressed(bits) => [index % (1 << bits), 0, 0],
        Formula::Same => [every, every ^ (rng.i32(0..=1) << rng.u32(..32)), 0],
        Formula::Message => [every + b, b, 0],
        Formula::Compressed(bits) => {
            [every - b, b, compress(every, bits) ^ (rng.i32(0..=1) << rng.usize(..bits))]
        }
        Formula::Response(dsa) => [near(rng, &[0, (1 << dsa.gamma1_bits) - dsa.beta()]), b, 0],
        Formula::High(dsa) | Formula::Hint(dsa) => [
            near_a_multiple(rng, dsa.gamma2, &[0, dsa.beta()]),
            b,
            near(rng, &[0, dsa.beta(), dsa.gamma2]),
        ],
        Formula::Hinted(dsa) => [near_a_multiple(rng, dsa.gamma2, &[]), b, rng.i32(0..=1)],
    }
}

#[test]
fn each_formula_is_the_standards_at_every_edge() {
    let (mut bench, mut rng, at) = (Bench::new(), Rng::with_seed(3), at::Map::AT);
    for form in forms(Routine::Map) {
        let cases = cases_for(form.1, 40, "the formulas") as i32;
        for (formula, case) in
            Formula::all().flat_map(|formula| (0..cases).map(move |case| (formula, case)))
        {
            let all: [_; 256] =
                from_fn(|index| inputs(formula, 256 * case + index as i32, &mut rng));
            [A, B, C]
                .into_iter()
                .enumerate()
                .for_each(|(which, at)| bench.put(at, &[all.map(|three| three[which])]));
            let operands = [
                (at.formula, formula.number()),
                (at.count, 1),
                (at.out, far(OUT)),
                (at.tally, D),
                (at.a, far(A)),
                (at.b, far(B)),
                (at.c, far(C)),
            ];
            let (result, wanted) =
                (bench.compute(form, &operands), all.map(|three| expected(formula, three)));
            assert_eq!(result, wanted.map(|(result, _)| result), "{form:?} {formula:?}");
            assert_eq!(
                bench.unseal(D, 1),
                wanted.iter().map(|(_, count)| count).sum::<usize>().into(),
                "{form:?} {formula:?}"
            );
        }
    }
}
