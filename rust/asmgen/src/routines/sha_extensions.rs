//! SHA-256's compression function, with the instructions that some CPUs have for it.

use super::sha2::round_constants;
use crate::asm::{at, Asm, Gpr, Lanes, Vector, RCX, RDI, RSI};
use crate::control::value;
use crate::limb::ACCUMULATOR;
use tinkey_registers::step::{at::Compress256, SHA256_BLOCK};

/// Points to the next block of the message.
const MESSAGE: Gpr = RSI;
/// For the two registers of working variables, the limb of a digest that each half is. The first
/// register has a, b, e and f, from the top down, and the second has the others.
const LIMBS: [[usize; 2]; 2] = [[2, 0], [3, 1]];

/// The same `out` as that of [`compress256`](super::sha2::compress256).
pub(super) fn compress256(asm: &Asm) {
    let Compress256 { count, out, state, secret, blocks } = Compress256::AT;
    let swap_bytes = || ACCUMULATOR[..4].iter().for_each(|&limb| _ = asm.bswap(limb));
    asm.unseal_accumulator(asm.point(RSI, state));
    swap_bytes();
    let sums = asm.vector();
    assert_eq!(sums.xmm(), Lanes::fixed(0), "the rounds take their words from the first register");
    let schedule = asm.unseal(asm.point(RSI, secret));

    asm.without_round_keys(|| {
        let (variables, left) = (&asm.vectors::<2>(), RCX.dword());
        let each_limb = |action: fn(&Vector<'_>, usize, Gpr)| {
            for (register, limbs) in variables.iter().zip(LIMBS) {
                (0..2).for_each(|half| action(register, half, ACCUMULATOR[limbs[half]]));
            }
        };
        each_limb(|register, half, limb| register.set(half, limb));
        // These instructions have no VEX form, and Intel's CPUs stall on such while upper lanes are in use.
        asm.vzeroupper().movzx(left, value(count)).point(MESSAGE, blocks);
        asm.repeat(left, || block(asm, variables, &schedule, &sums));
        each_limb(|register, half, limb| register.get(half, limb));
        drop((sums, schedule));
    });
    swap_bytes();
    ACCUMULATOR[4..].iter().for_each(|&limb| _ = asm.clear(limb));
    asm.seal_accumulator(asm.point(RDI, out));
}

/// Takes in the next block, XORed with what `schedule` holds, and leaves that zero.
fn block(asm: &Asm, variables: &[Vector<'_>; 2], schedule: &[Vector<'_>; 4], sums: &Vector<'_>) {
    let (before, part, [abef, cdgh]) = (&asm.vectors::<2>(), &asm.vector(), variables);
    let big_endian = asm.constant(&[0x0405_0607_0001_0203, 0x0c0d_0e0f_0809_0a0b]);
    for (index, words) in schedule.iter().enumerate() {
        words.xor(at(MESSAGE).plus(16 * index));
        asm.vpshufb(words, words, big_endian);
    }
    before.iter().zip(variables).for_each(|(to, from)| _ = asm.vmovdqa(to, from));

    let constants: Vec<_> = round_constants(32).take(64).collect();
    let pairs: Vec<_> = constants.chunks(2).map(|pair| pair[0] | pair[1] << 32).collect();
    for four in 0..16 {
        let [oldest, second, third, newest] =
            [0, 1, 2, 3].map(|ahead| &schedule[(four + ahead) % 4]);
        asm.vpaddd(sums, oldest, asm.constant(&pairs).plus(16 * four)).sha256rnds2(cdgh, abef);
        asm.vpshufd(sums, sums, 0x0e).sha256rnds2(abef, cdgh);
        if four < 12 {
            asm.sha256msg1(oldest, second).vpalignr(part, newest, third, 4);
            asm.vpaddd(oldest, oldest, part).sha256msg2(oldest, newest);
        }
    }
    variables.iter().zip(before).for_each(|(now, before)| _ = asm.vpaddd(now, now, before));
    schedule.iter().for_each(Vector::clear);
    asm.add(MESSAGE, SHA256_BLOCK);
}
