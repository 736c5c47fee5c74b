//! Montgomery's ladder on x coordinates, for every curve that agrees on keys.
//!
//! The state is two points (X : Z) that differ by a point whose x is known. It starts as infinity,
//! (1 : 0), and that point. No formula here has an exceptional case.

use crate::asm::{Asm, RAX, RSI};
use crate::control::{local, switch_on_curve};
use crate::field::{self, Field, Formula, Value};
use crate::recode::Swaps;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{CoefficientA, Shape};
use tinkey_registers::step::{at::Ladder, has_ladder, is_wide};

const AT: Ladder = Ladder::AT;

/// `(P1, P2) = state`; then for each of `count` bits of `scalar`, from the top, `(P1, P2)` becomes
/// `(2 P1, P1 + P2)` if the bit is 0 and `(P1 + P2, 2 P2)` if it is 1; then `out = (P1, P2)`.
///
/// - Bounds: `x` is that of P2 - P1, as a plain number. The state is in the field's own form.
/// - Reads `state`, `x`, and 128 bits of `scalar` from the limb with bit `start` on, which may reach
///   into the tile after it. Writes `out`.
pub(super) fn ladder(asm: &Asm) {
    let swaps = &Swaps::new(asm, [AT.scalar, AT.start, AT.count]);
    let is_served = |curve| has_ladder(curve) && !is_wide(curve);
    asm.without_round_keys(|| {
        switch_on_curve(asm, AT.curve, is_served, |curve| on(asm, curve, swaps));
    });
}

fn on(asm: &Asm, curve: Curve, swaps: &Swaps<'_>) {
    let f = &*field::of_coordinates(asm, curve);
    let (points, fixed) = ([f.group(), f.group()], f.group());
    let ([[x1, z1], [x2, z2]], [x]) =
        (&points.each_ref().map(|point| point.values()), &fixed.values());
    let (state, sealed) = ([x1, z1, x2, z2], asm.point(RSI, AT.state));
    state.iter().enumerate().for_each(|(tile, value)| value.unseal(asm, sealed, tile));
    x.unseal(asm, asm.point(RSI, AT.x), 0);
    f.take(x).enter_form();
    f.to(x);

    let swap = || {
        swaps.next(RAX);
        points[0].swap_if(RAX, &points[1]);
    };
    let coefficient = BigUint::from_bytes_be(curve.parameters().coefficient);
    asm.repeat(local::OUTER, || {
        swap();
        match curve.shape() {
            Shape::Weierstrass(a) => {
                let (four_b, temporaries) = (&f.constant(&(coefficient * 4u8)), f.group());
                weierstrass(f, a, state, [x, four_b], temporaries.values().each_ref());
            }
            Shape::Koblitz163 => lopez_dahab(f, state, x),
            Shape::Montgomery25519 => montgomery(f, state, x, &f.constant(&coefficient)),
            Shape::Edwards25519 => unreachable!("{curve:?} has no ladder"),
        }
    });
    swap();

    let out = asm.point(RSI, AT.out);
    state.iter().enumerate().for_each(|(tile, value)| value.seal(asm, out, tile));
}

/// (P1, P2) = (2 P1, P1 + P2) on y² = x³ + Ax² + x, as in RFC 7748.
fn montgomery(f: &dyn Field, [x1, z1, x2, z2]: [&Value<'_>; 4], x: &Value<'_>, a24: &Value<'_>) {
    let temporaries = f.group();
    let [sum, difference, cb, da] = &temporaries.values();
    f.take(x1).plus(z1).to(sum);
    f.take(x1).minus(z1).to(difference);
    f.take(x2).plus(z2).times(difference).to(cb);
    f.take(x2).minus(z2).times(sum).to(da);
    f.take(difference).squared().to(difference);
    f.take(sum).squared().to(sum).minus(difference).to(z1);
    f.take(da).minus(cb).squared().to(z2);
    f.take(da).plus(cb).squared().to(x2);
    f.take(z1).times(a24).plus(sum).to(cb);
    f.take(sum).times(difference).to(x1);
    f.take(z2).times(x).to(z2);
    f.take(z1).times(cb).to(z1);
}

/// The same on y² + xy = x³ + x² + 1, after López and Dahab.
fn lopez_dahab(f: &dyn Field, [x1, z1, x2, z2]: [&Value<'_>; 4], x: &Value<'_>) {
    let temporaries = f.group();
    let [a] = &temporaries.values();
    f.take(x2).times(z1).to(x2);
    f.take(x1).times(z2).to(a).plus(x2).squared().to(z2);
    f.take(a).times(x2).to(a);
    f.take(z2).times(x).plus(a).to(x2);
    f.take(x1).plus(z1).squared().squared().to(a);
    f.take(x1).times(z1).squared().to(z1);
    f.take(a).to(x1);
}

/// The same on y² = x³ + ax + b, after Izu and Takagi. The difference's x is subtracted, not
/// divided by, so it may be zero. The last three places are temporaries.
pub(super) fn weierstrass<V>(
    f: &(impl Formula<V> + ?Sized),
    shape: CoefficientA,
    [x1, z1, x2, z2]: [&V; 4],
    [x, four_b]: [&V; 2],
    [a, b, c]: [&V; 3],
) {
    // Z2 = (X1 Z2 - X2 Z1)², X2 = 2 (X1 Z2 + X2 Z1) (X1 X2 + a Z1 Z2) + 4b (Z1 Z2)² - x Z2.
    f.take(x1).times(z2).to(a);
    f.take(x2).times(z1).to(b);
    f.take(z1).times(z2).to(c);
    match shape {
        CoefficientA::MinusThree => f.take(x1).times(x2).minus(c).minus(c).minus(c).to(x2),
        CoefficientA::Zero => f.take(x1).times(x2).to(x2),
    };
    f.take(a).minus(b).squared().to(z2);
    f.take(c).squared().to(c);
    f.take(a).plus(b).doubled().times(x2).to(x2);
    f.take(z2).times(x).to(b);
    f.take(c).times(four_b).plus(x2).minus(b).to(x2);
    // X1 = (X² - aZ²)² - 4b Z² 2XZ, Z1 = 4XZ (X² + aZ²) + 4b Z⁴.
    f.take(x1).doubled().times(z1).to(c);
    f.take(x1).squared().to(a);
    f.take(z1).squared().to(b);
    let sum = match shape {
        CoefficientA::MinusThree => f.doubled().plus(b).to(z1).plus(a).to(x1).take(a).minus(z1),
        CoefficientA::Zero => f.take(a).to(x1),
    };
    sum.doubled().times(c).to(z1);
    f.take(b).times(four_b).to(a);
    f.take(x1).squared().to(x1);
    f.take(c).times(a).to(c);
    f.take(b).times(a).plus(z1).to(z1);
    f.take(x1).minus(c).to(x1);
}
