//! What a secret key can be asked to do, and how the input of a request says that.
//! [`tinkey_abi::operation`] describes the inputs.

use crate::descriptor::Sha2;
use crate::key::{Nonce, Tag};
use crate::secret::Secret;
use crate::Error;
use tinkey_abi::{mac, mode, operation, uses, MAX_AAD, MAX_GCM_NONCE, MAX_TEXT};

pub use tinkey_abi::MAX_WRAPPED;

/// The bytes in a block of AES.
pub const BLOCK: usize = 16;
/// The bytes in half a block, which is the unit of key wrap.
pub const SEMIBLOCK: usize = BLOCK / 2;
/// The lengths in bytes that SP 800-38D allows a tag of GCM.
pub const TAG_LENGTHS: [usize; 7] = [4, 8, 12, 13, 14, 15, 16];
/// The most bytes of text and additional data together that a tag of four bytes may cover. A forgery gets
/// easier with each, and gives away part of GHASH's key (SP 800-38D, appendix C).
pub const MAX_UNDER_SHORTEST_TAG: usize = 1024;

/// Whether data goes from plaintext to ciphertext, or back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Encrypting, or wrapping.
    Forward,
    /// Decrypting, or unwrapping.
    Back,
}

/// One use of a secret key. [`Request::parse`](crate::Request::parse) sees to the lengths.
#[derive(Clone, Copy, Debug)]
pub enum Task<'a> {
    /// Encrypt or decrypt with AES.
    #[non_exhaustive]
    Cipher {
        /// Which of the two.
        direction: Direction,
        /// The mode of operation.
        mode: Mode<'a>,
        /// The plaintext or the ciphertext. That of GCM ends with its tag.
        text: &'a [u8],
    },
    /// Take in one part of a message.
    #[non_exhaustive]
    Mac {
        /// Which code is computed.
        code: Code,
        /// What the part before this one returned, if there was one.
        state: Option<MacState<'a>>,
        /// Whether the result is the tag. Otherwise it is a state.
        is_last: bool,
        /// The part.
        data: &'a [u8],
    },
    /// Wrap or unwrap the bytes of a key that is in RAM.
    #[non_exhaustive]
    KeyWrap {
        /// Which of the two.
        direction: Direction,
        /// The standard, and its initial value.
        scheme: KeyWrap<'a>,
        /// The key, or what wrapping made of it.
        data: &'a [u8],
    },
}

/// A mode of operation of AES.
#[derive(Clone, Copy, Debug)]
pub enum Mode<'a> {
    /// Each block on its own.
    Ecb,
    /// Cipher block chaining, from this initialisation vector.
    Cbc(&'a [u8; BLOCK]),
    /// Counter mode, from this big-endian counter.
    Ctr(&'a [u8; BLOCK]),
    /// Galois/Counter Mode.
    Gcm(Gcm<'a>),
}

/// The parameters of Galois/Counter Mode.
#[derive(Clone, Copy, Debug)]
pub struct Gcm<'a> {
    /// At least one byte.
    pub nonce: &'a [u8],
    /// The data that is authenticated, but not encrypted.
    pub aad: &'a [u8],
    /// One of [`TAG_LENGTHS`].
    pub tag_len: usize,
}

impl Gcm<'_> {
    /// The longest plaintext that goes with this tag and this additional data, if any does.
    pub fn max_text(&self) -> Option<usize> {
        match self.tag_len {
            4 => MAX_UNDER_SHORTEST_TAG.checked_sub(self.aad.len()),
            _ => Some(MAX_TEXT),
        }
    }
}

/// A message authentication code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// CMAC with AES (RFC 4493).
    Cmac,
    /// HMAC with this hash (RFC 2104).
    Hmac(Sha2),
}

impl Code {
    /// Every code.
    pub const ALL: [Self; 4] =
        [Self::Cmac, Self::Hmac(Sha2::Sha256), Self::Hmac(Sha2::Sha384), Self::Hmac(Sha2::Sha512)];

    /// Its number among the values of [`mac`].
    pub const fn number(self) -> u32 {
        match self {
            Self::Cmac => mac::CMAC,
            Self::Hmac(Sha2::Sha256) => mac::HMAC_SHA256,
            Self::Hmac(Sha2::Sha384) => mac::HMAC_SHA384,
            Self::Hmac(Sha2::Sha512) => mac::HMAC_SHA512,
        }
    }

