//! What the emulated CPU needs of a memory. Each kind of memory brings its own rules for stores.

use crate::mark::{Mark, Word};
use crate::memory::Memory;
use crate::Violation;

pub(crate) trait Bus {
    /// Reads at most eight bytes.
    fn load(&mut self, address: u64, len: usize) -> Result<Word, Violation>;

    /// Writes at most eight bytes.
    fn store(&mut self, address: u64, len: usize, word: Word) -> Result<(), Violation>;

    /// Whether `address` lies in what stands for the debug registers.
    fn is_debug_register(&self, address: u64) -> bool;

    /// The marks of the halves of `block`, if it is keystream.
    fn recognise(&self, block: u128) -> Option<[Mark; 2]>;

    /// What RDRAND gives, or `None` if it has no number.
    fn random(&mut self) -> Result<Option<u64>, Violation> {
        Err(Violation::BeyondFeatures)
    }
}

impl Bus for Memory<'_> {
    #[inline]
    fn load(&mut self, address: u64, len: usize) -> Result<Word, Violation> {
        Memory::load(self, address, len)
    }

    #[inline]
    fn store(&mut self, address: u64, len: usize, word: Word) -> Result<(), Violation> {
        Memory::store(self, address, len, word)
    }

    fn is_debug_register(&self, address: u64) -> bool {
        Memory::is_debug_register(self, address)
    }

    fn recognise(&self, block: u128) -> Option<[Mark; 2]> {
        self.ledger.recognise(block)
    }

    fn random(&mut self) -> Result<Option<u64>, Violation> {
        Memory::random(self)
    }
}
