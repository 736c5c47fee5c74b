//! The public part of an RSA key: the modulus's length in two little-endian bytes, the modulus, then
//! the exponent. Both are big-endian without leading zeros.

use crate::Error;
use core::ops::RangeInclusive;

/// The sizes of modulus that are supported, in bits.
pub const BITS: RangeInclusive<usize> = 1024..=4096;
/// The sizes that keys can be generated in, in bits.
pub const GENERATED_BITS: [usize; 3] = [2048, 3072, 4096];
/// One more size that a key with a policy can be generated in. It is too small to keep, but programs
/// ask PKCS#11 for it to try a token out.
pub const TRIAL_BITS: usize = 1024;
/// The exponent of generated keys.
pub const GENERATED_EXPONENT: u32 = 65537;
/// The longest modulus, in bytes.
pub const MAX_MODULUS_LEN: usize = *BITS.end() / 8;
/// The longest public part, in bytes.
pub const MAX_PUBLIC_LEN: usize = 2 + 2 * MAX_MODULUS_LEN;

/// An odd modulus of a supported size, and an odd exponent above 1 and below it.
#[derive(Clone, Copy, Debug)]
pub struct PublicKey<'a> {
    bytes: &'a [u8],
    modulus: &'a [u8],
    exponent: &'a [u8],
}

impl<'a> PublicKey<'a> {
    /// Checks a public part.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let (length, rest) = bytes.split_first_chunk().ok_or(Error::Malformed)?;
        let (modulus, exponent) =
            rest.split_at_checked(u16::from_le_bytes(*length).into()).ok_or(Error::Malformed)?;
        let key = Self { bytes, modulus, exponent };
        let minimal_and_odd = |number: &[u8]| {
            number.first().is_some_and(|&b| b != 0) && number.last().is_some_and(|b| b & 1 == 1)
        };
        if !minimal_and_odd(modulus)
            || !minimal_and_odd(exponent)
            || exponent == [1]
            || (exponent.len(), exponent) >= (modulus.len(), modulus)
        {
            return Err(Error::Malformed);
        }
        BITS.contains(&key.bits()).then_some(key).ok_or(Error::Unsupported)
    }

    /// Writes a public part to the start of `buffer`, and checks it.
    pub fn encode(buffer: &'a mut [u8], modulus: &[u8], exponent: &[u8]) -> Result<Self, Error> {
        if modulus.len() > MAX_MODULUS_LEN {
            return Err(Error::Unsupported);
        }
        let bytes =
            buffer.get_mut(..2 + modulus.len() + exponent.len()).ok_or(Error::OutputTooSmall)?;
        let length = (modulus.len() as u16).to_le_bytes();
        let fields: [&[u8]; 3] = [&length, modulus, exponent];
        bytes.iter_mut().zip(fields.into_iter().flatten()).for_each(|(to, from)| *to = *from);
        Self::parse(bytes)
    }

    /// The whole public part.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The modulus, big-endian.
    pub fn modulus(&self) -> &'a [u8] {
        self.modulus
    }

    /// The public exponent, big-endian.
    pub fn exponent(&self) -> &'a [u8] {
        self.exponent
    }

    /// The size of the modulus in bits.
    pub fn bits(&self) -> usize {
        8 * self.modulus.len() - self.modulus[0].leading_zeros() as usize
    }

    /// The bytes that d takes in a private part: the modulus's size, rounded up to 512 bits.
    pub fn modulus_width(&self) -> usize {
        64 * self.bits().div_ceil(512)
    }

    /// The bytes that each CRT value takes in a private part: half the modulus's size, rounded up
    /// to 512 bits. A key with a longer prime, or more than two, is stored with d alone.
    pub fn prime_width(&self) -> usize {
        64 * self.bits().div_ceil(1024)
    }
}
