//! AES with its key schedule in registers.

use crate::asm::{Asm, Lanes, Vector};

/// Runs round `round` of `rounds`, counting the first XOR as round 0, on each of `blocks`.
pub(crate) fn round(asm: &Asm, round: usize, rounds: usize, key: Lanes<'_>, blocks: &[Lanes<'_>]) {
    for &block in blocks {
        if round == 0 {
            asm.vpxor(block, block, key);
        } else if round < rounds {
            asm.vaesenc(block, block, key);
        } else {
            asm.vaesenclast(block, block, key);
        }
    }
}

/// Writes round key `index` of a key of `key_blocks` blocks to `to`. `previous` is the round key
/// before it, and `older` the one `key_blocks` before it.
pub(crate) fn next_round_key(
    asm: &Asm,
    key_blocks: usize,
    index: usize,
    [to, previous, older]: [Lanes<'_>; 3],
) {
    const ROUND_CONSTANTS: [i32; 10] = [0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36];
    let word = &asm.vector();
    // Every other round key of AES-256 takes SubWord alone, which is one word lower.
    let (constant, place) = match index.is_multiple_of(key_blocks) {
        true => (ROUND_CONSTANTS[index / key_blocks - 1], 3),
        false => (0, 2),
    };
    // Each 32-bit word takes in all those below it.
    let accumulate = |from: Lanes<'_>, shifted: &Vector<'_>| {
        asm.vpslldq(shifted, from, 4).vpxor(to, from, shifted);
        asm.vpslldq(shifted, to, 8).vpxor(to, to, shifted);
    };
    asm.vaeskeygenassist(word, previous, constant);
    if asm.free_vectors() > 0 {
        // With a second register, the sums need not wait for the new word. That halves the time.
        asm.vpshufd(word, word, 0x55 * place);
        accumulate(older, &asm.vector());
        asm.vpxor(to, to, word);
    } else {
        if place == 2 {
            asm.vpslldq(word, word, 4);
        }
        asm.vpsrldq(word, word, 12).vpxor(to, older, word);
        accumulate(to, word);
    }
}

/// Encrypts `blocks` in place under a key of `N` blocks, expanding it on the way. The key survives.
pub(crate) fn encrypt<'a, const N: usize>(
    asm: &Asm,
    key: [impl Into<Lanes<'a>>; N],
    blocks: &[&Vector<'_>],
) {
    let (key, recent, rounds) = (key.map(Into::into), &asm.vectors::<N>(), 6 + 4 * N);
    let blocks: Vec<_> = blocks.iter().map(|block| block.xmm()).collect();
    let round_key = |index: usize| if index < N { key[index] } else { recent[index % N].xmm() };
    for index in 0..=rounds {
        if index >= N {
            next_round_key(asm, N, index, [index, index - 1, index - N].map(round_key));
        }
        round(asm, index, rounds, round_key(index), &blocks);
    }
}

/// The encryptions under `key` of the next four values of the first 32-bit word of `counter`.
pub(crate) fn next_blocks<'a>(
    asm: &'a Asm,
    key: &[Vector<'_>; 2],
    counter: &Vector<'_>,
) -> [Vector<'a>; 4] {
    let (blocks, one) = (asm.vectors(), asm.constant(&[1, 0]));
    for block in &blocks {
        asm.vmovdqa(block, counter).vpaddd(counter, counter, one);
    }
    encrypt(asm, key.each_ref(), &blocks.each_ref());
    blocks
}
