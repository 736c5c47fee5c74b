//! AES under a sealed key, and the modes that need no more than that: ECB, CBC and CTR.

use crate::layout::{Layout, Needs};
use crate::machine::Machine;
use crate::place::{Bytes, Sealed};
use crate::step::{typed, GCM_GROUP, MAX_AES_BLOCKS};
use crate::strings::copy_start;
use tinkey_core::key::WrappedKey;
use tinkey_core::task::{Direction, BLOCK};
use tinkey_core::Error;

/// The most bytes that one step takes. A workspace holds that much twice, as no step works in place.
pub(crate) const CHUNK: usize = MAX_AES_BLOCKS * BLOCK;

/// The most bytes that counter mode takes in one slice. It has two steps for them, of which the second
/// writes where the first has read. So a workspace holds only one and a half times as much.
pub(crate) const PASS: usize = 16 << 10;
/// The public bytes that may be set aside while the result of a pass waits to be collected.
const AFTER_PASS: usize = 256;

pub(crate) const LAYOUT: Layout = Layout::new(Needs {
    numbers: 10,
    number_tiles: 1,
    key_tiles: 1,
    // The bytes beyond the chunks are for small operands, which would otherwise end the slice.
    public_bytes: 2 * CHUNK + 2048,
    ..Needs::NOTHING
});

/// A key of AES, opened.
pub(crate) struct Aes<'m, 'a> {
    pub(crate) machine: &'m Machine<'a>,
    pub(crate) key: Sealed<'m>,
    pub(crate) bits: usize,
}

impl<'m, 'a> Aes<'m, 'a> {
    pub(crate) fn open(machine: &'m Machine<'a>, key: &WrappedKey<'_>) -> Result<Self, Error> {
        let description = key.public.secret()?;
        description.secret().is_aes().then_some(()).ok_or(Error::WrongKeyType)?;
        Ok(Self { machine, key: machine.unwrap(key)?, bits: 8 * description.key_len() })
    }

    /// The encryption of the first block of `block`.
    pub(crate) fn encrypt(&self, block: &Sealed<'_>) -> Sealed<'m> {
        self.chain(block, &[0; BLOCK])
    }

    /// `state` after `data` is chained into it, as in CBC. That is up to a [`CHUNK`], of whole blocks.
    pub(crate) fn chain(&self, state: &Sealed<'_>, data: &[u8]) -> Sealed<'m> {
        let &Self { machine, ref key, bits } = self;
        let data = &machine.queue().copy_in(0, data).unwrap_or_default();
        let blocks = data.len() / BLOCK;
        machine.compute(1, |out| machine.push(typed::Chain { bits, blocks, out, state, key, data }))
    }

    /// Takes up to a [`PASS`] of `text` through the steps that `push` queues, piece by piece. It gets the
    /// position and the length of a piece, and a window that ends in the piece and starts with the place for
    /// its result. Returns where the whole result will lie, in whole blocks.
    pub(crate) fn in_pieces(
        &self,
        text: &[u8],
        mut push: impl FnMut(usize, usize, &mut Bytes),
    ) -> Result<Bytes, Error> {
        let (len, mut position) = (text.len().next_multiple_of(BLOCK), 0);
        let distance = if len < GCM_GROUP { len } else { (len - len % GCM_GROUP).min(PASS / 2) };
        self.machine.queue().make_room(distance + len + AFTER_PASS)?;
        let mut bytes = self.machine.queue().copy_in(distance, text)?;
        while position < len {
            let piece = distance.min(len - position);
            push(position, piece, &mut bytes.part(position, distance + piece));
            position += piece;
        }
        Ok(bytes.take(len))
    }

    /// Queues the step that XORs keystream into a piece of `len` bytes, from `counter` plus `first` on.
    /// Returns the place of the result.
    pub(crate) fn count(
        &self,
        (counter, first): (&Sealed<'_>, usize),
        len: usize,
        window: &mut Bytes,
    ) -> Bytes {
        let (&Self { machine, ref key, bits }, mut result) = (self, window.take(len));
        window.take(window.len().saturating_sub(len));
        let (first, blocks, out, text) = (first as u32, len / BLOCK, &mut result, &*window);
        machine.push(typed::Counter { bits, first, blocks, out, text, key, counter });
        result
    }

    /// XORs keystream into up to a [`PASS`] of `text`, from `counter` plus `first` on.
    pub(crate) fn add_keystream(
        &self,
        (counter, first): (&Sealed<'_>, usize),
        text: &[u8],
        output: &mut [u8],
    ) -> Result<(), Error> {
        let result = &self.in_pieces(text, |position, len, window| {
            self.count((counter, first + position / BLOCK), len, window);
        })?;
        self.collect(result, output)
    }

    /// Runs all that is queued, and copies the start of `result` to `output`.
    pub(crate) fn collect(&self, result: &Bytes, output: &mut [u8]) -> Result<(), Error> {
        let mut queue = self.machine.queue();
        // declassify: the ciphertext or the plaintext that was asked for.
        queue.run()?;
        copy_start(output, queue.public(result));
        Ok(())
    }

    /// ECB, or CBC if there is an `iv`. `output` is as long as `text`.
    pub(crate) fn blockwise(
        &self,
        direction: Direction,
        mut iv: Option<[u8; BLOCK]>,
        text: &[u8],
        output: &mut [u8],
    ) -> Result<(), Error> {
        let &Self { machine, ref key, bits } = self;
        (text.len() % BLOCK == 0).then_some(()).ok_or(Error::InputOutOfRange)?;
        for (from, to) in text.chunks(CHUNK).zip(output.chunks_mut(CHUNK)) {
            let mut bytes = machine.queue().copy_in(from.len(), from)?;
            let (out, text, blocks) = (&mut bytes.take(from.len()), &bytes, from.len() / BLOCK);
            match direction {
                Direction::Forward => {
                    iv.inspect(|iv| xor_into(&mut machine.queue().open(text), iv));
                    let is_chained = iv.is_some();
                    machine.push(typed::Encipher { bits, is_chained, blocks, out, text, key });
                }
                Direction::Back => machine.push(typed::Decipher { bits, blocks, out, text, key }),
            }
            self.collect(out, to)?;
            let Some(previous) = &mut iv else { continue };
            if direction == Direction::Back {
                xor_into(to, previous);
                xor_into(to.get_mut(BLOCK..).unwrap_or_default(), from);
            }
            let ciphertext = if direction == Direction::Back { from } else { &*to };
            *previous = *ciphertext.last_chunk().ok_or(Error::Fault)?;
        }
        Ok(())
    }

    /// CTR, with a counter of 128 bits. `output` is as long as `text`.
    pub(crate) fn ctr(&self, mut next: u128, text: &[u8], output: &mut [u8]) -> Result<(), Error> {
        let mut done = 0;
        while done < text.len() {
            // A step does not carry out of the last 32 bits.
            let blocks = (PASS / BLOCK).min(!(next as u32) as usize + 1);
            let chunk = done..text.len().min(done + blocks * BLOCK);
            let counter = &self.machine.string(&next.to_be_bytes());
            let to = output.get_mut(chunk.clone()).ok_or(Error::OutputTooSmall)?;
            self.add_keystream((counter, 0), &text[chunk.clone()], to)?;
            (next, done) = (next.wrapping_add(blocks as u128), chunk.end);
        }
        Ok(())
    }
}

fn xor_into(to: &mut [u8], from: &[u8]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to ^= from);
}
