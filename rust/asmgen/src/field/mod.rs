//! Field arithmetic in registers, for the curves.
//!
//! A field is a machine with one accumulator, so a formula reads from left to right:
//! `f.take(a).times(b).minus(c).to(d)`. Other elements wait in the lanes of YMM registers, or are
//! public constants in memory.

mod binary;
mod prime;
mod wide;

use crate::asm::{at, emit, Address, Asm, Vector};
use crate::frame::Operand;
use crate::row::Limb;
use crate::seal::TILE;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;

pub(crate) use prime::Prime;

/// What a field does to its accumulator. It may use every general register but `rbp`, the MMX
/// registers below `mm6`, and vector registers that are free.
pub(crate) trait Field {
    fn asm(&self) -> &Asm;
    /// The number of elements.
    fn size(&self) -> BigUint;
    /// The limbs of a number in the field's own form.
    fn encode(&self, number: &BigUint) -> Vec<u64>;
    fn load(&self, value: &Value<'_>);
    fn store(&self, value: &Value<'_>);
    fn add(&self, value: &Value<'_>);
    fn subtract(&self, value: &Value<'_>);
    fn multiply(&self, value: &Value<'_>);
    fn square(&self);
    /// Takes a plain number to the field's own form.
    fn enter_form(&self);
    /// Takes the field's own form to the least plain number.
    fn leave_form(&self);
}

pub(crate) fn number(big_endian: &[u8]) -> BigUint {
    BigUint::from_bytes_be(big_endian)
}

/// The field of a curve's coordinates.
pub(crate) fn of_coordinates(asm: &Asm, curve: Curve) -> Box<dyn Field + '_> {
    match curve {
        Curve::K163 => Box::new(binary::Binary::new(asm)),
        _ => Box::new(Prime::new(asm, curve.parameters().field_size)),
    }
}

impl<'a> dyn Field + 'a {
    pub(crate) fn take(&self, value: &Value<'_>) -> &Self {
        self.load(value);
        self
    }

    pub(crate) fn plus(&self, value: &Value<'_>) -> &Self {
        self.add(value);
        self
    }

    pub(crate) fn minus(&self, value: &Value<'_>) -> &Self {
        self.subtract(value);
        self
    }

    pub(crate) fn times(&self, value: &Value<'_>) -> &Self {
        self.multiply(value);
        self
    }

    pub(crate) fn squared(&self) -> &Self {
        self.square();
        self
    }

    pub(crate) fn doubled(&self) -> &Self {
        self.plus(&Value::Accumulator)
    }

    /// Stores the accumulator, which keeps its value.
    pub(crate) fn to(&self, value: &Value<'_>) -> &Self {
        self.store(value);
        self
    }

    pub(crate) fn constant(&self, number: &BigUint) -> Value<'static> {
        let limbs = self.encode(number);
        Value::Public { address: self.asm().constant(&limbs), lanes: limbs.len() / 2 }
    }

    /// Claims the registers for `N` elements.
    pub(crate) fn group<const N: usize>(&self) -> Group<'_, N> {
        let lanes = self.encode(&BigUint::ZERO).len() / 2;
        let claim = |_| self.asm().vectors::<1>().into_iter();
        Group {
            asm: self.asm(),
            registers: (0..(N * lanes).div_ceil(2)).flat_map(claim).collect(),
            lanes,
        }
    }
}

/// `N` elements, packed lane after lane.
pub(crate) struct Group<'a, const N: usize> {
    asm: &'a Asm,
    registers: Vec<Vector<'a>>,
    /// The lanes of one element.
    lanes: usize,
}

impl<const N: usize> Group<'_, N> {
    pub(crate) fn values(&self) -> [Value<'_>; N] {
        std::array::from_fn(|index| Value::Held {
            registers: &self.registers,
            first: index * self.lanes,
            lanes: self.lanes,
        })
    }

    /// Each register, and how many of its bytes are in use.
    pub(crate) fn registers(&self) -> impl Iterator<Item = (&Vector<'_>, usize)> {
        self.registers
            .iter()
            .enumerate()
            .map(|(index, register)| (register, 16 * (N * self.lanes - 2 * index).min(2)))
    }

    /// Exchanges two groups if the general register `mask` is -1, and not if it is 0.
    pub(crate) fn swap_if(&self, mask: &str, other: &Self) {
        let [wide_mask, difference] = &self.asm.vectors();
        let (masks, difference) = (wide_mask.ymm(), difference.ymm());
        emit!(self.asm, "vmovq {wide_mask}, {mask}", "vpbroadcastq {masks}, {wide_mask}");
        for (a, b) in self.registers.iter().zip(&other.registers) {
            let (a, b) = (a.ymm(), b.ymm());
            emit!(
                self.asm,
                "vpxor {difference}, {a}, {b}",
                "vpand {difference}, {difference}, {masks}"
            );
            emit!(self.asm, "vpxor {a}, {a}, {difference}", "vpxor {b}, {b}, {difference}");
        }
    }
}

