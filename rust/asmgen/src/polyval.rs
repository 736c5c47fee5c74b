//! POLYVAL's field (RFC 8452): polynomials modulo x^128 + x^127 + x^126 + x^121 + 1, one in each lane.
//! Every product is divided by x^128.

use crate::asm::{Asm, Lanes, Vector};

/// The terms of the modulus between x^64 and x^127.
const HIGH_TERMS: u64 = 0xc200_0000_0000_0000;
/// All of its terms but the highest.
pub(crate) const MODULUS: [u64; 2] = [1, HIGH_TERMS];

/// `block = x block`, modulo x^128 plus `modulus`.
pub(crate) fn times_x(asm: &Asm, block: &Vector<'_>, modulus: [u64; 2]) {
    let [overflow, carry] = &asm.vectors();
    overflow.clear();
    asm.vpcmpgtq(overflow, overflow, block).vpshufd(overflow, overflow, 0xff);
    asm.vpand(overflow, overflow, asm.constant(&modulus));
    asm.vpsrlq(carry, block, 63).vpslldq(carry, carry, 8);
    asm.vpsllq(block, block, 1).vpor(block, block, carry).vpxor(block, block, overflow);
}

/// `out = a b`. `out` may be one of the factors.
pub(crate) fn multiply(asm: &Asm, [out, a, b]: [Lanes<'_>; 3]) {
    Sum::of(asm, a, b).reduce(out);
}

/// A sum of products that is not reduced yet.
pub(crate) struct Sum<'a> {
    asm: &'a Asm,
    /// The products of the low halves, of a low and a high half, and of the high halves.
    parts: [Vector<'a>; 3],
    scratch: Vector<'a>,
}

impl<'a> Sum<'a> {
    /// `a b`.
    pub(crate) fn of(asm: &'a Asm, a: Lanes<'_>, b: Lanes<'_>) -> Self {
        let sum = Self { asm, parts: asm.vectors(), scratch: asm.vector() };
        for (part, halves) in sum.parts.iter().zip([0x00, 0x01, 0x11]) {
            asm.vpclmulqdq(part.xmm().like(a), a, b, halves);
        }
        sum.add_halves(1, [a, b], 0x10);
        sum
    }

    /// Adds `a b`.
    pub(crate) fn add(&self, a: Lanes<'_>, b: Lanes<'_>) {
        for (part, halves) in [(0, 0x00), (1, 0x01), (2, 0x11), (1, 0x10)] {
            self.add_halves(part, [a, b], halves);
        }
    }

    fn add_halves(&self, part: usize, [a, b]: [Lanes<'_>; 2], halves: i32) {
        let product = self.scratch.xmm().like(a);
        self.asm.vpclmulqdq(product, a, b, halves);
        self.asm.xor_lanes(self.parts[part].xmm().like(a), product);
    }

    /// Writes the sum to `out`, by Montgomery's reduction: each part is folded into the next.
    pub(crate) fn reduce(self, out: Lanes<'_>) {
        let (asm, product) = (self.asm, self.scratch.xmm().like(out));
        let [low, middle, high] = self.parts.each_ref().map(|part| part.xmm().like(out));
        let terms = asm.in_each(out, [HIGH_TERMS, 0]);
        for (from, swapped, next) in [(low, low, middle), (middle, out, high)] {
            asm.vpclmulqdq(product, from, terms, 0x00).vpshufd(swapped, from, 0x4e);
            let (sum, other) = if swapped == out { (out, next) } else { (next, swapped) };
            asm.xor_lanes(sum, other);
            asm.xor_lanes(sum, product);
        }
    }
}
