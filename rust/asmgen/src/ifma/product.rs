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
//! sum takes four halves of products for each digit, which 64 bits hold for up to 512 digits with room
//! for a sign. So the carries wait until the end.
//!
//! Each q waits for the one before it, and that wait sets the speed. So the lowest digit of the sum has
//! a register of its own, the *head*, with a copy in every word of its number. The way from one q to the
//! next is then two multiplications and an addition, and moves nothing between words.

use super::digits::{Digits, DIGIT_MASK, WORDS};
use crate::asm::{Asm, Lanes, Vector, K};
use tinkey_registers::step::DIGIT_BITS;

/// The odd moduli of a batch.
pub(crate) struct Modulus<'a> {
    asm: &'a Asm,
    /// n / D.
    upper: Digits<'a>,
    /// The two lowest digits of n, each in every word of its number.
    lowest: [Vector<'a>; 2],
    /// -1 / n mod D, likewise.
    inverse: Vector<'a>,
}

impl<'a> Modulus<'a> {
    pub(crate) fn new(asm: &'a Asm, n: Digits<'a>) -> Self {
        let (inverse, lowest, [factor, next]) = (asm.vector(), asm.vectors(), &asm.vectors());
        (0..2).for_each(|digit| n.spread(digit, &lowest[digit]));
        // An odd n is its own inverse mod 8, and each x = x (2 + n x) doubles the bits that are right.
        inverse.clear_all();
        asm.vpsubq(inverse.zmm(), inverse.zmm(), lowest[0].zmm());
        for _ in 0..5 {
            factor.load_all(2);
            next.clear_all();
            asm.vpmadd52luq(factor.zmm(), lowest[0].zmm(), inverse.zmm());
            asm.vpmadd52luq(next.zmm(), factor.zmm(), inverse.zmm());
            asm.vmovdqa64(inverse.zmm(), next.zmm());
        }
        next.clear_all();
        (0..n.registers.len()).for_each(|register| n.move_down(register, next));
        Self { asm, upper: n, lowest, inverse }
    }

    /// Puts one register of n's digits into `to`.
    fn digits(&self, register: usize, to: Lanes<'_>) {
        let upper = &self.upper.registers;
        let below = register.checked_sub(1).map_or(&self.lowest[0], |below| &upper[below]);
        let words = WORDS - self.upper.batch.numbers();
        self.asm.valignq(to, upper[register].zmm(), below.zmm(), words);
    }

