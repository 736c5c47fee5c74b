//! SSH's data types (RFC 4251, section 5).
//!
//! The libraries' decoders copy each field, and some fields are private keys. This one only borrows.

use anyhow::{ensure, Context, Result};

const CUT_SHORT: &str = "a field is cut short";

/// The fields that are still to be read.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn boolean(&mut self) -> Result<bool> {
        Ok(self.byte()? != 0)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    pub fn string(&mut self) -> Result<&'a [u8]> {
        let length = self.u32()? as usize;
        let (string, rest) = self.0.split_at_checked(length).context(CUT_SHORT)?;
        self.0 = rest;
        Ok(string)
    }

    pub fn strings(&mut self, count: usize) -> Result<Vec<&'a [u8]>> {
        (0..count).map(|_| self.string()).collect()
    }

    /// The name of a user or a host. It is short, as it may be matched against patterns.
    pub fn name(&mut self) -> Result<&'a str> {
        let name = self.string()?;
        ensure!(name.len() <= 1024, "a name is longer than 1024 bytes");
        str::from_utf8(name).context("a name is not UTF-8")
    }

    /// A string that holds further fields.
    pub fn nested(&mut self) -> Result<Self> {
        self.string().map(Self)
    }

    /// Reads with `item` until nothing is left.
    pub fn repeated<T>(mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        std::iter::from_fn(|| (!self.is_empty()).then(|| item(&mut self))).collect()
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn end(self) -> Result<()> {
        ensure!(self.is_empty(), "more follows the last field");
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().context(CUT_SHORT)?;
        self.0 = rest;
        Ok(*array)
    }
}

/// Writes each part as a string. The vector never grows, so it leaves no copy behind.
pub fn strings(parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| 4 + part.len()).sum());
    for part in parts {
        bytes.extend((part.len() as u32).to_be_bytes());
        bytes.extend_from_slice(part);
    }
    bytes
}

/// A client's text, made short and safe for a log or a dialog.
pub fn printable(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    text.chars().take(200).map(|c| if c.is_control() { '?' } else { c }).collect()
}
