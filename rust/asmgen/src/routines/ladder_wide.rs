//! The ladder on a wide curve.

use super::ladder::weierstrass;
use crate::asm::{Asm, RAX};
use crate::control::{local, switch_on_curve};
use crate::field::{mersenne, Formula, Interpreter};
use crate::recode::Swaps;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Shape;
use tinkey_registers::step::{at::LadderWide, is_wide, LADDER_SCRATCH};

const AT: LadderWide = LadderWide::AT;

/// The same equation as that of [`ladder`](super::ladder::ladder), with two tiles to an element.
///
/// - Bounds: `x` is that of P2 - P1, as a plain number. The state is in the field's own form. No
///   operand is above the prime, and the results are below it.
/// - Reads `state`, `x`, and 128 bits of `scalar` from the limb with bit `start` on. Writes `out`, and
///   keeps its cells in `scratch`.
pub(super) fn ladder(asm: &Asm) {
    let swaps = &Swaps::new(asm, [AT.scalar, AT.start, AT.count]);
    switch_on_curve(asm, AT.curve, is_wide, |curve| on(asm, curve, swaps));
}

fn on(asm: &Asm, curve: Curve, swaps: &Swaps<'_>) {
    let Shape::Weierstrass(shape) = curve.shape() else {
        unreachable!("a wide curve is a Weierstrass curve");
    };
    Interpreter::with(asm, curve, (AT.scratch, LADDER_SCRATCH), |f, cells| {
        let [x1, z1, x2, z2, x, four_b, a, b, c] = cells;
        let state = [x1, z1, x2, z2];
        f.unseal(AT.state, &state);
        f.unseal(AT.x, &[x]);
        mersenne::load_constant(asm, &mersenne::radix());
        f.run(|| f.times(x).to(x));
        let coefficient = BigUint::from_bytes_be(curve.parameters().coefficient);
        mersenne::load_constant(asm, &(coefficient * 4u8));
        f.run(|| f.to(four_b));

        let swap = || {
            swaps.next(RAX);
            f.swap_if(RAX, &[[x1, x2], [z1, z2]], a);
        };
        asm.repeat(local::OUTER, || {
            swap();
            f.run(|| weierstrass(f, shape, state, [x, four_b], [a, b, c]));
        });
        swap();
        f.seal(AT.out, &state);
    });
}