    /// `(a b + m n) / S`, which must be below S. Uses the general registers that
    /// [`Digits::propagate_carries`] does.
    pub(crate) fn multiply(&self, a: &Digits<'_>, b: &Digits<'_>) -> Digits<'a> {
        self.reduce(b, |register, _, _| Some(a.registers[register].zmm()))
    }

    /// The same for `b = a`, which must be below S / 2.
    ///
    /// Two different digits meet twice in a square. So a digit skips the registers below its own, and
    /// takes those above it from 2a.
    pub(crate) fn square(&self, a: &Digits<'_>) -> Digits<'a> {
        let (asm, numbers, doubled) = (self.asm, a.batch.numbers(), a.doubled_above_first());
        self.reduce(a, |register, digit, is_high| {
            let (own, word) = (digit * numbers / WORDS, digit * numbers % WORDS);
            if register <= own {
                return (register == own).then(|| a.registers[own].zmm());
            }
            let twice = doubled[register - 1].zmm();
            if register == own + 1 && word == 0 && !is_high {
                // From now on the register below is not doubled, so its top bit must go from here.
                let keep: [_; WORDS] = std::array::from_fn(|word| !u64::from(word < numbers));
                asm.vpandq(twice, twice, asm.constant(&keep));
            }
            Some(twice)
        })
    }

    /// The product with `b`. `factor` gives what a digit of b multiplies in a register of the sum, first
    /// for the low half of that product and then for the high one.
    ///
    /// The low halves are added before the division by D, and the high halves after it, which puts them
    /// one digit up. The products with b run one digit ahead of those with q.
    fn reduce<'f>(
        &self,
        b: &Digits<'_>,
        factor: impl Fn(usize, usize, bool) -> Option<Lanes<'f>>,
    ) -> Digits<'a> {
        let (asm, digits, sum) = (self.asm, b.batch.digits(), Digits::new(self.asm, b.batch));
        let (head, spread_b) = (asm.vector(), asm.vectors::<2>());
        let add_half = |to: &Vector<'_>, register: usize, digit: usize, is_high: bool| {
            let b_i = spread_b[digit % 2].zmm();
            match (digit < digits).then(|| factor(register, digit, is_high)).flatten() {
                Some(a) if is_high => _ = asm.vpmadd52huq(to.zmm(), a, b_i),
                Some(a) => _ = asm.vpmadd52luq(to.zmm(), a, b_i),
                None => {}
            }
        };
        b.spread(0, &spread_b[0]);
        for (register, sum) in sum.registers.iter().enumerate() {
            sum.clear_all();
            add_half(sum, register, 0, false);
        }

        let (mut q, upper) = (None::<Vector<'_>>, &self.upper.registers);
        for digit in 0..digits {
            if digit + 1 < digits {
                b.spread(digit + 1, &spread_b[(digit + 1) % 2]);
            }
            let next_q = self.next_quotient(&head, &sum, q.as_ref());
            let add_low = |register: usize| {
                if let (Some(sum), Some(q)) = (sum.registers.get(register), &q) {
                    asm.vpmadd52luq(sum.zmm(), upper[register].zmm(), q.zmm());
                }
            };
            add_low(0);
            for (register, words) in sum.registers.iter().map(Vector::zmm).enumerate() {
                add_low(register + 1);
                // What need not wait for the division is added up beside it.
                let beside = &asm.vector();
                beside.clear_all();
                sum.move_down(register, beside);
                let is_busy = factor(register, digit, true).is_some();
                add_half(beside, register, digit, true);
                add_half(beside, register, digit + 1, false);
                if let Some(q) = &q {
                    let to = if is_busy { beside.zmm() } else { words };
                    asm.vpmadd52huq(to, upper[register].zmm(), q.zmm());
                }
                is_busy.then(|| asm.vpaddq(words, words, beside.zmm()));
            }
            q = Some(next_q);
        }
        drop(spread_b);
        self.finish(&sum, head, q.expect("a number has a digit"));
        sum.propagate_carries();
        sum
    }

    /// Moves the `head` on to the lowest digit of `sum`, adds to it what the `last` q leaves there, and
    /// returns its q.
    ///
    /// The head is kept less 1. With n q added it would be a multiple of D, so the carry out of it is
    /// its ceiling over D. That carry, less 1, is then a plain shift which does not wait for q.
    fn next_quotient(
        &self,
        head: &Vector<'_>,
        sum: &Digits<'_>,
        last: Option<&Vector<'_>>,
    ) -> Vector<'a> {
        let (asm, head, next) = (self.asm, head.zmm(), self.asm.vector());
        sum.spread(0, &next);
        if let Some(q) = last {
            asm.vpsraq(head, head, DIGIT_BITS).vpmadd52huq(head, self.lowest[0].zmm(), q.zmm());
            asm.vpmadd52luq(next.zmm(), self.lowest[1].zmm(), q.zmm());
            asm.vpaddq(head, head, next.zmm());
        } else {
            asm.vpsubq(head, next.zmm(), asm.constant(&[1; WORDS]));
        }
        asm.vmovdqa64(next.zmm(), self.inverse.zmm());
        asm.vpmadd52luq(next.zmm(), head, self.inverse.zmm());
        next
    }

    /// Adds the carry out of the last head, and the products with the last q.
    fn finish(&self, sum: &Digits<'_>, head: Vector<'_>, q: Vector<'_>) {
        let (asm, n, high, q) = (self.asm, &self.asm.vector(), head.zmm(), q.zmm());
        asm.set_mask(K[1], (1 << sum.batch.numbers()) - 1);
        asm.vpaddq(high, high, asm.constant(&[1 << DIGIT_BITS; WORDS]));
        asm.vpsrlq_masked(high.only(K[1]).else_zero(), high, DIGIT_BITS);
        for (register, words) in sum.registers.iter().map(Vector::zmm).enumerate() {
            (register > 0).then(|| head.clear_all());
            self.digits(register, n.zmm());
            asm.vpmadd52luq(words, self.upper.registers[register].zmm(), q);
            asm.vpmadd52huq(high, n.zmm(), q).vpaddq(words, words, high);
        }
    }

    /// Subtracts n from each number that has reached R, the radix of its tiles. The numbers must be
    /// below R + n, and so end below R.
    pub(crate) fn subtract_if_too_wide(&self, x: &Digits<'_>) {
        let (asm, batch, scratch) = (self.asm, x.batch, &self.asm.vector());
        let (has_reached, bit_of_r) = (K[3], 1 << (DIGIT_BITS - batch.spare_bits()));
        x.spread(batch.digits() - 1, scratch);
        asm.vptestmq(has_reached, scratch.zmm(), asm.constant(&[bit_of_r; WORDS]));
        for (index, x) in x.registers.iter().enumerate() {
            // -n is the complement of n, plus 1. As n is odd, that keeps its lowest bit as it is.
            let is_lowest = |word| index == 0 && word < batch.numbers();
            let flips: [u64; WORDS] =
                std::array::from_fn(|word| DIGIT_MASK - u64::from(is_lowest(word)));
            self.digits(index, scratch.zmm());
            asm.vpxorq(scratch.zmm(), scratch.zmm(), asm.constant(&flips));
            asm.vpaddq_masked(x.zmm().only(has_reached), x.zmm(), scratch.zmm());
        }
        x.propagate_carries();
        // The carry out of the last digit is dropped.
        let (top, below) = (&x.registers[x.registers.len() - 1], (x.registers.len() - 1) * WORDS);
        let is_digit = |word: usize| below + word < batch.digits() * batch.numbers();
        let keep: [_; WORDS] = std::array::from_fn(|word| DIGIT_MASK * u64::from(is_digit(word)));
        asm.vpandq(top.zmm(), top.zmm(), asm.constant(&keep));
    }
}
