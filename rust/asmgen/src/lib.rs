//! Generates `tinkey_slice`, the only code that ever sees a secret in the register backend.
//!
//! ```text
//! void tinkey_slice(Workspace *workspace, const Custody *custody, const u64 words[4]);
//! ```
//!
//! It rebuilds the master key, checks it, derives the operation's sealing key, runs the queued
//! steps, and clears every register. [`tinkey_registers::layout::Routine`] gives each step's
//! equation. It makes no calls and leaves the stack pointer alone, so an NMI handler can abandon it
//! at any instruction by jumping to its exit.
//!
//! | registers | hold |
//! |---|---|
//! | `rbp` | the workspace's address (public), also on top of the stack; during rows of a product, a limb (secret) |
//! | `rsi`, `rdi` | the addresses of the tiles being read and written (public); in products, limbs (secret) |
//! | `r8`-`r15` | the window: one tile of a number (secret) |
//! | `rax`, `rbx`, `rcx`, `rdx`, `mm0`-`mm7`, `xmm0`-`xmm4` | limbs, carries and keystream (secret) |
//! | `xmm5`-`xmm15` | the sealing key's round keys, which some routines pack or lend (secret) |
//!
//! It writes only to the workspace: the frame, the scratch tiles, and each step's results.

mod aes;
mod asm;
mod comb;
mod divide;
mod draw;
mod field;
mod frame;
mod gcm_siv;
mod ladder;
mod linear;
mod master;
mod montgomery;
mod multiples;
mod piece;
mod resident;
mod row;
mod seal;
mod select;
mod sha512;
mod sieve;
mod slice;
mod stream;

/// Where the code will run. The two forms differ only in the instruction that reads a word of the
/// master key, and in how the function is declared and left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A `.S` file for Kbuild. The words are DR0-DR3.
    Kernel,
    /// Input for `global_asm!`. The words are in memory.
    Process,
}

/// The assembly source of `tinkey_slice` and `tinkey_slice_offsets`.
pub fn generate(target: Target) -> String {
    let asm = asm::Asm::new(target);
    slice::function(&asm);
    asm.finish()
}
