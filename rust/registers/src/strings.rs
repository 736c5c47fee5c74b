//! Sealed tiles as strings of bytes, which is how secret keys use them.

use crate::machine::Machine;
use crate::place::{Out, Sealed};
use crate::step::typed;
use crate::workspace::TILE_BYTES;
use core::ops::Range;
use tinkey_core::Error;

/// Copies as much of `from` as fits to the start of `to`.
pub(crate) fn copy_start(to: &mut [u8], from: &[u8]) {
    let len = to.len().min(from.len());
    to[..len].copy_from_slice(&from[..len]);
}

/// The start of `output`, for a result of `len` bytes.
pub(crate) fn room(output: &mut [u8], len: usize) -> Result<&mut [u8], Error> {
    output.get_mut(..len).ok_or(Error::OutputTooSmall)
}

impl Machine<'_> {
    /// Seals up to a tile of public bytes, and zeros after them.
    pub(crate) fn string(&self, bytes: &[u8]) -> Sealed<'_> {
        self.load(1, |tile| copy_start(tile, bytes))
    }

    /// The XOR of the first blocks of `a` and `b`.
    pub(crate) fn xor_blocks(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'_> {
        self.compute(1, |out| self.push(typed::Xor { out, a, b }))
    }

    /// A tile with ones in a range of its bytes, and zeros elsewhere.
    pub(crate) fn ones(&self, bytes: Range<usize>) -> Sealed<'_> {
        self.load(1, |tile| tile.iter_mut().take(bytes.end).skip(bytes.start).for_each(|b| *b = !0))
    }

    /// The first `len` bytes of a tile, and zeros after them.
    pub(crate) fn truncate(&self, a: &Sealed<'_>, len: usize) -> Sealed<'_> {
        self.compute(1, |out| self.truncate_to(out, a, len))
    }

    /// As [`Machine::truncate`], into `out`.
    pub(crate) fn truncate_to(&self, out: Out<'_>, a: &Sealed<'_>, len: usize) {
        self.push(typed::Mask { out, a, keep: &self.ones(0..len), set: &self.string(&[]) });
    }

    /// Makes all of `a` public, and copies its start to `output`.
    pub(crate) fn declassify_string(&self, a: &Sealed<'_>, output: &mut [u8]) -> Result<(), Error> {
        for (index, output) in output.chunks_mut(TILE_BYTES).enumerate() {
            let (mut queue, a) = (self.queue(), &a.piece(index, 1));
            let out = &mut queue.reserve(TILE_BYTES)?;
            queue.push(typed::Reveal { tiles: 1, out, a, witness: a });
            queue.run()?.then_some(()).ok_or(Error::Fault)?;
            copy_start(output, queue.public(out));
        }
        Ok(())
    }
}
