//! Generates `tinkey_slice`, the only code that ever sees a secret in the register backend.
//!
//! ```text
//! void tinkey_slice(Workspace *workspace, const Custody *custody, const u64 words[4]);
//! ```
//!
//! The function rebuilds the master key, checks it, derives the operation's sealing key, runs the
//! queued steps, and clears every register. It makes no calls and leaves the stack pointer alone, so
//! an NMI handler can abandon it at any instruction by jumping to its exit.
//!
//! | registers | hold |
//! |---|---|
//! | `rbp` | the workspace's address (public), which is also on top of the stack; during the rows of a product, a limb (secret) |
//! | `rsi`, `rdi` | the addresses of the tiles being read and written (public); in products, limbs (secret) |
//! | `r8`-`r15` | the *accumulator*: one tile of a number (secret) |
//! | `rax`, `rbx`, `rcx`, `rdx`, `mm0`-`mm7`, `xmm0`-`xmm4` | limbs, carries and keystream (secret) |
//! | `xmm5`-`xmm15` | the sealing key's round keys, which some routines pack or lend (secret) |
//! | `zmm16`-`zmm31`, `k0`-`k7` | only where the CPU has AVX-512: digits, carries and round keys (secret) |
//!
//! A *limb* is 64 bits of a number. Between two steps, only `rbp` and the round keys hold anything,
//! so a routine may change every other register. It writes only to the workspace: to the control
//! block, and to the results of its step.
//!
//! The crate has these layers, and each uses only those before it:
//!
//! | files | job |
//! |---|---|
//! | `asm/` | typed registers and instructions, and the text that they become |
//! | `control`, `aes`, `master`, `limb`, `seal`, `scan`, `parity` | the control block, keys, sealed tiles, and flipped bits |
//! | `lanes`, `schedule`, `polyval` | AES under a user's key, and the field of GHASH, at every width of register |
//! | `row`, `shapes`, `piece`, `stream`, `held`, `field/`, `ifma/`, `pack/` | the parts of products, and of arithmetic in fields |
//! | `multiples`, `recode` | the tables of a curve's points, and the scalars that choose from them |
//! | `poly/`, `keccak/` | the coefficients of ML-DSA's and ML-KEM's polynomials, and SHAKE256 |
//! | `routines/` | one function for each [`Routine`](tinkey_registers::step::Routine) |
//! | `slice` | the entry, the loop over steps, and the exit |

#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod aes;
mod asm;
mod control;
mod field;
mod held;
mod ifma;
mod keccak;
mod lanes;
mod limb;
mod master;
mod multiples;
mod pack;
mod parity;
mod piece;
mod poly;
mod polyval;
mod primes;
mod recode;
mod routines;
mod row;
mod scan;
mod schedule;
mod seal;
mod shapes;
mod slice;
mod stream;

pub use asm::Target;
pub use slice::generate;
