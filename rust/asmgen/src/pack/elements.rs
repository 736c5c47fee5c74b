//! The registers of a pack, and what is known of the numbers in them.

use crate::asm::{Asm, Gpr, Lanes, Mask, Place, Vector, K};

/// The digits of an element.
pub(super) const DIGITS: usize = 5;

/// The mask that any operation on packs may change.
pub(super) const WORDS: Mask = K[1];

/// A bound on the elements of a pack. Each variant includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Size {
    /// Every digit is from 0 up to 2^52, so that IFMA can take it. The number is below 2.1 p.
    Tight,
    /// The digits are not negative, but their carries have not been passed on. On P-256 the number is
    /// still below 2.1 p.
    Product,
    /// A sum of up to so many of those, with either sign.
    Sum(u32),
}

impl Size {
    pub(super) fn weight(self) -> u32 {
        match self {
            Self::Tight | Self::Product => 1,
            Self::Sum(weight) => weight,
        }
    }
}

/// Some elements of a field. The words past them mean nothing.
pub(crate) struct Pack<'a> {
    asm: &'a Asm,
    pub(super) registers: [Vector<'a>; DIGITS],
    pub(super) len: usize,
    pub(super) size: Size,
}

impl<'a> Pack<'a> {
    /// Claims the registers, whatever they hold.
    pub(super) fn new(asm: &'a Asm, len: usize, size: Size) -> Self {
        Self::of(asm, asm.vectors(), len, size)
    }

    pub(super) fn of(
        asm: &'a Asm,
        registers: [Vector<'a>; DIGITS],
        len: usize,
        size: Size,
    ) -> Self {
        assert!(len <= 8, "a register has eight words");
        Self { asm, registers, len, size }
    }

    /// As much of `register` as this pack needs. Some CPUs take twice as long over a whole one.
    pub(super) fn fit<'v>(&self, register: &'v Vector<'_>) -> Lanes<'v> {
        if self.len <= 4 {
            register.ymm()
        } else {
            register.zmm()
        }
    }

    pub(super) fn digits(&self) -> [Lanes<'_>; DIGITS] {
        self.registers.each_ref().map(|register| self.fit(register))
    }

    /// Takes the elements of `other` if the secret `mask` is all ones, and not if it is zero.
    pub(crate) fn replace_if(&mut self, mask: Gpr, other: Pack<'_>) {
        assert_eq!(self.len, other.len);
        self.asm.kmovw_in(WORDS, mask.dword());
        for (to, from) in self.digits().into_iter().zip(other.digits()) {
            self.asm.vmovdqa64(to.only(WORDS), from);
        }
        self.size = self.size.max(other.size);
    }

    /// Negates each element that has its bit set in the secret `words`.
    pub(crate) fn negate_where(&mut self, words: Gpr) {
        let (asm, zero) = (self.asm, &self.asm.vector());
        zero.clear_all();
        asm.kmovw_in(WORDS, words.dword());
        for digit in self.digits() {
            asm.vpsubq_masked(digit.only(WORDS), self.fit(zero), digit);
        }
        self.size = Size::Sum(self.size.weight());
    }

    /// Declares the elements to be any sums of this `weight`, which later rounds of a loop may need.
    pub(crate) fn loosened(self, weight: u32) -> Self {
        assert!(self.size <= Size::Sum(weight));
        Self { size: Size::Sum(weight), ..self }
    }

    /// Declares the elements to be any products, which later rounds of a loop may need.
    pub(crate) fn like_a_product(self) -> Self {
        assert!(self.size <= Size::Product);
        Self { size: Size::Product, ..self }
    }

    /// Runs `round` as many times as `counter` says, each time on what it returned before. It may free
    /// the registers of its input on the way.
    pub(crate) fn repeat<const N: usize>(
        counter: Place,
        state: [Self; N],
        round: impl FnOnce([Self; N]) -> [Self; N],
    ) -> [Self; N] {
        let (asm, sizes) = (state[0].asm, state.each_ref().map(|pack| (pack.len, pack.size)));
        let homes_of = |pack: &Self| pack.registers.each_ref().map(|r| r.home().like(pack.fit(r)));
        let homes: Vec<_> = state.iter().flat_map(homes_of).collect();
        asm.repeat(counter, || {
            let mut state = round(state);
            for (pack, (len, size)) in state.iter().zip(sizes) {
                assert!(pack.len == len && pack.size <= size, "{:?} exceeds {size:?}", pack.size);
            }
            let mut all: Vec<_> = state.iter_mut().flat_map(|pack| &mut pack.registers).collect();
            asm.move_home(&mut all, &homes);
            state
        })
    }
}
