//! Keccak's state and its permutation (FIPS 202), in vector registers.
//!
//! The state is 25 *words* of 64 bits, and word x + 5y lies in column x and row y. With AVX-512 each
//! word has a register, whose eight places serve eight states. Otherwise one state lies in seven
//! registers, as `lines.rs` says.

mod lines;
mod public;
mod sponge;
mod words;

pub(crate) use public::{permute_public, WORDS_LEN};
pub(crate) use sponge::{Sponge, BLOCK_INDEX, INPUT};

use tinkey_registers::keccak::ROTATIONS;

/// The column and the row of a word.
type Spot = (usize, usize);

/// Where the step π moves a word.
fn moved((x, y): Spot) -> Spot {
    (y, (2 * x + 3 * y) % 5)
}

/// Every word but the first, in the order in which π moves each to the next.
fn cycle() -> impl Iterator<Item = Spot> {
    std::iter::successors(Some((1, 0)), |&spot| Some(moved(spot))).take(24)
}

/// By how many bits the step ρ rotates a word.
fn rotation((x, y): Spot) -> usize {
    ROTATIONS[x + 5 * y] as usize
}
