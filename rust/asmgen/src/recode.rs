//! A curve's scalar, as the ladder and the comb take it.

use crate::asm::{Asm, Gpr, Mmx, MM, RAX, RCX, RDI};
use crate::control::{local, value};
use crate::field::{Field, Prime};
use crate::limb::ACCUMULATOR;
use crate::multiples::ENTRIES;
use crate::scan;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_registers::step::{windows_of, Operand, WINDOW_BITS};

/// Some bits of a scalar from the top down, each XORed with the one before: whether the ladder's two
/// points must change places. After the last bit there is one more, which puts them back.
pub(crate) struct Swaps<'a>(&'a Asm);

impl<'a> Swaps<'a> {
    const BITS: Mmx = MM[7];

    /// Takes `count` bits of `scalar`, down to bit `start`, and sets the outer loop's count to that.
    pub(crate) fn new(asm: &'a Asm, [scalar, start, count]: [Operand; 3]) -> Self {
        let (bits, shift) = (RDI, RCX);
        scan::index_bits(asm, (scalar, 0), start, bits);
        asm.movzx(shift.dword(), value(count)).mov(local::OUTER, shift);
        // Shift the first bit to the top. The count of a shift is taken modulo 64.
        asm.neg(shift.dword()).shlx(bits, bits, shift);
        asm.mov(RAX, bits).shr(RAX, 1).xor(RAX, bits).movq_in(Self::BITS, RAX);
        Self(asm)
    }

    /// Sets `mask` to all ones if the points must change places now, and otherwise to zero.
    pub(crate) fn next(&self, mask: Gpr) {
        self.0.movq_out(mask, Self::BITS).psllq(Self::BITS, 1).sar(mask, 63);
    }
}

/// The comb's windows of the number in the accumulator.
///
/// Window i of a number m, with the value w, stands for the odd multiple (2w - 31) 32^i G / 2. Over L
/// bits the sum is (m - (2^L - 1) / 2) G, so m is the scalar plus a constant. No multiple is zero, so
/// infinity is never added, and a table needs only the 16 positive ones.
pub(crate) struct OddWindows<'a> {
    /// The scalars.
    pub(crate) order: Prime<'a>,
    pub(crate) count: usize,
}

impl<'a> OddWindows<'a> {
    /// Enough windows for `curve`, if they are taken so many `at_once`.
    pub(crate) fn new(asm: &'a Asm, curve: Curve, at_once: usize) -> Self {
        let count = windows_of(curve).next_multiple_of(at_once);
        Self { order: Prime::new(asm, curve.parameters().order), count }
    }

    /// Takes a scalar below the order to its m.
    pub(crate) fn begin(&self) {
        let (order, all_ones) =
            (self.order.size(), (BigUint::from(1u8) << (self.count * WINDOW_BITS)) - 1u8);
        self.order.add(&self.order.plain(&(all_ones * ((&order + 1u8) / 2u8) % order)));
    }

    /// Takes the lowest window off, and reads it as [`read_window`] does.
    pub(crate) fn next(&self, index: Gpr, is_negative: Gpr) {
        read_window(self.order.asm(), ACCUMULATOR[0], index, is_negative);
        self.order.shift_right(WINDOW_BITS);
    }
}

/// Reads the lowest window of `bits`. `index` becomes that of its point in a row of the table, and
/// `is_negative` all ones if that point must be subtracted, and otherwise zero.
pub(crate) fn read_window(asm: &Asm, bits: Gpr, index: Gpr, is_negative: Gpr) {
    // The multiple is negative if the window's top bit is clear. Its index then counts downwards.
    asm.mov(index, bits).and(index.dword(), ENTRIES).cmp(index.dword(), 1);
    asm.sbb(is_negative, is_negative);
    asm.mov(index, bits).xor(index, is_negative).and(index.dword(), ENTRIES - 1);
}
