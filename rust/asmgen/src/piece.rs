//! Sealing for the products that stream their operands: by a block or two to a register.
//!
//! Counters, keystream and tiles are exactly those of `seal`. Ten AES rounds take as long as three
//! rows of a product, and a CPU hides them only if several blocks run in lockstep, among the
//! multiplications and ahead of their use. To make room, the round keys lie two to a register.

use crate::aes;
use crate::asm::{Address, Asm, Gpr, Lanes, Vector};
use crate::control::COUNTER;
use crate::limb::{Limb, ACCUMULATOR};
use crate::seal::{block, counter, round_key, ROUNDS};
use std::ops::Range;
use tinkey_registers::Features;

/// The round keys before this one move to the second lanes of those after it.
const MIDDLE: usize = ROUNDS / 2;

/// Packs the round keys, lends `body` the registers that this frees, and unpacks them again.
pub(crate) fn with_packed_keys(asm: &Asm, body: impl FnOnce()) {
    let moves = || (0..MIDDLE).map(|round| (round_key(round), packed_key(round).0.ymm()));
    moves().for_each(|(own, shared)| _ = asm.vinserti128(shared, shared, own, 1));
    asm.with_vectors((0..MIDDLE).map(round_key), body);
    moves().for_each(|(own, shared)| _ = asm.vextracti128(own, shared, 1));
}

/// The register and the lane of a round key, while they are packed.
fn packed_key(round: usize) -> (Lanes<'static>, usize) {
    if round < MIDDLE {
        (round_key(MIDDLE + 1 + round), 1)
    } else {
        (round_key(round), 0)
    }
}

