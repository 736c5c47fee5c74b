//! Limbs, wherever they are, and the accumulator.

use crate::asm::{Asm, Carrying, Gpr, Mmx, Place, Vector, RAX};
use crate::asm::{R10, R11, R12, R13, R14, R15, R8, R9};

/// The eight limbs of a tile in general registers, least significant first.
pub(crate) const ACCUMULATOR: [Gpr; 8] = [R8, R9, R10, R11, R12, R13, R14, R15];

/// Where a limb is.
#[derive(Clone, Copy)]
pub(crate) enum Limb<'a> {
    /// In a general register, or a public constant in memory.
    Direct(Place),
    Mmx(Mmx),
    /// In a half of a vector register's low lane.
    Vector(&'a Vector<'a>, usize),
}

impl<'a> Limb<'a> {
    pub(crate) const fn general(register: Gpr) -> Self {
        Self::Direct(Place::Register(register))
    }

    /// The limbs of an unsealed tile.
    pub(crate) fn of(blocks: [&'a Vector<'a>; 4]) -> [Self; 8] {
        std::array::from_fn(|index| Self::Vector(blocks[index / 2], index % 2))
    }

    pub(crate) fn move_to(self, asm: &Asm, to: Gpr) {
        match self {
            Self::Direct(place) => _ = asm.mov(to, place),
            Self::Mmx(register) => _ = asm.movq_out(to, register),
            Self::Vector(vector, half) => vector.get(half, to),
        }
    }

    /// This limb as an instruction can take it: where it is, or else moved to `scratch`.
    pub(crate) fn fetch(self, asm: &Asm, scratch: Gpr) -> Place {
        match self {
            Self::Direct(place) => place,
            Self::Mmx(_) | Self::Vector(..) => self.in_register(asm, scratch).into(),
        }
    }

    /// A general register with this limb: its own, or else `scratch`.
    pub(crate) fn in_register(self, asm: &Asm, scratch: Gpr) -> Gpr {
        if let Self::Direct(Place::Register(register)) = self {
            return register;
        }
        self.move_to(asm, scratch);
        scratch
    }
}

impl Asm {
    pub(crate) fn clear_accumulator(&self) {
        ACCUMULATOR.into_iter().for_each(|limb| _ = self.clear(limb));
    }

    /// Limb `index` of the accumulator ± `operand`, with the carry flag. Uses `rax`.
    pub(crate) fn accumulate(&self, way: Carrying, index: usize, operand: Limb<'_>) {
        self.carry_on(way, ACCUMULATOR[index], operand.fetch(self, RAX));
    }

    /// Runs a chain of carries that goes on from an earlier one. `carry` is minus the carry bit,
    /// before and after.
    pub(crate) fn with_carry(&self, carry: Gpr, chain: impl FnOnce()) {
        self.neg(carry);
        chain();
        self.sbb(carry, carry);
    }

    /// The accumulator ± a tile, with `carry` as in [`Asm::with_carry`]. Uses `rax`.
    pub(crate) fn accumulate_tile(&self, way: Carrying, carry: Gpr, tile: [Limb<'_>; 8]) {
        self.with_carry(carry, || {
            (0..8).for_each(|index| self.accumulate(way, index, tile[index]))
        });
    }

    /// `x = -1 / odd mod 2^64`, by Newton's method. Uses `rax`.
    pub(crate) fn negated_inverse(&self, x: Gpr, odd: Gpr) {
        // An odd a is its own inverse mod 8, and each x = x (2 + a x) doubles the bits that are right.
        self.mov(x, odd).neg(x);
        for _ in 0..5 {
            self.mov(RAX, odd).imul(RAX, x).add(RAX, 2).imul(x, RAX);
        }
    }
}
