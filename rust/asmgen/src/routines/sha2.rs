//! The compression functions of SHA-256 and SHA-512 (FIPS 180-4).
//!
//! The working variables are the accumulator, the state that they are added to is in the MMX
//! registers, and the last sixteen words of the schedule fill eight XMM registers. A word of SHA-256
//! takes a whole limb too, so that both share their code.

use crate::asm::{at, Asm, Gpr, Vector, MM, RAX, RBX, RCX, RDI, RSI};
use crate::control::{local, value};
use crate::limb::ACCUMULATOR;
use crate::primes::primes;
use crate::seal::TILE;
use num_bigint::BigUint;
use tinkey_registers::step::at::{Compress, Compress256};

/// Points to the next block of the message.
const MESSAGE: Gpr = RSI;
/// Points to the constants of the next sixteen rounds.
const CONSTANTS: Gpr = RDI;

/// What tells the two functions apart.
struct Hash {
    word_bits: usize,
    rounds: usize,
    /// The rotations of Σ0 and Σ1.
    big_sigmas: [[usize; 3]; 2],
    /// The two rotations and the shift of σ0 and σ1.
    small_sigmas: [[usize; 3]; 2],
}

const SHA256: Hash = Hash {
    word_bits: 32,
    rounds: 64,
    big_sigmas: [[2, 13, 22], [6, 11, 25]],
    small_sigmas: [[7, 18, 3], [17, 19, 10]],
};
const SHA512: Hash = Hash {
    word_bits: 64,
    rounds: 80,
    big_sigmas: [[28, 34, 39], [14, 18, 41]],
    small_sigmas: [[1, 8, 7], [19, 61, 6]],
};

/// `out` = SHA-512's `state` after each of the `count` `blocks`, with `secret` XORed into the first.
///
/// - Bounds: none. The caller pads the message.
/// - Reads `state`, the `tiles` of `secret`, and the public `blocks`. Writes `out`.
pub(super) fn compress(asm: &Asm) {
    let Compress { count, tiles, out, state, secret, blocks } = Compress::AT;
    let swap_bytes = || ACCUMULATOR.into_iter().for_each(|word| _ = asm.bswap(word));
    asm.unseal_accumulator(asm.point(RSI, state));
    swap_bytes();
    let secret = asm.point(RSI, secret);
    let first = asm.unseal(secret);

    asm.without_round_keys(|| {
        let second = asm.vectors::<4>();
        asm.switch(
            value(tiles),
            [1, 2],
            |tiles| (tiles, "secret"),
            |tiles| match tiles {
                1 => second.iter().for_each(Vector::clear),
                _ => {
                    let blocks = asm.unseal_slowly(secret.plus(TILE));
                    second.iter().zip(&blocks).for_each(|(to, from)| _ = asm.vmovdqa(to, from));
                }
            },
        );
        let schedule: Vec<_> = first.iter().chain(&second).collect();
        let big_endian = asm.constant(&[0x0001_0203_0405_0607, 0x0809_0a0b_0c0d_0e0f]);
        asm.count(local::OUTER, count);
        asm.point(MESSAGE, blocks);
        asm.repeat(local::OUTER, || {
            for (index, &words) in schedule.iter().enumerate() {
                words.xor(at(MESSAGE).plus(16 * index));
                asm.vpshufb(words, words, big_endian);
            }
            SHA512.block(asm, &schedule);
        });
    });
    drop(first);
    swap_bytes();
    asm.seal_accumulator(asm.point(RDI, out));
}

/// As [`compress`], for SHA-256. The state is half a tile, and the other half of `out` is zeros.
pub(super) fn compress256(asm: &Asm) {
    let Compress256 { count, out, state, secret, blocks } = Compress256::AT;
    let limbs = || ACCUMULATOR.into_iter().zip(ACCUMULATOR.as_chunks::<2>().0);
    asm.unseal_accumulator(asm.point(RSI, state));
    for (limb, &[even, odd]) in limbs().rev() {
        asm.bswap(limb).mov(odd.dword(), limb.dword()).mov(even, limb).shr(even, 32);
    }
    let secret = asm.unseal(asm.point(RSI, secret));

    asm.without_round_keys(|| {
        let rest = asm.vectors::<4>();
        let schedule: Vec<_> = secret.iter().zip(&rest).flat_map(<[_; 2]>::from).collect();
        // These take two big-endian words, and put zeros above each.
        let word = |index: u64| 0x8080_8080_0001_0203 + 0x0404_0404 * index;
        let [low, high] = [0, 2].map(|first| asm.constant(&[word(first), word(first + 1)]));
        asm.count(local::OUTER, count);
        asm.point(MESSAGE, blocks);
        asm.repeat(local::OUTER, || {
            for (index, (words, later)) in secret.iter().zip(&rest).enumerate() {
                words.xor(at(MESSAGE).plus(16 * index));
                asm.vpshufb(later, words, high).vpshufb(words, words, low);
            }
            SHA256.block(asm, &schedule);
        });
    });
    drop(secret);
    for (limb, &[even, odd]) in limbs() {
        asm.mov(limb, even).shl(limb, 32).or(limb, odd).bswap(limb);
    }
    ACCUMULATOR[4..].iter().for_each(|&limb| _ = asm.clear(limb));
    asm.seal_accumulator(asm.point(RDI, out));
}

