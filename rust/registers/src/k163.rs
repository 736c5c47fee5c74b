//! K-163's arithmetic on public points. Nothing here may be given a secret.

use core::ops::{Add, Mul};
use tinkey_core::curve::{Curve, K163_REDUCTION};

const BITS: usize = 163;
const LEN: usize = Curve::K163.element_len();

/// A reduced polynomial over GF(2): its low 128 coefficients, and the rest.
#[derive(Clone, Copy, PartialEq)]
struct Element(u128, u128);

const ONE: Element = Element(1, 0);

impl Element {
    fn new(big_endian: &[u8]) -> Self {
        big_endian.iter().fold(Self(0, 0), |Self(low, high), &byte| {
            Self(low << 8 | u128::from(byte), high << 8 | low >> 120)
        })
    }

    fn bit(self, index: usize) -> bool {
        (if index < 128 { self.0 >> index } else { self.1 >> (index - 128) }) & 1 == 1
    }

    fn times_x(self) -> Self {
        let overflow = u128::from(self.bit(BITS - 1));
        Self(
            (self.0 << 1) ^ (overflow * u128::from(K163_REDUCTION)),
            (self.1 << 1 | self.0 >> 127) ^ (overflow << (BITS - 128)),
        )
    }

    /// The power 2^163 - 2.
    fn inverse(self) -> Self {
        let ones = (1..BITS - 1).fold(self, |power, _| power * power * self);
        ones * ones
    }
}

impl Add for Element {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 ^ other.0, self.1 ^ other.1)
    }
}

impl Mul for Element {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        (0..BITS).rev().fold(Self(0, 0), |sum, index| {
            sum.times_x() + if other.bit(index) { self } else { Self(0, 0) }
        })
    }
}

/// Whether the point is on the curve, and has the base point's order.
///
/// The cofactor is 2, so those points are the doubles: the ones whose x has the trace of a, which
/// is 1. In this basis the trace is the sum of two coefficients.
pub(crate) fn is_in_subgroup(point: [&[u8]; 2]) -> bool {
    let [x, y] = point.map(Element::new);
    y * (y + x) == x * x * (x + ONE) + ONE && x.bit(0) != x.bit(157)
}

/// Writes the y of a point Q, from its x and that of Q + G, which is zero for infinity.
pub(crate) fn recover_y(x: &[u8], next_x: &[u8], y: &mut [u8]) {
    let ([x1, x2], [gx, gy]) =
        ([x, next_x].map(Element::new), Curve::K163.parameters().base.map(Element::new));
    let Element(low, high) = match x2 {
        Element(0, 0) => gx + gy,
        _ => (x1 + gx) * ((x1 + gx) * (x2 + gx) + gx * gx + gy) * gx.inverse() + gy,
    };
    let bytes = low.to_le_bytes().into_iter().chain(high.to_le_bytes()).take(LEN);
    y.iter_mut().rev().zip(bytes).for_each(|(to, from)| *to = from);
}
