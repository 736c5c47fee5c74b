//! Finds out whether a bit of an operation's memory has flipped.
//!
//! Sealing does not notice a changed bit, and on a curve no cheap equation checks a result. So such an
//! operation keeps the *parity* of its workspace, which is the XOR of all its 64-bit
//! words. Whoever writes there XORs the old words out of the parity, and the new ones in. A bit that
//! flips has no such writer. So from then on the parity is wrong, even once that word is overwritten,
//! and one check at the end finds a flip at any time before.

use crate::workspace::Parity;
use core::hint::black_box;
use core::ops::{Deref, DerefMut};
use tinkey_core::Error;

/// The parity of `bytes`, if they start at `offset` among aligned words.
pub(crate) fn of(bytes: &[u8], offset: usize) -> u64 {
    let words = bytes.chunks_exact(8);
    let rest = words.remainder().iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let word = |bytes: &[u8]| bytes.try_into().map_or(0, u64::from_le_bytes);
    words.fold(rest, |parity, bytes| parity ^ word(bytes)).rotate_left(8 * (offset % 8) as u32)
}

/// Public bytes of the workspace that Rust may write. They are out of the parity until this drops.
pub(crate) struct Open<'a> {
    bytes: &'a mut [u8],
    offset: usize,
    parity: &'a mut Parity,
}

impl<'a> Open<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a mut [u8], offset: usize, parity: &'a mut Parity) -> Self {
        let mut open = Self { bytes, offset, parity };
        open.toggle();
        open
    }

    /// An operation without a parity may stage a secret, of which the parity must keep nothing.
    #[inline]
    fn toggle(&mut self) {
        if self.parity.state == Parity::CLOSED {
            self.parity.value ^= of(self.bytes, self.offset);
        }
    }
}

impl Drop for Open<'_> {
    #[inline]
    fn drop(&mut self) {
        self.toggle();
    }
}

impl Deref for Open<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl DerefMut for Open<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes
    }
}

/// A part of a request, which lies outside the workspace, and which an operation reads more than once.
pub(crate) struct Watched<'a> {
    bytes: &'a [u8],
    parity: u64,
}

impl<'a> Watched<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        // The compiler knows that borrowed bytes never change, and would not read them twice.
        Self { bytes, parity: black_box(of(black_box(bytes), 0)) }
    }

    /// Fails if a bit has flipped since [`Watched::new`].
    pub(crate) fn check(&self) -> Result<(), Error> {
        (Self::new(self.bytes).parity == self.parity).then_some(()).ok_or(Error::Fault)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parities_of_any_two_parts_add_up_to_that_of_the_whole() {
        let bytes: [u8; 40] = core::array::from_fn(|index| (index * index * 37 + 1) as u8);
        let mut columns = [0; 8];
        bytes.iter().enumerate().for_each(|(index, byte)| columns[index % 8] ^= byte);
        for cut in 0..=bytes.len() {
            assert_eq!(of(&bytes[..cut], 0) ^ of(&bytes[cut..], cut), u64::from_le_bytes(columns));
        }
    }
}
