//! The routines that look at each limb once.

use crate::asm::{at, Asm, Carrying, Gpr, RAX, RBX, RCX, RDI, RDX, RSI};
use crate::control::VERDICT;
use crate::limb::{Limb, ACCUMULATOR};
use crate::seal::TILE;
use tinkey_registers::step::at::{Add, Copy, Inverse, IsZero, Load, Mask, Reveal, Subtract};
use tinkey_registers::step::Operand;
use tinkey_registers::workspace::TILE_BYTES;

/// These point to the current tiles of the two inputs and of the result.
const A: Gpr = RSI;
const B: Gpr = RBX;
const OUT: Gpr = RDI;

fn point<const N: usize>(asm: &Asm, operands: [(Gpr, Operand); N]) {
    operands.into_iter().for_each(|(register, operand)| _ = asm.point(register, operand));
}

/// Unseals the tile that `pointer` points to, and offers each limb of it beside the accumulator's.
/// Uses `rax`.
fn beside_accumulator(asm: &Asm, pointer: Gpr, each: impl Fn(Gpr, Gpr)) {
    for (own, other) in ACCUMULATOR.into_iter().zip(Limb::of(asm.unseal(at(pointer)).each_ref())) {
        each(own, other.in_register(asm, RAX));
    }
}

/// `out + R carry = a + b`.
///
/// - Bounds: none. `carry` becomes 0 or 1.
/// - Reads `a` and `b`. Writes `out` and `carry`.
pub(super) fn add(asm: &Asm) {
    let Add { tiles, out, carry, a, b } = Add::AT;
    add_or_subtract(asm, Carrying::Add, [tiles, out, carry, a, b]);
}

/// `out - R carry = a - b`.
///
/// - Bounds: none. `carry` becomes 0 or 1.
/// - Reads `a` and `b`. Writes `out` and `carry`.
pub(super) fn subtract(asm: &Asm) {
    let Subtract { tiles, out, carry, a, b } = Subtract::AT;
    add_or_subtract(asm, Carrying::Subtract, [tiles, out, carry, a, b]);
}

fn add_or_subtract(asm: &Asm, way: Carrying, [tiles, out, carry, a, b]: [Operand; 5]) {
    let minus_carry = RCX;
    point(asm, [(A, a), (B, b), (OUT, out)]);
    asm.clear(minus_carry);
    asm.for_each(tiles, || {
        asm.unseal_accumulator(at(A));
        asm.accumulate_tile(way, minus_carry, Limb::of(asm.unseal(at(B)).each_ref()));
        asm.seal_accumulator(at(OUT));
        asm.add(A, TILE).add(B, TILE).add(OUT, TILE);
    });
    asm.neg(minus_carry);
    asm.seal_limb(asm.point(OUT, carry), minus_carry);
}

/// `out = a & keep | set`.
///
/// - Bounds: none.
/// - Reads `a`, `keep` and `set`. Writes `out`.
pub(super) fn mask(asm: &Asm) {
    let Mask { out, a, keep, set } = Mask::AT;
    point(asm, [(A, a), (B, keep), (RCX, set), (OUT, out)]);
    asm.unseal_accumulator(at(A));
    beside_accumulator(asm, B, |limb, keep| _ = asm.and(limb, keep));
    beside_accumulator(asm, RCX, |limb, set| _ = asm.or(limb, set));
    asm.seal_accumulator(at(OUT));
}

/// `out = bytes`.
///
/// - Bounds: none.
/// - Reads the public `bytes`. Writes `out`.
pub(super) fn load(asm: &Asm) {
    let Load { tiles, out, bytes } = Load::AT;
    point(asm, [(A, bytes), (OUT, out)]);
    asm.for_each(tiles, || {
        asm.seal(at(OUT), |index, block, _| _ = asm.vmovdqu(block, at(A).plus(16 * index)));
        asm.add(A, TILE_BYTES).add(OUT, TILE);
    });
}

/// `out = a`, under new counters.
///
/// - Bounds: none.
/// - Reads `a`. Writes `out`.
pub(super) fn copy(asm: &Asm) {
    let Copy { tiles, out, a } = Copy::AT;
    point(asm, [(A, a), (OUT, out)]);
    asm.for_each(tiles, || {
        asm.seal(at(OUT), |index, block, _| asm.unseal_blocks(at(A), &[(block, index)]));
        asm.add(A, TILE).add(OUT, TILE);
    });
}

/// `out = -1 / a mod 2^64`.
///
/// - Bounds: `a` is odd.
/// - Reads the lowest limb of `a`. Writes `out`.
pub(super) fn inverse(asm: &Asm) {
    let (Inverse { out, a }, lowest, inverse) = (Inverse::AT, RDX, RCX);
    asm.unseal_limb(asm.point(A, a), lowest);
    asm.negated_inverse(inverse, lowest);
    asm.seal_limb(asm.point(OUT, out), inverse);
}

/// `verdict = (a == 0)`.
///
/// - Bounds: none.
/// - Reads `a`. Declassifies the verdict.
pub(super) fn is_zero(asm: &Asm) {
    let (IsZero { tiles, a }, any) = (IsZero::AT, &asm.vector());
    asm.point(A, a);
    any.clear();
    asm.for_each(tiles, || {
        asm.unseal(at(A)).iter().for_each(|block| _ = asm.vpor(any, any, block));
        asm.add(A, TILE);
    });
    asm.declassify_is_zero(any, VERDICT);
}

/// For each tile i, `out_i = if a_i == witness_i { a_i } else { 0 }`. Then `verdict = (a == witness)`.
///
/// A tile is compared and stored without leaving the registers, so no fault in RAM can come between.
///
/// - Bounds: none.
/// - Reads `a` and `witness`. Declassifies the public bytes `out`, and the verdict.
pub(super) fn reveal(asm: &Asm) {
    let Reveal { tiles, out, a, witness } = Reveal::AT;
    let (differences, in_this_tile) = (RDX, RCX);
    point(asm, [(A, a), (B, witness), (OUT, out)]);
    asm.clear(differences);
    asm.for_each(tiles, || {
        asm.unseal_accumulator(at(A));
        asm.clear(in_this_tile);
        beside_accumulator(asm, B, |limb, other| _ = asm.xor(other, limb).or(in_this_tile, other));
        asm.or(differences, in_this_tile);
        // This is all ones if the tile has no difference, and otherwise zero.
        let mask = in_this_tile;
        asm.cmp(in_this_tile, 1).sbb(mask, mask);
        for (index, limb) in ACCUMULATOR.into_iter().enumerate() {
            // declassify: the routine's result.
            asm.and(limb, mask).mov(at(OUT).plus(8 * index), limb);
        }
        asm.add(A, TILE).add(B, TILE).add(OUT, TILE_BYTES);
    });
    let any = &asm.vector();
    any.set(0, differences);
    asm.declassify_is_zero(any, VERDICT);
}
