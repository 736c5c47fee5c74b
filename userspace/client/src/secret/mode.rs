//! The modes in which AES encrypts, and the lengths that each takes.

use crate::{Error, Result};
use tinkey_abi::{MAX_AAD, MAX_GCM_NONCE, MAX_TEXT};
use tinkey_core::task::{self, BLOCK, MAX_UNDER_SHORTEST_TAG, TAG_LENGTHS};

/// A mode of operation of AES, with its parameters. Only GCM notices a changed ciphertext.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode<'a> {
    /// Galois/Counter Mode. The ciphertext ends with the tag.
    Gcm(Gcm<'a>),
    /// Cipher block chaining of whole blocks, from this initialisation vector.
    Cbc([u8; BLOCK]),
    /// The same for any length, with the padding of PKCS#7. Whoever may learn which of their
    /// ciphertexts decrypt can, with many tries, decrypt any other. Never let a peer see the outcome.
    CbcPadded([u8; BLOCK]),
    /// Counter mode, for any length.
    Ctr(Counter),
    /// Whole blocks, each on its own. Equal blocks give equal ciphertexts.
    Ecb,
}

impl Mode<'_> {
    /// The length of the longest plaintext: 16 MiB.
    pub const MAX_TEXT_LEN: usize = MAX_TEXT;

    /// The length of the ciphertext of a plaintext of `len` bytes, or why the mode takes none such.
    pub fn ciphertext_len(&self, len: usize) -> Result<usize> {
        self.check("plaintext", len)?;
        match self {
            Self::Gcm(gcm) => Ok(len + gcm.tag_len),
            Self::CbcPadded(_) => Ok(len - len % BLOCK + BLOCK),
            Self::Cbc(_) | Self::Ecb => whole_blocks("plaintext", len),
            Self::Ctr(_) => Ok(len),
        }
    }

    /// The inverse of [`Mode::ciphertext_len`]. The result includes any padding.
    pub fn plaintext_len(&self, len: usize) -> Result<usize> {
        let too_short = |rule| Error::LengthRule { what: "ciphertext", actual: len, rule };
        match self {
            Self::Gcm(gcm) => {
                let text = len.checked_sub(gcm.tag_len).ok_or(too_short("its tag is longer"))?;
                self.check("ciphertext", text).map(|()| text)
            }
            Self::CbcPadded(_) => {
                let least = len.checked_sub(BLOCK).ok_or(too_short("it must have at least 16"))?;
                self.check("ciphertext", least).and(whole_blocks("ciphertext", len))
            }
            Self::Cbc(_) | Self::Ecb => {
                self.check("ciphertext", len).and(whole_blocks("ciphertext", len))
            }
            Self::Ctr(_) => self.check("ciphertext", len).map(|()| len),
        }
    }

    /// Checks the parameters, and that the text is within the limits.
    fn check(&self, what: &'static str, len: usize) -> Result<()> {
        let limit = match self {
            Self::Gcm(gcm) => gcm.max_text()?,
            Self::Ctr(counter) => counter.capacity()?.min(MAX_TEXT as u64) as usize,
            Self::Cbc(_) | Self::CbcPadded(_) | Self::Ecb => MAX_TEXT,
        };
        (len <= limit).then_some(()).ok_or(Error::TooLong { what, limit })
    }
}

fn whole_blocks(what: &'static str, actual: usize) -> Result<usize> {
    let rule = "this mode takes only multiples of 16";
    actual.is_multiple_of(BLOCK).then_some(actual).ok_or(Error::LengthRule { what, actual, rule })
}

/// The parameters of Galois/Counter Mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gcm<'a> {
    /// It has 1 to 1024 bytes, and usually 12. **A key must never encrypt twice with one nonce.**
    pub nonce: &'a [u8],
    /// The additional data, which is authenticated but not encrypted.
    pub aad: &'a [u8],
    /// The length of the tag in bytes: 4, 8, or 12 to 16.
    pub tag_len: usize,
}

impl<'a> Gcm<'a> {
    /// The usual length of a nonce.
    pub const NONCE_LEN: usize = 12;
    /// The full length of a tag.
    pub const TAG_LEN: usize = BLOCK;
    /// The most additional data: 1 MiB.
    pub const MAX_AAD_LEN: usize = MAX_AAD;

    /// No additional data, and a tag of the full length.
    pub fn new(nonce: &'a [u8]) -> Self {
        Self { nonce, aad: &[], tag_len: Self::TAG_LEN }
    }

    /// Sets the additional data.
    pub fn with_aad(self, aad: &'a [u8]) -> Self {
        Self { aad, ..self }
    }

    /// Shortens the tag, which makes forgeries easier. One of 4 bytes covers only 1024 bytes of text and
    /// additional data together.
    pub fn with_tag_len(self, tag_len: usize) -> Self {
        Self { tag_len, ..self }
    }

    /// Checks the parameters, and gives the length of the longest plaintext.
    fn max_text(&self) -> Result<usize> {
        if !(1..=MAX_GCM_NONCE).contains(&self.nonce.len()) {
            let rule = "it must have 1 to 1024";
            return Err(Error::LengthRule { what: "nonce", actual: self.nonce.len(), rule });
        }
        if !TAG_LENGTHS.contains(&self.tag_len) {
            let rule = "it must have 4, 8, or 12 to 16";
            return Err(Error::LengthRule { what: "tag", actual: self.tag_len, rule });
        }
        let (&Self { nonce, aad, tag_len }, what) = (self, "additional data");
        Error::check_limit(what, aad, MAX_AAD)?;
        let too_long = Error::TooLong { what, limit: MAX_UNDER_SHORTEST_TAG };
        task::Gcm { nonce, aad, tag_len }.max_text().ok_or(too_long)
    }
}

/// Where counter mode starts. **A key must never encrypt twice with one value of the counter.**
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counter {
    /// The first counter block, which is a big-endian number.
    pub block: [u8; BLOCK],
    /// How many of its lowest bits count, from 1 to 128. A text that would carry beyond them is refused.
    pub bits: u32,
}

impl Counter {
    /// The whole block counts, as in OpenSSL.
    pub fn new(block: [u8; BLOCK]) -> Self {
        Self { block, bits: u128::BITS }
    }

    /// Sets how many bits count. The others are a nonce.
    pub fn with_bits(self, bits: u32) -> Self {
        Self { bits, ..self }
    }

    /// How many bytes can be encrypted before the counting bits run out, or `u64::MAX` if that is less.
    pub fn capacity(&self) -> Result<u64> {
        match self.bits {
            u128::BITS => Ok(u64::MAX),
            1..u128::BITS => {
                let values = 1 << self.bits;
                let blocks = values - u128::from_be_bytes(self.block) % values;
                Ok(blocks.saturating_mul(BLOCK as u128).try_into().unwrap_or(u64::MAX))
            }
            bits => Err(Error::Unsupported(format!("a counter has 1 to 128 bits, not {bits}"))),
        }
    }
}
