//! Reads the fields of a vault in their order.

use crate::{Error, Result};

pub(super) const MALFORMED: Error = Error::DamagedVault("its fields are malformed");

/// The bytes that are still to be read.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or(MALFORMED)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().or(Err(MALFORMED))
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub(super) fn end(self) -> Result<()> {
        self.0.is_empty().then_some(()).ok_or(MALFORMED)
    }
}
