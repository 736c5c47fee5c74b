//! Sums of elements with small factors, and the code that gathers them into a new pack.

use super::elements::{Pack, Size, DIGITS, WORDS};
use crate::asm::{Asm, Lanes, Vector, K};
use std::ops::{Add, Mul, Neg, Sub};

/// An element of a pack, times a factor that has one or two bits set.
#[derive(Clone, Copy)]
struct Term<'a> {
    pack: &'a Pack<'a>,
    word: usize,
    factor: i32,
}

/// An element, a constant, or a sum of a few of those. It takes no code until it is gathered.
#[derive(Clone, Copy)]
pub(crate) struct Sum<'a> {
    terms: [Option<Term<'a>>; 4],
    /// Tight digits.
    constant: [u64; DIGITS],
}

impl Pack<'_> {
    pub(crate) fn elements<const N: usize>(&self) -> [Sum<'_>; N] {
        assert_eq!(N, self.len);
        std::array::from_fn(|word| Sum {
            terms: [Some(Term { pack: self, word, factor: 1 }), None, None, None],
            constant: [0; DIGITS],
        })
    }
}

impl<'a> Sum<'a> {
    pub(super) fn constant(digits: [u64; DIGITS]) -> Self {
        Self { terms: [None; 4], constant: digits }
    }

    fn has_constant(&self) -> bool {
        self.constant != [0; DIGITS]
    }

    fn terms(&self) -> impl Iterator<Item = Term<'a>> {
        self.terms.into_iter().flatten()
    }

    fn size(&self) -> Size {
        let weight = |term: Term<'_>| term.factor.unsigned_abs() * term.pack.size.weight();
        match (&self.terms().collect::<Vec<_>>()[..], self.has_constant()) {
            ([], _) => Size::Tight,
            ([Term { pack, factor: 1, .. }], false) => pack.size,
            (_, constant) => Size::Sum(self.terms().map(weight).sum::<u32>() + u32::from(constant)),
        }
    }
}

/// The same `sums` for each half of some packs that have eight elements, if they are given for the first.
pub(crate) fn twice<const N: usize>(sums: [Sum<'_>; N]) -> [Sum<'_>; 8] {
    assert!(N <= 4, "a half has four words");
    std::array::from_fn(|word| {
        let mut sum = sums.get(word % 4).copied().unwrap_or(Sum::constant([0; DIGITS]));
        for term in sum.terms.iter_mut().flatten().filter(|term| term.pack.len == 8) {
            term.word += word / 4 * 4;
        }
        sum
    })
}

impl Add for Sum<'_> {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        assert!(!other.has_constant(), "a constant comes first");
        for term in other.terms() {
            *self.terms.iter_mut().find(|place| place.is_none()).expect("a few terms") = Some(term);
        }
        self
    }
}

impl Mul<i32> for Sum<'_> {
    type Output = Self;

    fn mul(mut self, factor: i32) -> Self {
        assert!(!self.has_constant(), "a constant takes no factor");
        self.terms.iter_mut().flatten().for_each(|term| term.factor *= factor);
        self
    }
}

impl Neg for Sum<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl Sub for Sum<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

/// Terms of one pack, at most one for each word of the result. One permutation fetches them all.
struct Layer<'a> {
    source: &'a Pack<'a>,
    terms: [Option<Term<'a>>; 8],
}

