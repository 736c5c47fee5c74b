//! Computes the comb's tables, in affine coordinates and at leisure: all of this is public.

use crate::asm::{Address, Asm};
use crate::{field, parity};
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{CoefficientA, Shape};
use tinkey_registers::step::{has_packs, is_wide, windows_of, WINDOW_BITS};

/// The points in a row of a table.
pub(crate) const ENTRIES: usize = 1 << (WINDOW_BITS - 1);

type Point = [BigUint; 2];

/// For each window i and each odd j below 32, the point j 32^i G / 2: as x and y, or on an Edwards
/// curve as y + x, y - x and 2dxy. The numbers are limbs in the field's own form. Where there is a comb
/// that takes two windows at once, their count is even. Each has a row, which ends in a check.
pub(crate) fn table(asm: &Asm, curve: Curve) -> Address {
    let narrow = (!is_wide(curve)).then(|| field::of_coordinates(asm, curve));
    let encode = |number: &BigUint| match &narrow {
        Some(f) => f.encode(number),
        None => field::mersenne::encode(number),
    };
    let windows = windows_of(curve).next_multiple_of(if has_packs(curve) { 2 } else { 1 });
    let numbers = points(curve, windows);
    let row = |numbers: &[BigUint]| {
        let mut limbs = numbers.iter().flat_map(encode).collect();
        parity::end_row(&mut limbs);
        limbs
    };
    let limbs: Vec<_> = numbers.chunks(numbers.len() / windows).flat_map(row).collect();
    asm.constant(&limbs)
}

fn points(curve: Curve, windows: usize) -> Vec<BigUint> {
    let (group, parameters) = (Group::of(curve), curve.parameters());
    let base = parameters.base.map(BigUint::from_bytes_be);
    let half = (BigUint::from_bytes_be(parameters.order) + 1u8) / 2u8;
    let mut unit = group.multiple(&half, &base);
    assert!(group.contains(&base), "{curve:?}'s base point is not on a curve of its shape");
    assert!(group.add(&unit, &unit) == base, "{curve:?}'s base point does not have its order");

    let mut table = Vec::new();
    for _ in 0..windows {
        let twice = group.add(&unit, &unit);
        let odd = std::iter::successors(Some(unit.clone()), |odd| Some(group.add(odd, &twice)));
        let row: Vec<_> = odd.take(ENTRIES).collect();
        unit = group.add(&row[ENTRIES - 1], &unit);
        table.extend(row.into_iter().flat_map(|point| group.entry(point)));
    }
    table
}

/// The points of a curve over the prime `p`.
struct Group {
    p: BigUint,
    law: Law,
}

enum Law {
    Weierstrass { a: BigUint, b: BigUint },
    Edwards { d: BigUint },
}

impl Group {
    fn of(curve: Curve) -> Self {
        let parameters = curve.parameters();
        let [p, coefficient] =
            [parameters.field_size, parameters.coefficient].map(BigUint::from_bytes_be);
        let law = match curve.shape() {
            Shape::Weierstrass(CoefficientA::MinusThree) => {
                Law::Weierstrass { a: &p - 3u8, b: coefficient }
            }
            Shape::Weierstrass(CoefficientA::Zero) => {
                Law::Weierstrass { a: BigUint::ZERO, b: coefficient }
            }
            Shape::Edwards25519 => Law::Edwards { d: coefficient },
            Shape::Koblitz163 | Shape::Montgomery25519 => unreachable!("{curve:?} has no comb"),
        };
        Self { p, law }
    }

    fn contains(&self, [x, y]: &Point) -> bool {
        let (left, right) = match &self.law {
            Law::Weierstrass { a, b } => (y * y, (x * x + a) * x + b),
            Law::Edwards { d } => (y * y, x * x * (d * y * y + 1u8) + 1u8),
        };
        left % &self.p == right % &self.p
    }

    fn add(&self, [x1, y1]: &Point, [x2, y2]: &Point) -> Point {
        let p = &self.p;
        let over = |a: BigUint, b: BigUint| a * b.modinv(p).expect("no sum here is infinity") % p;
        match &self.law {
            Law::Weierstrass { a, .. } => {
                let slope = if x1 == x2 {
                    over(x1 * x1 * 3u8 + a, y1 * 2u8)
                } else {
                    over(y2 + p - y1, x2 + p - x1)
                };
                let x = (&slope * &slope + p * 2u8 - x1 - x2) % p;
                let y = (slope * (x1 + p - &x) + p - y1) % p;
                [x, y]
            }
            Law::Edwards { d } => {
                let cross = d * x1 * x2 % p * y1 * y2 % p;
                [over(x1 * y2 + y1 * x2, &cross + 1u8), over(y1 * y2 + x1 * x2, p + 1u8 - cross)]
            }
        }
    }

    fn multiple(&self, scalar: &BigUint, point: &Point) -> Point {
        (0..scalar.bits() - 1).rev().fold(point.clone(), |sum, bit| {
            let twice = self.add(&sum, &sum);
            if scalar.bit(bit) {
                self.add(&twice, point)
            } else {
                twice
            }
        })
    }

    /// A point as the comb's formula takes it.
    fn entry(&self, [x, y]: Point) -> Vec<BigUint> {
        match &self.law {
            Law::Weierstrass { .. } => vec![x, y],
            Law::Edwards { d } => vec![&y + &x, &y + &self.p - &x, d * 2u8 * x * y],
        }
    }
}
