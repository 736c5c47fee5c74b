//! Hashes and streams of sealed seeds.

use super::lists::Lists;
use crate::features::Features;
use crate::keccak::{SHA3, SHAKE};
use crate::machine::Machine;
use crate::place::{Far, Out, Piece, Sealed};
use crate::step::{typed, Packing, POLYNOMIAL, RATE, STREAMS};
use tinkey_core::Error;

/// The bytes of a seed that a hash starts with.
pub(super) const SEED_LEN: usize = 32;
/// The tiles of a hash.
pub(super) const HASH_TILES: usize = 2;

/// A sealed string, from one of its bytes on.
pub(super) type Secret<'s> = (&'s Sealed<'s>, usize);

#[derive(Clone, Copy)]
pub(super) enum Function {
    /// FIPS 204's H, and FIPS 203's J.
    Shake256,
    /// FIPS 203's G. Its message must fit one block.
    Sha3_512,
}

/// The blocks of SHAKE256 that a message of `len` bytes takes with its padding.
pub(super) const fn blocks_of(len: usize) -> usize {
    len / RATE + 1
}

/// Writes the padding to what follows a message, up to the end of its last block.
pub(super) fn pad(rest: &mut [u8], suffix: u8) {
    rest.first_mut().into_iter().for_each(|first| *first = suffix);
    rest.last_mut().into_iter().for_each(|last| *last |= 0x80);
}

/// The hash of [`SEED_LEN`] bytes of `secret`, followed by the public `parts`.
pub(super) fn hash<'m>(
    machine: &'m Machine<'_>,
    function: Function,
    (secret, start): Secret<'_>,
    parts: &[&[u8]],
) -> Sealed<'m> {
    let len = SEED_LEN + parts.iter().map(|part| part.len()).sum::<usize>();
    let blocks = blocks_of(len);
    let (end, suffix) = match function {
        Function::Shake256 => (blocks * RATE, SHAKE),
        Function::Sha3_512 => (72, SHA3),
    };
    if len >= end {
        machine.queue().fail(Error::Fault);
    }
    // The length is rounded up, so that what is staged after it can still be a far operand.
    let message = machine.stage((blocks * RATE).next_multiple_of(16), |message| {
        let mut rest = message.get_mut(SEED_LEN..end).unwrap_or_default();
        for part in parts {
            let Some((to, after)) = rest.split_at_mut_checked(part.len()) else { return };
            to.copy_from_slice(part);
            rest = after;
        }
        pad(rest, suffix);
    });
    let message = &*message.start(blocks * RATE);
    machine.compute(HASH_TILES, |out| {
        machine.push(typed::Hash { blocks, start, out, secret, message })
    })
}

/// The streams of one seed, each for the next value of a counter that follows the seed.
pub(super) struct Streams<'m, 'a, 's> {
    machine: &'m Machine<'a>,
    seed: Secret<'s>,
    seed_len: usize,
    /// The counter of the next stream that is computed, and the first byte of the padding.
    tail: u32,
    tiles: usize,
    /// Holds the streams that were computed last. Those from `next` up to `end` are unused.
    buffer: Sealed<'m>,
    next: usize,
    end: usize,
}

impl<'m, 'a, 's> Streams<'m, 'a, 's> {
    /// ML-DSA's streams, of so many `tiles`: the seed has 64 bytes, and the counter two.
    pub(super) fn of_dsa(machine: &'m Machine<'a>, seed: Secret<'s>, tiles: usize) -> Self {
        Self::new(machine, (seed, 2 * SEED_LEN), u32::from(SHAKE) << 16, tiles)
    }

    /// ML-KEM's streams, for its noise: the seed has 32 bytes, and the counter one.
    pub(super) fn of_kem(machine: &'m Machine<'a>, seed: Secret<'s>) -> Self {
        Self::new(machine, (seed, SEED_LEN), u32::from(SHAKE) << 8, Packing::Noise.tiles())
    }

    fn new(
        machine: &'m Machine<'a>,
        (seed, seed_len): (Secret<'s>, usize),
        tail: u32,
        tiles: usize,
    ) -> Self {
        let buffer = machine.places.table(STREAMS * tiles);
        Self { machine, seed, seed_len, tail, tiles, buffer, next: 0, end: 0 }
    }

    /// Passes over so many streams, before any is computed.
    pub(super) fn skip(&mut self, count: usize) {
        self.tail += count as u32;
    }

    /// Computes at least the next `count` streams, of which [`Streams::get`] then has the first
    /// [`STREAMS`]. Any that were unused are lost.
    pub(super) fn compute(&mut self, count: usize) {
        let Self { machine, seed: (seed, start), seed_len: len, tail, tiles, .. } = *self;
        let buffer = &mut self.buffer;
        (self.next, self.end) = (0, count.min(STREAMS));
        if machine.queue().features() >= Features::Avx512 {
            machine.push(typed::ExpandMany {
                len,
                tail,
                start,
                tiles,
                out: Far(buffer.out()),
                seed,
            });
            self.end = STREAMS;
        } else {
            for (index, tail) in (tail..).take(self.end).enumerate() {
                machine.push(typed::Expand {
                    len,
                    tail,
                    start,
                    tiles,
                    out: Far(buffer.piece_out(index, tiles)),
                    seed,
                });
            }
        }
        self.tail += self.end as u32;
    }

    /// One of the streams that were computed last.
    pub(super) fn get(&self, index: usize) -> Piece<'_> {
        self.buffer.piece(index, self.tiles)
    }

    /// Computes that stream again, with so many `tiles`.
    pub(super) fn lengthen(&self, index: usize, tiles: usize, out: Out<'_>) {
        let ((seed, start), tail) = (self.seed, self.tail - (self.end - index) as u32);
        self.machine.push(typed::Expand {
            len: self.seed_len,
            tail,
            start,
            tiles,
            out: Far(out),
            seed,
        });
    }

    /// A list of the polynomials that the next `count` streams stand for.
    pub(super) fn sample(
        &mut self,
        lists: Lists<'m, 'a>,
        packing: Packing,
        count: usize,
    ) -> Sealed<'m> {
        let mut list = lists.place(count);
        for index in 0..count {
            if self.next == self.end {
                self.compute(1);
            }
            let out = Far(list.piece_out(index, POLYNOMIAL));
            self.machine.push(typed::Unpack { packing, out, packed: Far(&self.get(self.next)) });
            self.next += 1;
        }
        list
    }
}
