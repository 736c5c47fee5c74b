//! A memory for code that runs outside a slice: a row of words, each with a mark.
//!
//! It knows no keystream and no declared result, so it refuses every store of a marked value.

use crate::bus::Bus;
use crate::mark::{Mark, Word};
use crate::Violation;

pub(crate) struct Flat {
    pub(crate) words: Vec<Word>,
    pub(crate) is_writable: bool,
}

impl Flat {
    /// The address of word `index`.
    pub(crate) const fn address(index: usize) -> u64 {
        0x7000_0000 + 8 * index as u64
    }

    /// The word that holds the byte at `address`, and how many of its bits lie below that byte.
    fn locate(&mut self, address: u64) -> Option<(&mut Word, u64)> {
        let offset = address.checked_sub(Self::address(0))?;
        Some((self.words.get_mut(offset as usize / 8)?, offset % 8 * 8))
    }
}

impl Bus for Flat {
    fn load(&mut self, address: u64, len: usize) -> Result<Word, Violation> {
        (0..len as u64).try_fold(Word::ZERO, |low, byte| {
            let (word, shift) =
                self.locate(address.wrapping_add(byte)).ok_or(Violation::StrayRead)?;
            Ok(low.with(*word, |low, word| low | (word >> shift & 0xff) << (8 * byte)))
        })
    }

    fn store(&mut self, address: u64, len: usize, stored: Word) -> Result<(), Violation> {
        if !stored.mark.is_public() {
            return Err(Violation::UnsealedStore);
        }
        if !self.is_writable {
            return Err(Violation::StrayWrite);
        }
        for (offset, byte) in (0..len as u64).zip(stored.value.to_le_bytes()) {
            let (word, shift) =
                self.locate(address.wrapping_add(offset)).ok_or(Violation::StrayWrite)?;
            word.value = word.value & !(0xff << shift) | u64::from(byte) << shift;
        }
        Ok(())
    }

    fn is_debug_register(&self, _: u64) -> bool {
        false
    }

    fn recognise(&self, _: u128) -> Option<[Mark; 2]> {
        None
    }
}