/// Where an element is. A lane is two limbs.
pub(crate) enum Value<'a> {
    Held {
        registers: &'a [Vector<'a>],
        first: usize,
        lanes: usize,
    },
    Public {
        address: Address,
        lanes: usize,
    },
    /// Only for adding.
    Accumulator,
}

impl<'a> Value<'a> {
    fn lanes(&self) -> usize {
        match self {
            Self::Held { lanes, .. } | Self::Public { lanes, .. } => *lanes,
            Self::Accumulator => unreachable!("the accumulator is in no lane"),
        }
    }

    /// The register with lane `index`, and whether that is its high one.
    fn place(&self, index: usize) -> (&'a Vector<'a>, bool) {
        let Self::Held { registers, first, .. } = self else {
            unreachable!("only held values have a place")
        };
        (&registers[(first + index) / 2], (first + index) % 2 == 1)
    }

    /// A register whose low lane is lane `index`: its own, or `scratch`.
    fn lane<'s>(&'s self, asm: &Asm, index: usize, scratch: &'s Vector<'s>) -> &'s Vector<'s> {
        if let Self::Public { address, .. } = self {
            let lane = address.plus(16 * index);
            emit!(asm, "vmovdqu {scratch}, {lane}");
            return scratch;
        }
        let (register, high) = self.place(index);
        if !high {
            return register;
        }
        scratch.get_high(register);
        scratch
    }

    /// Sets the lanes in order. `fill` is given a register to use, and returns that or another.
    fn set_lanes<'s>(
        &self,
        asm: &Asm,
        scratch: &Vector<'_>,
        fill: impl Fn(usize, &Vector<'_>) -> Option<&'s Vector<'s>>,
    ) {
        for index in 0..self.lanes() {
            let (register, high) = self.place(index);
            // Writing a low lane directly clears the high one, so that must be this element's too.
            let direct = !high && index + 1 < self.lanes();
            let offered = if direct { register } else { scratch };
            let (register, lane) = (register.ymm(), usize::from(high));
            match fill(index, offered) {
                None if direct => {}
                None => emit!(asm, "vinserti128 {register}, {register}, {scratch}, {lane}"),
                Some(other) if direct => emit!(asm, "vmovdqa {offered}, {other}"),
                Some(other) => emit!(asm, "vinserti128 {register}, {register}, {other}, {lane}"),
            }
        }
    }

    /// Offers the limbs in order, without touching the flags.
    fn each_limb(&self, asm: &Asm, mut each: impl FnMut(usize, Limb<'_>)) {
        let [scratch] = &asm.vectors();
        for index in 0..self.lanes() {
            if let Self::Public { address, .. } = self {
                for limb in [2 * index, 2 * index + 1] {
                    each(limb, Limb::General(&address.plus(8 * limb).to_string()));
                }
            } else {
                let lane = self.lane(asm, index, scratch);
                (0..2).for_each(|half| each(2 * index + half, Limb::Vector(lane, half)));
            }
        }
    }

    /// Copies `other` here, and leaves the accumulator alone.
    pub(crate) fn copy_from(&self, asm: &Asm, other: &Value<'_>) {
        let [scratch, source] = &asm.vectors();
        self.set_lanes(asm, scratch, |index, _| Some(other.lane(asm, index, source)));
    }

    /// Unseals the low end of a tile to here.
    pub(crate) fn unseal(&self, asm: &Asm, tile: &Address) {
        let blocks = asm.unseal_slowly(tile);
        self.set_lanes(asm, &blocks[3], |index, _| Some(&blocks[index]));
    }

    /// Seals this element as a tile, with zeros on top.
    pub(crate) fn seal(&self, asm: &Asm, tile: &Address) {
        asm.seal_slowly_with(tile, |index, keystream| {
            let [scratch] = &asm.vectors();
            let plaintext = if index < self.lanes() {
                self.lane(asm, index, scratch)
            } else {
                scratch.clear();
                scratch
            };
            emit!(asm, "vpxor {keystream}, {keystream}, {plaintext}");
        });
    }
}

/// Each of `values` with its tile of `operand`, which `rsi` then points to.
pub(crate) fn tiles<V>(
    asm: &Asm,
    operand: Operand,
    values: impl IntoIterator<Item = V>,
) -> impl Iterator<Item = (V, Address)> {
    asm.point("rsi", operand);
    values.into_iter().zip((0..).map(|index| at("rsi").plus(index * TILE)))
}
