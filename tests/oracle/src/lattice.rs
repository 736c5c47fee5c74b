//! What the plain models of ML-DSA and ML-KEM share: polynomials, their encoding, and the hashes.
//!
//! The models follow FIPS 204 and FIPS 203 line by line. Unlike a library, they keep every
//! intermediate value, so that a test can look for it or compare with it.

use openssl::hash::{hash, MessageDigest};
use shake::{ExtendableOutput, Shake128, Shake256, XofReader};
use std::array::from_fn;

/// The coefficients, from the lowest power of x on.
pub type Polynomial = [i32; 256];
/// Polynomials side by side.
pub type Vector = Vec<Polynomial>;

/// The polynomials modulo x^256 + 1 and a prime. Each result is from 0 to q - 1, unless it is *centred*.
#[derive(Clone, Copy)]
pub struct Ring {
    /// The prime.
    pub q: i32,
    /// The root of unity ζ.
    root: i32,
    /// How many times the NTT halves a polynomial.
    layers: u32,
}

impl Ring {
    /// ML-DSA's.
    pub const DSA: Self = Self { q: 8_380_417, root: 1753, layers: 8 };
    /// ML-KEM's.
    pub const KEM: Self = Self { q: 3329, root: 17, layers: 7 };

    fn times(self, a: i32, b: i32) -> i32 {
        (i64::from(a) * i64::from(b)).rem_euclid(self.q.into()) as i32
    }

    fn power(self, base: i32, exponent: u32) -> i32 {
        (0..u32::BITS - exponent.leading_zeros()).rev().fold(1, |power, bit| {
            self.times(self.times(power, power), if exponent >> bit & 1 == 1 { base } else { 1 })
        })
    }

    fn reversed(self, index: usize) -> u32 {
        (index as u32).reverse_bits() >> (u32::BITS - self.layers)
    }

    /// The representatives from -q / 2 to q / 2.
    pub fn centred(self, a: &Polynomial) -> Polynomial {
        a.map(|a| centred(a, self.q))
    }

    /// a + b.
    pub fn add(self, a: &Polynomial, b: &Polynomial) -> Polynomial {
        from_fn(|i| (a[i] + b[i]).rem_euclid(self.q))
    }

    /// a - b.
    pub fn subtract(self, a: &Polynomial, b: &Polynomial) -> Polynomial {
        self.add(a, &b.map(|b| -b))
    }

    /// The number-theoretic transform.
    pub fn ntt(self, a: &Polynomial) -> Polynomial {
        let mut a = *a;
        for layer in 0..self.layers {
            for (index, block) in a.chunks_mut(256 >> layer).enumerate() {
                let zeta = self.power(self.root, self.reversed((1 << layer) + index));
                let (lows, highs) = block.split_at_mut(128 >> layer);
                for (low, high) in lows.iter_mut().zip(highs) {
                    let product = self.times(zeta, *high);
                    [*low, *high] = [*low + product, *low - product].map(|x| x.rem_euclid(self.q));
                }
            }
        }
        a
    }

    /// The inverse of [`Ring::ntt`].
    pub fn inverse_ntt(self, a: &Polynomial) -> Polynomial {
        let mut a = *a;
        for layer in (0..self.layers).rev() {
            for (index, block) in a.chunks_mut(256 >> layer).enumerate() {
                let zeta = self.power(self.root, self.reversed((2 << layer) - 1 - index));
                let (lows, highs) = block.split_at_mut(128 >> layer);
                for (low, high) in lows.iter_mut().zip(highs) {
                    (*low, *high) = ((*low + *high) % self.q, self.times(zeta, *high - *low));
                }
            }
        }
        let scale = self.power(1 << self.layers, self.q as u32 - 2);
        a.map(|a| self.times(a, scale))
    }

    /// The product of two NTTs.
    pub fn multiply(self, a: &Polynomial, b: &Polynomial) -> Polynomial {
        let term = |i: usize, j: usize| self.times(a[i], b[j]);
        from_fn(|i| match (self.layers, i % 2) {
            (8, _) => term(i, i),
            (_, 0) => {
                let gamma = self.power(self.root, 2 * self.reversed(i / 2) + 1);
                (term(i, i) + self.times(term(i + 1, i + 1), gamma)) % self.q
            }
            _ => (term(i - 1, i) + term(i, i - 1)) % self.q,
        })
    }

    /// The sum of the products of two vectors of NTTs.
    pub fn inner_product(self, a: &[Polynomial], b: &[Polynomial]) -> Polynomial {
        pairwise(a, b, |a, b| self.multiply(a, b)).iter().fold([0; 256], |sum, a| self.add(&sum, a))
    }
}

/// `a` mod± `modulus`.
pub(crate) fn centred(a: i32, modulus: i32) -> i32 {
    let rest = a.rem_euclid(modulus);
    rest - if rest > modulus / 2 { modulus } else { 0 }
}

pub(crate) fn each<T, U>(a: &[T], function: impl FnMut(&T) -> U) -> Vec<U> {
    a.iter().map(function).collect()
}

pub(crate) fn pairwise(
    a: &[Polynomial],
    b: &[Polynomial],
    function: impl Fn(&Polynomial, &Polynomial) -> Polynomial,
) -> Vector {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| function(a, b)).collect()
}

/// The first numbers that `candidates` gives.
pub(crate) fn first_of(mut candidates: impl Iterator<Item = i32>) -> Polynomial {
    from_fn(|_| candidates.next().unwrap())
}

/// The coefficients as little-endian fields of `bits` each.
pub fn pack(vector: &[Polynomial], bits: usize) -> Vec<u8> {
    let numbers = vector.as_flattened();
    let bit = |at: usize| (numbers[at / bits] >> (at % bits) & 1) as u8;
    (0..numbers.len() * bits / 8).map(|i| (0..8).map(|j| bit(8 * i + j) << j).sum()).collect()
}

/// The little-endian fields of `bits` each in `bytes`.
pub fn fields(bytes: &[u8], bits: usize) -> impl Iterator<Item = i32> + '_ {
    let bit = |at: usize| i32::from(bytes[at / 8] >> (at % 8) & 1);
    (0..8 * bytes.len() / bits).map(move |i| (0..bits).map(|j| bit(i * bits + j) << j).sum())
}

fn squeeze(mut sponge: impl ExtendableOutput, parts: &[&[u8]], len: usize) -> Vec<u8> {
    let mut output = vec![0; len];
    sponge.update(&parts.concat());
    sponge.finalize_xof().read(&mut output);
    output
}

/// More of SHAKE128's output than any entry of a matrix has ever needed.
pub(crate) fn matrix_stream(rho: &[u8], row: usize, column: usize) -> Vec<u8> {
    squeeze(Shake128::default(), &[rho, &[column as u8, row as u8]], 8 * 168)
}

/// `len` bytes of SHAKE256's output for the `parts`, one after the other.
pub fn shake256(parts: &[&[u8]], len: usize) -> Vec<u8> {
    squeeze(Shake256::default(), parts, len)
}

pub(crate) fn sha3_256(message: &[u8]) -> Vec<u8> {
    hash(MessageDigest::sha3_256(), message).unwrap().to_vec()
}

/// The two halves of SHA3-512.
pub(crate) fn sha3_512(parts: &[&[u8]]) -> (Vec<u8>, Vec<u8>) {
    let both = hash(MessageDigest::sha3_512(), &parts.concat()).unwrap();
    (both[..32].into(), both[32..].into())
}
