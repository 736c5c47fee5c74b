//! Montgomery's product on digits.
//!
//! With D = 2^52, and S = D^digits for the radix, it takes one digit b_i of b at a time:
//!
//! ```text
//! q   = (sum + a b_i) × (-1 / n)  mod D
//! sum = (sum + a b_i + n q) / D
//! ```
//!
//! That ends with `sum = (a b + m n) / S` for some m below S, so `sum < a b / S + n`. A word of the
//! sum takes four halves of products for each digit, which 64 bits hold for up to 1024 digits. So the
//! carries wait until the end.

use super::digits::{Digits, DIGIT_MASK};
use crate::asm::{Asm, Lanes, Mask, Vector, K};
use tinkey_registers::step::DIGIT_BITS;

/// Has a bit for the lowest digit of each number. It is public.
const LOWEST: Mask = K[7];

/// The odd moduli of a batch.
pub(crate) struct Modulus<'a> {
    asm: &'a Asm,
    n: Digits<'a>,
    /// -1 / n mod D, in every word of each number.
    inverse: Vector<'a>,
}

impl<'a> Modulus<'a> {
    pub(crate) fn new(asm: &'a Asm, n: Digits<'a>) -> Self {
        let (inverse, [lowest, factor, next]) = (asm.vector(), &asm.vectors());
        // An odd n is its own inverse mod 8, and each x = x (2 + n x) doubles the bits that are right.
        n.spread(0, lowest);
        inverse.clear_all();
        asm.vpsubq(inverse.zmm(), inverse.zmm(), lowest.zmm());
        for _ in 0..5 {
            factor.load_all(2);
            next.clear_all();
            asm.vpmadd52luq(factor.zmm(), lowest.zmm(), inverse.zmm());
            asm.vpmadd52luq(next.zmm(), factor.zmm(), inverse.zmm());
            asm.vmovdqa64(inverse.zmm(), next.zmm());
        }
        asm.set_mask(LOWEST, (1 << n.batch.numbers()) - 1);
        Self { asm, n, inverse }
    }

    /// `(a b + m n) / S`, which must be below S. Uses the general registers that
    /// [`Digits::propagate_carries`] does.
    pub(crate) fn multiply(&self, a: &Digits<'_>, b: &Digits<'_>) -> Digits<'a> {
        let (asm, digits) = (self.asm, self.n.batch.digits());
        let sum = Digits::new(asm, self.n.batch);
        {
            let (zero, b_i) = (&asm.vector(), &asm.vectors::<2>());
            sum.registers.iter().chain([zero]).for_each(Vector::clear_all);
            b.spread(0, &b_i[0]);
            asm.vpmadd52luq(sum.registers[0].zmm(), a.registers[0].zmm(), b_i[0].zmm());
            for i in 0..digits {
                let next = (i + 1 < digits).then(|| &b_i[(i + 1) % 2]);
                next.inspect(|next| b.spread(i + 1, next));
                self.take_digit(&sum, a, (b_i[i % 2].zmm(), next.map(Vector::zmm)), zero);
            }
        }
        sum.propagate_carries();
        sum
    }

    /// `sum = (sum + a b_i + n q) / D`.
    ///
    /// The low halves of the products are added before the division, and the high halves after it,
    /// which puts them one digit up.
    ///
    /// Everything waits for q, and q waits for the lowest register of the sum. So all that can be
    /// known earlier for that register is collected apart, in `early`, and added at once. That
    /// includes the low halves of `a b_next`, which the lowest register thus has when a call begins.
    fn take_digit(
        &self,
        sum: &Digits<'_>,
        a: &Digits<'_>,
        (b_i, b_next): (Lanes<'_>, Option<Lanes<'_>>),
        zero: &Vector<'_>,
    ) {
        let (asm, [lowest, q, early]) = (self.asm, &self.asm.vectors());
        sum.spread(0, lowest);
        [q, early].into_iter().for_each(Vector::clear_all);
        let [s, a, n] =
            [sum, a, &self.n].map(|x| x.registers.iter().map(Vector::zmm).collect::<Vec<_>>());
        let (q, early, upper) = (q.zmm(), early.zmm(), 1..s.len());
        asm.vpmadd52luq(q, lowest.zmm(), self.inverse.zmm());

        asm.vpmadd52huq(early, a[0], b_i);
        b_next.inspect(|&b_next| _ = asm.vpmadd52luq(early, a[0], b_next));
        upper.clone().for_each(|j| _ = asm.vpmadd52luq(s[j], a[j], b_i));
        (0..s.len()).for_each(|j| _ = asm.vpmadd52luq(s[j], n[j], q));
        asm.vpmadd52huq(early, n[0], q);

        // The lowest digit is zero now, and what its word has above that moves on as a carry.
        let carry = lowest.zmm();
        asm.vpsrlq_masked(carry.only(LOWEST).else_zero(), s[0], DIGIT_BITS)
            .vpaddq(early, early, carry);
        for (j, &digits) in s.iter().enumerate() {
            let above = s.get(j + 1).copied().unwrap_or(zero.zmm());
            asm.valignq(digits, above, digits, self.n.batch.numbers());
        }

        asm.vpaddq(s[0], s[0], early);
        upper.clone().for_each(|j| _ = asm.vpmadd52huq(s[j], a[j], b_i));
        upper.for_each(|j| _ = asm.vpmadd52huq(s[j], n[j], q));
    }

    /// Subtracts n from each number that has reached R, the radix of its tiles. The numbers must be
    /// below R + n. Afterwards only their bits below R mean anything.
    pub(crate) fn subtract_if_too_wide(&self, x: &Digits<'_>) {
        let (asm, batch, scratch) = (self.asm, self.n.batch, &self.asm.vector());
        let (has_reached, bit_of_r) = (K[3], 1 << (DIGIT_BITS - batch.spare_bits()));
        x.spread(batch.digits() - 1, scratch);
        asm.vptestmq(has_reached, scratch.zmm(), asm.constant(&[bit_of_r; 8]));
        for (index, (x, n)) in x.registers.iter().zip(&self.n.registers).enumerate() {
            // -n is the complement of n, plus 1. As n is odd, that keeps its lowest bit as it is.
            let is_lowest = |word| index == 0 && word < batch.numbers();
            let flips: [u64; 8] =
                std::array::from_fn(|word| DIGIT_MASK - u64::from(is_lowest(word)));
            asm.vpxorq(scratch.zmm(), n.zmm(), asm.constant(&flips));
            asm.vpaddq_masked(x.zmm().only(has_reached), x.zmm(), scratch.zmm());
        }
        x.propagate_carries();
    }
}
