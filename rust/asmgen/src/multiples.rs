//! Computes the comb's tables, in affine coordinates and at leisure: all of this is public.

use crate::field::number;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_registers::layout::WINDOW_BITS;

/// The points in a row of a table.
pub(crate) const ENTRIES: usize = 1 << (WINDOW_BITS - 1);

type Point = [BigUint; 2];

/// For each window i and each odd j below 32, the point j 32^i G / 2: as x and y, or on Ed25519 as
/// y + x, y - x and 2dxy.
pub(crate) fn table(curve: Curve, windows: usize) -> Vec<BigUint> {
    let parameters = curve.parameters();
    let (p, d) = (&number(parameters.field_size), &number(parameters.coefficient));
    let over = |a: BigUint, b: BigUint| a * b.modinv(p).expect("no sum here is infinity") % p;
    let add = |[x1, y1]: &Point, [x2, y2]: &Point| -> Point {
        if curve == Curve::Ed25519 {
            let cross = d * x1 * x2 % p * y1 * y2 % p;
            return [
                over(x1 * y2 + y1 * x2, &cross + 1u8),
                over(y1 * y2 + x1 * x2, p + 1u8 - cross),
            ];
        }
        let slope = if x1 == x2 {
            over((x1 * x1 + p - 1u8) * 3u8, y1 * 2u8)
        } else {
            over(y2 + p - y1, x2 + p - x1)
        };
        let x = (&slope * &slope + p * 2u8 - x1 - x2) % p;
        let y = (slope * (x1 + p - &x) + p - y1) % p;
        [x, y]
    };

    let (base, half) = (parameters.base.map(number), (number(parameters.order) + 1u8) / 2u8);
    let mut unit = (0..half.bits() - 1).rev().fold(base.clone(), |sum, bit| {
        let twice = add(&sum, &sum);
        if half.bit(bit) {
            add(&twice, &base)
        } else {
            twice
        }
    });
    let mut table = Vec::new();
    for _ in 0..windows {
        let twice = add(&unit, &unit);
        let row: Vec<_> = std::iter::successors(Some(unit.clone()), |odd| Some(add(odd, &twice)))
            .take(ENTRIES)
            .collect();
        unit = add(&row[ENTRIES - 1], &unit);
        for [x, y] in row {
            table.extend(match curve {
                Curve::Ed25519 => vec![&y + &x, &y + p - &x, d * 2u8 * x * y],
                _ => vec![x, y],
            });
        }
    }
    table
}
