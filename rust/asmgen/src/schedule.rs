//! AES under a user's key, whose round keys stay in registers for a whole step.
//!
//! AES-256 has 15 round keys, which would leave no register to compute in. So they lie two in a
//! register, in *slots* that are numbered as the rounds of AES-256. AES-128 leaves out four slots
//! before the last, and so both sizes share their code.

use crate::aes;
use crate::asm::{Asm, Gpr, Lanes, Vector, RDX, RSI};
use crate::control::value;
use std::ops::RangeInclusive;
use tinkey_core::task::Direction;
use tinkey_registers::step::{Operand, AES_BITS};

/// The slot of the last round key.
const LAST: usize = 14;
/// The slots that only AES-256 has.
const EXTRA: RangeInclusive<usize> = 10..=13;
/// The size of the key in bits. If it were read from RAM for each block, a flipped bit could cut the
/// rounds short.
const BITS: Gpr = RDX.dword();
/// How many waiting instructions follow each round.
const INTERLEAVED: usize = 9;

/// The round keys.
pub(crate) struct Schedule<'a> {
    asm: &'a Asm,
    pairs: [Vector<'a>; 8],
    direction: Direction,
}

impl<'a> Schedule<'a> {
    /// Runs `body` with the round keys of the sealed `key`, which has `bits`. They take the place of
    /// the sealing key's, so `body` cannot seal or unseal the quick way. Uses `rsi`, and `body` must
    /// leave `rdx` alone.
    pub(crate) fn with(
        asm: &'a Asm,
        [bits, key]: [Operand; 2],
        direction: Direction,
        body: impl FnOnce(&Self),
    ) {
        let blocks = asm.vectors::<2>();
        asm.unseal_blocks(asm.point(RSI, key), &[(&blocks[0], 0), (&blocks[1], 1)]);
        asm.without_round_keys(|| {
            let schedule = Self { asm, pairs: asm.vectors(), direction };
            asm.movzx(BITS, value(bits));
            let identify = |bits| (bits, format!("aes{bits}"));
            asm.switch(BITS, AES_BITS, identify, |bits| schedule.expand(&blocks[..bits / 128]));
            drop(blocks);
            body(&schedule);
        });
    }

    /// Fills the slots from `key`, whose registers hold the latest round keys on the way.
    fn expand(&self, key: &[Vector<'_>]) {
        let (asm, rounds) = (self.asm, 6 + 4 * key.len());
        let recent = |index: usize| key[index % key.len()].xmm();
        for index in 0..=rounds {
            if index >= key.len() {
                aes::next_round_key(asm, key.len(), index, [index, index - 1, index].map(recent));
            }
            let (slot, inverted) = (if index == rounds { LAST } else { index }, asm.vector());
            let mut round_key = recent(index);
            if self.direction == Direction::Back && (1..rounds).contains(&index) {
                asm.vaesimc(&inverted, round_key);
                round_key = inverted.xmm();
            }
            let pair = &self.pairs[slot / 2];
            match slot % 2 {
                0 => asm.vmovdqa(pair, round_key),
                _ => asm.vinserti128(pair.ymm(), pair.ymm(), round_key, 1),
            };
        }
    }

    /// The register whose second lane holds no round key, and is the caller's to use.
    pub(crate) fn spare(&self) -> &Vector<'a> {
        &self.pairs[LAST / 2]
    }

    /// Encrypts or decrypts each lane of `blocks`, which are equally wide, in place.
    pub(crate) fn apply(&self, blocks: &[Lanes<'_>]) {
        let (asm, scratch) = (self.asm, self.asm.vector());
        let round = |number: usize| {
            let slot = if self.direction == Direction::Back { LAST - number } else { number };
            let key =
                asm.spread(scratch.xmm().like(blocks[0]), self.pairs[slot / 2].xmm(), slot % 2);
            for &block in blocks {
                match (number, self.direction) {
                    (0, _) => asm.xor_lanes(block, key),
                    (LAST, Direction::Forward) => _ = asm.vaesenclast(block, block, key),
                    (LAST, Direction::Back) => _ = asm.vaesdeclast(block, block, key),
                    (_, Direction::Forward) => _ = asm.vaesenc(block, block, key),
                    (_, Direction::Back) => _ = asm.vaesdec(block, block, key),
                }
            }
        };
        let extra = match self.direction {
            Direction::Forward => EXTRA,
            Direction::Back => LAST - EXTRA.end()..=LAST - EXTRA.start(),
        };
        // What `Asm::interleave` holds back can go only after the rounds that always run.
        let shared_round = |number| {
            round(number);
            asm.release(INTERLEAVED);
        };
        (0..*extra.start()).for_each(shared_round);
        asm.unless(BITS, 128, || extra.clone().for_each(round));
        (extra.end() + 1..=LAST).for_each(shared_round);
    }
}
