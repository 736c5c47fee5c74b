//! Sealing: AES-128 in counter mode, between tiles in memory and plaintext in registers.
//!
//! There are two ways. The quick one takes the round keys from their registers. The *slow* one
//! needs only the sealing key itself and expands it each time, so a routine that is short of vector
//! registers can use those of the round keys.

use crate::aes;
use crate::asm::{Address, Asm, Gpr, Lanes, Packed, Source, Vector, RAX, RDX};
use crate::control::COUNTER;
use crate::limb::ACCUMULATOR;
use std::mem::offset_of;
use tinkey_registers::workspace::Tile;

/// The distance between two tiles.
pub(crate) const TILE: usize = size_of::<Tile>();

/// After [`Asm::reserve_counters`], the counter of the tile that is written next. It stays out of RAM,
/// where a flipped bit would make two tiles share keystream.
pub(crate) const NEXT_COUNTER: Gpr = RDX;

pub(crate) const ROUNDS: usize = 10;
/// How many vector registers come before those of the round keys.
const SPARE: usize = 5;

/// The sealing key, which is also the first round key.
pub(crate) const KEY: Lanes<'static> = round_key(0);

pub(crate) const fn round_key(round: usize) -> Lanes<'static> {
    Lanes::fixed(SPARE + round)
}

/// The vector registers that hold no round key.
pub(crate) fn spare_vectors() -> impl Iterator<Item = Lanes<'static>> {
    (0..SPARE).map(Lanes::fixed)
}

/// The vector registers that hold the round keys after the first.
pub(crate) fn schedule_vectors() -> impl Iterator<Item = Lanes<'static>> {
    (1..=ROUNDS).map(round_key)
}

/// Where block `index` of `tile` lies.
pub(crate) fn block(tile: Address, index: usize) -> Address {
    tile.plus(offset_of!(Tile, blocks) + 16 * index)
}

pub(crate) fn counter(tile: Address) -> Address {
    tile.plus(offset_of!(Tile, counter))
}

impl Asm {
    /// Fills the round keys' registers from [`KEY`].
    pub(crate) fn expand_sealing_key(&self) {
        for round in 1..=ROUNDS {
            aes::next_round_key(self, 1, round, [round, round - 1, round - 1].map(round_key));
        }
    }

    /// Turns each register into the keystream of a block: `(register, tile's counter, block index)`.
    pub(crate) fn keystream(&self, blocks: &[(&Vector<'_>, Packed<'_>, usize)]) {
        for &(register, counter, index) in blocks {
            self.vpxor(register, KEY, counter);
            if index > 0 {
                register.xor(self.constant(&[index as u64, 0]));
            }
        }
        let registers: Vec<_> = blocks.iter().map(|block| block.0.xmm()).collect();
        (1..=ROUNDS)
            .for_each(|round| aes::round(self, round, ROUNDS, round_key(round), &registers));
    }

    /// Unseals blocks of `tile` side by side: `(register, block index)`.
    pub(crate) fn unseal_blocks(&self, tile: Address, blocks: &[(&Vector<'_>, usize)]) {
        let wanted =
            blocks.iter().map(|&(register, index)| (register, counter(tile).into(), index));
        self.keystream(&wanted.collect::<Vec<_>>());
        blocks.iter().for_each(|&(register, index)| register.xor(block(tile, index)));
    }

    /// Unseals a tile into four vector registers.
    pub(crate) fn unseal(&self, tile: Address) -> [Vector<'_>; 4] {
        let blocks = self.vectors();
        self.unseal_blocks(tile, &[0, 1, 2, 3].map(|index| (&blocks[index], index)));
        blocks
    }

    /// Unseals the first block of a tile.
    pub(crate) fn unseal_block(&self, tile: Address) -> Vector<'_> {
        let block = self.vector();
        self.unseal_blocks(tile, &[(&block, 0)]);
        block
    }

    /// Unseals a tile into the accumulator.
    pub(crate) fn unseal_accumulator(&self, tile: Address) {
        let blocks = self.unseal(tile);
        (0..8).for_each(|index| blocks[index / 2].get(index % 2, ACCUMULATOR[index]));
    }

    /// Unseals the lowest limb of a tile.
    pub(crate) fn unseal_limb(&self, tile: Address, to: Gpr) {
        self.unseal_block(tile).get(0, to);
    }

    /// Takes a new counter for the next tile. It is stored before it is used, so a step that is
    /// abandoned and run again cannot use it twice.
    pub(crate) fn begin_tile(&self, scratch: &Vector<'_>) {
        self.vmovdqu(scratch, COUNTER);
        self.vpaddq(scratch, scratch, self.constant(&[4, 0])).vmovdqu_store(COUNTER, scratch);
    }

    /// As [`Asm::begin_tile`], for so many `tiles` at once, whose first counter goes to
    /// [`NEXT_COUNTER`]. Uses `rax`.
    pub(crate) fn reserve_counters(&self, tiles: impl Into<Source>) {
        self.mov(RAX, tiles).shl(RAX, 2).mov(NEXT_COUNTER, COUNTER).add(RAX, NEXT_COUNTER);
        self.mov(COUNTER, RAX).add(NEXT_COUNTER, 4);
    }

    /// Runs a round of the sealing cipher on `states`, which may be of any width.
    pub(crate) fn aes_round(&self, round: usize, key: Lanes<'_>, states: &[Lanes<'_>]) {
        match round {
            0 => states.iter().for_each(|&state| self.xor_lanes(state, key)),
            _ => aes::round(self, round, ROUNDS, key, states),
        }
    }

