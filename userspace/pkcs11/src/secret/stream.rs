//! An encryption or a decryption with AES, of a text that may come in parts.
//!
//! Each part is a request of its own, so only GCM limits the whole text. Its tag covers all of it, so the
//! text is also gathered for one request at the end. Decrypting releases nothing before that.

use super::key::Secret;
use crate::error::{ensure, explain, Result};
use cryptoki_sys::*;
use tinkey::token::Wiped;
use tinkey::{Counter, Gcm, Mode};
use tinkey_core::task::{Direction, BLOCK};

pub struct Stream {
    key: Secret,
    direction: Direction,
    chaining: Chaining,
    /// It is there if each part can be released at once, whatever its length.
    keystream: Option<Keystream>,
    /// The input that the last request still needs.
    pending: Wiped,
}

/// A [`Mode`] that owns its parameters. CBC's IV moves on with each part.
enum Chaining {
    Ecb,
    Cbc { iv: [u8; BLOCK], is_padded: bool },
    Ctr(Counter),
    Gcm { nonce: Vec<u8>, aad: Vec<u8>, tag_len: usize },
}

/// How far counter mode has got.
struct Keystream {
    /// The counter of the next block that is untouched.
    next: u128,
    /// What the last part has left of the block before that.
    spare: Wiped,
    /// How many more bytes the counter allows.
    room: u64,
}

impl Stream {
    pub fn new(key: Secret, direction: Direction, mode: Mode<'_>) -> Result<Self> {
        let from = |next, room| Some(Keystream { next, spare: Wiped::default(), room });
        let (chaining, keystream) = match mode {
            Mode::Ecb => (Chaining::Ecb, None),
            Mode::Cbc(iv) => (Chaining::Cbc { iv, is_padded: false }, None),
            Mode::CbcPadded(iv) => (Chaining::Cbc { iv, is_padded: true }, None),
            Mode::Ctr(counter) => {
                let room = counter.capacity().map_err(explain)?;
                (Chaining::Ctr(counter), from(u128::from_be_bytes(counter.block), room))
            }
            Mode::Gcm(Gcm { nonce, aad, tag_len, .. }) => {
                // With a nonce of the usual length, GCM's counter is that nonce and then 2. Callers
                // that keep only a block's room for the end need the ciphertext to come early.
                let is_early = direction == Direction::Forward && nonce.len() == Gcm::NONCE_LEN;
                let first =
                    || nonce.iter().fold(0, |all, &byte| all << 8 | u128::from(byte)) << 32 | 2;
                let keystream = is_early.then(first).and_then(|first| from(first, u64::MAX));
                (Chaining::Gcm { nonce: nonce.into(), aad: aad.into(), tag_len }, keystream)
            }
            _ => return Err(CKR_MECHANISM_INVALID),
        };
        Ok(Self { key, direction, chaining, keystream, pending: Wiped::default() })
    }

    /// How many bytes [`Stream::update`] gives for a part of `len` bytes.
    pub fn update_len(&self, len: usize) -> Result<usize> {
        ensure(len <= Mode::MAX_TEXT_LEN, CKR_DATA_LEN_RANGE)?;
        let total = self.pending.len() + len;
        Ok(match (&self.chaining, self.direction) {
            (Chaining::Gcm { tag_len, .. }, direction) => {
                let tag = if direction == Direction::Back { *tag_len } else { 0 };
                ensure(total <= Mode::MAX_TEXT_LEN + tag, CKR_DATA_LEN_RANGE)?;
                self.keystream.as_ref().map_or(0, |_| len)
            }
            (Chaining::Ctr(_), _) => len,
            // The last block has the padding, and any block may be the last.
            (Chaining::Cbc { is_padded: true, .. }, Direction::Back) => {
                total.saturating_sub(1) / BLOCK * BLOCK
            }
            (Chaining::Ecb | Chaining::Cbc { .. }, _) => total / BLOCK * BLOCK,
        })
    }