    /// The bytes of a tag.
    pub const fn tag_len(self) -> usize {
        match self {
            Self::Cmac => BLOCK,
            Self::Hmac(hash) => hash.digest_len(),
        }
    }
}

/// What a message authentication code has made of the parts so far. It is wrapped as a key is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MacState<'a> {
    /// How many bytes those parts had, little-endian.
    pub count: &'a [u8; 8],
    /// The nonce that it is wrapped with.
    pub nonce: &'a Nonce,
    /// The chaining value, encrypted.
    pub ciphertext: &'a [u8; 64],
    /// The tag of the wrapping.
    pub tag: &'a Tag,
}

impl MacState<'_> {
    /// The bytes of all fields, which lie in this order.
    pub const LEN: usize = 8 + size_of::<Nonce>() + 64 + size_of::<Tag>();
}

const _: () = assert!(MacState::LEN == mac::STATE_LEN);

/// A standard for wrapping keys with AES, with the initial value that unwrapping checks.
#[derive(Clone, Copy, Debug)]
pub enum KeyWrap<'a> {
    /// RFC 3394, for whole semiblocks.
    Plain(&'a [u8; 8]),
    /// RFC 5649, for any length.
    Padded(&'a [u8; 4]),
}

impl<'a> Task<'a> {
    /// Checks the input of an operation with a key of type `secret`. A cipher's `text` may come apart
    /// from the rest of its input.
    pub(crate) fn parse(
        operation: u32,
        secret: Secret,
        input: &'a [u8],
        text: Option<&'a [u8]>,
    ) -> Result<Self, Error> {
        let task = match operation {
            operation::ENCRYPT => Self::cipher(Direction::Forward, input, text),
            operation::DECRYPT => Self::cipher(Direction::Back, input, text),
            _ if text.is_some() => Err(Error::Malformed),
            operation::MAC => Self::mac(input),
            operation::WRAP => Self::key_wrap(Direction::Forward, input),
            operation::UNWRAP => Self::key_wrap(Direction::Back, input),
            _ => Err(Error::Unsupported),
        }?;
        let needs_aes = !matches!(task, Self::Mac { code: Code::Hmac(_), .. });
        (needs_aes == secret.is_aes()).then_some(task).ok_or(Error::WrongKeyType)
    }

    /// The shortest input that [`Task::parse`] takes for an operation whose inputs can be long.
    pub(crate) const fn shortest_input(operation: u32, secret: Secret) -> &'static [u8] {
        match (operation, secret.is_aes()) {
            (operation::MAC, true) => &[mac::CMAC as u8, 0, 0, 0, 0, 0, 0, 0],
            (operation::MAC, false) => &[mac::HMAC_SHA256 as u8, 0, 0, 0, 0, 0, 0, 0],
            _ => &[mode::ECB as u8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        }
    }

    /// The one of the [`uses`] that a key must have for this, and its name.
    pub const fn needed_use(&self) -> (u8, &'static str) {
        match self {
            Self::Cipher { direction: Direction::Forward, .. } => (uses::ENCRYPT, "encrypt"),
            Self::Cipher { direction: Direction::Back, .. } => (uses::DECRYPT, "decrypt"),
            Self::Mac { .. } => (uses::MAC, "mac"),
            Self::KeyWrap { direction: Direction::Forward, .. } => (uses::WRAP, "wrap"),
            Self::KeyWrap { direction: Direction::Back, .. } => (uses::UNWRAP, "unwrap"),
        }
    }

    fn cipher(
        direction: Direction,
        input: &'a [u8],
        text: Option<&'a [u8]>,
    ) -> Result<Self, Error> {
        let ([number, iv_len, aad_len, tag_len], rest) = header(input)?;
        let (iv, rest) = rest.split_at_checked(iv_len as usize).ok_or(Error::Malformed)?;
        let (aad, rest) = rest.split_at_checked(aad_len as usize).ok_or(Error::Malformed)?;
        let text = match (text, rest) {
            (None, text) | (Some(text), []) => text,
            (Some(_), _) => return Err(Error::Malformed),
        };
        let (block, tag_len) = (iv.try_into(), tag_len as usize);
        let mode = match (number, block) {
            (mode::GCM, _) => Mode::Gcm(Gcm { nonce: iv, aad, tag_len }),
            _ if !aad.is_empty() || tag_len != 0 => return Err(Error::Malformed),
            (mode::ECB, _) if iv.is_empty() => Mode::Ecb,
            (mode::CBC, Ok(iv)) => Mode::Cbc(iv),
            (mode::CTR, Ok(counter)) => Mode::Ctr(counter),
            (mode::ECB | mode::CBC | mode::CTR, _) => return Err(Error::InputOutOfRange),
            _ => return Err(Error::Unsupported),
        };
        let fits = match mode {
            // The block beyond the limit is for padding.
            Mode::Ecb | Mode::Cbc(_) => text.len() % BLOCK == 0 && text.len() <= MAX_TEXT + BLOCK,
            Mode::Ctr(_) => text.len() <= MAX_TEXT,
            Mode::Gcm(gcm) => {
                let tag = if direction == Direction::Back { tag_len } else { 0 };
                (1..=MAX_GCM_NONCE).contains(&iv.len())
                    && aad.len() <= MAX_AAD
                    && TAG_LENGTHS.contains(&tag_len)
                    && text.len().checked_sub(tag).is_some_and(|len| Some(len) <= gcm.max_text())
            }
        };
        fits.then_some(Self::Cipher { direction, mode, text }).ok_or(Error::InputOutOfRange)
    }

    fn mac(input: &'a [u8]) -> Result<Self, Error> {
        let ([number, flags], mut data) = header(input)?;
        let code = Code::ALL.into_iter().find(|code| code.number() == number);
        let code = code.ok_or(Error::Unsupported)?;
        if flags & !(mac::AFTER_STATE | mac::UNFINISHED) != 0 {
            return Err(Error::Malformed);
        }
        let state = if flags & mac::AFTER_STATE == 0 {
            None
        } else {
            let (count, nonce) = (take(&mut data)?, take(&mut data)?);
            Some(MacState { count, nonce, ciphertext: take(&mut data)?, tag: take(&mut data)? })
        };
        let is_last = flags & mac::UNFINISHED == 0;
        // CMAC treats the last block of a message apart, so that must come in the last part.
        let fits = match (is_last, data.is_empty()) {
            (true, true) => state.is_none() || code != Code::Cmac,
            (true, false) => true,
            (false, is_empty) => !is_empty && data.len() % mac::PART_UNIT == 0,
        };
        fits.then_some(Self::Mac { code, state, is_last, data }).ok_or(Error::InputOutOfRange)
    }

    fn key_wrap(direction: Direction, input: &'a [u8]) -> Result<Self, Error> {
        let ([iv_len], mut data) = header(input)?;
        let (scheme, shortest) = match iv_len {
            8 => (KeyWrap::Plain(take(&mut data)?), 2 * SEMIBLOCK),
            4 => (KeyWrap::Padded(take(&mut data)?), 1),
            _ => return Err(Error::InputOutOfRange),
        };
        let added = if direction == Direction::Back { SEMIBLOCK } else { 0 };
        let is_any_length = matches!((direction, scheme), (Direction::Forward, KeyWrap::Padded(_)));
        let fits = (shortest + added..=MAX_WRAPPED + added).contains(&data.len())
            && (is_any_length || data.len() % SEMIBLOCK == 0);
        fits.then_some(Self::KeyWrap { direction, scheme, data }).ok_or(Error::InputOutOfRange)
    }
}

/// The little-endian numbers that an input starts with, and the rest.
fn header<const N: usize>(mut input: &[u8]) -> Result<([u32; N], &[u8]), Error> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = u32::from_le_bytes(*take(&mut input)?);
    }
    Ok((numbers, input))
}

fn take<'a, const N: usize>(bytes: &mut &'a [u8]) -> Result<&'a [u8; N], Error> {
    let (field, rest) = bytes.split_first_chunk().ok_or(Error::Malformed)?;
    *bytes = rest;
    Ok(field)
}
