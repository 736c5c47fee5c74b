//! Field arithmetic with AVX-512 IFMA, for the curves whose coordinates have 256 bits.
//!
//! A *pack* is up to eight elements side by side in five registers. Register i has digit i of them all,
//! one in each 64-bit word. So a product of two packs is that many independent products, and a formula
//! goes in rounds. Each round gathers sums of earlier elements into two packs, and multiplies those.

mod elements;
mod field;
mod limbs;
mod product;
mod sum;

pub(crate) use elements::Pack;
pub(crate) use field::Packs;
pub(crate) use sum::twice;
