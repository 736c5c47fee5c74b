//! Field arithmetic in registers, for the curves.
//!
//! A field is a machine with one accumulator, so a formula reads from left to right:
//! `f.take(a).times(b).minus(c).to(d)`. Other elements wait in the lanes of YMM registers, or are
//! public constants in memory. Those of a *wide* curve are longer than a tile, and wait sealed.

mod arithmetic;
mod binary;
pub(crate) mod cell;
pub(crate) mod divsteps;
mod fermat;
mod interpreter;
pub(crate) mod mersenne;
mod prime;
mod value;
mod wide;

use crate::asm::Asm;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Shape;

pub(crate) use arithmetic::{Field, Formula};
pub(crate) use interpreter::Interpreter;
pub(crate) use prime::Prime;
pub(crate) use value::{Group, Value};

/// The field of the coordinates of a curve that is not wide.
pub(crate) fn of_coordinates(asm: &Asm, curve: Curve) -> Box<dyn Field + '_> {
    match curve.shape() {
        Shape::Koblitz163 => Box::new(binary::Binary::new(asm)),
        Shape::Weierstrass(_) | Shape::Edwards25519 | Shape::Montgomery25519 => {
            Box::new(Prime::new(asm, curve.parameters().field_size))
        }
    }
}
