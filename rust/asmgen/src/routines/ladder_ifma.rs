//! Montgomery's ladder with AVX-512 IFMA. The formulas are those of `ladder`, in three rounds each.

use crate::asm::{Asm, RAX, RSI};
use crate::control::{local, switch_on_curve};
use crate::ifma;
use crate::pack::{Pack, Packs};
use crate::recode::Swaps;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{CoefficientA, Shape};
use tinkey_registers::step::{at::LadderIfma, has_ladder, has_packs};

const AT: LadderIfma = LadderIfma::AT;

/// The same points as `ladder::ladder` gives, though X and Z of each may have another common factor.
///
/// - Bounds: `x` is that of P2 - P1, as a plain number. On P-256, it and the state are below the prime.
/// - Reads `state`, `x`, and 128 bits of `scalar` from the limb with bit `start` on, which may reach
///   into the tile after it. Writes `out`.
pub(super) fn ladder(asm: &Asm) {
    let swaps = Swaps::new(asm, [AT.scalar, AT.start, AT.count]);
    ifma::with_all_vectors(asm, || {
        let is_served = |curve| has_ladder(curve) && has_packs(curve);
        switch_on_curve(asm, AT.curve, is_served, |curve| on(asm, curve, &swaps));
    });
}

fn on(asm: &Asm, curve: Curve, swaps: &Swaps<'_>) {
    let f = &Packs::new(asm, curve);
    let coefficient = BigUint::from_bytes_be(curve.parameters().coefficient);
    let (x, state) = (f.unseal(asm.point(RSI, AT.x), 1), f.unseal(asm.point(RSI, AT.state), 4));
    let swap = |state: &mut Pack<'_>| {
        let [x1, z1, x2, z2] = state.elements();
        let swapped = f.gather([x2, z2, x1, z1]);
        swaps.next(RAX);
        state.replace_if(RAX, swapped);
    };
    let run = |state,
               factors: Pack<'_>,
               step: for<'a> fn(&Packs<'a>, Pack<'a>, &Pack<'_>) -> Pack<'a>| {
        Pack::repeat(local::OUTER, [state], |[mut state]| {
            swap(&mut state);
            [step(f, state, &factors)]
        })
    };
    let [mut state] = match curve.shape() {
        Shape::Weierstrass(CoefficientA::MinusThree) => {
            let radix = f.operand([f.constant(BigUint::from(1u8) << f.radix_bits())]);
            let x = f.multiply(&{ x }, &{ radix });
            let [four_b, eight_b] = [4u8, 8].map(|times| f.constant(&coefficient * times));
            let factors = f.operand([eight_b, four_b, four_b, { x }.elements::<1>()[0]]);
            run(state.loosened(5), factors, weierstrass)
        }
        Shape::Montgomery25519 => {
            let (one, a24) = (f.constant(1u8), f.constant(coefficient));
            let factors = f.operand([one, a24, one, { x }.elements::<1>()[0]]);
            run(state.like_a_product(), factors, montgomery)
        }
        Shape::Weierstrass(CoefficientA::Zero) | Shape::Koblitz163 | Shape::Edwards25519 => {
            unreachable!("{curve:?} has no such ladder")
        }
    };
    swap(&mut state);
    f.seal(state, asm.point(RSI, AT.out));
}

/// (P1, P2) = (2 P1, P1 + P2) on y² = x³ + Ax² + x. The `factors` are 1, (A - 2) / 4, 1 and x.
fn montgomery<'a>(f: &Packs<'a>, state: Pack<'a>, factors: &Pack<'_>) -> Pack<'a> {
    let ([x1, z1, x2, z2], [one, a24, _, x]) = (state.elements(), factors.elements());
    let left = f.operand([x1 + z1, x1 - z1, x2 - z2, x2 + z2]);
    drop(state);
    let [a, b, _, _] = left.elements();
    let first = f.multiply(&left, &f.operand([a, b, a, b]));
    drop(left);

    let [aa, bb, da, cb] = first.elements();
    let left = f.operand([aa, aa - bb, da + cb, da - cb]);
    let right = f.operand([bb, a24, da + cb, da - cb]);
    drop(first);
    let second = f.multiply(&left, &right);
    drop(right);

    let ([x1, scaled, x2, cross], [aa, e, _, _]) = (second.elements(), left.elements());
    let operands = (f.operand([x1, scaled + aa, x2, cross]), f.operand([one, e, one, x]));
    drop((second, left));
    f.multiply(&operands.0, &operands.1)
}

/// The same on y² = x³ - 3x + b. The `factors` are 8b, 4b, 4b and x.
fn weierstrass<'a>(f: &Packs<'a>, state: Pack<'a>, factors: &Pack<'_>) -> Pack<'a> {
    let state = f.tighten(state);
    let [x1, z1, x2, z2] = state.elements();
    let operands =
        (f.operand([x1, z1, x1, z1, x1, x2, x1]), f.operand([z1, z1, x2, z2, z2, z1, x1]));
    drop(state);
    let first = f.multiply(&operands.0, &operands.1);
    drop(operands);

    let [xz, zz, d, c, a, b, xx] = first.elements();
    let left = f.operand([xz, zz, c, a - b, xx + zz * 3, xx - zz * 3, d - c * 3, a + b]);
    drop(first);
    let [xz, zz, c, difference, wide, _, _, sum] = left.elements();
    let second = f.multiply(&left, &f.operand([zz, zz, c, difference, wide, xz, sum, sum]));
    drop(left);

    let [xz_zz, zz_zz, cc, z2, x1, z1, x2, _] = second.elements();
    let third = f.multiply(&f.operand([xz_zz, zz_zz, cc, z2]), factors);
    let [b_xz_zz, b_zz_zz, b_cc, x_z2] = third.elements();
    f.gather([x1 - b_xz_zz, z1 * 4 + b_zz_zz, x2 * 2 + b_cc - x_z2, z2])
}
