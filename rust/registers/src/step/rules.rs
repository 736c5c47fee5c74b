//! The kinds of operand that a typed step has, and the rules that each can be held to.

use super::choices::{Batch, Field, Purpose};
use super::encoding::Step;
use super::polynomials::{Formula, Packing, Ring};
use crate::features::Features;
use crate::place::{Bytes, Far, Out, Sealed};
use crate::workspace::{FAR_UNIT, NEAR};
use core::ops::{RangeFrom, RangeInclusive};
use tinkey_core::curve::Curve;
use tinkey_core::lattice::Lattice;

/// A step that has met the rules of its routine. The queue takes nothing else.
pub(crate) struct Valid {
    pub(super) step: Step,
    pub(super) cost: usize,
}

impl Valid {
    pub(crate) fn step(&self) -> Step {
        self.step
    }

    /// An estimate of its time, counted in products of two tiles. One takes 100 to 200 cycles.
    pub(crate) fn cost(&self) -> usize {
        self.cost
    }
}

/// The typed step of some routine.
pub(crate) trait Typed {
    /// The step for the best form of the routine that `features` allow, unless it breaks a rule.
    fn check(self, features: Features) -> Option<Valid>;
}

/// Something that a step can have as an operand.
pub(super) trait Kind {
    /// The room that it takes in a step.
    const BYTES: usize = 2;
    /// Whether it is tiles that the step writes.
    const IS_SEALED_RESULT: bool = false;

    /// What the assembly is given: a number, or the offset of a place.
    fn value(&self) -> usize;

    /// The offset of a place, in bytes.
    #[inline]
    fn place(&self) -> usize {
        self.value()
    }

    /// What a rule is held against: the number, or the size of the place.
    #[inline]
    fn size(&self) -> usize {
        self.value()
    }
}

/// Implements [`Kind`] for a place, near and far, from the method that gives its size. A place whose
/// offset a step cannot hold has no size.
macro_rules! place {
    ($($kind:ty, $size:ident, $is_sealed_result:literal;)*) => {$(
        impl Kind for $kind {
            const IS_SEALED_RESULT: bool = $is_sealed_result;

            #[inline]
            fn value(&self) -> usize {
                self.offset()
            }

            #[inline]
            fn size(&self) -> usize {
                if self.offset() < NEAR { self.$size() } else { 0 }
            }
        }

        impl Kind for Far<$kind> {
            const IS_SEALED_RESULT: bool = $is_sealed_result;

            #[inline]
            fn value(&self) -> usize {
                self.place() / FAR_UNIT
            }

            #[inline]
            fn place(&self) -> usize {
                self.0.offset()
            }

            #[inline]
            fn size(&self) -> usize {
                if self.place() % FAR_UNIT == 0 { self.0.$size() } else { 0 }
            }
        }
    )*};
}

place! {
    &Sealed<'_>, room, false;
    Out<'_>, room, true;
    &Bytes, len, false;
    &mut Bytes, len, false;
}

/// Implements [`Kind`] for a number, or for something that has one.
macro_rules! number {
    ($($kind:ty, $bytes:literal, $value:expr;)*) => {$(
        impl Kind for $kind {
            const BYTES: usize = $bytes;

            #[inline]
            fn value(&self) -> usize {
                $value(*self)
            }
        }
    )*};
}

number! {
    usize, 2, |count| count;
    u32, 4, |number| number as usize;
    bool, 2, usize::from;
    Curve, 2, |curve| curve as usize;
    Purpose, 2, |purpose| purpose as usize;
    Batch, 2, |batch| batch as usize;
    Field, 2, Field::number;
    Lattice, 2, |lattice| lattice as usize;
    Ring, 2, |ring| ring as usize;
    Packing, 2, Packing::bits;
    Formula, 2, Formula::number;
}

/// What the size of an operand must be: a number, or within a range. A rule that is a `bool` is a
/// condition, which must hold.
pub(super) trait Rule {
    fn admits(self, size: usize) -> bool;
}

/// The rule of an operand whose type has no invalid value.
pub(super) const ANY: bool = true;

impl Rule for usize {
    #[inline]
    fn admits(self, size: usize) -> bool {
        size == self
    }
}

impl Rule for RangeInclusive<usize> {
    #[inline]
    fn admits(self, size: usize) -> bool {
        self.contains(&size)
    }
}

impl Rule for RangeFrom<usize> {
    #[inline]
    fn admits(self, size: usize) -> bool {
        self.contains(&size)
    }
}

impl Rule for bool {
    #[inline]
    fn admits(self, _: usize) -> bool {
        self
    }
}
