//! A round with AVX-512, where each word has a register. It needs five more.

use super::{cycle, rotation, Spot};
use crate::asm::{Address, Asm, Lanes, Vector};

/// The truth tables of `a ^ b ^ c`, and of `a ^ !b & c`.
const XOR: usize = 0x96;
const CHI: usize = 0xd2;

/// Computes in as many lanes as `like` has. `constant` is the round's.
pub(super) fn round(asm: &Asm, state: &[Vector<'_>], like: Lanes<'_>, constant: Address) {
    let word = |(x, y): Spot| state[x % 5 + 5 * y].xmm().like(like);
    let spare = asm.vectors::<5>();
    let spare = spare.each_ref().map(|vector| vector.xmm().like(like));

    // θ. Each column takes one neighbour's parity as it is, and the other's rotated. In this order a
    // parity can be rotated in place, and only the first has to be rotated back.
    for (x, &parity) in spare.iter().enumerate() {
        asm.vmovdqa64(parity, word((x, 0)));
        [1, 3]
            .into_iter()
            .for_each(|y| _ = asm.vpternlogq(parity, word((x, y)), word((x, y + 1)), XOR));
    }
    for x in [1, 4, 2, 0, 3] {
        let [before, after] = [x + 4, x + 1].map(|x| spare[x % 5]);
        asm.vprolq(after, after, 1);
        if x == 3 {
            asm.vprolq(before, before, 63);
        }
        (0..5).for_each(|y| _ = asm.vpternlogq(word((x, y)), before, after, XOR));
    }

    // ρ and π, from the end of the cycle, so that each word's new register is free.
    let cycle: Vec<_> = cycle().collect();
    let (first, last) = (cycle[0], cycle[cycle.len() - 1]);
    asm.vprolq(spare[0], word(last), rotation(last));
    for pair in cycle.windows(2).rev() {
        asm.vprolq(word(pair[1]), word(pair[0]), rotation(pair[0]));
    }
    asm.vmovdqa64(word(first), spare[0]);

    // χ. The last two words of a row need the first two as they were.
    for y in 0..5 {
        asm.vmovdqa64(spare[0], word((0, y))).vmovdqa64(spare[1], word((1, y)));
        let old = |x: usize| if x >= 5 { spare[x - 5] } else { word((x, y)) };
        (0..5).for_each(|x| _ = asm.vpternlogq(old(x), old(x + 1), old(x + 2), CHI));
    }

    asm.vpbroadcastq_load(spare[0], constant).vpxorq(word((0, 0)), word((0, 0)), spare[0]);
}