/// Whether one instruction runs a round of AES on two blocks.
pub(crate) fn has_vaes(asm: &Asm) -> bool {
    asm.features() >= Features::Vaes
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

    /// The keystream that [`Piece::open`] takes.
    pub(crate) fn of(&self, tile: Address) -> Wanted<'a> {
        Wanted(self.clone(), counter(tile))
    }

    /// The keystream that [`Piece::close`] takes: that of the tile that was begun.
    pub(crate) fn fresh(&self) -> Wanted<'a> {
        Wanted(self.clone(), COUNTER)
    }

    fn is_double(&self) -> bool {
        self.blocks.len() == 2
    }

    /// As much of `register` as this piece fills.
    fn sized<'r>(&self, register: &'r Vector<'_>) -> Lanes<'r> {
        if self.is_double() {
            register.ymm()
        } else {
            register.xmm()
        }
    }

    /// Unseals this piece of `tile` to `to`.
    pub(crate) fn open_to<'t>(&self, to: &'t Vector<'t>, tile: Address) -> Piece<'t>
    where
        'a: 't,
    {
        self.asm.vpxor(self.sized(to), self.sized(self.register), block(tile, self.blocks.start));
        Piece::new(self.asm, to, self.blocks.clone())
    }

    /// Unseals this piece of `tile` in place.
    pub(crate) fn open(&self, tile: Address) {
        self.open_to(self.register, tile);
    }

    /// Seals a block of `plaintext` or both as this piece of `tile`.
    pub(crate) fn close(&self, tile: Address, [low, high]: &[Vector<'_>; 2]) {
        if self.is_double() {
            low.set_high(high);
        }
        let (text, keystream) = (self.sized(low), self.sized(self.register));
        self.asm.vpxor(text, text, keystream).vmovdqu_store(block(tile, self.blocks.start), text);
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
    pub(crate) fn gather(&self, plaintext: &[Vector<'_>; 2], index: usize, limb: Gpr) {
        plaintext[index / 2 - self.blocks.start].set(index % 2, limb);
    }
}

/// A whole tile as two pieces, on its way between memory and two registers.
pub(crate) struct Halves<'a> {
    asm: &'a Asm,
    pub(crate) registers: [Vector<'a>; 2],
}

impl<'a> Halves<'a> {
    pub(crate) fn new(asm: &'a Asm) -> Self {
        Self { asm, registers: asm.vectors() }
    }

    fn pieces(&self) -> [Piece<'_>; 2] {
        [0, 1].map(|half| Piece::new(self.asm, &self.registers[half], 2 * half..2 * half + 2))
    }

    /// The keystream that [`Halves::open`] takes.
    pub(crate) fn of(&self, tile: Address) -> Vec<Wanted<'_>> {
        self.pieces().iter().map(|half| half.of(tile)).collect()
    }

    /// Unseals `tile`.
    pub(crate) fn open(&self, tile: Address) {
        self.pieces().iter().for_each(|half| half.open(tile));
    }

    /// Offers the limbs in order. They are then gone.
    pub(crate) fn each_limb(&self, each: impl Fn(usize, Limb<'_>)) {
        for half in self.pieces() {
            half.limbs().for_each(|index| each(index, half.limb(index)));
        }
    }
}

/// Seals the accumulator as `tile`.
///
/// Keystream costs least when much of it is computed at once. So this computes the `others` too,
/// and lets `first` make use of them before it reads the accumulator.
pub(crate) fn seal_accumulator(
    asm: &Asm,
    tile: Address,
    others: Vec<Wanted<'_>>,
    first: impl FnOnce(),
) {
    let halves = Halves::new(asm);
    asm.begin_tile(&halves.registers[0]);
    let own = halves.pieces().map(|half| half.fresh());
    keystream(asm, &others.into_iter().chain(own).collect::<Vec<_>>());
    first();
    let plaintext = &asm.vectors();
    asm.end_tile(tile, &plaintext[0]);
    for half in halves.pieces() {
        half.limbs().for_each(|index| half.gather(plaintext, index, ACCUMULATOR[index]));
        half.close(tile, plaintext);
    }
}

/// Computes all of `wanted`, side by side as far as the free registers allow.
pub(crate) fn keystream(asm: &Asm, wanted: &[Wanted<'_>]) {
    let at_once = if has_vaes(asm) { wanted.len() } else { asm.free_vectors() - 1 };
    wanted.chunks(at_once).for_each(|wanted| keystream_beside(asm, wanted, || ()));
}

/// Computes all of `wanted` among the multiplications of `body`. Their counters are read first.
pub(crate) fn keystream_beside(asm: &Asm, wanted: &[Wanted<'_>], body: impl FnOnce()) {
    let key = &asm.vector();
    // Without VAES, the second block of a piece needs a register of its own until the last round.
    let second =
        |Wanted(piece, _): &Wanted<'_>| (piece.is_double() && !has_vaes(asm)).then(|| asm.vector());
    let seconds: Vec<_> = wanted.iter().map(second).collect();
    let mut states = Vec::new();
    for (Wanted(Piece { register, blocks, .. }, counter), second) in wanted.iter().zip(&seconds) {
        states.push(load_counter(asm, register, *counter, blocks.start));
        states.extend(second.iter().map(|to| load_counter(asm, to, *counter, blocks.start + 1)));
    }
    let rounds = || {
        for round in 0..=ROUNDS {
            aes::round(asm, round, ROUNDS, fetch_round_key(asm, round, key), &states);
        }
        for (Wanted(first, _), second) in wanted.iter().zip(&seconds) {
            second.iter().for_each(|second| first.register.set_high(second));
        }
    };
    asm.interleave(rounds, body);
}

/// Loads the counter of block `first` of a tile, and with VAES that of the next block beside it.
fn load_counter<'r>(asm: &Asm, to: &'r Vector<'_>, counter: Address, first: usize) -> Lanes<'r> {
    let lanes = if has_vaes(asm) {
        asm.vbroadcasti128(to.ymm(), counter);
        to.ymm()
    } else {
        asm.vmovdqu(to, counter);
        to.xmm()
    };
    asm.vpxor(lanes, lanes, asm.constant(&[first as u64, 0, first as u64 + 1, 0]));
    lanes
}

/// A register with a round key in each lane that the rounds use: its own, or `scratch`.
fn fetch_round_key<'r>(asm: &Asm, round: usize, scratch: &'r Vector<'_>) -> Lanes<'r> {
    let (shared, lane) = packed_key(round);
    if has_vaes(asm) {
        asm.vperm2i128(scratch.ymm(), shared.ymm(), shared.ymm(), 0x11 * lane);
        scratch.ymm()
    } else if lane == 1 {
        asm.vextracti128(scratch, shared.ymm(), 1);
        scratch.xmm()
    } else {
        shared
    }
}
