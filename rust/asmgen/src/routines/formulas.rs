//! Rounding and bounds: what ML-DSA and ML-KEM do to each coefficient on its own.

use crate::asm::{at, Asm, Gpr, R10, R8, R9, RAX, RBX, RDI, RSI};
use crate::control::value;
use crate::poly::{rows_in_tile, Row, Sealer};
use crate::seal::{NEXT_COUNTER, TILE};
use tinkey_core::lattice::Dsa;
use tinkey_registers::step::{at::Map, Formula, Ring, FLAW};

/// These point to the current tiles.
const INPUTS: [Gpr; 3] = [R8, R9, R10];
const OUT: Gpr = RDI;
const TILES_LEFT: Gpr = RSI;
const TALLY: Gpr = RBX;

const Q: i32 = Ring::Dsa.q();
const KEM_Q: i32 = Ring::Kem.q();
/// The bits that ML-DSA drops from t.
const DROPPED_BITS: usize = 13;

/// `out = formula(a, b, c)`, and `tally` = the sum of what it counts.
///
/// - Bounds: for ML-DSA, each sum or difference in a formula is below q in absolute value. For ML-KEM,
///   each is from -q to 2q, and what is reduced is below 16 q in absolute value.
/// - Reads `a`, and `b` and `c` if the formula has them. Writes `out` and `tally`.
pub(super) fn map(asm: &Asm) {
    let Map { formula, count, out, tally, a, b, c } = Map::AT;
    Sealer::with(asm, |sealer| {
        let tiles =
            INPUTS.into_iter().zip([a, b, c]).map(|(at, operand)| asm.point_far(at, operand));
        let (tiles, counts): (Vec<_>, _) = (tiles.collect(), &Row::zeros(asm));
        asm.point_far(OUT, out);
        asm.count_tiles(TILES_LEFT, count);
        asm.reserve_counters(TILES_LEFT);
        let identify = |formula: Formula| (formula.number(), "formula");
        asm.switch(value(formula), Formula::all(), identify, |formula| {
            asm.repeat(TILES_LEFT, || {
                for row in 0..rows_in_tile(asm) {
                    let places: Vec<_> =
                        tiles[..formula.inputs()].iter().map(|&tile| (tile, row)).collect();
                    let count =
                        |more: &Row<'_>| _ = asm.vpaddd(counts.all(), counts.all(), more.all());
                    sealer.seal(at(OUT), [(row, apply(formula, sealer.unseal(&places), count))]);
                }
                INPUTS[..formula.inputs()].iter().for_each(|&tile| _ = asm.add(tile, TILE));
                asm.add(OUT, TILE).add(NEXT_COUNTER, 4);
            });
        });
        add_up(asm, counts);
    });
    asm.seal_limb(asm.point(OUT, tally), TALLY);
}

/// Sets [`TALLY`] to the sum of a row's numbers. Uses `rax`.
fn add_up(asm: &Asm, counts: &Row<'_>) {
    let sums = counts.shuffled(0b10_11_00_01).plus(counts);
    let sums = sums.shuffled(0b01_00_11_10).plus(&sums);
    asm.clear(TALLY);
    sums.for_each_lane(RAX, || _ = asm.add(TALLY, RAX));
}

fn apply<'a>(formula: Formula, inputs: Vec<Row<'a>>, count: impl Fn(&Row<'_>)) -> Row<'a> {
    let mut inputs = inputs.into_iter();
    let mut next = || inputs.next().expect("the formula has that many inputs");
    let flaws = |row: Row<'a>, bound: usize| row.absolute().reaches(bound as i32).and(FLAW as i32);
    let a = next();
    match formula {
        Formula::Sum => a.plus(&next()),
        Formula::Same => {
            count(&next().xor(&a).where_not_zero().and(FLAW as i32));
            a
        }
        Formula::Top => a
            .plus(&next())
            .positive(Q)
            .plus((1 << (DROPPED_BITS - 1)) - 1)
            .shift_right(DROPPED_BITS),
        Formula::Remainder => a.plus(&next()).positive(Q).minus(&next().shift_left(DROPPED_BITS)),
        Formula::Reduced => {
            let a = a.plus(16 * KEM_Q);
            let multiples = a.quotients(KEM_Q).times(KEM_Q);
            a.minus(&multiples)
        }
        Formula::Decompressed(bits) => a.times(KEM_Q).plus(1 << (bits - 1)).shift_right(bits),
        Formula::Message => compress(a.minus(&next()), 1),
        Formula::Compressed(bits) => {
            let compressed = compress(a.plus(&next()), bits);
            count(&next().xor(&compressed).where_not_zero().and(1));
            compressed
        }
        Formula::High(dsa) => high_bits(dsa, &a.positive(Q)),
        Formula::Response(dsa) => {
            let response = a.plus(&next());
            count(&flaws(response.copy(), (1 << dsa.gamma1_bits) - dsa.beta()));
            response
        }
        Formula::Hint(dsa) => {
            let difference = a.minus(&next());
            let c = next();
            count(&flaws(c.copy(), dsa.gamma2));
            let moved = high_bits(dsa, &c.plus(&difference).positive(Q));
            let (high, low) = decompose(dsa, difference.positive(Q));
            count(&flaws(low, dsa.gamma2 - dsa.beta()));
            let hint = high.xor(&moved).where_not_zero().and(1);
            count(&hint);
            hint
        }
        Formula::Hinted(dsa) => {
            let difference = a.minus(&next()).positive(Q);
            let (high, low) = decompose(dsa, difference);
            // One if the low part is positive, and otherwise minus one.
            let direction = low.minus(1).where_negative().or(1);
            wrapped(dsa, high.plus(&direction.times(&next())).positive(high_values(dsa)))
        }
    }
}

/// Compress of FIPS 203, for numbers from -q to 2q.
fn compress(row: Row<'_>, bits: usize) -> Row<'_> {
    // The q that makes a number positive adds 2^bits to the quotient, which is dropped.
    row.plus(KEM_Q).shift_left(bits).plus(KEM_Q / 2).quotients(KEM_Q).and((1 << bits) - 1)
}

/// How many values the high part can have.
fn high_values(dsa: &Dsa) -> i32 {
    (Q - 1) / (2 * dsa.gamma2 as i32)
}

/// Turns the one value after the high part's last into zero.
fn wrapped<'a>(dsa: &Dsa, high: Row<'a>) -> Row<'a> {
    let is_inside = high.copy().minus(high_values(dsa)).where_negative();
    high.and(&is_inside)
}

/// HighBits of FIPS 204, for numbers from 0 to q - 1.
fn high_bits<'a>(dsa: &Dsa, row: &Row<'a>) -> Row<'a> {
    let gamma2 = dsa.gamma2 as i32;
    wrapped(dsa, row.copy().plus(gamma2 - 1).quotients(2 * gamma2))
}

/// Decompose of FIPS 204, for numbers from 0 to q - 1: the high part, and the low one.
fn decompose<'a>(dsa: &Dsa, row: Row<'a>) -> (Row<'a>, Row<'a>) {
    let high = high_bits(dsa, &row);
    let rest = row.minus(&high.copy().times(2 * dsa.gamma2 as i32));
    // Only a number whose high part has wrapped is still above q / 2.
    (high, rest.centred(Q))
}
