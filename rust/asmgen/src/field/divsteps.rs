//! Inversion modulo a prime p, by the *divsteps* of "Fast constant-time gcd computation and modular
//! inversion". One divstep maps
//!
//! ```text
//! (δ, f, g)  to  (1 - δ, g, (g - f) / 2)           if δ > 0 and g is odd,
//!                (1 + δ, f, (g + (g mod 2) f) / 2)  otherwise.
//! ```
//!
//! From (1/2, p, x), a fixed number of them reaches g = 0 and f = ±1. Two more numbers, d and e, take
//! the same steps modulo p. They begin as 0 and c, so that d x = c f always holds, and ±d ends as c / x.
//!
//! Thirty divsteps depend only on the lowest 30 bits of f and g. So they run on those, in general
//! registers, and yield a matrix. Vector instructions then apply that to all four numbers at once.

use crate::asm::{at_sum, Address, Asm, Gpr, Lanes, Vector};
use crate::asm::{R10, R11, R12, R13, R14, R8, R9, RAX, RBX, RCX, RDI, RDX, RSI};
use crate::control::local;
use num_bigint::BigUint;

/// The divsteps in a batch, and the bits in a *chunk* of a number.
const BITS: usize = 30;
const MASK: u64 = (1 << BITS) - 1;

/// The lowest chunks of f and g.
const F: Gpr = R8;
const G: Gpr = R9;
/// The matrix of a batch, such that 2^30 (f, g) becomes (u f + v g, q f + r g). Its rows are kept as
/// u + 2^32 v and q + 2^32 r. In each, the absolute values add up to 2^30 at most.
const ROW_F: Gpr = R10;
const ROW_G: Gpr = R11;
/// -δ - 1/2, an integer that is negative just if δ is positive.
const ZETA: Gpr = R12;

/// How many divsteps are enough for any x below a prime of so many bits. This is the bound that
/// Bernstein and Harrison have proved for a start at δ = 1/2.
fn divsteps_needed(bits: usize) -> usize {
    (9437 * bits + 1).div_ceil(4096)
}

/// `limbs = c / limbs mod prime`, or zero if they are zero. Both must be below the prime, and so is the
/// result. Uses every general register but the workspace's, and the outer loop's count.
pub(crate) fn invert(asm: &Asm, limbs: &[Gpr], c: &BigUint, prime: &BigUint) {
    let numbers = Numbers::new(asm, limbs, c, prime);
    asm.mov(F.dword(), chunk(prime, 0) as usize);
    asm.vpextrq(G, &numbers.registers[0], 1).mov(ZETA, -1);
    asm.mov(local::OUTER, divsteps_needed(prime.bits() as usize).div_ceil(BITS));
    asm.repeat(local::OUTER, || {
        asm.and(F.dword(), MASK as usize).and(G.dword(), MASK as usize);
        asm.mov(ROW_F.dword(), 1).rorx(ROW_G, ROW_F, 32);
        let pairs_left = R14.dword();
        asm.mov(pairs_left, BITS / 2).repeat(pairs_left, || (0..2).for_each(|_| divstep(asm)));

        let [v, r] = [(RSI, ROW_F), (RDI, ROW_G)].map(|(high, row)| {
            // A negative low half has borrowed from the high one.
            asm.mov(high, row).sub(high, i32::MIN).shr(high, 32);
            high
        });
        numbers.next_chunks([[ROW_F, v], [ROW_G, r]]);
        numbers.apply([[ROW_F, v], [ROW_G, r]]);
    });

    // The first round takes d to ±d, between -p and p, and f to its absolute value. The second makes
    // d positive.
    asm.mov(local::OUTER, 2).repeat(local::OUTER, || {
        let (u, sign, zero) = (ROW_F, RAX, RSI);
        numbers.is_negative().get(0, sign);
        asm.mov(u.dword(), 1 << BITS).xor(u, sign).sub(u, sign).clear(zero);
        numbers.apply([[u, zero], [zero, zero]]);
    });
    numbers.copy_d_to(limbs);
}

