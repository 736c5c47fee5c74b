//! The two fields that packs serve, and how each brings sums back into the range of a product's operands.

use super::elements::{Pack, Size, DIGITS};
use super::product;
use super::sum::{self, Sum};
use crate::asm::{Address, Asm, Lanes};
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_registers::step::DIGIT_BITS;

/// How the digits stand for an element.
#[derive(Clone, Copy)]
enum Form {
    /// Digits of 52 bits, in Montgomery form with the radix 2^260.
    P256,
    /// Digits of 51 bits, modulo 2^255 - 19.
    Folded,
}

/// The field of a curve's coordinates, for packs.
pub(crate) struct Packs<'a> {
    pub(super) asm: &'a Asm,
    pub(super) prime: BigUint,
    form: Form,
}

impl<'a> Packs<'a> {
    pub(crate) fn new(asm: &'a Asm, curve: Curve) -> Self {
        let prime = curve.parameters().field_size;
        let forms = [(Curve::P256, Form::P256), (Curve::X25519, Form::Folded)];
        let form = forms.iter().find(|(curve, _)| curve.parameters().field_size == prime);
        let &(_, form) = form.unwrap_or_else(|| panic!("{curve:?}'s field has no packs"));
        Self { asm, prime: BigUint::from_bytes_be(prime), form }
    }

    pub(super) fn digit_bits(&self) -> usize {
        match self.form {
            Form::P256 => DIGIT_BITS,
            Form::Folded => DIGIT_BITS - 1,
        }
    }

    /// The bits of the radix by which a product is divided.
    pub(crate) fn radix_bits(&self) -> usize {
        match self.form {
            Form::P256 => DIGITS * DIGIT_BITS,
            Form::Folded => 0,
        }
    }

    pub(super) fn digits_of(&self, number: &BigUint) -> [u64; DIGITS] {
        std::array::from_fn(|digit| {
            let low = (number >> (digit * self.digit_bits())).iter_u64_digits().next();
            low.unwrap_or(0) & ((1 << self.digit_bits()) - 1)
        })
    }

    pub(super) fn in_all(&self, word: u64) -> Address {
        self.asm.constant(&[word; 8])
    }

    pub(super) fn digit_mask(&self) -> Address {
        self.in_all((1 << self.digit_bits()) - 1)
    }

    /// A public number, in the field's form.
    pub(crate) fn constant(&self, number: impl Into<BigUint>) -> Sum<'static> {
        Sum::constant(self.digits_of(&((number.into() << self.radix_bits()) % &self.prime)))
    }

    /// A pack of `sums`, which can go into other sums.
    pub(crate) fn gather<const N: usize>(&self, sums: [Sum<'_>; N]) -> Pack<'a> {
        sum::gather(self.asm, &sums)
    }

    /// A pack of `sums`, which can also be multiplied.
    pub(crate) fn operand<const N: usize>(&self, sums: [Sum<'_>; N]) -> Pack<'a> {
        self.tighten(self.gather(sums))
    }

    /// The product of each element of `a` with the same one of `b`. Both must be tight.
    pub(crate) fn multiply(&self, a: &Pack<'_>, b: &Pack<'_>) -> Pack<'a> {
        match self.form {
            Form::P256 => {
                product::montgomery(self.asm, (a, b), self.digits_of(&(&self.prime + 1u8)))
            }
            Form::Folded => product::folded(self.asm, (a, b)),
        }
    }

    /// The same elements, such that they can be multiplied.
    pub(crate) fn tighten(&self, mut pack: Pack<'a>) -> Pack<'a> {
        match (self.form, pack.size) {
            (_, Size::Tight) => {}
            // A product of tight numbers is below (2.1² / 16 + 1) p, which is less than 2.1 p.
            (Form::P256, Size::Product) => self.carry_through(&pack),
            (Form::P256, Size::Sum(weight)) => {
                self.reduce_roughly(&pack, weight);
                self.carry_through(&pack);
            }
            (Form::Folded, Size::Product) => self.carry_around(&pack),
            (Form::Folded, Size::Sum(weight)) => {
                self.make_positive(&pack, weight);
                self.carry_around(&pack);
            }
        }
        pack.size = Size::Tight;
        pack
    }

    /// Passes each digit's carry, of either sign, on to the next. The top digit keeps its own.
    pub(super) fn carry_through(&self, pack: &Pack<'_>) {
        let (asm, carry) = (self.asm, &self.asm.vector());
        for pair in pack.digits().windows(2) {
            let (digit, next, carry) = (pair[0], pair[1], pack.fit(carry));
            asm.vpsraq(carry, digit, self.digit_bits()).vpaddq(next, next, carry);
            asm.vpandq(digit, digit, self.digit_mask());
        }
    }

    /// Subtracts t p from each number, where t + 1 is what its top digit has from 2^256 up.
    ///
    /// With p = 2^256 - 2^224 + 2^192 + 2^96 - 1, and |t| ≤ 3 `weight` + 1, the result differs by less than
    /// 2^232 from a number between 2^256 and 2^257. So it is positive, and below 2.1 p.
    fn reduce_roughly(&self, pack: &Pack<'_>, weight: u32) {
        assert!(weight <= 32, "digits below 2^57 must add up to less than 2^63");
        let (asm, [t, part], digits) = (self.asm, &self.asm.vectors(), pack.digits());
        let (t, part, place) = (pack.fit(t), pack.fit(part), |bit| digits[bit / DIGIT_BITS]);
        asm.vpsubq(t, place(256), self.in_all(1 << (256 % DIGIT_BITS)));
        asm.vpsraq(t, t, 256 % DIGIT_BITS).vpaddq(digits[0], digits[0], t);
        for (bit, is_added) in [(96, false), (192, false), (224, true), (256, false)] {
            asm.vpsllq(part, t, bit % DIGIT_BITS);
            match is_added {
                true => asm.vpaddq(place(bit), place(bit), part),
                false => asm.vpsubq(place(bit), place(bit), part),
            };
        }
    }

    /// Adds a multiple of p whose digits are all above `weight` times those of any product.
    fn make_positive(&self, pack: &Pack<'_>, weight: u32) {
        const PRODUCT_DIGIT: u64 = 267 << DIGIT_BITS;
        assert!(weight <= 7, "twice the weight times a product's digit must fit a word");
        let prime = self.digits_of(&self.prime);
        let multiple = (u64::from(weight) * PRODUCT_DIGIT).div_ceil(prime[0]);
        for (digit, of_prime) in pack.digits().into_iter().zip(prime) {
            self.asm.vpaddq(digit, digit, self.in_all(multiple * of_prime));
        }
    }

    /// Passes all carries on at once, and that of the top digit to the lowest, 19 times. Each is below
    /// 2^13, so the digits end below 2^51 + 2^18.
    fn carry_around(&self, pack: &Pack<'_>) {
        let (asm, [last, own, below], digits) = (self.asm, &self.asm.vectors(), pack.digits());
        let split = |digit: Lanes<'_>, carry: Lanes<'_>| {
            asm.vpsrlq(carry, digit, self.digit_bits()).vpandq(digit, digit, self.digit_mask());
        };
        let (last, carries) = (pack.fit(last), [own, below].map(|carry| pack.fit(carry)));
        split(digits[DIGITS - 1], last);
        for (index, digit) in digits.into_iter().enumerate() {
            if index < DIGITS - 1 {
                split(digit, carries[index % 2]);
            }
            match index {
                0 => asm.vpmadd52luq(digit, last, self.in_all(19)),
                1.. => asm.vpaddq(digit, digit, carries[(index - 1) % 2]),
            };
        }
    }
}