impl<'a> Layer<'a> {
    /// Puts each term into the first layer that has room for it.
    fn all(sums: &[Sum<'a>]) -> Vec<Self> {
        let mut layers = Vec::<Self>::new();
        for rank in 0..4 {
            for (word, sum) in sums.iter().enumerate() {
                let Some(term) = sum.terms[rank] else { continue };
                let has_room = |layer: &Self| {
                    std::ptr::eq(layer.source, term.pack) && layer.terms[word].is_none()
                };
                let index = layers.iter().position(has_room).unwrap_or_else(|| {
                    layers.push(Self { source: term.pack, terms: [None; 8] });
                    layers.len() - 1
                });
                layers[index].terms[word] = Some(term);
            }
        }
        layers
    }

    /// A bit for each word whose factor passes `test`.
    fn words(&self, test: impl Fn(i32) -> bool) -> usize {
        let passes = |&word: &usize| self.terms[word].is_some_and(|term| test(term.factor));
        (0..8).filter(passes).map(|word| 1 << word).sum()
    }

    fn is_in_place(&self) -> bool {
        (0..8).all(|word| self.terms[word].is_none_or(|term| term.word == word))
    }

    /// The positions of the lowest bit of each factor, and of the one after it. A shift by 64 gives zero.
    fn shifts(&self) -> [[u64; 8]; 2] {
        let factors =
            self.terms.map(|term| term.map_or(1, |term| term.factor.unsigned_abs()).into());
        assert!(factors.iter().all(|factor: &u64| factor.count_ones() <= 2));
        [factors, factors.map(|factor| factor & (factor - 1))]
            .map(|bits| bits.map(|bits| bits.trailing_zeros().into()))
    }

    /// A register that tells `vpermq` where the terms are.
    fn indices<'v>(&self, asm: &'v Asm) -> Vector<'v> {
        let (indices, words) = (asm.vector(), self.terms.map(|t| t.map_or(0, |t| t.word as u64)));
        asm.vmovdqu64(self.source.fit(&indices).like(self.width()), asm.constant(&words));
        indices
    }

    /// Lanes as wide as the permutation must be.
    fn width(&self) -> Lanes<'static> {
        let reach = |word: usize| self.terms[word].map_or(0, |term| term.word.max(word));
        match (0..8).map(reach).max() {
            Some(4..) => Lanes::fixed(0).zmm(),
            _ => Lanes::fixed(0).ymm(),
        }
    }

    /// Writes the terms, whose factors are 1, to their words. If it `clears`, the others become zero.
    fn copy(&self, asm: &Asm, to: &Pack<'_>, clears: bool) {
        let indices = (!self.is_in_place()).then(|| self.indices(asm));
        asm.set_mask(WORDS, self.words(|_| true));
        for (to, from) in to.digits().into_iter().zip(self.source.digits()) {
            let [to, from] = [to, from].map(|lanes| lanes.like(self.width().widest(to)));
            let to = if clears { to.only(WORDS).else_zero() } else { to.only(WORDS) };
            match &indices {
                Some(indices) => asm.vpermq(to, indices.xmm().like(from), from),
                None => asm.vmovdqa64(to, from),
            };
        }
    }

    /// Adds the terms to their words.
    fn add(&self, asm: &Asm, to: &Pack<'_>) {
        let (plus, minus) = (WORDS, K[2]);
        let [has_plus, has_minus] = [(plus, 1), (minus, -1)].map(|(mask, sign)| {
            let words = self.words(|factor| factor.signum() == sign);
            (words != 0).then(|| asm.set_mask(mask, words)).is_some()
        });
        let indices = (!self.is_in_place()).then(|| self.indices(asm));
        let ([first, second], [moved, shifted]) = (self.shifts(), &asm.vectors());
        for (sum, mut term) in to.digits().into_iter().zip(self.source.digits()) {
            if let Some(indices) = &indices {
                let [to, by, from] =
                    [moved.xmm(), indices.xmm(), term].map(|l| l.like(self.width()));
                asm.vpermq(to, by, from);
                term = to;
            }
            let (mut term, own, shifted) = (term.like(sum), to.fit(moved), to.fit(shifted));
            if second != [64; 8] {
                asm.vpsllvq(shifted, term, asm.constant(&second));
            }
            if first != [0; 8] {
                asm.vpsllvq(own, term, asm.constant(&first));
                term = own;
            }
            if second != [64; 8] {
                asm.vpaddq(own, term, shifted);
                term = own;
            }
            has_plus.then(|| asm.vpaddq_masked(sum.only(plus), sum, term));
            has_minus.then(|| asm.vpsubq_masked(sum.only(minus), sum, term));
        }
    }
}

/// A pack of `sums`, digit by digit and without any carry.
pub(super) fn gather<'a>(asm: &'a Asm, sums: &[Sum<'_>]) -> Pack<'a> {
    let size = sums.iter().map(Sum::size).max().expect("a pack has an element");
    let (pack, mut written) = (Pack::new(asm, sums.len(), size), 0);
    let constants = |digit: usize| {
        let word = |word: usize| sums.get(word).map_or(0, |sum| sum.constant[digit]);
        asm.constant(&std::array::from_fn::<_, 8, _>(word))
    };
    let (layers, mut is_blank) = (Layer::all(sums), true);
    let is_copy = |layer: &Layer<'_>, written: usize| {
        layer.words(|factor| factor != 1) == 0 && layer.words(|_| true) & written == 0
    };
    if sums.iter().any(Sum::has_constant) || !layers.first().is_some_and(|first| is_copy(first, 0))
    {
        (0..DIGITS).for_each(|digit| _ = asm.vmovdqu64(pack.digits()[digit], constants(digit)));
        written = (0..sums.len()).filter(|&word| sums[word].has_constant()).map(|w| 1 << w).sum();
        is_blank = false;
    }
    for layer in layers {
        match is_copy(&layer, written) {
            true => layer.copy(asm, &pack, is_blank),
            false => layer.add(asm, &pack),
        }
        (written, is_blank) = (written | layer.words(|_| true), false);
    }
    pack
}
