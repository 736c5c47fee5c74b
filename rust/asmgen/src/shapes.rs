//! The three ways in which eight rows multiply two tiles.
//!
//! With B = 2^64 and W = B^8, each shape is given one multiplier x_j and one addend t_j for each row
//! j. Those make up the tiles x and t. The eight limbs that the rows retire make up the tile `low`.
//! A is the accumulator, and F is the [`FACTOR`].
//!
//! | shape | computes |
//! |---|---|
//! | [`Rectangle`] | `low + W A = A + t + x F` |
//! | [`Triangle`] | `low + W A = t +` the terms of a square that lie within the tile x |
//! | [`Reduction`] | `W A = A + t + F n`, where it chooses F so that the low tile is zero |
//!
//! Where x and t come from, and where `low` goes, is the caller's business.

use crate::asm::{at, at_sum, Asm, Gpr, Mmx, MM, RCX, RDI, RSI, RSP};
use crate::control::WORKSPACE;
use crate::limb::{Limb, ACCUMULATOR};
use crate::row::{row, HIGH, LOW, MULTIPLIER};

/// The tile that rows multiply by. A move from an MMX register can cost as much as the
/// multiplication, so every general register that rows leave free holds a limb.
pub(crate) const FACTOR: [Limb<'_>; 8] = [
    Limb::Mmx(MM[0]),
    Limb::Mmx(MM[1]),
    Limb::Mmx(MM[2]),
    Limb::Mmx(MM[3]),
    Limb::Mmx(MM[4]),
    Limb::general(RSI),
    Limb::general(RDI),
    Limb::general(RCX),
];
/// For a [`Reduction`]: -1 / n mod B.
pub(crate) const INVERSE: Mmx = MM[6];
/// Between tiles: minus a carry bit, so 0 or all ones.
pub(crate) const CARRY: Mmx = MM[7];

/// Sets limb `index` of the factor. Uses `rax`.
pub(crate) fn set_factor(asm: &Asm, index: usize, limb: Limb<'_>) {
    match FACTOR[index] {
        Limb::Mmx(register) => _ = asm.movq_in(register, limb.in_register(asm, LOW)),
        general @ Limb::Direct(_) => limb.move_to(asm, general.in_register(asm, LOW)),
        Limb::Vector(..) => unreachable!("the factor is in no vector register"),
    }
}

pub(crate) fn clear_carry(asm: &Asm) {
    asm.pxor(CARRY, CARRY);
}

/// Some rows, one after the other, with nothing between them that uses the control block.
///
/// That frees the workspace's register for one more limb. When the run drops, it fetches the
/// workspace's address from the top of the stack again.
pub(crate) struct Run<'a> {
    asm: &'a Asm,
    has_borrowed: bool,
}

impl<'a> Run<'a> {
    pub(crate) fn new(asm: &'a Asm) -> Self {
        Self { asm, has_borrowed: false }
    }

