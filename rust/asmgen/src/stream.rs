//! The two numbers that a pass of a product walks: s at `rsi`, and t at `rdi`.
//!
//! They go through the registers two limbs at a time. Their keystream is computed beside the
//! multiplier, ahead of its use.

use crate::asm::{at, emit, Address, Asm, Vector};
use crate::row::{Limb, Rows};
use crate::seal::TILE;
use crate::vaes;

pub(crate) struct Stream<'a> {
    asm: &'a Asm,
    /// Whether t holds anything yet.
    accumulate: bool,
    /// The block of s in use and the one being unsealed take turns. With VAES, each shares its
    /// register with t's until it is used.
    s: [Vector<'a>; 2],
    /// Without VAES: likewise for t, and the block of sums. With it: a pair of blocks of sums, and
    /// the block of t in use.
    pair: [Vector<'a>; 2],
    single: Vector<'a>,
}

/// The tiles of s and t, `ahead` of where they are now.
fn tiles(ahead: usize) -> [Address; 2] {
    ["rsi", "rdi"].map(|pointer| at(pointer).plus(ahead * TILE))
}

impl<'a> Stream<'a> {
    pub(crate) fn start(asm: &'a Asm, accumulate: bool) -> Self {
        let [single] = asm.vectors();
        let stream = Self { asm, accumulate, s: asm.vectors(), pair: asm.vectors(), single };
        stream.look_ahead(0);
        if asm.has_vaes() {
            stream.look_ahead(1);
        }
        stream
    }

    /// Starts on block `index` of both numbers, where those from 4 on are in the next tile.
    fn look_ahead(&self, index: usize) {
        let (s, t, [s_tile, t_tile]) =
            (&self.s[index % 2], &self.pair[index % 2], &tiles(index / 4));
        if self.accumulate && self.asm.has_vaes() {
            return vaes::keystream_of_both(self.asm, s, [s_tile, t_tile], index % 4);
        }
        let both = [(s, s_tile, index % 4), (t, t_tile, index % 4)];
        self.asm.unseal_blocks(&both[..1 + usize::from(self.accumulate)]);
    }

    /// Runs `rows` over one tile of s. What they retire replaces the tile of t.
    pub(crate) fn tile(&self, mut rows: impl Rows) {
        let asm = self.asm;
        asm.begin_tile(&self.single);
        let block = if asm.has_vaes() { Self::block_with_vaes } else { Self::block };
        (0..4).for_each(|index| block(self, index, &mut rows));
        asm.end_tile(&at("rdi"), &self.single);
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE}");
    }

    fn block(&self, index: usize, rows: &mut dyn Rows) {
        let (s, t, sums) = (&self.s[index % 2], &self.pair[index % 2], &self.single);
        self.look_ahead(index + 1);
        self.two_rows(index, rows, t, sums, || ());
        self.asm.seal_block(&at("rdi"), index, sums, s);
    }

    fn block_with_vaes(&self, index: usize, rows: &mut dyn Rows) {
        let (asm, s, t, [s_tile, t_tile]) = (self.asm, &self.s[index % 2], &self.single, &tiles(0));
        let ends_pair = index % 2 == 1;
        if self.accumulate {
            vaes::finish_both(asm, [s, t], [s_tile, t_tile], index);
        }
        // The rounds take longer than a row, so they start as soon as their registers are free.
        self.two_rows(index, rows, t, &self.pair[index % 2], || {
            self.look_ahead(index + 2);
            if ends_pair {
                vaes::start_pair(asm, t, index - 1);
            }
        });
        if ends_pair {
            vaes::finish_pair(asm, t_tile, index - 1, &self.pair, t);
        }
    }

    /// The rows of block `index`. `spent` runs once they have read both s and `t`.
    fn two_rows(
        &self,
        index: usize,
        rows: &mut dyn Rows,
        t: &Vector<'_>,
        sums: &Vector<'_>,
        spent: impl Fn(),
    ) {
        for half in 0..2 {
            self.s[index % 2].get(half, "rdx");
            rows(2 * index + half, self.accumulate.then_some(Limb::Vector(t, half)), &|limb| {
                sums.set(half, limb);
                if half == 1 {
                    spent();
                }
            });
        }
    }
}
