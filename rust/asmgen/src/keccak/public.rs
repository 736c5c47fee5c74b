//! The permutation with AVX2, on four states that lie in memory. It is only for public states.

use super::{moved, rotation};
use crate::asm::{at, Address, Asm, Gpr, Lanes, Vector, R11, R12};
use tinkey_registers::keccak::ROUND_CONSTANTS;

/// The bytes of a word of each state.
pub(crate) const WORDS_LEN: usize = 32;
/// The bytes of the states.
const LEN: usize = 25 * WORDS_LEN;

const CONSTANT: Gpr = R11;
const PAIRS_LEFT: Gpr = R12;

/// As many bytes follow the `states`, for the result of every other round. It needs 12 registers.
pub(crate) fn permute_public(asm: &Asm, states: Address) {
    asm.lea(CONSTANT, asm.constant(&ROUND_CONSTANTS)).mov(PAIRS_LEFT, ROUND_CONSTANTS.len() / 2);
    asm.repeat(PAIRS_LEFT, || {
        round(asm, [states, states.plus(LEN)], at(CONSTANT));
        round(asm, [states.plus(LEN), states], at(CONSTANT).plus(8));
        asm.add(CONSTANT, 16);
    });
}

fn round(asm: &Asm, [from, to]: [Address; 2], constant: Address) {
    let word = |states: Address, (x, y): (usize, usize)| states.plus((x + 5 * y) * WORDS_LEN);
    let vectors = ([asm.vectors::<5>(), asm.vectors()], asm.vectors::<2>());
    let [row, changes] = vectors.0.each_ref().map(|five| five.each_ref().map(Vector::ymm));
    let [result, scratch] = vectors.1.each_ref().map(Vector::ymm);
    let rotate = |to: Lanes<'_>, from: Lanes<'_>, bits: usize| {
        asm.vpsrlq(scratch, from, 64 - bits).vpsllq(to, from, bits).vpor(to, to, scratch);
    };

    for (x, &parity) in row.iter().enumerate() {
        asm.vmovdqu(parity, word(from, (x, 0)));
        (1..5).for_each(|y| asm.xor_lanes(parity, word(from, (x, y))));
    }
    for (x, &change) in changes.iter().enumerate() {
        rotate(change, row[(x + 1) % 5], 1);
        asm.xor_lanes(change, row[(x + 4) % 5]);
    }
    for y in 0..5 {
        for old in (0..25).map(|index| (index % 5, index / 5)).filter(|&old| moved(old).1 == y) {
            let own = row[moved(old).0];
            asm.vpxor(own, changes[old.0], word(from, old));
            if rotation(old) > 0 {
                rotate(own, own, rotation(old));
            }
        }
        for x in 0..5 {
            asm.vpandn(result, row[(x + 1) % 5], row[(x + 2) % 5]).xor_lanes(result, row[x]);
            if (x, y) == (0, 0) {
                asm.vpbroadcastq_load(scratch, constant).xor_lanes(result, scratch);
            }
            asm.vmovdqu_store(word(to, (x, y)), result);
        }
    }
}
