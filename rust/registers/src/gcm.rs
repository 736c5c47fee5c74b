//! AES in Galois/Counter Mode (SP 800-38D).
//!
//! GHASH's key stays sealed, and so does all that would give it away: every value of the hash, the
//! block that hides the tag, a counter that is hashed from its nonce, and the tag that a forged
//! ciphertext ought to have had.

use crate::aes::{Aes, CHUNK, PASS};
use crate::features::Features;
use crate::place::{Bytes, Sealed};
use crate::step::{typed, GCM_GROUP};
use crate::strings::{copy_start, room};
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
    // A text of whole blocks gets its tag in the slice of its last pass.
    let early = match text.len() % BLOCK {
        0 => text.len().saturating_sub(1) / PASS * PASS,
        _ => text.len(),
    };
    let ((start, end), (to_start, to_end)) = (text.split_at(early), ciphertext.split_at_mut(early));
    for (index, (from, to)) in start.chunks(PASS).zip(to_start.chunks_mut(PASS)).enumerate() {
        aes.collect(&message.encrypt(index * PASS, from)?, to)?;
        message.absorb(to.get(from.len() - from.len() % BLOCK..).unwrap_or_default());
    }
    let out = &message.encrypt(early, end)?;
    message.absorb(&lengths(gcm.aad, text));
    // declassify: the tag, and the end of the ciphertext.
    aes.machine.declassify_string(&message.tag(gcm), tag)?;
    copy_start(to_end, aes.machine.queue().public(out));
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
    message.absorb(&lengths(gcm.aad, text));
    let difference = machine.xor_blocks(&message.tag(gcm), &machine.string(tag));
    // declassify: whether the tag is right.
    if !machine.declassify_is_zero(&difference)? {
        return Err(Error::NotAuthentic);
    }
    for (index, (from, to)) in text.chunks(PASS).zip(output.chunks_mut(PASS)).enumerate() {
        aes.add_keystream((&message.counter, 1 + index * PASS / BLOCK), from, to)?;
    }
    Ok(len)
}

/// The block that ends a hash of two strings.
fn lengths(first: &[u8], second: &[u8]) -> [u8; BLOCK] {
    (((8 * first.len() as u128) << 64) | (8 * second.len() as u128)).to_be_bytes()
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
            message.absorb(&lengths(&[], gcm.nonce));
            message.counter = core::mem::replace(&mut message.hash, machine.string(&[]));
        }
        message.absorb(gcm.aad);
        message
    }

    /// Queues the steps that encrypt the pass at `start`, and that take in the whole blocks of its result. A
    /// last block that is not whole has keystream past the text's end, where the hash wants zeros.
    fn encrypt(&mut self, start: usize, text: &[u8]) -> Result<Bytes, Error> {
        let (aes @ &Aes { machine, ref key, bits }, whole) = (self.aes, text.len() / BLOCK * BLOCK);
        let can_interleave = machine.queue().features() >= Features::Avx512;
        aes.in_pieces(text, |position, len, window| {
            let (counter, state, left) =
                (&self.counter, &self.hash, whole.saturating_sub(position));
            if can_interleave && len % GCM_GROUP == 0 && len <= left && window.len() == 2 * len {
                let (first, groups) = ((start + position) / GCM_GROUP, len / GCM_GROUP);
                self.hash = machine.compute(1, |out| {
                    machine.push(typed::CounterGhash {
                        bits,
                        first,
                        groups,
                        out,
                        window,
                        key,
                        counter,
                        state,
                    });
                });
            } else {
                let result = aes.count((counter, 1 + (start + position) / BLOCK), len, window);
                self.absorb_staged(&result.start(left));
            }
        })
    }

    /// Takes in `data`, and zeros up to a whole block.
    fn absorb(&mut self, data: &[u8]) {
        for chunk in data.chunks(2 * CHUNK) {
            let staged = self.aes.machine.queue().copy_in(0, chunk);
            match staged {
                Ok(data) => self.absorb_staged(&data),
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

    /// The tag, once the ciphertext and the [`lengths`] have been taken in.
    fn tag(&self, gcm: &Gcm<'_>) -> Sealed<'m> {
        let machine = self.aes.machine;
        let tag = machine.xor_blocks(&self.hash, &self.aes.encrypt(&self.counter));
        match gcm.tag_len {
            BLOCK => tag,
            len => machine.truncate(&tag, len),
        }
    }
}