fn divstep(asm: &Asm) {
    let ([sum, difference, row_sum, row_difference], flipped, is_positive) =
        ([RAX, RBX, RCX, RDX], RSI, R13);
    asm.lea(sum, at_sum(G, F)).mov(difference, G).sub(difference, F);
    asm.lea(row_sum, at_sum(ROW_G, ROW_F)).mov(row_difference, ROW_G).sub(row_difference, ROW_F);
    asm.mov(flipped, ZETA).not(flipped).mov(is_positive, ZETA).shr(is_positive, 63);
    asm.test(G.dword(), 1).cmovz(sum, G).cmovz(row_sum, ROW_G);
    asm.test(G, is_positive).cmovnz(sum, difference).cmovnz(ZETA, flipped).cmovnz(F, G);
    asm.cmovnz(row_sum, row_difference).cmovnz(ROW_F, ROW_G);
    // The sum is even, and only the low bits of its half count. The other row doubles instead.
    asm.rorx(G, sum, 1).sub(ZETA, 1).mov(ROW_G, row_sum).add(ROW_F, ROW_F);
}

fn chunk(number: &BigUint, index: usize) -> u64 {
    (number >> (BITS * index)).iter_u64_digits().next().unwrap_or(0) & MASK
}

/// f, g, d and e, in the four words of YMM registers. Each word has two chunks, one in either half.
/// The top chunk has a sign, and the others are not negative. d and e stay between -2p and p.
struct Numbers<'a> {
    asm: &'a Asm,
    prime: &'a BigUint,
    chunks: usize,
    registers: Vec<Vector<'a>>,
}

impl<'a> Numbers<'a> {
    /// f = `prime`, g = `limbs`, d = 0 and e = `c`.
    fn new(asm: &'a Asm, limbs: &[Gpr], c: &BigUint, prime: &'a BigUint) -> Self {
        let chunks = prime.bits() as usize / BITS + 1;
        let (registers, high) = (asm.vector_list(chunks.div_ceil(2)), &asm.vector());
        for (index, pair) in registers.iter().enumerate() {
            let (limb, shift) = (2 * BITS * index / 64, 2 * BITS * index % 64);
            asm.mov(RAX, limbs[limb]);
            match limbs.get(limb + 1) {
                Some(&above) => asm.shrd(RAX, above, shift),
                None => asm.shr(RAX, shift),
            };
            pair.clear();
            pair.set(1, RAX);
            asm.vpsllq(high, pair, 32 - BITS).vpblendd(pair, pair, high, 0xaa);
            let both = |number| chunk(number, 2 * index) | chunk(number, 2 * index + 1) << 32;
            asm.vpand(pair, pair, asm.constant(&[MASK << 32 | MASK; 4]));
            asm.vpor(pair.ymm(), pair.ymm(), asm.constant(&[both(prime), 0, 0, both(c)]));
        }
        Self { asm, prime, chunks, registers }
    }

    /// Puts chunk `index` of each number into both halves of its word, or if `is_crossed`, of its
    /// partner's word. The partners are f and g, and d and e.
    fn pick(&self, to: Lanes<'_>, index: usize, is_crossed: bool) {
        let halves = [0xa0, 0xf5][index % 2] ^ if is_crossed { 0xaa } else { 0 };
        self.asm.vpshufd(to, self.registers[index / 2].ymm(), halves);
    }

