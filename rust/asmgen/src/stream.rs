//! The two numbers that a pass of a product walks: s, and t.
//!
//! They go through the registers a [`Piece`] at a time: two blocks with VAES, else one. The
//! keystream of the next piece is computed beside the multiplier. Their addresses are in the frame,
//! as the general registers are better spent on the factor.

use crate::asm::{at, emit, Address, Asm, Vector};
use crate::frame::Local;
use crate::piece::{keystream_beside, Piece, Wanted};
use crate::row::{self, Rows};
use crate::seal::TILE;

/// Between two tiles, the keystream of the next piece of s and of t.
pub(crate) struct Stream<'a> {
    asm: &'a Asm,
    ahead: [Vector<'a>; 2],
    /// Whether t holds anything yet.
    accumulate: bool,
}

/// Points `rax` at the tile of s, and `rbx` at that of t.
pub(crate) fn point(asm: &Asm) -> [Address; 2] {
    let (s, t) = (Local::S, Local::T);
    emit!(asm, "mov rax, {s}", "mov rbx, {t}");
    [at("rax"), at("rbx")]
}

impl<'a> Stream<'a> {
    pub(crate) fn new(asm: &'a Asm, accumulate: bool) -> Self {
        Self { asm, ahead: asm.vectors(), accumulate }
    }

    /// How many pieces make a tile.
    fn pieces(&self) -> usize {
        if self.asm.has_vaes() {
            2
        } else {
            4
        }
    }

    fn piece<'r>(&'r self, register: &'r Vector<'r>, index: usize) -> Piece<'r> {
        let blocks = 4 / self.pieces();
        Piece::new(self.asm, register, index * blocks..(index + 1) * blocks)
    }

    /// The keystream of piece `index` of s and of t. The count goes on into their next tiles.
    fn ahead(&self, tiles: &[Address; 2], index: usize) -> Vec<Wanted<'_>> {
        let (skip, index) = (index / self.pieces() * TILE, index % self.pieces());
        let wanted =
            |(register, tile): (_, &Address)| self.piece(register, index).of(&tile.plus(skip));
        self.ahead.iter().zip(tiles).map(wanted).take(1 + usize::from(self.accumulate)).collect()
    }

    /// The keystream that [`Stream::tile`] starts from. Uses `rax` and `rbx` until that is computed.
    pub(crate) fn start(&self) -> Vec<Wanted<'_>> {
        self.ahead(&point(self.asm), 0)
    }

    /// The keystream that [`Stream::consume_tile`] starts from, if t will be at `tile`.
    pub(crate) fn start_consuming(&self, tile: &Address) -> Wanted<'_> {
        self.piece(&self.ahead[1], 0).of(tile)
    }

    /// Runs `rows` over one tile of s. What they retire replaces the tile of t.
    pub(crate) fn tile(&self, mut rows: impl Rows) {
        let asm = self.asm;
        let ([s, t, keystream], sums) = (&asm.vectors(), &asm.vectors());
        asm.begin_tile(keystream);
        let mut tiles = point(asm);
        for index in 0..self.pieces() {
            let s = self.piece(&self.ahead[0], index).open_to(s, &tiles[0]);
            let t =
                self.accumulate.then(|| self.piece(&self.ahead[1], index).open_to(t, &tiles[1]));
            let (sum, mut wanted) = (self.piece(keystream, index), self.ahead(&tiles, index + 1));
            wanted.push(sum.fresh());
            keystream_beside(asm, &wanted, || {
                row::run(asm, || {
                    for j in s.limbs() {
                        s.limb(j).move_to(asm, "rdx");
                        rows(j, t.as_ref().map(|t| t.limb(j)), &|limb| sum.gather(sums, j, limb));
                    }
                })
            });
            tiles = point(asm);
            sum.close(&tiles[1], sums);
        }
        asm.end_tile(&tiles[1], keystream);
        self.advance();
    }

    /// Runs `rows` over one tile of t, and skips one of s. What they retire is dropped.
    pub(crate) fn consume_tile(&self, mut rows: impl Rows) {
        let (asm, [t]) = (self.asm, &self.asm.vectors());
        for index in 0..self.pieces() {
            let tiles = &point(asm);
            let t = self.piece(&self.ahead[1], index).open_to(t, &tiles[1]);
            let wanted = self.ahead(tiles, index + 1);
            let wanted = if index + 1 < self.pieces() { &wanted[1..] } else { &wanted };
            keystream_beside(asm, wanted, || {
                row::run(asm, || t.limbs().for_each(|j| rows(j, Some(t.limb(j)), &|_| ())));
            });
        }
        self.advance();
    }

    fn advance(&self) {
        [Local::S, Local::T].iter().for_each(|pointer| emit!(self.asm, "add {pointer}, {TILE}"));
    }
}
