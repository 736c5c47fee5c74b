//! Division in a field.

use crate::asm::{at, Asm, RDI, RSI};
use crate::control::{local, value};
use crate::field::{self, cell, divsteps, mersenne, Field, Formula, Prime};
use crate::seal::TILE;
use num_bigint::BigUint;
use tinkey_registers::step;
use tinkey_registers::step::at::{Divide, Reciprocal};
use tinkey_registers::workspace::TILE_BITS;

const AT: Divide = Divide::AT;

/// `out_i = a_i / b` in `field`, for each tile i of `a`. Dividing by zero gives zero.
///
/// - Bounds: the operands are both plain or both in the field's own form, which is then a common
///   factor. `b` is below the field's size, unless that form takes any limbs. The results are plain,
///   and below the field's size.
/// - Reads `a` and `b`. Writes `out`.
pub(super) fn divide(asm: &Asm) {
    let fields = step::Field::all().filter(|field| !field.is_wide());
    asm.without_round_keys(|| {
        asm.switch(value(AT.field), fields, identify, |field| match field {
            step::Field::Coordinates(curve) => divide_in(asm, &*field::of_coordinates(asm, curve)),
            step::Field::Scalars(curve) => {
                divide_in(asm, &Prime::new(asm, curve.parameters().order))
            }
        });
    });
}

/// `out = R / a` in the `field` of a wide curve, with R = 2^1024. Zero gives zero.
///
/// - Bounds: `a` is a plain number below the field's size, and so is the result.
/// - Reads `a`. Writes `out`.
pub(super) fn reciprocal(asm: &Asm) {
    let Reciprocal { field, out, a } = Reciprocal::AT;
    let fields = step::Field::all().filter(|field| field.is_wide());
    cell::unseal_number(asm, asm.point(RSI, a));
    asm.without_round_keys(|| {
        asm.switch(value(field), fields, identify, |field| {
            let size = BigUint::from_bytes_be(field.modulus());
            let radix = (BigUint::from(1u8) << (2 * TILE_BITS)) % &size;
            divsteps::invert(asm, &mersenne::LIMBS, &radix, &size);
        });
    });
    cell::seal_number(asm, asm.point(RSI, out));
}

fn identify(field: step::Field) -> (usize, &'static str) {
    (field.number(), "field")
}

fn divide_in(asm: &Asm, f: &dyn Field) {
    let group = f.group();
    let [reciprocal] = &group.values();
    reciprocal.unseal(asm, asm.point(RSI, AT.b), 0);
    f.invert(reciprocal);

    let (a_i, out_i, group) = (local::SOURCE, local::TARGET, f.group());
    let [quotient] = &group.values();
    asm.point(RSI, AT.a);
    asm.point(RDI, AT.out);
    asm.mov(a_i, RSI).mov(out_i, RDI);
    asm.for_each(AT.tiles, || {
        asm.mov(RSI, a_i).add(a_i, TILE);
        quotient.unseal(asm, at(RSI), 0);
        f.take(quotient).times(reciprocal).leave_form();
        f.to(quotient);
        asm.mov(RDI, out_i).add(out_i, TILE);
        quotient.seal(asm, at(RDI), 0);
    });
}
