//! ML-DSA's secret polynomials, whose coefficients come from the nibbles of a stream that are not
//! *rejected*. One step makes public which those are, and another gathers the rest.

use crate::asm::{at, Asm, Gpr, R8, R9, RBX, RDI, RSI};
use crate::control::value;
use crate::poly::{rows_in_tile, width, Row, Sealer};
use crate::seal::{NEXT_COUNTER, TILE};
use tinkey_registers::step::at::{Gather, Screen};
use tinkey_registers::step::{Operand, COEFFICIENTS, POLYNOMIAL};
use tinkey_registers::workspace::TILE_BYTES;

const STREAM: Gpr = RSI;
const OUT: Gpr = RDI;
const POSITIONS: Gpr = RBX;
const TILES_LEFT: Gpr = R8;
const QUARTERS_LEFT: Gpr = R9;

/// A number with `byte` in each of its four.
const fn bytes(byte: u8) -> i32 {
    i32::from_le_bytes([byte; 4])
}

fn switch_on_eta(asm: &Asm, eta: Operand, body: impl Fn(usize)) {
    asm.switch(value(eta), [2, 4], |eta| (eta, "eta"), body);
}

/// Each nibble of `out` = 1 if that of `stream` is rejected, else 0. Those from 15 on are rejected if
/// `eta` is 2, and those from 9 on if it is 4.
///
/// - Bounds: none.
/// - Reads `stream`. Declassifies the public bytes `out`.
pub(super) fn screen(asm: &Asm) {
    let Screen { eta, tiles, out, stream } = Screen::AT;
    Sealer::with(asm, |sealer| {
        let (stream, out) = (asm.point_far(STREAM, stream), asm.point_far(OUT, out));
        asm.movzx(TILES_LEFT, value(tiles));
        switch_on_eta(asm, eta, |eta| {
            // A rejected nibble carries into the bit above it.
            let complement = if eta == 2 { 16 - 15 } else { 16 - 9 };
            asm.repeat(TILES_LEFT, || {
                for index in 0..rows_in_tile(asm) {
                    let [row] = sealer.rows([(stream, index)]);
                    let [high, low] = [row.copy().shift_right(4), row]
                        .map(|row| row.and(bytes(0x0f)).plus(bytes(complement)).and(bytes(0x10)));
                    // declassify: which nibbles are rejected.
                    asm.store_lanes(
                        out.plus(4 * index * width(asm)),
                        low.shift_right(4).or(&high).all(),
                    );
                }
                asm.add(STREAM, TILE).add(OUT, TILE_BYTES);
            });
        });
    });
}

/// `out` = the coefficients that CoeffFromHalfByte makes of the nibbles of `stream` at `positions`.
///
/// The positions are two arrays of 256 bytes. The first has the number of each nibble's block of 16
/// bytes. The second has its byte in that block, plus 64 for the high nibble. In each quarter of an
/// array, byte 4i + j is for the quarter's coefficient 16j + i.
///
/// - Bounds: none of those nibbles is rejected. No address depends on `positions`.
/// - Reads `stream` and the public `positions`. Writes `out`.
pub(super) fn gather(asm: &Asm) {
    let Gather { eta, tiles, out, stream, positions } = Gather::AT;
    Sealer::with(asm, |sealer| {
        let rows =
            || (0..rows_in_tile(asm)).map(|index| at(POSITIONS).plus(4 * index * width(asm)));
        asm.point(POSITIONS, positions);
        asm.point_far(OUT, out);
        asm.reserve_counters(POLYNOMIAL);
        asm.mov(QUARTERS_LEFT, 4).repeat(QUARTERS_LEFT, || {
            let mut found: Vec<_> = rows().map(|_| Row::zeros(asm)).collect();
            let mut number = Row::zeros(asm);
            asm.point_far(STREAM, stream);
            asm.movzx(TILES_LEFT, value(tiles)).repeat(TILES_LEFT, || {
                for index in 0..rows_in_tile(asm) {
                    let [source] = sealer.rows([(at(STREAM), index)]);
                    for lane in 0..source.all().count() {
                        let block = Row::new(asm);
                        asm.spread(block.all(), source.all(), lane);
                        for (found, blocks) in found.iter_mut().zip(rows()) {
                            // A byte whose top bit is set takes nothing from this block.
                            let is_elsewhere =
                                number.copy().xor(blocks).plus(bytes(0x7f)).and(bytes(0x80));
                            let picks = is_elsewhere.or(blocks.plus(COEFFICIENTS));
                            asm.vpshufb(picks.all(), block.all(), picks.all());
                            found.update(|found| found.or(&picks));
                        }
                        number.update(|number| number.plus(bytes(1)));
                    }
                }
                asm.add(STREAM, TILE);
            });
            drop(number);
            switch_on_eta(asm, eta, |eta| {
                for tile in 0..4 {
                    for (index, (found, blocks)) in found.iter().zip(rows()).enumerate() {
                        let is_high =
                            Row::load(asm, blocks.plus(COEFFICIENTS)).shift_right(8 * tile + 4);
                        let nibbles =
                            found.copy().shift_right_by(&is_high.and(4).or(8 * tile as i32));
                        let row = coefficients(eta, nibbles.and(0x0f));
                        sealer.seal(at(OUT), [(tile * rows_in_tile(asm) + index, row)]);
                    }
                }
            });
            asm.add(POSITIONS, COEFFICIENTS / 4).add(OUT, 4 * TILE).add(NEXT_COUNTER, 4 * 4);
        });
    });
}

fn coefficients(eta: usize, nibbles: Row<'_>) -> Row<'_> {
    if eta == 4 {
        return nibbles.taken_from(4);
    }
    // 13 / 64 is close enough to a fifth for these.
    let fives = nibbles.copy().times(13).shift_right(6).times(5);
    nibbles.minus(&fives).taken_from(2)
}
