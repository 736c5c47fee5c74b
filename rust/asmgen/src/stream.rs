//! Feeds a [`Shape`] from sealed numbers in memory, for products of any width.
//!
//! A *stream* walks two numbers side by side, a tile at a time. The limbs of s are the multipliers.
//! The limbs of t are the addends, and are replaced by the limbs that retire. Both go through the
//! registers a [`Piece`] at a time: two blocks with VAES, else one. The keystream of the next piece
//! is computed among the multiplications.
//!
//! The two addresses are in the control block, because the general registers are better spent on the
//! factor.

use crate::asm::{at, Address, Asm, Vector, RAX, RBX};
use crate::control::local;
use crate::piece::{has_vaes, keystream_beside, Piece, Wanted};
use crate::row::MULTIPLIER;
use crate::seal::TILE;
use crate::shapes::{Run, Shape};

/// What t holds before a stream walks it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Addend {
    /// Nothing yet. It counts as zero, and is not read.
    Empty,
    /// A number to add to.
    Present,
}

pub(crate) struct Stream<'a> {
    asm: &'a Asm,
    /// Between two tiles, the keystream of the next piece of s and of t.
    ahead: [Vector<'a>; 2],
    addend: Addend,
}

/// Points `rax` at the tile of s, and `rbx` at that of t.
pub(crate) fn point(asm: &Asm) -> [Address; 2] {
    asm.mov(RAX, local::S).mov(RBX, local::T);
    [at(RAX), at(RBX)]
}

impl<'a> Stream<'a> {
    pub(crate) fn new(asm: &'a Asm, addend: Addend) -> Self {
        Self { asm, ahead: asm.vectors(), addend }
    }

    /// How many pieces make a tile.
    fn pieces(&self) -> usize {
        if has_vaes(self.asm) {
            2
        } else {
            4
        }
    }

    fn piece<'r>(&'r self, register: &'r Vector<'r>, index: usize) -> Piece<'r> {
        let blocks = 4 / self.pieces();
        Piece::new(self.asm, register, index * blocks..(index + 1) * blocks)
    }

    /// The keystream of piece `index` of s, and of t if that is read. The count goes on into their
    /// next tiles.
    fn ahead(&self, tiles: [Address; 2], index: usize) -> Vec<Wanted<'_>> {
        let (skip, index) = (index / self.pieces() * TILE, index % self.pieces());
        let wanted =
            |(register, tile): (_, Address)| self.piece(register, index).of(tile.plus(skip));
        let numbers = 1 + usize::from(self.addend == Addend::Present);
        self.ahead.iter().zip(tiles).map(wanted).take(numbers).collect()
    }

    /// The keystream that [`Stream::tile`] starts from. Uses `rax` and `rbx` until that is computed.
    pub(crate) fn start(&self) -> Vec<Wanted<'_>> {
        self.ahead(point(self.asm), 0)
    }

    /// The keystream that [`Stream::consume_tile`] starts from, if t will be at `tile`.
    pub(crate) fn start_consuming(&self, tile: Address) -> Wanted<'_> {
        self.piece(&self.ahead[1], 0).of(tile)
    }

    /// Runs `shape` on the next tiles of s and t. What it retires replaces the tile of t.
    pub(crate) fn tile(&self, mut shape: impl Shape) {
        let asm = self.asm;
        let ([s, t, keystream], retired) = (&asm.vectors(), &asm.vectors());
        asm.begin_tile(keystream);
        let mut tiles = point(asm);
        for index in 0..self.pieces() {
            let s = self.piece(&self.ahead[0], index).open_to(s, tiles[0]);
            let t = (self.addend == Addend::Present)
                .then(|| self.piece(&self.ahead[1], index).open_to(t, tiles[1]));
            let (low, mut wanted) = (self.piece(keystream, index), self.ahead(tiles, index + 1));
            wanted.push(low.fresh());
            keystream_beside(asm, &wanted, || {
                let run = &mut Run::new(asm);
                for j in s.limbs() {
                    s.limb(j).move_to(asm, MULTIPLIER);
                    let addend = t.as_ref().map(|t| t.limb(j));
                    shape.row(run, j, addend, |limb| low.gather(retired, j, limb));
                }
            });
            tiles = point(asm);
            low.close(tiles[1], retired);
        }
        asm.end_tile(tiles[1], keystream);
        self.advance();
    }

    /// Runs a `shape` that finds its own multipliers on the next tile of t, and skips a tile of s.
    /// What it retires is dropped.
    pub(crate) fn consume_tile(&self, mut shape: impl Shape) {
        let (asm, t) = (self.asm, &self.asm.vector());
        for index in 0..self.pieces() {
            let tiles = point(asm);
            let t = self.piece(&self.ahead[1], index).open_to(t, tiles[1]);
            // The keystream of s is needed only from its next tile on.
            let wanted = self.ahead(tiles, index + 1);
            let wanted = if index + 1 < self.pieces() { &wanted[1..] } else { &wanted };
            keystream_beside(asm, wanted, || {
                let run = &mut Run::new(asm);
                t.limbs().for_each(|j| shape.row(run, j, Some(t.limb(j)), |_| ()));
            });
        }
        self.advance();
    }

    fn advance(&self) {
        self.asm.add(local::S, TILE).add(local::T, TILE);
    }
}