    pub fn update(&mut self, data: &[u8]) -> Result<Wiped> {
        let ready = self.update_len(data.len())?;
        if !matches!(self.chaining, Chaining::Ctr(_)) {
            self.pending.append(data);
        }
        if ready == 0 {
            return Ok(Wiped::default());
        }
        if let Some(keystream) = &mut self.keystream {
            return keystream.apply(&self.key, self.direction, data);
        }
        let input = &self.pending[..ready];
        let output = if let Chaining::Cbc { iv, .. } = &mut self.chaining {
            let output = self.key.cipher(self.direction, Mode::Cbc(*iv), input)?;
            let ciphertext = if self.direction == Direction::Forward { &output } else { input };
            *iv = *ciphertext.last_chunk().ok_or(CKR_GENERAL_ERROR)?;
            output
        } else {
            self.key.cipher(self.direction, Mode::Ecb, input)?
        };
        self.pending.remove_front(ready);
        Ok(output)
    }

    /// How many bytes [`Stream::finish`] gives at most. Only padding makes that fewer.
    pub fn finish_len(&self, whole: Option<&[u8]>) -> Result<usize> {
        let len = whole.unwrap_or(&self.pending).len();
        let all = match self.direction {
            Direction::Forward => self.mode().ciphertext_len(len),
            Direction::Back => self.mode().plaintext_len(len),
        };
        Ok(all.map_err(explain)? - self.released_early())
    }

    /// The result for `whole` or, if the text has come in parts, the rest of the result. It changes
    /// nothing, so a caller whose buffer was too small can ask again.
    pub fn finish(&self, whole: Option<&[u8]>) -> Result<Wiped> {
        let has_tag = matches!(self.chaining, Chaining::Gcm { .. });
        if whole.is_none() && !has_tag && self.finish_len(None)? == 0 {
            return Ok(Wiped::default());
        }
        let mut output =
            self.key.cipher(self.direction, self.mode(), whole.unwrap_or(&self.pending))?;
        output.remove_front(self.released_early());
        Ok(output)
    }

    /// How much of the result for `pending` the caller has already.
    fn released_early(&self) -> usize {
        self.keystream.as_ref().map_or(0, |_| self.pending.len())
    }

    fn mode(&self) -> Mode<'_> {
        match &self.chaining {
            Chaining::Ecb => Mode::Ecb,
            Chaining::Cbc { iv, is_padded: false } => Mode::Cbc(*iv),
            Chaining::Cbc { iv, is_padded: true } => Mode::CbcPadded(*iv),
            Chaining::Ctr(counter) => Mode::Ctr(*counter),
            Chaining::Gcm { nonce, aad, tag_len } => {
                Mode::Gcm(Gcm::new(nonce).with_aad(aad).with_tag_len(*tag_len))
            }
        }
    }
}

impl Keystream {
    fn apply(&mut self, key: &Secret, direction: Direction, data: &[u8]) -> Result<Wiped> {
        self.room = self.room.checked_sub(data.len() as u64).ok_or(CKR_DATA_LEN_RANGE)?;
        let (head, rest) = data.split_at(data.len().min(self.spare.len()));
        let mut output = Wiped::concat(&[head]);
        output.iter_mut().zip(self.spare.iter()).for_each(|(byte, mask)| *byte ^= mask);
        self.spare.remove_front(head.len());
        if !rest.is_empty() {
            // Zeros fill the last block, and so come back as its keystream.
            let zeros = &[0; BLOCK][..rest.len().next_multiple_of(BLOCK) - rest.len()];
            let mode = Mode::Ctr(Counter::new(self.next.to_be_bytes()));
            let blocks = key.cipher(direction, mode, &Wiped::concat(&[rest, zeros]))?;
            self.next = self.next.wrapping_add((blocks.len() / BLOCK) as u128);
            output.append(&blocks[..rest.len()]);
            self.spare.append(&blocks[rest.len()..]);
        }
        Ok(output)
    }
}
