//! Montgomery arithmetic on numbers whose length is known only at run time, so that one piece of
//! code serves every size of key. crypto-bigint's own `pow` copies its table, and does not fit.

use super::row::{add_product, Adx};
use crypto_bigint::{Limb, UintRef};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use tinkey_core::rsa::MAX_MODULUS_LEN;

const MAX_LIMBS: usize = MAX_MODULUS_LEN / Limb::BYTES;
const TABLE_LIMBS: usize = 512;

/// A number of any supported length. The limbs beyond its modulus's length are zero.
pub(super) type Number = [Limb; MAX_LIMBS];
pub(super) const ZERO: Number = [Limb::ZERO; MAX_LIMBS];

/// An odd modulus m of a multiple of 8 limbs, with R = 2^(64 limbs). A *residue* is x R mod m.
pub(super) struct Modulus<'a> {
    adx: Adx,
    m: &'a [Limb],
    /// -1/m mod 2^64.
    negated_inverse: Limb,
    /// The residue of R.
    radix: Number,
    product: [Limb; 2 * MAX_LIMBS],
}

impl<'a> Modulus<'a> {
    /// The result is of no use until [`Modulus::prepare`] has run. These are two steps because
    /// returning a finished modulus would move it, and so take twice the stack.
    pub(super) fn new(adx: Adx, m: &'a [Limb]) -> Self {
        let newton = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(m[0].0.wrapping_mul(x)));
        let negated_inverse = Limb((0..6).fold(1, newton).wrapping_neg());
        Self { adx, m, negated_inverse, radix: ZERO, product: [Limb::ZERO; _] }
    }

    /// Works out R² mod m, given a public `floor` with 2^floor < m. The length of m stays secret.
    #[inline(never)]
    pub(super) fn prepare(&mut self, floor: usize) {
        let (bits, mut power) = (64 * self.m.len(), ZERO);
        power[floor / 64] = Limb(1 << (floor % 64));
        // Doubling reaches the residue of 2^(bits / 64), and six squarings that of 2^bits.
        for _ in floor..bits + bits / 64 {
            let carry = UintRef::new_mut(&mut power[..self.m.len()]).shl1_assign();
            self.reduce_once(&mut power, carry);
        }
        (0..6).for_each(|_| self.square(&mut power));
        self.radix = power;
    }

    /// Turns any number below R into its residue.
    pub(super) fn enter(&mut self, a: &mut Number) {
        multiply(self.adx, &mut self.product, &a[..self.m.len()], &self.radix[..self.m.len()]);
        self.divide_by_radix(a);
    }

    /// Turns a residue into the number below m.
    pub(super) fn leave(&mut self, a: &mut Number) {
        self.product.fill(Limb::ZERO);
        self.product[..MAX_LIMBS].copy_from_slice(a);
        self.divide_by_radix(a);
    }

    /// The residue of a number that is twice as long as m.
    pub(super) fn residue_of_wide(&mut self, residue: &mut Number, wide: &Number) {
        let (len, mut high) = (self.m.len(), ZERO);
        residue[..len].copy_from_slice(&wide[..len]);
        high[..len].copy_from_slice(&wide[len..2 * len]);
        self.enter(residue);
        self.enter(&mut high);
        self.enter(&mut high);
        let carry = add(&mut residue[..len], &high[..len]);
        self.reduce_once(residue, carry);
    }

    /// `a = a - b mod m`.
    pub(super) fn subtract(&mut self, a: &mut Number, b: &Number) {
        let len = self.m.len();
        let borrow = subtract(&mut a[..len], &b[..len]);
        add_product(self.adx, &mut a[..len], self.m, Limb(borrow.0 & 1));
    }

    /// `a = a b / R mod m`, where one of the two is below m.
    pub(super) fn multiply(&mut self, a: &mut Number, b: &[Limb]) {
        multiply(self.adx, &mut self.product, &a[..self.m.len()], &b[..self.m.len()]);
        self.divide_by_radix(a);
    }

    fn square(&mut self, a: &mut Number) {
        multiply(self.adx, &mut self.product, &a[..self.m.len()], &a[..self.m.len()]);
        self.divide_by_radix(a);
    }

    /// Raises a residue to a secret exponent. So that no branch or address gives the exponent away,
    /// every window has the same width, and every look-up reads the whole table.
    #[inline(never)]
    pub(super) fn power(&mut self, a: &mut Number, exponent: &[Limb]) {
        let len = self.m.len();
        let window = if len << 4 <= TABLE_LIMBS { 4 } else { 2 };
        let table = &mut [Limb::ZERO; TABLE_LIMBS][..len << window];
        let mut entry = self.radix;
        self.leave(&mut entry);
        for power in table.chunks_exact_mut(len) {
            power.copy_from_slice(&entry[..len]);
            self.multiply(&mut entry, a);
        }
        a[..len].copy_from_slice(&table[..len]);
        for place in (0..64 * exponent.len()).step_by(window).rev() {
            (0..window).for_each(|_| self.square(a));
            let digit = exponent[place / 64].0 >> (place % 64) & ((1 << window) - 1);
            for (index, power) in (0u64..).zip(table.chunks_exact(len)) {
                assign_if(&mut entry, power, index.ct_eq(&digit));
            }
            self.multiply(a, &entry);
        }
    }

    /// Raises a residue to a public exponent, which is big-endian and not zero.
    pub(super) fn public_power(&mut self, a: &mut Number, exponent: &[u8]) {
        let base = *a;
        let bits = exponent.iter().flat_map(|byte| (0..8).rev().map(move |i| byte >> i & 1 == 1));
        for bit in bits.skip_while(|bit| !bit).skip(1) {
            self.square(a);
            if bit {
                self.multiply(a, &base);
            }
        }
    }

    /// `result = product / R mod m`, for a product below m R.
    #[inline(never)]
    fn divide_by_radix(&mut self, result: &mut Number) {
        let (len, mut carry) = (self.m.len(), Limb::ZERO);
        for row in 0..len {
            let (low, high) = self.product[row..].split_at_mut(len);
            let top = add_product(self.adx, low, self.m, low[0].wrapping_mul(self.negated_inverse));
            (high[0], carry) = high[0].carrying_add(top, carry);
        }
        result[..len].copy_from_slice(&self.product[len..2 * len]);
        self.reduce_once(result, carry);
    }

    /// Brings `a + carry R` from below 2m to below m.
    fn reduce_once(&mut self, a: &mut Number, carry: Limb) {
        let difference = &mut self.product[..self.m.len()];
        difference.copy_from_slice(&a[..self.m.len()]);
        let borrow = subtract(difference, self.m);
        assign_if(a, difference, Choice::from(((carry.0 | !borrow.0) & 1) as u8));
    }
}

/// `product = a b`, for numbers of equal length.
#[inline(never)]
pub(super) fn multiply(adx: Adx, product: &mut [Limb], a: &[Limb], b: &[Limb]) {
    product[..a.len()].fill(Limb::ZERO);
    for (row, &limb) in b.iter().enumerate() {
        let (low, high) = product[row..].split_at_mut(a.len());
        high[0] = add_product(adx, low, a, limb);
    }
}

/// `a += b`, and returns the carry.
pub(super) fn add(a: &mut [Limb], b: &[Limb]) -> Limb {
    UintRef::new_mut(a).carrying_add_assign_slice(b, Limb::ZERO)
}

/// `a -= b`, and returns all ones if that borrowed.
fn subtract(a: &mut [Limb], b: &[Limb]) -> Limb {
    UintRef::new_mut(a).borrowing_sub_assign_slice(b, Limb::ZERO)
}

fn assign_if(a: &mut [Limb], b: &[Limb], choice: Choice) {
    a.iter_mut().zip(b).for_each(|(a, b)| a.0.conditional_assign(&b.0, choice));
}
