//! Where the elements of a field wait while they are not in the accumulator. A lane is two limbs.

use crate::asm::{Address, Asm, Gpr, Lanes, Vector};
use crate::limb::Limb;
use crate::seal::TILE;

/// `N` elements, packed lane after lane into YMM registers.
pub(crate) struct Group<'a, const N: usize> {
    asm: &'a Asm,
    registers: Vec<Vector<'a>>,
    /// The lanes of one element.
    lanes: usize,
}

impl<'a, const N: usize> Group<'a, N> {
    pub(super) fn new(asm: &'a Asm, lanes: usize) -> Self {
        Self { asm, registers: asm.vector_list((N * lanes).div_ceil(2)), lanes }
    }

    pub(crate) fn values(&self) -> [Value<'_>; N] {
        std::array::from_fn(|index| Value {
            home: Home::Registers { registers: &self.registers, first: index * self.lanes },
            lanes: self.lanes,
        })
    }

    /// As much of each register as is in use.
    pub(crate) fn registers(&self) -> impl Iterator<Item = Lanes<'_>> {
        let full = N * self.lanes / 2;
        let in_use = move |(index, register)| match index < full {
            true => Vector::ymm(register),
            false => Vector::xmm(register),
        };
        self.registers.iter().enumerate().map(in_use)
    }

    /// Exchanges two groups if `mask` is all ones, and not if it is zero.
    pub(crate) fn swap_if(&self, mask: Gpr, other: &Self) {
        let (asm, [masks, difference]) = (self.asm, &self.asm.vectors());
        masks.fill(mask);
        let (masks, difference) = (masks.ymm(), difference.ymm());
        for (a, b) in self.registers.iter().zip(&other.registers) {
            let (a, b) = (a.ymm(), b.ymm());
            asm.vpxor(difference, a, b).vpand(difference, difference, masks);
            asm.vpxor(a, a, difference).vpxor(b, b, difference);
        }
    }
}

/// An element of a [`Group`], or a public constant.
pub(crate) struct Value<'a> {
    home: Home<'a>,
    lanes: usize,
}

enum Home<'a> {
    /// From lane number `first` of these registers on.
    Registers {
        registers: &'a [Vector<'a>],
        first: usize,
    },
    Constant(Address),
}

impl<'a> Value<'a> {
    pub(super) fn constant(asm: &Asm, limbs: &[u64]) -> Self {
        Self { home: Home::Constant(asm.constant(limbs)), lanes: limbs.len() / 2 }
    }

    pub(super) fn is_constant(&self) -> bool {
        matches!(self.home, Home::Constant(_))
    }

    /// The register with lane `index`, and whether that is its high one.
    fn place(&self, index: usize) -> (&'a Vector<'a>, bool) {
        match self.home {
            Home::Registers { registers, first } => {
                (&registers[(first + index) / 2], (first + index) % 2 == 1)
            }
            Home::Constant(_) => unreachable!("a constant cannot be written"),
        }
    }

    /// A register whose low lane is lane `index`: its own, or `scratch`.
    pub(super) fn lane<'s>(
        &'s self,
        asm: &Asm,
        index: usize,
        scratch: &'s Vector<'s>,
    ) -> &'s Vector<'s> {
        if let Home::Constant(address) = self.home {
            asm.vmovdqu(scratch, address.plus(16 * index));
            return scratch;
        }
        let (register, high) = self.place(index);
        if !high {
            return register;
        }
        scratch.get_high(register);
        scratch
    }

    /// Sets the lanes in order. `fill` is offered a register to put a lane in. It does so and returns
    /// `None`, or returns another register that has the lane already.
    pub(super) fn set_lanes<'s>(
        &self,
        asm: &Asm,
        scratch: &Vector<'_>,
        fill: impl Fn(usize, &Vector<'_>) -> Option<&'s Vector<'s>>,
    ) {
        for index in 0..self.lanes {
            let (register, high) = self.place(index);
            // Writing a low lane directly clears the high one, so that must be this element's too.
            if !high && index + 1 < self.lanes {
                fill(index, register).inspect(|&other| _ = asm.vmovdqa(register, other));
            } else {
                let lane = fill(index, scratch).map_or(scratch.xmm(), Vector::xmm);
                asm.vinserti128(register.ymm(), register.ymm(), lane, usize::from(high));
            }
        }
    }

    /// Offers the limbs in order, without touching the flags.
    pub(super) fn each_limb(&self, asm: &Asm, mut each: impl FnMut(usize, Limb<'_>)) {
        let scratch = &asm.vector();
        for index in 0..self.lanes {
            let limbs = [2 * index, 2 * index + 1];
            if let Home::Constant(address) = self.home {
                limbs.into_iter().for_each(|i| each(i, Limb::Direct(address.plus(8 * i).qword())));
            } else {
                let lane = self.lane(asm, index, scratch);
                limbs.into_iter().for_each(|i| each(i, Limb::Vector(lane, i % 2)));
            }
        }
    }

    /// Copies `other` here, and leaves the accumulator alone.
    pub(crate) fn copy_from(&self, asm: &Asm, other: &Value<'_>) {
        let [scratch, source] = &asm.vectors();
        self.set_lanes(asm, scratch, |index, _| Some(other.lane(asm, index, source)));
    }

    /// Unseals the low end of tile `index` of `number` to here.
    pub(crate) fn unseal(&self, asm: &Asm, number: Address, index: usize) {
        assert!(self.lanes < 4, "the top block of a tile serves as scratch");
        let blocks = asm.unseal_slowly(number.plus(index * TILE));
        self.set_lanes(asm, &blocks[3], |index, _| Some(&blocks[index]));
    }

    /// Seals this element as tile `index` of `number`, with zeros on top.
    pub(crate) fn seal(&self, asm: &Asm, number: Address, index: usize) {
        asm.seal_slowly_with(number.plus(index * TILE), |index, keystream| {
            let scratch = &asm.vector();
            if index < self.lanes {
                keystream.xor(self.lane(asm, index, scratch));
            } else {
                scratch.clear();
                keystream.xor(scratch);
            }
        });
    }
}
