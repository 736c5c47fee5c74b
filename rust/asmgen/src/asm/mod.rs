//! A small assembler. Registers and addresses are typed values, and instructions are methods of
//! [`Asm`], so an operand of the wrong kind does not compile.

mod address;
mod flow;
mod instructions;
mod operand;
mod register;
mod source;
mod vector;

pub(crate) use address::{at, at_sum, Address};
pub(crate) use instructions::Carrying;
pub(crate) use operand::{Packed, Place, Source};
pub(crate) use register::{Gpr, Lanes, Mask, Mmx, K, MM, R10, R11, R12, R13, R14, R15, R8, R9};
pub(crate) use register::{DEBUG, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
pub(crate) use source::{Asm, Label};
pub(crate) use vector::Vector;

pub use source::Target;
