//! The way from elements of four 64-bit limbs to packs, and back into sealed tiles.

use super::elements::{Pack, Size, DIGITS, WORDS};
use super::field::Packs;
use crate::asm::{Address, Lanes, Vector};
use crate::ifma;
use crate::seal::TILE;

const LIMBS: usize = 4;

impl<'a> Packs<'a> {
    /// The numbers of four limbs in `registers`, which have `each` of them. On P-256 they must be below
    /// the prime.
    pub(crate) fn pack(&self, registers: &[Lanes<'_>], each: usize) -> Pack<'a> {
        let (asm, count) = (self.asm, each * registers.len());
        let limbs: [_; LIMBS] = std::array::from_fn(|limb| {
            let place = |number: usize| (registers[number / each], number % each * LIMBS + limb);
            self.collect(&(0..count).map(place).collect::<Vec<_>>())
        });
        let pack = Pack::new(asm, count, Size::Tight);
        let limbs = limbs.each_ref().map(|limb| pack.fit(limb));
        for (index, digit) in pack.digits().into_iter().enumerate() {
            self.cut(digit, (index * self.digit_bits(), self.digit_bits()), (&limbs, 64));
            if index < DIGITS - 1 {
                asm.vpandq(digit, digit, self.digit_mask());
            }
        }
        pack
    }

    /// Unseals the first `count` tiles of a number, an element from each.
    pub(crate) fn unseal(&self, number: Address, count: usize) -> Pack<'a> {
        let tiles = ifma::unseal(self.asm, number, count);
        self.pack(&tiles.iter().map(Vector::zmm).collect::<Vec<_>>(), 1)
    }

    /// Seals each element as a tile of `number`, reduced below the prime.
    pub(crate) fn seal(&self, pack: Pack<'a>, number: Address) {
        let (asm, pack) = (self.asm, self.tighten(pack));
        self.carry_through(&pack);
        (0..2).for_each(|_| self.subtract_prime_unless_below(&pack));
        let limbs = asm.vectors::<LIMBS>();
        for (index, limb) in limbs.iter().enumerate() {
            self.cut(pack.fit(limb), (64 * index, 64), (&pack.digits(), self.digit_bits()));
        }
        for element in 0..pack.len {
            let tile = self.collect(&limbs.each_ref().map(|limb| (limb.zmm(), element)));
            ifma::seal(asm, number.plus(element * TILE), &[tile]);
        }
    }

    fn subtract_prime_unless_below(&self, pack: &Pack<'_>) {
        let (asm, difference) = (self.asm, Pack::new(self.asm, pack.len, Size::Sum(2)));
        let pairs = || pack.digits().into_iter().zip(difference.digits());
        for ((digit, less), prime) in pairs().zip(self.digits_of(&self.prime)) {
            asm.vpsubq(less, digit, self.in_all(prime));
        }
        self.carry_through(&difference);
        asm.vptestnmq(WORDS, difference.digits()[DIGITS - 1], self.in_all(1 << 63));
        pairs().for_each(|(digit, less)| _ = asm.vmovdqa64(digit.only(WORDS), less));
    }

    /// A register with these words of other registers, and then zeros.
    fn collect(&self, words: &[(Lanes<'_>, usize)]) -> Vector<'a> {
        let (asm, [all, indices]) = (self.asm, self.asm.vectors());
        let index = |word: usize| words.get(word).map_or(0, |&(_, index)| index as u64);
        asm.vmovdqu64(indices.zmm(), asm.constant(&std::array::from_fn::<_, 8, _>(index)));
        let mut next = 0;
        for run in words.chunk_by(|a, b| a.0 == b.0) {
            let to = all.zmm().only(WORDS);
            asm.set_mask(WORDS, ((1 << run.len()) - 1) << next);
            asm.vpermq(if next == 0 { to.else_zero() } else { to }, indices.zmm(), run[0].0);
            next += run.len();
        }
        all
    }

    /// `to` = `len` bits from `start` on, and perhaps some stray ones above them, of the numbers that
    /// `parts` of `bits` each make up.
    fn cut(
        &self,
        to: Lanes<'_>,
        (start, len): (usize, usize),
        (parts, bits): (&[Lanes<'_>], usize),
    ) {
        let (asm, scratch) = (self.asm, &self.asm.vector());
        let starts = parts.iter().zip((0..).step_by(bits));
        let overlapping = starts.filter(|&(_, from)| from < start + len && start < from + bits);
        for (count, (&part, from)) in overlapping.enumerate() {
            let moved = if count == 0 { to } else { scratch.xmm().like(to) };
            match from.checked_sub(start) {
                Some(distance) => asm.vpsllq(moved, part, distance),
                None => asm.vpsrlq(moved, part, start - from),
            };
            if count > 0 {
                asm.vporq(to, to, moved);
            }
        }
    }
}