    /// All ones in the word of each number that is negative.
    fn is_negative(&self) -> Vector<'a> {
        let (signs, top) = (self.asm.vector(), self.asm.vector());
        self.pick(top.ymm(), self.chunks - 1, false);
        signs.clear();
        self.asm.vpcmpgtq(signs.ymm(), signs.ymm(), top.ymm());
        signs
    }

    /// Works out the lowest chunks of the next f and g, so that the next batch need not wait for
    /// [`Numbers::apply`]. The divsteps have left the share of the old lowest chunks in [`F`] and [`G`].
    fn next_chunks(&self, matrix: [[Gpr; 2]; 2]) {
        let (asm, second_chunks, term) = (self.asm, [RAX, RBX], RCX.dword());
        for (word, second) in second_chunks.into_iter().enumerate() {
            self.registers[0].get(word, second);
            asm.shr(second, 32);
        }
        for (lowest, row) in [F, G].into_iter().zip(matrix) {
            for (entry, second) in row.into_iter().zip(second_chunks) {
                asm.mov(term, entry.dword()).imul(term, second.dword()).add(lowest.dword(), term);
            }
        }
    }

    /// Multiplies both pairs by the matrix, and divides by 2^30. A multiple of p makes that division
    /// exact for d and e. Only the low 32 bits of each entry count.
    fn apply(&self, [[u, v], [q, r]]: [[Gpr; 2]; 2]) {
        let asm = self.asm;
        let [own, crossed] = &[[u, r], [v, q]].map(|entries| {
            let column = asm.vector();
            (0..2).for_each(|word| column.set(word, entries[word]));
            column.set_high(&column);
            column
        });
        // Adding p to a negative d or e first keeps the results in their range.
        let multiple = &self.is_negative();
        let [sum, term, other] = &asm.vectors();
        let [own, crossed, multiple, sum, term, other] =
            [own, crossed, multiple, sum, term, other].map(Vector::ymm);
        asm.vpshufd(other, multiple, 0x4e).vpand(other, other, crossed);
        asm.vpand(multiple, multiple, own).vpaddq(multiple, multiple, other);

        // AVX2 cannot shift a signed word. So each sum has 2^63 added, and each carry thus 2^33.
        const BIAS: u64 = 1 << 63;
        for index in 0..self.chunks {
            self.pick(term, index, false);
            self.pick(other, index, true);
            asm.vpmuldq(term, term, own).vpmuldq(other, other, crossed).vpaddq(term, term, other);
            if index == 0 {
                let inverse = self.prime.modinv(&(MASK + 1).into()).expect("the prime is odd");
                asm.vpmuldq(other, term, self.in_all(chunk(&inverse, 0)));
                asm.vpaddq(other, other, multiple).vpand(other, other, self.in_all(MASK));
                asm.vpsubq(multiple, multiple, other);
            }
            if let factor @ 1.. = chunk(self.prime, index) {
                asm.vpmuldq(other, multiple, asm.constant(&[0, 0, factor, factor]));
                asm.vpaddq(term, term, other);
            }
            if index == 0 {
                asm.vpaddq(sum, term, self.in_all(BIAS));
            } else {
                asm.vpaddq(term, term, self.in_all(BIAS - (BIAS >> BITS))).vpaddq(sum, sum, term);
                asm.vpand(term, sum, self.in_all(MASK));
                self.put(index - 1, term);
            }
            asm.vpsrlq(sum, sum, BITS);
        }
        self.put(self.chunks - 1, sum);
    }

    /// Sets chunk `index` of each number to the low half of its word in `from`, which this may change.
    fn put(&self, index: usize, from: Lanes<'_>) {
        let pair = self.registers[index / 2].ymm();
        if index % 2 == 1 {
            self.asm.vpsllq(from, from, 32);
        }
        self.asm.vpblendd(pair, pair, from, 0x55 << (index % 2));
    }

    fn in_all(&self, word: u64) -> Address {
        self.asm.constant(&[word; 4])
    }

    /// d must not be negative.
    fn copy_d_to(&self, limbs: &[Gpr]) {
        let (asm, lane) = (self.asm, &self.asm.vector());
        limbs.iter().for_each(|&limb| _ = asm.clear(limb));
        for (index, pair) in self.registers.iter().enumerate() {
            let (limb, shift) = (2 * BITS * index / 64, 2 * BITS * index % 64);
            lane.get_high(pair);
            lane.get(0, RAX);
            asm.mov(RBX.dword(), RAX.dword()).shr(RAX, 32).shl(RAX, BITS).or(RAX, RBX);
            if let Some(&above) = limbs.get(limb + 1).filter(|_| shift > 0) {
                asm.mov(RBX, RAX).shr(RBX, 64 - shift).or(above, RBX);
            }
            asm.shl(RAX, shift).or(limbs[limb], RAX);
        }
    }
}
