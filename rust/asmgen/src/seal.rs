//! Sealing: AES-128 in counter mode, between tiles in memory and plaintext in registers.

use crate::aes;
use crate::asm::{emit, Address, Asm, Vector};
use crate::frame::field;
use std::fmt::Display;
use std::mem::offset_of;
use tinkey_registers::layout::Tile;

/// The distance between two tiles.
pub(crate) const TILE: usize = size_of::<Tile>();

/// The eight limbs of a tile in general registers, least significant first.
pub(crate) static WINDOW: [&str; 8] = ["r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];

/// The sealing key, which is also the first round key.
pub(crate) const KEY: &str = "xmm5";
/// The vector registers that hold no round key.
pub(crate) const SPARE_VECTORS: u16 = 0x001f;
/// The vector registers that hold the later round keys.
pub(crate) const SCHEDULE_VECTORS: u16 = 0xffc0;

pub(crate) const ROUNDS: usize = 10;
/// The number of [`KEY`]'s register. The other round keys follow it.
pub(crate) const FIRST_KEY: usize = 5;

fn round_key(index: usize) -> String {
    format!("xmm{}", FIRST_KEY + index)
}

/// Where block `index` of `tile` lies.
pub(crate) fn block(tile: &Address, index: usize) -> Address {
    tile.plus(offset_of!(Tile, blocks) + 16 * index)
}

pub(crate) fn counter(tile: &Address) -> Address {
    tile.plus(offset_of!(Tile, counter))
}

impl Asm {
    /// Fills the round keys' registers from [`KEY`].
    pub(crate) fn expand_sealing_key(&self) {
        for index in 1..=ROUNDS {
            let (to, previous) = (&round_key(index), &round_key(index - 1));
            aes::next_round_key(self, 1, index, [to, previous, previous]);
        }
    }

    /// Turns each register into the keystream of a block: `(register, tile's counter, block index)`.
    pub(crate) fn keystream(&self, blocks: &[(&Vector<'_>, &dyn Display, usize)]) {
        for (register, counter, index) in blocks {
            emit!(self, "vpxor {register}, {KEY}, {counter}");
            if *index > 0 {
                let index = self.constant(&[*index as u64, 0]);
                emit!(self, "vpxor {register}, {register}, {index}");
            }
        }
        let registers: Vec<_> = blocks.iter().map(|block| block.0).collect();
        (1..=ROUNDS)
            .for_each(|round| aes::round(self, round, ROUNDS, round_key(round), &registers));
    }

    /// Unseals blocks side by side: `(register, tile, block index)`.
    pub(crate) fn unseal_blocks(&self, blocks: &[(&Vector<'_>, &Address, usize)]) {
        let counters: Vec<_> = blocks.iter().map(|block| counter(block.1)).collect();
        let keystream =
            blocks.iter().zip(&counters).map(|(block, counter)| (block.0, counter as _, block.2));
        self.keystream(&keystream.collect::<Vec<_>>());
        for (register, tile, index) in blocks {
            let sealed = block(tile, *index);
            emit!(self, "vpxor {register}, {register}, {sealed}");
        }
    }

    /// Unseals a tile into four vector registers.
    pub(crate) fn unseal(&self, tile: &Address) -> [Vector<'_>; 4] {
        let blocks = self.vectors();
        self.unseal_blocks(&[0, 1, 2, 3].map(|index| (&blocks[index], tile, index)));
        blocks
    }

    /// Unseals a tile into [`WINDOW`].
    pub(crate) fn unseal_window(&self, tile: &Address) {
        let blocks = self.unseal(tile);
        WINDOW.iter().enumerate().for_each(|(index, limb)| blocks[index / 2].get(index % 2, limb));
    }

    /// Takes a new counter for the next tile. It is stored before it is used, so a step that is
    /// abandoned and run again cannot use it twice.
    pub(crate) fn begin_tile(&self, scratch: &Vector<'_>) {
        let (latest, four) = (field!(counter), self.constant(&[4, 0]));
        emit!(
            self,
            "vmovdqu {scratch}, {latest}",
            "vpaddq {scratch}, {scratch}, {four}",
            "vmovdqu {latest}, {scratch}"
        );
    }

    /// Seals `plaintext` as block `index` of the tile that was begun.
    pub(crate) fn seal_block(
        &self,
        tile: &Address,
        index: usize,
        plaintext: impl Display,
        scratch: &Vector<'_>,
    ) {
        self.keystream(&[(scratch, &field!(counter), index)]);
        let sealed = block(tile, index);
        emit!(self, "vpxor {scratch}, {scratch}, {plaintext}", "vmovdqu {sealed}, {scratch}");
    }

    /// Gives `tile` the counter that was begun. Until now, its old blocks could still be unsealed.
    pub(crate) fn end_tile(&self, tile: &Address, scratch: &Vector<'_>) {
        let (latest, counter) = (field!(counter), counter(tile));
        emit!(self, "vmovdqu {scratch}, {latest}", "vmovdqu {counter}, {scratch}");
    }

    /// Seals a whole tile. `fill` puts the plaintext of a block into a register, and may use the other.
    pub(crate) fn seal(&self, tile: &Address, fill: impl Fn(usize, &Vector<'_>, &Vector<'_>)) {
        let [plaintext, scratch] = &self.vectors();
        self.begin_tile(scratch);
        for index in 0..4 {
            fill(index, plaintext, scratch);
            self.seal_block(tile, index, plaintext, scratch);
        }
        self.end_tile(tile, scratch);
    }

    /// Seals [`WINDOW`].
    pub(crate) fn seal_window(&self, tile: &Address) {
        self.seal(tile, |index, block, _| {
            (0..2).for_each(|half| block.set(half, WINDOW[2 * index + half]))
        });
    }

    /// Seals a one-limb number.
    pub(crate) fn seal_limb(&self, tile: &Address, limb: &str) {
        self.seal(
            tile,
            |index, block, _| if index == 0 { block.set(0, limb) } else { block.clear() },
        );
    }

    /// Lends the later round keys' registers to `body`, and then fills them again.
    pub(crate) fn without_round_keys(&self, body: impl FnOnce()) {
        self.with_vectors(SCHEDULE_VECTORS, body);
        self.expand_sealing_key();
    }

    /// The keystream of the tile with `counter`, from [`KEY`] alone.
    pub(crate) fn keystream_slowly(&self, counter: &dyn Display) -> [Vector<'_>; 4] {
        let keystream = self.vectors();
        for (index, register) in keystream.iter().enumerate() {
            let index = self.constant(&[index as u64, 0]);
            emit!(self, "vmovdqu {register}, {counter}", "vpxor {register}, {register}, {index}");
        }
        aes::encrypt(self, &[KEY], &keystream.each_ref());
        keystream
    }

    /// As [`Asm::unseal`], from [`KEY`] alone.
    pub(crate) fn unseal_slowly(&self, tile: &Address) -> [Vector<'_>; 4] {
        let blocks = self.keystream_slowly(&counter(tile));
        for (index, register) in blocks.iter().enumerate() {
            let sealed = block(tile, index);
            emit!(self, "vpxor {register}, {register}, {sealed}");
        }
        blocks
    }

    /// As [`Asm::seal`], from [`KEY`] alone. `add` XORs the plaintext of a block into its keystream.
    pub(crate) fn seal_slowly_with(&self, tile: &Address, add: impl Fn(usize, &Vector<'_>)) {
        self.begin_tile(&self.vectors::<1>()[0]);
        let blocks = self.keystream_slowly(&field!(counter));
        for (index, register) in blocks.iter().enumerate() {
            add(index, register);
            let sealed = block(tile, index);
            emit!(self, "vmovdqu {sealed}, {register}");
        }
        self.end_tile(tile, &blocks[0]);
    }

    /// Seals four blocks, from [`KEY`] alone.
    pub(crate) fn seal_slowly(&self, tile: &Address, blocks: [Vector<'_>; 4]) {
        self.seal_slowly_with(tile, |index, keystream| {
            let plaintext = &blocks[index];
            emit!(self, "vpxor {keystream}, {keystream}, {plaintext}");
        });
    }
}
