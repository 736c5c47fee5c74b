//! A plain model of Montgomery's product, and other helpers for the routines' equations.

use fastrand::Rng;
use num_bigint::BigUint;
use tinkey_registers::workspace::TILE_BITS;

pub fn radix(tiles: usize) -> BigUint {
    BigUint::from(1u8) << (tiles * TILE_BITS)
}

/// Montgomery's product as the assembly promises it, down to which representative comes out.
pub struct Model {
    pub n: BigUint,
    radix: BigUint,
    pub negated_inverse: BigUint,
}

impl Model {
    /// For a radix of so many bits. The modulus is made odd.
    pub fn new(n: BigUint, radix_bits: usize) -> Self {
        let (n, radix) = (n | BigUint::from(1u8), BigUint::from(1u8) << radix_bits);
        // Newton's method: the library's inverse would take most of the test's time.
        let newton = |x: BigUint, _| &x * (&n * &x + 2u8) % &radix;
        Self { negated_inverse: (0..12).fold(1u8.into(), newton), n, radix }
    }

    /// `(t + m n) / radix`, for the m below the radix that makes it exact.
    pub fn divide(&self, t: BigUint) -> BigUint {
        let sum = &t * &self.negated_inverse % &self.radix * &self.n + t;
        assert_eq!(&sum % &self.radix, BigUint::ZERO);
        sum / &self.radix
    }

    pub fn multiply(&self, a: &BigUint, b: &BigUint) -> BigUint {
        let quotient = self.divide(a * b);
        if quotient >= self.radix {
            quotient - &self.n
        } else {
            quotient
        }
    }
}

pub fn bits(number: &BigUint, start: usize, width: usize) -> usize {
    (0..width).map(|bit| usize::from(number.bit((start + bit) as u64)) << bit).sum()
}

pub fn random(rng: &mut Rng, tiles: usize) -> BigUint {
    BigUint::new((0..16 * tiles).map(|_| rng.u32(..)).collect())
}
