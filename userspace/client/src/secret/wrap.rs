//! The standards by which AES wraps the bytes of another key.

use crate::{Error, Result};
use tinkey_abi::MAX_WRAPPED;
use tinkey_core::task::{BLOCK, SEMIBLOCK};

/// A standard for wrapping keys with AES, with the initial value that unwrapping checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyWrap {
    /// RFC 3394, for at least 16 bytes in multiples of 8.
    Plain([u8; 8]),
    /// RFC 5649, for any length but zero.
    Padded([u8; 4]),
}

impl KeyWrap {
    /// RFC 3394 with its default initial value.
    pub const RFC_3394: Self = Self::Plain([0xa6; 8]);
    /// RFC 5649 with its default initial value.
    pub const RFC_5649: Self = Self::Padded([0xa6, 0x59, 0x59, 0xa6]);
    /// The length of the longest key that can be wrapped, in bytes.
    pub const MAX_KEY_LEN: usize = MAX_WRAPPED;

    /// The length of what wrapping makes of `actual` bytes, or why the standard takes none such.
    pub fn wrapped_len(self, actual: usize) -> Result<usize> {
        let (what, limit) = ("key to wrap", MAX_WRAPPED);
        let rule = match self {
            _ if actual > limit => return Err(Error::TooLong { what, limit }),
            Self::Plain(_) if actual < BLOCK || !actual.is_multiple_of(SEMIBLOCK) => {
                "RFC 3394 takes only multiples of 8, from 16 on"
            }
            Self::Padded(_) if actual == 0 => "it must have at least 1",
            Self::Plain(_) | Self::Padded(_) => {
                return Ok(actual.next_multiple_of(SEMIBLOCK) + SEMIBLOCK)
            }
        };
        Err(Error::LengthRule { what, actual, rule })
    }

    /// The inverse of [`KeyWrap::wrapped_len`]. The result includes any padding.
    pub fn unwrapped_len(self, actual: usize) -> Result<usize> {
        let rule = "wrapping never gives that length";
        let len = actual.saturating_sub(SEMIBLOCK);
        let is_possible = self.wrapped_len(len).is_ok_and(|wrapped| wrapped == actual);
        is_possible.then_some(len).ok_or(Error::LengthRule { what: "wrapped key", actual, rule })
    }

    pub(crate) fn initial_value(&self) -> &[u8] {
        match self {
            Self::Plain(value) => value,
            Self::Padded(value) => value,
        }
    }
}
