//! Secret keys: those of AES and of HMAC.
//!
//! The private part is the key's bytes, and then zeros up to a multiple of 64. Such a key has no public
//! key, so its public part only describes it: its length in two little-endian bytes, and its
//! [`Identifier`].

use crate::key::Algorithm;
use crate::Error;
use core::ops::RangeInclusive;
use tinkey_abi::MAX_HMAC_KEY;

pub use crate::algorithms::Secret;

/// Tells a secret key from all others, in every vault. It is the start of the SHA-512 of the private
/// part, followed by [`IDENTIFIER_LABEL`] and [`Secret::identifier_suffix`].
pub type Identifier = [u8; 16];

/// Keeps an [`Identifier`] apart from any other hash of a key.
pub const IDENTIFIER_LABEL: &[u8] = b"tinkey secret key";
/// The length of a public part.
pub const PUBLIC_LEN: usize = 2 + size_of::<Identifier>();

impl Secret {
    /// The lengths in bytes that such a key can have.
    pub const fn lengths(self) -> RangeInclusive<usize> {
        match self {
            Self::Aes128 => 16..=16,
            Self::Aes256 => 32..=32,
            Self::Hmac => 1..=MAX_HMAC_KEY,
        }
    }

    /// The length of a generated key, unless another is asked for. HMAC's gives every hash its full
    /// strength, and fits one block of each.
    pub const fn usual_len(self) -> usize {
        match self {
            Self::Aes128 | Self::Aes256 => *self.lengths().end(),
            Self::Hmac => 64,
        }
    }

    /// Whether it is a key of AES.
    pub const fn is_aes(self) -> bool {
        match self {
            Self::Aes128 | Self::Aes256 => true,
            Self::Hmac => false,
        }
    }

    /// The last bytes that the [`Identifier`] of a key of `len` bytes is the hash of.
    pub fn identifier_suffix(self, len: usize) -> [u8; 3] {
        let [low, high] = (len as u16).to_le_bytes();
        [Algorithm::from(self) as u8, low, high]
    }
}

/// The length of the private part of a key of `len` bytes.
pub const fn private_len(len: usize) -> usize {
    len.next_multiple_of(64)
}

/// A well-formed public part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description<'a> {
    secret: Secret,
    bytes: &'a [u8; PUBLIC_LEN],
}

impl<'a> Description<'a> {
    /// Checks a public part.
    pub fn parse(secret: Secret, bytes: &'a [u8]) -> Result<Self, Error> {
        let description = Self { secret, bytes: bytes.try_into().map_err(|_| Error::Malformed)? };
        let is_possible = secret.lengths().contains(&description.key_len());
        is_possible.then_some(description).ok_or(Error::Unsupported)
    }

    /// The public part of a key of `len` bytes.
    pub fn encode(len: usize, identifier: &Identifier) -> [u8; PUBLIC_LEN] {
        let mut bytes = [0; PUBLIC_LEN];
        let fields = (len as u16).to_le_bytes().into_iter().chain(*identifier);
        bytes.iter_mut().zip(fields).for_each(|(to, from)| *to = from);
        bytes
    }

    /// The type of the key.
    pub fn secret(&self) -> Secret {
        self.secret
    }

    /// The length of the key in bytes.
    pub fn key_len(&self) -> usize {
        u16::from_le_bytes([self.bytes[0], self.bytes[1]]).into()
    }

    /// The key's identifier.
    pub fn identifier(&self) -> &'a Identifier {
        let [_, _, identifier @ ..] = self.bytes;
        identifier
    }

    /// The encoding.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }
}
