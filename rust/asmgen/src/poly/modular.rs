//! Products and quotients of rows, modulo a prime q below 2^23.

use super::row::{Row, ODD_DOWN};
use crate::asm::Address;

/// `base^exponent mod q`, from 0 on.
pub(crate) fn power(base: i32, exponent: usize, q: i32) -> i32 {
    let times = |a: i64, b: i64| (a * b).rem_euclid(q.into());
    let bits = (0..usize::BITS).rev().map(|bit| exponent >> bit & 1 == 1);
    bits.fold(1, |power, bit| times(times(power, power), if bit { base.into() } else { 1 })) as i32
}

/// Where the constants for products with public factors lie: one row of each kind.
#[derive(Clone, Copy)]
pub(crate) struct Factors {
    factors: Address,
    /// Each factor times 2^32 / q, rounded: for the even places, and in those for the odd ones.
    quotients: [Address; 2],
}

impl Factors {
    /// `place` says where each of the three rows is to lie. It is given a function from a place in the
    /// row, and the `factor` of each place, to the number there.
    pub(crate) fn new(
        q: i32,
        mut place: impl FnMut(&dyn Fn(usize, &dyn Fn(usize) -> i32) -> i32) -> Address,
    ) -> Self {
        let centred = |factor: i32| (factor + q / 2).rem_euclid(q) - q / 2;
        let quotient = |factor| {
            ((i64::from(centred(factor)) << 32) + i64::from(q / 2)).div_euclid(q.into()) as i32
        };
        Self {
            factors: place(&|index, factor| centred(factor(index))),
            quotients: [0, 1].map(|odd| place(&|index, factor| quotient(factor(index & !1 | odd)))),
        }
    }
}

impl<'a> Row<'a> {
    /// The high 32 bits of the products with `factors`: those of the even places, and of the odd ones.
    fn high_products(&self, [even, odd]: [Address; 2]) -> Self {
        let odd = self.shuffled(ODD_DOWN).times_even(odd);
        Self::high_halves(self.even_products(even), odd)
    }

    /// A product with each of `factors`, by Shoup's method. For any number x of the row, it is above
    /// -e and below q + e, where e = q |x| / 2^33.
    pub(crate) fn times_factors(self, factors: Factors, q: i32) -> Self {
        let multiples = self.high_products(factors.quotients).times(q);
        self.times(factors.factors).minus(&multiples)
    }

    /// A new row of the quotients, rounded down. The numbers are from 0 to 2^25.
    pub(crate) fn quotients(&self, divisor: i32) -> Self {
        // The reciprocal is too large by less than one, so a quotient is off by less than 1 / divisor.
        let shift = divisor.ilog2() as usize - 2;
        let reciprocal = (1u64 << (32 + shift)).div_ceil(divisor as u64) as i32;
        self.high_products([self.asm.numbers(|_| reciprocal); 2]).shift_right(shift)
    }

    /// The representatives from 0 on, of numbers between -q and q.
    pub(crate) fn positive(self, q: i32) -> Self {
        let missing = self.copy().where_negative().and(q);
        self.plus(&missing)
    }

    /// The representatives from -q / 2 to q / 2, of numbers from -q / 2 to 3q / 2.
    pub(crate) fn centred(self, q: i32) -> Self {
        let surplus = self.copy().reaches(q / 2 + 1).and(q);
        self.minus(&surplus)
    }

    /// Montgomery's reduction of each 64-bit number x. Its high half becomes x / 2^32 modulo q, and is at
    /// most |x| / 2^32 + q / 2 in absolute value.
    pub(crate) fn reduced_long(self, q: i32) -> Self {
        let multiples = self.even_products(inverse(q)).times_even(q);
        // The low halves are equal, so nothing is borrowed.
        self.minus(&multiples)
    }
}

/// `1 / q mod 2^32`, by Newton's method.
fn inverse(q: i32) -> i32 {
    (0..5).fold(q, |x: i32, _| x.wrapping_mul(2i32.wrapping_sub(q.wrapping_mul(x))))
}