    /// Keeps `limb` in the borrowed register. All rows of a run must name the same limb.
    fn keep(&mut self, limb: Limb<'_>) -> Limb<'static> {
        if !std::mem::replace(&mut self.has_borrowed, true) {
            limb.move_to(self.asm, WORKSPACE);
        }
        Limb::general(WORKSPACE)
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if self.has_borrowed {
            self.asm.mov(WORKSPACE, at(RSP));
        }
    }
}

/// Eight rows, which must be written in order.
pub(crate) trait Shape {
    /// Writes row `j`. The caller has put x_j in [`MULTIPLIER`]. `retire` is given limb j of `low`.
    fn row(&mut self, run: &mut Run<'_>, j: usize, t: Option<Limb<'_>>, retire: impl Fn(Gpr));
}

/// `low + W A = A + t + x F`.
pub(crate) struct Rectangle {
    sum: [Gpr; 8],
}

impl Rectangle {
    pub(crate) fn new() -> Self {
        // Eight rows rotate the names back to where they began.
        Self { sum: ACCUMULATOR }
    }
}

impl Shape for Rectangle {
    fn row(&mut self, run: &mut Run<'_>, _: usize, t: Option<Limb<'_>>, retire: impl Fn(Gpr)) {
        let mut factor = FACTOR;
        factor[0] = run.keep(factor[0]);
        row(run.asm, &mut self.sum, &factor, t, retire);
    }
}

/// The tile on the diagonal of a square, with each product of two different limbs computed once.
///
/// Let c_j be the top bit of limb j - 1 of a. Then limb j of 2a is d_j = (2 a_j mod B) + c_j, and
///
/// ```text
/// a²  =  Σ_j  a_j B^j ( Σ_{i<j} d_i B^i  +  a_j B^j  +  c_j B^j )
/// ```
///
/// Row j takes the d_i of this tile, so it is j + 1 limbs long. It makes d_j the factor's limb j, so
/// afterwards a [`Rectangle`] can take the same d_i times the tiles above. [`CARRY`] is -c_j between
/// tiles. What the accumulator held is lost.
pub(crate) struct Triangle {
    sum: [Gpr; 8],
    /// Holds -c_j between rows. Only the last row needs this register for its sum.
    carry: Gpr,
}

impl Triangle {
    pub(crate) fn new() -> Self {
        // Row j rotates j + 1 names. So start with the order that ends as the accumulator's.
        let mut sum = ACCUMULATOR;
        (1..=8).rev().for_each(|length| sum[..length].rotate_right(1));
        Self { sum, carry: sum[7] }
    }
}

impl Shape for Triangle {
    fn row(&mut self, run: &mut Run<'_>, j: usize, t: Option<Limb<'_>>, retire: impl Fn(Gpr)) {
        let (asm, a, minus_c, top) = (run.asm, MULTIPLIER, self.carry, self.sum[j]);
        if j == 0 {
            asm.movq_out(minus_c, CARRY);
        }
        // d_j = 2 a_j + c_j.
        asm.lea(LOW, at_sum(a, a)).sub(LOW, minus_c);
        set_factor(asm, j, Limb::general(LOW));

        // The sum gains a top limb, which starts as c_j a_j. Then c_{j+1} is the top bit of a_j.
        if top == minus_c {
            asm.and(top, a);
            asm.mov(LOW, a).sar(LOW, 63).movq_in(CARRY, LOW);
        } else {
            asm.mov(top, a).and(top, minus_c);
            asm.mov(minus_c, a).sar(minus_c, 63);
        }

        // Add a_j times (d_0, ..., d_{j-1}, a_j).
        let mut factor = FACTOR;
        factor[j] = Limb::general(a);
        if j > 0 {
            factor[0] = run.keep(factor[0]);
        }
        row(asm, &mut self.sum[..=j], &factor[..=j], t, retire);
    }
}

/// Montgomery's reduction of one tile: `W A = A + t + m n`, where n is the lowest tile of a modulus.
///
/// The rows choose their own multipliers, m_j = (lowest limb + t_j) × [`INVERSE`], so that each
/// retires a zero. They leave m as the factor, so afterwards a [`Rectangle`] can take m times the
/// other tiles of the modulus.
pub(crate) struct Reduction<'a> {
    sum: [Gpr; 8],
    n: [Limb<'a>; 8],
}

/// Until row j has found m_j, the register of the factor's limb j is free. These are the factor's
/// limbs whose general registers hold n_0, n_1 and the inverse meanwhile.
const N_IS_IN: [usize; 2] = [6, 5];
const INVERSE_IS_IN: usize = 7;

impl<'a> Reduction<'a> {
    pub(crate) fn new(asm: &Asm, n: [Limb<'a>; 8]) -> Self {
        set_factor(asm, INVERSE_IS_IN, Limb::Mmx(INVERSE));
        N_IS_IN.into_iter().zip(n).for_each(|(place, limb)| set_factor(asm, place, limb));
        Self { sum: ACCUMULATOR, n }
    }
}

impl Shape for Reduction<'_> {
    fn row(&mut self, run: &mut Run<'_>, j: usize, t: Option<Limb<'_>>, _: impl Fn(Gpr)) {
        let (asm, m, lowest) = (run.asm, MULTIPLIER, self.sum[0]);
        let t = t.map(|limb| limb.in_register(asm, HIGH));
        match t {
            Some(t) => asm.lea(m, at_sum(lowest, t)),
            None => asm.mov(m, lowest),
        };
        asm.imul(m, FACTOR[INVERSE_IS_IN].fetch(asm, LOW));

        // Take each limb of n from a general register, as long as one has it.
        let mut n = self.n;
        n[N_IS_IN.len()] = run.keep(n[N_IS_IN.len()]);
        for (limb, place) in n.iter_mut().zip(N_IS_IN).filter(|&(_, place)| j <= place) {
            *limb = FACTOR[place];
        }
        row(asm, &mut self.sum, &n, t.map(Limb::general), |_zero| ());
        set_factor(asm, j, Limb::general(m));
    }
}