/// The first `bits` after the point of the cube roots of the primes.
pub(super) fn round_constants(bits: usize) -> impl Iterator<Item = u64> {
    let root = |prime: u64| (BigUint::from(prime) << 192u32).cbrt().to_u64_digits()[0];
    primes().map(move |prime| root(prime) >> (64 - bits))
}

impl Hash {
    fn word(&self, register: Gpr) -> Gpr {
        if self.word_bits == 32 {
            register.dword()
        } else {
            register
        }
    }

    /// Takes in the block whose words `schedule` holds, and leaves that zero.
    fn block(&self, asm: &Asm, schedule: &[&Vector<'_>]) {
        let state = || ACCUMULATOR.into_iter().zip(MM);
        state().for_each(|(word, saved)| _ = asm.movq_in(saved, word));

        let constants: Vec<_> = round_constants(self.word_bits).take(self.rounds).collect();
        let sixteens_left = RCX.dword();
        asm.add(MESSAGE, 2 * self.word_bits).lea(CONSTANTS, asm.constant(&constants));
        asm.mov(sixteens_left, self.rounds / 16);
        asm.repeat(sixteens_left, || {
            let mut variables = ACCUMULATOR.map(|variable| self.word(variable));
            for t in 0..16 {
                self.round(asm, variables, schedule[t / 2], t);
                variables.rotate_right(1);
                if t % 2 == 1 {
                    self.extend(asm, std::array::from_fn(|ahead| schedule[(t / 2 + ahead) % 8]));
                }
            }
            asm.add(CONSTANTS, 8 * 16);
        });
        for (word, saved) in state() {
            asm.movq_out(RAX, saved).add(self.word(word), self.word(RAX));
        }
        schedule.iter().for_each(|words| words.clear());
    }

    /// Round `t` of sixteen. It leaves the new e in `d`'s register, and the new a in `h`'s.
    fn round(&self, asm: &Asm, [a, b, c, d, e, f, g, h]: [Gpr; 8], words: &Vector<'_>, t: usize) {
        let [term, part] = [RAX, RBX].map(|register| self.word(register));
        let add_sigma = |x: Gpr, [first, second, third]: [usize; 3]| {
            asm.rorx(term, x, first).rorx(part, x, second).xor(term, part);
            asm.rorx(part, x, third).xor(term, part).add(h, term);
        };
        // h += K_t + W_t + Ch(e, f, g) + Σ1(e).
        let constant = at(CONSTANTS).plus(8 * t);
        words.get(t % 2, RAX);
        asm.add(h, if self.word_bits == 32 { constant.dword() } else { constant.qword() });
        asm.add(h, term).mov(term, f).xor(term, g).and(term, e).xor(term, g).add(h, term);
        add_sigma(e, self.big_sigmas[1]);
        asm.add(d, h);
        // h += Maj(a, b, c) + Σ0(a).
        asm.mov(term, a).xor(term, b).mov(part, b).xor(part, c);
        asm.and(term, part).xor(term, b).add(h, term);
        add_sigma(a, self.big_sigmas[0]);
    }

    /// Replaces the oldest two words of the schedule, in `w[0]`, by the next two.
    fn extend(&self, asm: &Asm, w: [&Vector<'_>; 8]) {
        let [pair, sigma, part] = &asm.vectors();
        let [oldest, second, _, _, fifth, sixth, _, newest] = w;
        let is_narrow = self.word_bits == 32;
        let add = |term: &Vector<'_>| match is_narrow {
            true => _ = asm.vpaddd(oldest, oldest, term),
            false => _ = asm.vpaddq(oldest, oldest, term),
        };
        let add_sigma = |x: &Vector<'_>, [first, second, shift]: [usize; 3]| {
            asm.vpsrlq(sigma, x, shift);
            for bits in [first, second] {
                asm.vpsrlq(part, x, bits).vpxor(sigma, sigma, part);
                match is_narrow {
                    true => asm.vpslld(part, x, 32 - bits),
                    false => asm.vpsllq(part, x, 64 - bits),
                };
                sigma.xor(part);
            }
            add(sigma);
        };
        // W_t = W_{t-16} + σ0(W_{t-15}) + W_{t-7} + σ1(W_{t-2}).
        asm.vpalignr(pair, second, oldest, 8);
        add_sigma(pair, self.small_sigmas[0]);
        asm.vpalignr(pair, sixth, fifth, 8);
        add(pair);
        add_sigma(newest, self.small_sigmas[1]);
    }
}
