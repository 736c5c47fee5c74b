//! AES under a sealed key, and the modes that need no more than that: ECB, CBC and CTR.

use crate::layout::{Layout, Needs};
use crate::machine::Machine;
use crate::place::{Bytes, Sealed};
use crate::step::{typed, MAX_AES_BLOCKS};
use crate::strings::copy_start;
use tinkey_core::key::WrappedKey;
use tinkey_core::task::{Direction, BLOCK};
use tinkey_core::Error;

/// The most bytes that one step takes. A workspace holds that much twice, as no step works in place.
pub(crate) const CHUNK: usize = MAX_AES_BLOCKS * BLOCK;

pub(crate) const LAYOUT: Layout = Layout::new(Needs {
    numbers: 10,
    number_tiles: 1,
    key_tiles: 1,
    // The bytes beyond the chunks are for small operands, which would otherwise end the slice.
    public_bytes: 2 * CHUNK + 1024,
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
        let (data, _) = &machine.queue().copy_in(data, 0).unwrap_or_default();
        let blocks = data.len() / BLOCK;
        machine.compute(1, |out| machine.push(typed::Chain { bits, blocks, out, state, key, data }))
    }

    /// Takes up to a [`CHUNK`] of `text` through the step that `push` queues for so many blocks, from
    /// the first bytes to the second. Copies the result to `output`.
    pub(crate) fn transform(
        &self,
        text: &[u8],
        output: &mut [u8],
        push: impl FnOnce(usize, &Bytes, &mut Bytes),
    ) -> Result<(), Error> {
        let (text, mut out) = self.machine.queue().copy_in(text, text.len())?;
        push(text.len() / BLOCK, &text, &mut out);
        let mut queue = self.machine.queue();
        // declassify: the ciphertext or the plaintext that was asked for.
        queue.run()?;
        copy_start(output, queue.public(&out));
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
            self.transform(from, to, |blocks, text, out| match direction {
                Direction::Forward => {
                    iv.inspect(|iv| xor_into(&mut machine.queue().open(text), iv));
                    let is_chained = iv.is_some();
                    machine.push(typed::Encipher { bits, is_chained, blocks, out, text, key });
                }
                Direction::Back => machine.push(typed::Decipher { bits, blocks, out, text, key }),
            })?;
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
        let (&Self { machine, ref key, bits }, mut done) = (self, 0);
        while done < text.len() {
            // A step does not carry out of the last 32 bits.
            let blocks = MAX_AES_BLOCKS.min(!(next as u32) as usize + 1);
            let chunk = done..text.len().min(done + blocks * BLOCK);
            let counter = &machine.string(&next.to_be_bytes());
            let to = output.get_mut(chunk.clone()).ok_or(Error::OutputTooSmall)?;
            self.transform(&text[chunk.clone()], to, |blocks, text, out| {
                machine.push(typed::Counter { bits, first: 0, blocks, out, text, key, counter });
            })?;
            (next, done) = (next.wrapping_add(blocks as u128), chunk.end);
        }
        Ok(())
    }
}

fn xor_into(to: &mut [u8], from: &[u8]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to ^= from);
}
