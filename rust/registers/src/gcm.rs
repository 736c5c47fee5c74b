//! AES in Galois/Counter Mode (SP 800-38D).
//!
//! GHASH's key stays sealed, and so does all that would give it away: every value of the hash, the
//! block that hides the tag, a counter that is hashed from its nonce, and the tag that a forged
//! ciphertext ought to have had.

use crate::aes::{Aes, CHUNK};
use crate::place::{Bytes, Sealed};
use crate::step::{typed, MAX_AES_BLOCKS};
use crate::strings::room;
use tinkey_core::task::{Gcm, BLOCK};
use tinkey_core::Error;

/// Writes the ciphertext and then the tag.
pub(crate) fn encrypt(
    aes: &Aes<'_, '_>,
    gcm: &Gcm<'_>,
    text: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    let output = room(output, text.len() + gcm.tag_len.min(BLOCK))?;
    let (mut message, len) = (Message::start(aes, gcm), output.len());
    let (ciphertext, tag) = output.split_at_mut(text.len());
    for (index, (from, to)) in text.chunks(CHUNK).zip(ciphertext.chunks_mut(CHUNK)).enumerate() {
        // The last block has keystream past the text's end, where the hash wants zeros.
        let whole = from.len() - from.len() % BLOCK;
        aes.transform(from, to, |blocks, text, out| {
            message.count(index, blocks, text, out);
            message.absorb_staged(&out.start(whole));
        })?;
        message.absorb(to.get(whole..).unwrap_or_default());
    }
    // declassify: the tag.
    aes.machine.declassify_string(&message.tag(gcm, text.len()), tag)?;
    Ok(len)
}

/// Checks the tag at the end of `text`, and only then computes the plaintext.
pub(crate) fn decrypt(
    aes: &Aes<'_, '_>,
    gcm: &Gcm<'_>,
    text: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    let len = text.len().checked_sub(gcm.tag_len).ok_or(Error::InputOutOfRange)?;
    let (machine, (text, tag), output) = (aes.machine, text.split_at(len), room(output, len)?);
    let mut message = Message::start(aes, gcm);
    message.absorb(text);
    let difference = machine.xor_blocks(&message.tag(gcm, len), &machine.string(tag));
    // declassify: whether the tag is right.
    if !machine.declassify_is_zero(&difference)? {
        return Err(Error::NotAuthentic);
    }
    for (index, (from, to)) in text.chunks(CHUNK).zip(output.chunks_mut(CHUNK)).enumerate() {
        aes.transform(from, to, |blocks, text, out| message.count(index, blocks, text, out))?;
    }
    Ok(len)
}

struct Message<'m, 'a> {
    aes: &'m Aes<'m, 'a>,
    hash_key: Sealed<'m>,
    hash: Sealed<'m>,
    /// The standard's J0, which comes before the counter of the first block.
    counter: Sealed<'m>,
}

impl<'m, 'a> Message<'m, 'a> {
    /// Works out the counter, and takes in the additional data.
    fn start(aes: &'m Aes<'m, 'a>, gcm: &Gcm<'_>) -> Self {
        let (machine, mut plain) = (aes.machine, 1u128.to_be_bytes());
        plain.iter_mut().zip(gcm.nonce).for_each(|(to, from)| *to = *from);
        let (hash, counter) = (machine.string(&[]), machine.string(&plain));
        let mut message = Self { aes, hash_key: aes.encrypt(&hash), hash, counter };
        if gcm.nonce.len() != 12 {
            message.absorb(gcm.nonce);
            message.absorb_lengths(0, gcm.nonce.len());
            message.counter = core::mem::replace(&mut message.hash, machine.string(&[]));
        }
        message.absorb(gcm.aad);
        message
    }

    /// Queues the step that XORs keystream into the chunk with this `index`.
    fn count(&self, index: usize, blocks: usize, text: &Bytes, out: &mut Bytes) {
        let (&Aes { machine, ref key, bits }, counter) = (self.aes, &self.counter);
        let first = (1 + index * MAX_AES_BLOCKS) as u32;
        machine.push(typed::Counter { bits, first, blocks, out, text, key, counter });
    }

    /// Takes in `data`, and zeros up to a whole block.
    fn absorb(&mut self, data: &[u8]) {
        for chunk in data.chunks(2 * CHUNK) {
            let staged = self.aes.machine.queue().copy_in(chunk, 0);
            match staged {
                Ok((data, _)) => self.absorb_staged(&data),
                Err(error) => self.aes.machine.queue().fail(error),
            }
        }
    }

    fn absorb_staged(&mut self, data: &Bytes) {
        let (machine, state, key) = (self.aes.machine, &self.hash, &self.hash_key);
        if let blocks @ 1.. = data.len() / BLOCK {
            self.hash = machine
                .compute(1, |out| machine.push(typed::Ghash { blocks, out, state, key, data }));
        }
    }

    fn absorb_lengths(&mut self, first: usize, second: usize) {
        self.absorb(&(((8 * first as u128) << 64) | (8 * second as u128)).to_be_bytes());
    }

    /// The tag, once all `len` bytes of the ciphertext have been taken in.
    fn tag(&mut self, gcm: &Gcm<'_>, len: usize) -> Sealed<'m> {
        let machine = self.aes.machine;
        self.absorb_lengths(gcm.aad.len(), len);
        let tag = machine.xor_blocks(&self.hash, &self.aes.encrypt(&self.counter));
        match gcm.tag_len {
            BLOCK => tag,
            len => machine.truncate(&tag, len),
        }
    }
}
