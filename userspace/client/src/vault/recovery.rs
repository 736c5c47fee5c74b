//! Recovery codes: how they are written and read, and the key that derives from one.

use super::exchange::Scalar;
use crate::{random, scrubbed, Error, Result};
use sha2::{Digest, Sha256};
use std::fmt;
use zeroize::Zeroizing;

const SECRET_LEN: usize = 16;
const CHECKSUM_LEN: usize = 4;
const DIGITS: usize = 2 * (SECRET_LEN + CHECKSUM_LEN);
const GROUP_LEN: usize = 5;

/// 128 random bits and their checksum, to be printed and kept in a safe. It is wiped on drop.
pub struct RecoveryCode(Box<Zeroizing<[u8; SECRET_LEN + CHECKSUM_LEN]>>);

impl RecoveryCode {
    /// Draws a code from the system's random generator.
    pub fn generate() -> Result<Self> {
        let mut code = Self(Box::default());
        random::fill(&mut code.0[..SECRET_LEN])?;
        scrubbed(|| {
            let checksum = code.checksum();
            code.0[SECRET_LEN..].copy_from_slice(&checksum);
        });
        Ok(code)
    }

    /// Reads a code as someone typed it. Case, blanks and dashes make no difference, and the letters O, I
    /// and L count as the digits that they look like.
    pub fn parse(text: &[u8]) -> Result<Self> {
        scrubbed(|| {
            let text = str::from_utf8(text).or(Err(Error::RecoveryCodeForm))?;
            // A word processor turns a hyphen into one of Unicode's dashes.
            let is_separator = |c: &char| c.is_whitespace() || matches!(c, '-' | '‐'..='―');
            let mut typed = text.chars().filter(|c| !is_separator(c)).map(|c| match c {
                'O' | 'o' => b'0',
                'I' | 'i' | 'L' | 'l' => b'1',
                other => u8::try_from(other).unwrap_or(b'?'),
            });
            let mut digits = Zeroizing::new([0; DIGITS]);
            digits.fill_with(|| typed.next().unwrap_or(b'?'));
            let mut code = Self(Box::default());
            if typed.next().is_some()
                || base16ct::mixed::decode(&digits[..], &mut code.0[..]).is_err()
            {
                return Err(Error::RecoveryCodeForm);
            }
            (code.0[SECRET_LEN..] == code.checksum()).then_some(code).ok_or(Error::RecoveryCodeTypo)
        })
    }

    /// The code as a line of text: eight groups of five hexadecimal digits, and a line end.
    pub fn to_line(&self) -> Zeroizing<Vec<u8>> {
        scrubbed(|| {
            let digits = Zeroizing::new(base16ct::upper::encode_string(&self.0[..]));
            let mut line = Zeroizing::new(Vec::with_capacity(DIGITS + DIGITS / GROUP_LEN));
            for group in digits.as_bytes().chunks(GROUP_LEN) {
                line.extend_from_slice(group);
                line.push(b'-');
            }
            line.pop();
            line.push(b'\n');
            line
        })
    }

    /// The private key of the code's slot. Call it within [`scrubbed`].
    pub(super) fn key(&self) -> Scalar {
        let hash = self.hash(b"tinkey recovery key");
        let attempt =
            |count| Scalar::from_bytes(&hash.clone().chain_update([count]).finalize().into());
        (0..=u8::MAX).find_map(attempt).expect("only one digest in 2^32 is out of range")
    }

    fn checksum(&self) -> [u8; CHECKSUM_LEN] {
        let digest = self.hash(b"tinkey recovery checksum").finalize();
        std::array::from_fn(|index| digest[index])
    }

    fn hash(&self, purpose: &[u8]) -> Sha256 {
        Sha256::new_with_prefix(purpose).chain_update(&self.0[..SECRET_LEN])
    }
}

impl fmt::Debug for RecoveryCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecoveryCode").finish_non_exhaustive()
    }
}
