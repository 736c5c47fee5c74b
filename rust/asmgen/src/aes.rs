//! AES with its key schedule in registers.

use crate::asm::{emit, Asm, Vector};
use std::fmt::Display;

/// Runs round `round` of `rounds`, counting the first XOR as round 0, on each block.
pub(crate) fn round(
    asm: &Asm,
    round: usize,
    rounds: usize,
    key: impl Display,
    blocks: &[impl Display],
) {
    let operation = match round {
        0 => "vpxor",
        _ if round == rounds => "vaesenclast",
        _ => "vaesenc",
    };
    blocks.iter().for_each(|block| emit!(asm, "{operation} {block}, {block}, {key}"));
}

/// Writes round key `index` of a key of `key_blocks` blocks to `to`. `previous` is the round key
/// before it, and `older` the one `key_blocks` before it.
pub(crate) fn next_round_key(
    asm: &Asm,
    key_blocks: usize,
    index: usize,
    [to, previous, older]: [&dyn Display; 3],
) {
    const ROUND_CONSTANTS: [u8; 10] = [0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36];
    let [word] = &asm.vectors();
    if index.is_multiple_of(key_blocks) {
        let constant = ROUND_CONSTANTS[index / key_blocks - 1];
        emit!(asm, "vaeskeygenassist {word}, {previous}, {constant}");
    } else {
        // Every other round key of AES-256 takes SubWord alone, which is one lane lower.
        emit!(asm, "vaeskeygenassist {word}, {previous}, 0", "vpslldq {word}, {word}, 4");
    }
    emit!(asm, "vpsrldq {word}, {word}, 12", "vpxor {to}, {older}, {word}");
    // Each 32-bit word takes in all those below it.
    for bytes in [4, 8] {
        emit!(asm, "vpslldq {word}, {to}, {bytes}", "vpxor {to}, {to}, {word}");
    }
}

/// Encrypts `blocks` in place under a key of `N` blocks, expanding it on the way. The key survives.
pub(crate) fn encrypt<const N: usize>(asm: &Asm, key: &[impl Display; N], blocks: &[&Vector<'_>]) {
    let rounds = 6 + 4 * N;
    let recent = &asm.vectors::<N>();
    let round_key = |index: usize| -> &dyn Display {
        if index < N {
            &key[index]
        } else {
            &recent[index % N]
        }
    };
    for index in 0..=rounds {
        if index >= N {
            next_round_key(asm, N, index, [index, index - 1, index - N].map(round_key));
        }
        round(asm, index, rounds, round_key(index), blocks);
    }
}
