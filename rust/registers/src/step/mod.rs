//! Steps: what Rust asks the assembly to do.
//!
//! The assembly runs in ring 0 and checks no bounds, so it relies on every operand of a step. Two
//! things make that safe. Each routine has a typed step, declared in `routines.rs` with the size of
//! every operand, and only a typed step that meets those rules becomes a [`Step`] in the queue. And
//! a [`Step`] carries a check word, which the assembly verifies before it runs the step.
//!
//! The generator, the leak checker and the tests find a routine's operands through [`at`].

mod choices;
mod declare;
mod encoding;
mod polynomials;
mod routines;
mod rules;

pub use choices::{
    has_comb, has_ladder, has_packs, is_wide, tiles_of, Batch, Field, Purpose, DIGIT_BITS,
};
pub use encoding::{Operand, Step};
pub use polynomials::{
    matrix_len, shape_of, Formula, Packing, Ring, COEFFICIENTS, FLAW, MAX_LIST, MAX_SPONGE_BLOCKS,
    MAX_STREAM_TILES, POLYNOMIAL, PUBLIC_RATE, PUBLIC_SCRATCH, PUBLIC_SEED_WORDS, RATE, STREAMS,
};
pub use routines::{
    at, windows_of, Routine, AES_BITS, COMB_SCRATCH, GCM_GROUP, LADDER_SCRATCH, MAX_AES_BLOCKS,
    MAX_LADDER_BITS, MAX_TILES, MAX_WIDE_LADDER_BITS, MAX_WINDOWS, SHA256_BLOCK, SHA512_BLOCK,
    SIEVE_PRIMES, WINDOW_BITS,
};

pub(crate) use routines::{typed, MAX_BLOCKS, MAX_BLOCKS_256, MAX_KEY_TILES};
pub(crate) use rules::{Typed, Valid};
