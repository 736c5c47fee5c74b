//! SHA-512's compression function (FIPS 180-4).
//!
//! The working variables are the accumulator, the state that they are added to is in the MMX
//! registers, and the last sixteen words of the schedule fill eight XMM registers.

use crate::asm::{at, Asm, Gpr, Vector, MM, RAX, RBX, RCX, RDI, RSI};
use crate::control::local;
use crate::limb::ACCUMULATOR;
use crate::primes::primes;
use num_bigint::BigUint;
use tinkey_registers::step::{at::Compress, SHA512_BLOCK};

/// Points to the next block of the message.
const MESSAGE: Gpr = RSI;
/// Points to the constants of the next sixteen rounds.
const CONSTANTS: Gpr = RDI;

/// `out = state` after each of the `count` `blocks`, with `secret` XORed into the first 64 bytes.
///
/// - Bounds: none. The caller pads the message.
/// - Reads `state`, `secret` and the public `blocks`. Writes `out`.
pub(super) fn compress(asm: &Asm) {
    let Compress { count, out, state, secret, blocks } = Compress::AT;
    let swap_bytes = || ACCUMULATOR.into_iter().for_each(|word| _ = asm.bswap(word));
    asm.unseal_accumulator(asm.point(RSI, state));
    swap_bytes();
    let secret = asm.unseal(asm.point(RSI, secret));

    asm.without_round_keys(|| {
        let rest = asm.vectors::<4>();
        let schedule: Vec<_> = secret.iter().chain(&rest).collect();
        asm.count(local::OUTER, count);
        asm.point(MESSAGE, blocks);
        rest.iter().for_each(Vector::clear);
        asm.repeat(local::OUTER, || block(asm, &schedule));
    });
    drop(secret);
    swap_bytes();
    asm.seal_accumulator(asm.point(RDI, out));
}

/// Takes in the next block, XORed with what `schedule` holds, and leaves that zero.
fn block(asm: &Asm, schedule: &[&Vector<'_>]) {
    let big_endian = asm.constant(&[0x0001_0203_0405_0607, 0x0809_0a0b_0c0d_0e0f]);
    for (index, &words) in schedule.iter().enumerate() {
        words.xor(at(MESSAGE).plus(16 * index));
        asm.vpshufb(words, words, big_endian);
    }
    let state = || ACCUMULATOR.into_iter().zip(MM);
    state().for_each(|(word, saved)| _ = asm.movq_in(saved, word));

    let sixteens_left = RCX.dword();
    asm.add(MESSAGE, SHA512_BLOCK).lea(CONSTANTS, asm.constant(&round_constants()));
    asm.mov(sixteens_left, 80 / 16);
    asm.repeat(sixteens_left, || {
        let mut variables = ACCUMULATOR;
        for t in 0..16 {
            round(asm, variables, schedule[t / 2], t);
            variables.rotate_right(1);
            if t % 2 == 1 {
                extend(asm, std::array::from_fn(|ahead| schedule[(t / 2 + ahead) % 8]));
            }
        }
        asm.add(CONSTANTS, 8 * 16);
    });
    state().for_each(|(word, saved)| _ = asm.movq_out(RAX, saved).add(word, RAX));
    schedule.iter().for_each(|words| words.clear());
}

/// The first 64 bits after the point of the cube roots of the first 80 primes.
fn round_constants() -> Vec<u64> {
    let root = |prime: u64| (BigUint::from(prime) << 192u32).cbrt().to_u64_digits()[0];
    primes().take(80).map(root).collect()
}

/// Round `t` of sixteen. It leaves the new e in `d`'s register, and the new a in `h`'s.
fn round(asm: &Asm, [a, b, c, d, e, f, g, h]: [Gpr; 8], words: &Vector<'_>, t: usize) {
    let (term, part) = (RAX, RBX);
    let add_sigma = |x: Gpr, [first, second, third]: [usize; 3]| {
        asm.rorx(term, x, first).rorx(part, x, second).xor(term, part);
        asm.rorx(part, x, third).xor(term, part).add(h, term);
    };
    // h += K_t + W_t + Ch(e, f, g) + Σ1(e).
    words.get(t % 2, term);
    asm.add(h, at(CONSTANTS).plus(8 * t)).add(h, term);
    asm.mov(term, f).xor(term, g).and(term, e).xor(term, g).add(h, term);
    add_sigma(e, [14, 18, 41]);
    asm.add(d, h);
    // h += Maj(a, b, c) + Σ0(a).
    asm.mov(term, a).xor(term, b).mov(part, b).xor(part, c);
    asm.and(term, part).xor(term, b).add(h, term);
    add_sigma(a, [28, 34, 39]);
}

/// Replaces the oldest two words of the schedule, in `w[0]`, by the next two.
fn extend(asm: &Asm, w: [&Vector<'_>; 8]) {
    let [pair, sigma, part] = &asm.vectors();
    let [oldest, second, _, _, fifth, sixth, _, newest] = w;
    let add_sigma = |x: &Vector<'_>, rotations: [usize; 2], shift: usize| {
        asm.vpsrlq(sigma, x, shift);
        for bits in rotations {
            asm.vpsrlq(part, x, bits).vpxor(sigma, sigma, part);
            asm.vpsllq(part, x, 64 - bits).vpxor(sigma, sigma, part);
        }
        asm.vpaddq(oldest, oldest, sigma);
    };
    // W_t = W_{t-16} + σ0(W_{t-15}) + W_{t-7} + σ1(W_{t-2}).
    asm.vpalignr(pair, second, oldest, 8);
    add_sigma(pair, [1, 8], 7);
    asm.vpalignr(pair, sixth, fifth, 8).vpaddq(oldest, oldest, pair);
    add_sigma(newest, [19, 61], 6);
}
