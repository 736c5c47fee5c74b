//! Feeds a [`Shape`] from tiles that stay in vector registers, for the one width at which all fit.

use crate::asm::{Asm, Vector};
use crate::limb::{Limb, ACCUMULATOR};
use crate::row::MULTIPLIER;
use crate::shapes::{Run, Shape, FACTOR};

/// A tile in two YMM registers: blocks 0 and 2 in one, 1 and 3 in the other.
///
/// Limbs can enter and leave only through a low lane, so each register is a queue of two blocks.
/// As the registers take turns, no block has to wait for the one just written.
pub(crate) struct Held<'a> {
    asm: &'a Asm,
    queues: [Vector<'a>; 2],
}

/// Where the multipliers of a shape come from.
#[derive(Clone, Copy)]
pub(crate) enum Multipliers<'a> {
    Factor,
    Tile(&'a Held<'a>),
}

impl<'a> Held<'a> {
    pub(crate) fn pack(asm: &'a Asm, [b0, b1, b2, b3]: [Vector<'a>; 4]) -> Self {
        b0.set_high(&b2);
        b1.set_high(&b3);
        Self { asm, queues: [b0, b1] }
    }

    /// A copy of the accumulator.
    pub(crate) fn accumulator(asm: &'a Asm) -> Self {
        let (tile, upper) = (Self { asm, queues: asm.vectors() }, asm.vector());
        for (index, queue) in tile.queues.iter().enumerate() {
            for (block, index) in [(queue, index), (&upper, index + 2)] {
                (0..2).for_each(|half| block.set(half, ACCUMULATOR[2 * index + half]));
            }
            queue.set_high(&upper);
        }
        tile
    }

    /// The tile that `shape` retires, given the multipliers `x` and no addends.
    pub(crate) fn retired(asm: &'a Asm, shape: impl Shape, x: Multipliers<'_>) -> Self {
        let low = Self { asm, queues: asm.vectors() };
        low.run(shape, x, false);
        low
    }

    /// The tile that `shape` retires, given the multipliers `x` and this tile as addends.
    pub(crate) fn plus(self, shape: impl Shape, x: Multipliers<'_>) -> Self {
        self.run(shape, x, true);
        self
    }

    /// This tile, AND a mask that fills both lanes of `mask`.
    pub(crate) fn and(&self, mask: &Vector<'_>) -> Self {
        let result = Self { asm: self.asm, queues: self.asm.vectors() };
        for (to, from) in result.queues.iter().zip(&self.queues) {
            self.asm.vpand(to.ymm(), from.ymm(), mask.ymm());
        }
        result
    }

    /// The lowest limb.
    pub(crate) fn lowest(&self) -> Limb<'_> {
        self.front(0)
    }

    /// Offers the limbs in order. Needs no other register.
    pub(crate) fn each_limb(&self, each: impl Fn(usize, Limb<'_>)) {
        for block in 0..4 {
            [2 * block, 2 * block + 1].into_iter().for_each(|index| each(index, self.front(index)));
            self.rotate(block);
        }
    }

    /// Offers all limbs at once. Needs two more registers.
    pub(crate) fn with_limbs(&self, body: impl FnOnce([Limb<'_>; 8])) {
        let upper = self.asm.vectors::<2>();
        upper.iter().zip(&self.queues).for_each(|(upper, queue)| upper.get_high(queue));
        body(Limb::of([&self.queues[0], &self.queues[1], &upper[0], &upper[1]]));
    }

    /// Limb `index`, while its block is at the front of its queue.
    fn front(&self, index: usize) -> Limb<'_> {
        Limb::Vector(&self.queues[index / 2 % 2], index % 2)
    }

    /// Drops `block` from the front of its queue, and appends the low lane of `new`.
    fn replace(&self, block: usize, new: &Vector<'_>) {
        let queue = self.queues[block % 2].ymm();
        self.asm.vperm2i128(queue, queue, new.ymm(), 0x21);
    }

    /// Moves `block` from the front of its queue to the back.
    fn rotate(&self, block: usize) {
        self.replace(block, &self.queues[block % 2]);
    }

    /// Runs the eight rows. What they retire replaces this tile, which is their addend if `adds`.
    fn run(&self, mut shape: impl Shape, x: Multipliers<'_>, adds: bool) {
        let (retired, run) = (&self.asm.vector(), &mut Run::new(self.asm));
        for block in 0..4 {
            for j in [2 * block, 2 * block + 1] {
                match x {
                    Multipliers::Factor => FACTOR[j].move_to(self.asm, MULTIPLIER),
                    Multipliers::Tile(tile) => tile.front(j).move_to(self.asm, MULTIPLIER),
                }
                shape.row(run, j, adds.then(|| self.front(j)), |limb| retired.set(j % 2, limb));
            }
            if let Multipliers::Tile(tile) = x {
                tile.rotate(block);
            }
            self.replace(block, retired);
        }
    }
}
