//! Between sealed polynomials and public ones.

use crate::asm::{at, Asm, Gpr, R8, RAX, RBX, RDI, RSI};
use crate::control::VERDICT;
use crate::poly::{rows_in_tile, width, Row, Sealer};
use crate::seal::{NEXT_COUNTER, TILE};
use tinkey_registers::step::at::{Lift, Release};
use tinkey_registers::workspace::TILE_BYTES;

const A: Gpr = RSI;
const B: Gpr = RBX;
const OUT: Gpr = RDI;
const TILES_LEFT: Gpr = R8;

/// `out = numbers`, which are signed and have 16 bits.
///
/// - Bounds: none.
/// - Reads the public `numbers`. Writes `out`.
pub(super) fn lift(asm: &Asm) {
    let Lift { count, out, numbers } = Lift::AT;
    Sealer::with(asm, |sealer| {
        let (numbers, out) = (asm.point_far(A, numbers), asm.point_far(OUT, out));
        asm.count_tiles(TILES_LEFT, count);
        asm.reserve_counters(TILES_LEFT);
        asm.repeat(TILES_LEFT, || {
            let row = |index| (index, Row::load_short(asm, numbers.plus(2 * index * width(asm))));
            sealer.seal(out, (0..rows_in_tile(asm)).map(row));
            asm.add(A, TILE_BYTES / 2).add(OUT, TILE).add(NEXT_COUNTER, 4);
        });
    });
}

/// For each coefficient i, `out_i = if a_i == witness_i { a_i } else { 0 }`. Then
/// `verdict = (a == witness)`.
///
/// A coefficient is compared and stored without leaving the registers, so no fault in RAM can come between.
///
/// - Bounds: none.
/// - Reads `a` and `witness`. Declassifies the public bytes `out`, and the verdict.
pub(super) fn release(asm: &Asm) {
    let Release { count, out, a, witness } = Release::AT;
    Sealer::with(asm, |sealer| {
        let (a, witness, mut any) =
            (asm.point_far(A, a), asm.point_far(B, witness), Row::zeros(asm));
        asm.point_far(OUT, out);
        asm.count_tiles(TILES_LEFT, count);
        asm.repeat(TILES_LEFT, || {
            for index in 0..rows_in_tile(asm) {
                let [a, witness] = sealer.rows([(a, index), (witness, index)]);
                let differs = witness.xor(&a).where_not_zero();
                any.update(|any| any.or(&differs));
                // declassify: the routine's result.
                asm.store_lanes(
                    at(OUT).plus(4 * index * width(asm)),
                    differs.xor(-1).and(&a).all(),
                );
            }
            asm.add(A, TILE).add(B, TILE).add(OUT, TILE_BYTES);
        });
        let pairs = any.shuffled(0b10_11_00_01).or(&any);
        asm.clear(B);
        pairs.shuffled(0b01_00_11_10).or(&pairs).for_each_lane(RAX, || _ = asm.or(B, RAX));
    });
    let any = &asm.vector();
    any.set(0, B);
    asm.declassify_is_zero(any, VERDICT);
}
