//! The parts of the routines for AVX-512 IFMA.
//!
//! IFMA multiplies eight pairs of 52-bit *digits* at once, and adds either half of each product to a
//! 64-bit sum. The 32 registers of 64 bytes hold all operands of a Montgomery product of up to 2048
//! bits, so nothing is sealed or unsealed on the way.
//!
//! Numbers in memory are the same tiles of 64-bit limbs as for every other routine. One tile fills
//! one register. A routine converts its inputs to digits, and its result back.
//!
//! Mask registers carry secrets here. A mask on a load or a store would make the pattern of addresses
//! secret, so no instruction has both a mask and an operand in memory.

mod digits;
mod product;
mod tiles;

pub(crate) use digits::Digits;
pub(crate) use product::Modulus;
pub(crate) use tiles::{scan, seal, unseal, with_all_vectors};
