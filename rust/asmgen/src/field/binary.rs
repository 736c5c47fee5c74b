//! GF(2^163) by carry-less multiplication.
//!
//! An element is any polynomial of three limbs in its class. The fourth limb of its two lanes means
//! nothing, until the element leaves the field's form.

use super::arithmetic::Field;
use super::fermat;
use super::value::Value;
use crate::asm::{Asm, Packed, Vector};
use num_bigint::BigUint;
use tinkey_core::curve::{Curve, K163_REDUCTION};

/// The bits of the third limb that a reduced element uses.
const TOP_BITS: usize = 163 - 128;

pub(super) struct Binary<'a> {
    asm: &'a Asm,
    accumulator: [Vector<'a>; 2],
}

impl<'a> Binary<'a> {
    pub(super) fn new(asm: &'a Asm) -> Self {
        Self { asm, accumulator: asm.vectors() }
    }

    /// `to = a_i b_j`, where `i` and `j` pick a limb of each lane.
    fn product<'v>(
        &self,
        to: &'v Vector<'_>,
        (a, i): (&'v Vector<'_>, usize),
        (b, j): (impl Into<Packed<'v>>, usize),
    ) {
        self.asm.vpclmulqdq(to, a, b.into(), j << 4 | i);
    }

    /// `sum += a_i b_j`.
    fn add_product<'v>(
        &self,
        sum: &Vector<'_>,
        a: (&Vector<'_>, usize),
        (b, j): (impl Into<Packed<'v>>, usize),
    ) {
        let term = &self.asm.vector();
        self.product(term, a, (b.into(), j));
        sum.xor(term);
    }

    /// Reduces a product to the accumulator. That holds limbs 0-1 and 2-3, `top` limbs 4-5, and
    /// `odd` is to be added at limbs 1-2.
    fn reduce(&self, odd: &Vector<'_>, top: &Vector<'_>) {
        let (asm, [low, middle]) = (self.asm, &self.accumulator);
        let x192 = asm.constant(&[K163_REDUCTION << (64 - TOP_BITS), 0]);
        self.add_product(middle, (top, 1), (x192, 0));
        self.add_product(odd, (top, 0), (x192, 0));
        self.add_product(low, (middle, 1), (x192, 0));
        self.add_across(odd, low, middle);
    }

    /// Adds `odd`, which lies across the end of `low` and the start of `high`.
    fn add_across(&self, odd: &Vector<'_>, low: &Vector<'_>, high: &Vector<'_>) {
        let half = &self.asm.vector();
        self.asm.vpslldq(half, odd, 8).vpxor(low, low, half);
        self.asm.vpsrldq(half, odd, 8).vpxor(high, high, half);
    }
}

impl Field for Binary<'_> {
    fn asm(&self) -> &Asm {
        self.asm
    }

    fn size(&self) -> BigUint {
        BigUint::from_bytes_be(Curve::K163.parameters().field_size)
    }

    fn encode(&self, number: &BigUint) -> Vec<u64> {
        number.iter_u64_digits().chain([0; 4]).take(4).collect()
    }

    fn load(&self, value: &Value<'_>) {
        for (index, to) in self.accumulator.iter().enumerate() {
            self.asm.vmovdqa(to, value.lane(self.asm, index, to));
        }
    }

    fn store(&self, value: &Value<'_>) {
        value.set_lanes(self.asm, &self.asm.vector(), |index, _| Some(&self.accumulator[index]));
    }

    fn add(&self, value: &Value<'_>) {
        let scratch = &self.asm.vector();
        for (index, sum) in self.accumulator.iter().enumerate() {
            sum.xor(value.lane(self.asm, index, scratch));
        }
    }

    fn double(&self) {
        self.accumulator.iter().for_each(Vector::clear);
    }

    fn subtract(&self, value: &Value<'_>) {
        self.add(value);
    }

    fn multiply(&self, value: &Value<'_>) {
        let [low, high] = &self.accumulator;
        let [scratch, first, third, top] = &self.asm.vectors();
        assert!(!value.is_constant(), "both lanes of a constant would need the scratch register");
        let (b_low, b_high) = (value.lane(self.asm, 0, scratch), value.lane(self.asm, 1, scratch));
        let (a, b) = ([(low, 0), (low, 1), (high, 0)], [(b_low, 0), (b_low, 1), (b_high, 0)]);
        // Column k sums the a_i b_j with i + j = k. The accumulator's own registers are taken last.
        for (column, sum) in [(4, top), (3, third), (1, first), (2, high), (0, low)] {
            let mut terms = (0..3)
                .rev()
                .filter(|&i| i <= column && column - i < 3)
                .map(|i| (a[i], b[column - i]));
            terms.next().inspect(|&(a, b)| self.product(sum, a, b));
            terms.for_each(|(a, b)| self.add_product(sum, a, b));
        }
        self.add_across(third, high, top);
        self.reduce(first, top);
    }

    fn square(&self) {
        let ([low, high], [odd, top]) = (&self.accumulator, &self.asm.vectors());
        for (to, limb) in [(top, (high, 0)), (high, (low, 1)), (low, (low, 0))] {
            self.product(to, limb, limb);
        }
        odd.clear();
        self.reduce(odd, top);
    }

    fn invert(&self, value: &Value<'_>) {
        fermat::invert(self, value);
    }

    fn enter_form(&self) {}

    fn leave_form(&self) {
        let (asm, [low, high], [excess]) = (self.asm, &self.accumulator, &self.asm.vectors());
        let in_field = asm.constant(&[(1 << TOP_BITS) - 1, 0]);
        asm.vpsrlq(excess, high, TOP_BITS).vpand(high, high, in_field);
        self.add_product(low, (excess, 0), (asm.constant(&[K163_REDUCTION, 0]), 0));
    }
}