    /// Gives `tile` the counter that was begun. Until now, its old blocks could still be unsealed.
    pub(crate) fn end_tile(&self, tile: Address, scratch: &Vector<'_>) {
        self.vmovdqu(scratch, COUNTER).vmovdqu_store(counter(tile), scratch);
    }

    /// Seals a whole tile. `fill` puts the plaintext of a block into a register, and may use the other.
    pub(crate) fn seal(&self, tile: Address, fill: impl Fn(usize, &Vector<'_>, &Vector<'_>)) {
        let [plaintext, scratch] = &self.vectors();
        self.begin_tile(scratch);
        for index in 0..4 {
            fill(index, plaintext, scratch);
            self.keystream(&[(scratch, COUNTER.into(), index)]);
            scratch.xor(plaintext);
            self.vmovdqu_store(block(tile, index), scratch);
        }
        self.end_tile(tile, scratch);
    }

    /// Seals the accumulator.
    pub(crate) fn seal_accumulator(&self, tile: Address) {
        self.seal(tile, |index, block, _| {
            (0..2).for_each(|half| block.set(half, ACCUMULATOR[2 * index + half]))
        });
    }

    /// Seals a number of one limb.
    pub(crate) fn seal_limb(&self, tile: Address, limb: Gpr) {
        self.seal(
            tile,
            |index, block, _| if index == 0 { block.set(0, limb) } else { block.clear() },
        );
    }

    /// Seals one block, and zeros after it.
    pub(crate) fn seal_block(&self, tile: Address, first: &Vector<'_>) {
        self.seal(tile, |index, block, _| match index {
            0 => _ = self.vmovdqa(block, first),
            _ => block.clear(),
        });
    }

    /// Lends the later round keys' registers to `body`, and then fills them again.
    pub(crate) fn without_round_keys(&self, body: impl FnOnce()) {
        self.with_vectors(schedule_vectors(), body);
        self.expand_sealing_key();
    }

    /// The keystream of the tile with `counter`, the slow way.
    pub(crate) fn keystream_slowly(&self, counter: Packed<'_>) -> [Vector<'_>; 4] {
        let keystream = self.vectors();
        for (index, register) in keystream.iter().enumerate() {
            match counter {
                Packed::Register(lanes) => self.vmovdqa(register, lanes),
                Packed::Memory(address) => self.vmovdqu(register, address),
            };
            register.xor(self.constant(&[index as u64, 0]));
        }
        aes::encrypt(self, [KEY], &keystream.each_ref());
        keystream
    }

    /// As [`Asm::unseal`], the slow way.
    pub(crate) fn unseal_slowly(&self, tile: Address) -> [Vector<'_>; 4] {
        let blocks = self.keystream_slowly(counter(tile).into());
        blocks.iter().enumerate().for_each(|(index, register)| register.xor(block(tile, index)));
        blocks
    }

    /// As [`Asm::seal`], the slow way. `add` XORs the plaintext of a block into its keystream.
    pub(crate) fn seal_slowly_with(&self, tile: Address, add: impl Fn(usize, &Vector<'_>)) {
        self.begin_tile(&self.vector());
        let blocks = self.keystream_slowly(COUNTER.into());
        for (index, register) in blocks.iter().enumerate() {
            add(index, register);
            self.vmovdqu_store(block(tile, index), register);
        }
        self.end_tile(tile, &blocks[0]);
    }

    /// Seals four blocks, the slow way.
    pub(crate) fn seal_slowly(&self, tile: Address, blocks: [Vector<'_>; 4]) {
        self.seal_slowly_with(tile, |index, keystream| keystream.xor(&blocks[index]));
    }
}
