//! Sealing for the products that stream their operands: by a block or two to a register.
//!
//! Counters, keystream and tiles are exactly those of `seal`. Ten AES rounds take as long as three
//! rows of a product, and a CPU hides them only if several blocks run in lockstep, among the
//! multiplications and ahead of their use. To make room, the round keys lie two to a register.

use crate::aes;
use crate::asm::{emit, Address, Asm, Vector};
use crate::frame::field;
use crate::row::Limb;
use crate::seal::{block, counter, FIRST_KEY, ROUNDS};
use std::ops::Range;

/// The round keys before this one move to the high lanes of those after it.
const MIDDLE: usize = ROUNDS / 2;
/// The registers that they leave.
const VACATED: u16 = ((1 << MIDDLE) - 1) << FIRST_KEY;

/// Packs the round keys, and lends `body` the registers that this frees.
pub(crate) fn with_packed_keys(asm: &Asm, body: impl FnOnce()) {
    for round in 0..MIDDLE {
        let (own, (shared, _)) = (FIRST_KEY + round, packed_key(round));
        emit!(asm, "vinserti128 ymm{shared}, ymm{shared}, xmm{own}, 1");
    }
    asm.with_vectors(VACATED, body);
}

/// Puts each round key back in the low lane of its own register.
pub(crate) fn unpack_keys(asm: &Asm) {
    for round in 0..MIDDLE {
        let (own, (shared, _)) = (FIRST_KEY + round, packed_key(round));
        emit!(asm, "vextracti128 xmm{own}, ymm{shared}, 1");
    }
}

/// The register and the lane of a round key.
fn packed_key(round: usize) -> (usize, usize) {
    if round < MIDDLE {
        (FIRST_KEY + MIDDLE + 1 + round, 1)
    } else {
        (FIRST_KEY + round, 0)
    }
}

/// One block of a tile or two, and the register that holds them or their keystream.
#[derive(Clone)]
pub(crate) struct Piece<'a> {
    asm: &'a Asm,
    register: &'a Vector<'a>,
    blocks: Range<usize>,
}

/// A piece whose keystream is wanted, and where its tile's counter is.
pub(crate) struct Wanted<'a>(Piece<'a>, Address);

impl<'a> Piece<'a> {
    pub(crate) fn new(asm: &'a Asm, register: &'a Vector<'a>, blocks: Range<usize>) -> Self {
        Self { asm, register, blocks }
    }

    /// A whole tile.
    pub(crate) fn halves(asm: &'a Asm, registers: &'a [Vector<'a>; 2]) -> [Self; 2] {
        [0, 1].map(|half| Self::new(asm, &registers[half], 2 * half..2 * half + 2))
    }

    /// The keystream that [`Piece::open`] takes.
    pub(crate) fn of(&self, tile: &Address) -> Wanted<'a> {
        Wanted(self.clone(), counter(tile))
    }

    /// The keystream that [`Piece::close`] takes: that of the tile that was begun.
    pub(crate) fn fresh(&self) -> Wanted<'a> {
        Wanted(self.clone(), field!(counter))
    }

    /// As much of `register` as this piece fills.
    fn sized(&self, register: &Vector<'_>) -> String {
        if self.blocks.len() == 2 {
            register.ymm()
        } else {
            register.to_string()
        }
    }

    /// Unseals this piece of `tile` to `to`.
    pub(crate) fn open_to<'t>(&self, to: &'t Vector<'t>, tile: &Address) -> Piece<'t>
    where
        'a: 't,
    {
        let [plaintext, keystream] = [to, self.register].map(|register| self.sized(register));
        let sealed = block(tile, self.blocks.start);
        emit!(self.asm, "vpxor {plaintext}, {keystream}, {sealed}");
        Piece::new(self.asm, to, self.blocks.clone())
    }

    /// Unseals this piece of `tile` in place.
    pub(crate) fn open(&self, tile: &Address) {
        self.open_to(self.register, tile);
    }

    /// Seals a block of `plaintext` or both as this piece of `tile`.
    pub(crate) fn close(&self, tile: &Address, [low, high]: &[Vector<'_>; 2]) {
        if self.blocks.len() == 2 {
            low.set_high(high);
        }
        let [text, keystream] = [low, self.register].map(|register| self.sized(register));
        let sealed = block(tile, self.blocks.start);
        emit!(self.asm, "vpxor {text}, {text}, {keystream}", "vmovdqu {sealed}, {text}");
    }

    /// The numbers of its limbs in the tile.
    pub(crate) fn limbs(&self) -> Range<usize> {
        2 * self.blocks.start..2 * self.blocks.end
    }

    /// Limb `index` of the tile. They must be asked for in order, and are then gone.
    pub(crate) fn limb(&self, index: usize) -> Limb<'a> {
        if index == self.limbs().start + 2 {
            self.register.get_high(self.register);
        }
        Limb::Vector(self.register, index % 2)
    }

    /// Puts limb `index` of the tile where [`Piece::close`] takes it from.
    pub(crate) fn gather(&self, plaintext: &[Vector<'_>; 2], index: usize, limb: &str) {
        plaintext[index / 2 - self.blocks.start].set(index % 2, limb);
    }
}

/// Computes all of `wanted`, side by side as far as the free registers allow.
pub(crate) fn keystream(asm: &Asm, wanted: &[Wanted<'_>]) {
    let at_once = if asm.has_vaes() { wanted.len() } else { asm.free_vectors() - 1 };
    wanted.chunks(at_once).for_each(|wanted| keystream_beside(asm, wanted, || ()));
}

/// Computes all of `wanted` among the multiplications of `body`. Their counters are read first.
pub(crate) fn keystream_beside(asm: &Asm, wanted: &[Wanted<'_>], body: impl FnOnce()) {
    let [key] = &asm.vectors();
    let (mut chains, mut seconds) = (Vec::new(), Vec::new());
    let mut start = |register: String, load: &str, counter: &Address, first: usize| {
        let indices = asm.constant(&[first as u64, 0, first as u64 + 1, 0]);
        emit!(
            asm,
            "{load} {register}, xmmword ptr {counter}",
            "vpxor {register}, {register}, {indices}"
        );
        chains.push(register);
    };
    for Wanted(Piece { register, blocks, .. }, counter) in wanted {
        if asm.has_vaes() {
            start(register.ymm(), "vbroadcasti128", counter, blocks.start);
            continue;
        }
        start(register.to_string(), "vmovdqu", counter, blocks.start);
        if blocks.len() == 2 {
            let [second] = asm.vectors();
            start(second.to_string(), "vmovdqu", counter, blocks.start + 1);
            seconds.push((register, second));
        }
    }
    let rounds = || {
        for round in 0..=ROUNDS {
            aes::round(asm, round, ROUNDS, round_key(asm, round, key), &chains);
        }
        seconds.iter().for_each(|(first, second)| first.set_high(second));
    };
    asm.interleave(rounds, body);
}

/// A register with a round key in each lane that the rounds use: its own, or `scratch`.
fn round_key(asm: &Asm, round: usize, scratch: &Vector<'_>) -> String {
    let ((shared, lane), lanes) = (packed_key(round), scratch.ymm());
    if asm.has_vaes() {
        let twice = 0x11 * lane;
        emit!(asm, "vperm2i128 {lanes}, ymm{shared}, ymm{shared}, {twice}");
        lanes
    } else if lane == 1 {
        emit!(asm, "vextracti128 {scratch}, ymm{shared}, 1");
        scratch.to_string()
    } else {
        format!("xmm{shared}")
    }
}
