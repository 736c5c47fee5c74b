//! Montgomery's ladder on x coordinates, for every curve that agrees on keys.
//!
//! The state is two points (X : Z) that differ by a point whose x is known. It starts as infinity,
//! (1 : 0), and that point. No formula here has an exceptional case. `mm7` holds the scalar's next
//! bits, each XORed with the one before: whether the two points must change places.

use crate::asm::{at, emit, Asm};
use crate::field::{self, Field, Value};
use crate::frame::{field, Local, Operand};
use crate::select;
use tinkey_core::curve::Curve;

/// `out` = the state `a` after some bits of the scalar `b`, with `c` the x of the difference.
pub(crate) fn ladder(asm: &Asm, curve: Curve) {
    let (count, left) = (field!(step.extra).plus(2), Local::Outer);
    select::index_bits(asm, Operand::B, "rdi");
    emit!(asm, "movzx ecx, byte ptr {count}", "mov {left}, rcx", "neg ecx", "shlx rdi, rdi, rcx");
    emit!(asm, "mov rax, rdi", "shr rax, 1", "xor rax, rdi", "movq mm7, rax");

    asm.without_round_keys(|| {
        let f = &*field::of_coordinates(asm, curve);
        let (points, fixed) = ([f.group(), f.group()], f.group());
        let ([[x1, z1], [x2, z2]], [difference]) =
            (&points.each_ref().map(|point| point.values()), &fixed.values());
        let state = [x1, z1, x2, z2];
        field::tiles(asm, Operand::A, state).for_each(|(value, tile)| value.unseal(asm, &tile));
        asm.point("rsi", Operand::C);
        difference.unseal(asm, &at("rsi"));
        f.take(difference).enter_form();
        f.to(difference);

        let swap = || {
            emit!(asm, "movq rax, mm7", "psllq mm7, 1", "sar rax, 63");
            points[0].swap_if("rax", &points[1]);
        };
        let coefficient = field::number(curve.parameters().coefficient);
        asm.repeat(left, || {
            swap();
            match curve {
                Curve::X25519 => montgomery(f, state, difference, &f.constant(&coefficient)),
                Curve::K163 => lopez_dahab(f, state, difference),
                _ => weierstrass(f, state, difference, &f.constant(&(coefficient * 4u8))),
            }
        });
        swap();

        field::tiles(asm, Operand::Out, state).for_each(|(value, tile)| value.seal(asm, &tile));
    });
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

/// The same on y² = x³ - 3x + b, after Izu and Takagi. The difference's x is subtracted, not
/// divided by, so it may be zero.
fn weierstrass(
    f: &dyn Field,
    [x1, z1, x2, z2]: [&Value<'_>; 4],
    x: &Value<'_>,
    four_b: &Value<'_>,
) {
    let temporaries = f.group();
    let [a, b, c] = &temporaries.values();
    // Z2 = (X1 Z2 - X2 Z1)², X2 = 2 (X1 Z2 + X2 Z1) (X1 X2 - 3 Z1 Z2) + 4b (Z1 Z2)² - x Z2.
    f.take(x1).times(z2).to(a);
    f.take(x2).times(z1).to(b);
    f.take(z1).times(z2).to(c);
    f.take(x1).times(x2).minus(c).minus(c).minus(c).to(x2);
    f.take(a).minus(b).squared().to(z2);
    f.take(c).squared().to(c);
    f.take(a).plus(b).doubled().times(x2).to(x2);
    f.take(z2).times(x).to(b);
    f.take(c).times(four_b).plus(x2).minus(b).to(x2);
    // X1 = (X² + 3Z²)² - 4b Z² 2XZ, Z1 = 4XZ (X² - 3Z²) + 4b Z⁴.
    f.take(x1).doubled().times(z1).to(c);
    f.take(x1).squared().to(a);
    f.take(z1).squared().to(b).doubled().plus(b).to(z1).plus(a).to(x1);
    f.take(a).minus(z1).doubled().times(c).to(z1);
    f.take(b).times(four_b).to(a);
    f.take(x1).squared().to(x1);
    f.take(c).times(a).to(c);
    f.take(b).times(a).plus(z1).to(z1);
    f.take(x1).minus(c).to(x1);
}
