//! Between polynomials and strings of bits, in which each coefficient is a little-endian field.

use crate::asm::{at, Asm, Gpr, RAX, RBX, RCX, RDI, RSI};
use crate::control::value;
use crate::limb::ACCUMULATOR;
use crate::poly::{rows_in_tile, width, Row, Sealer};
use crate::seal::{NEXT_COUNTER, TILE};
use std::collections::VecDeque;
use tinkey_registers::step::at::{Pack, Unpack};
use tinkey_registers::step::{Packing, Ring, COEFFICIENTS, POLYNOMIAL};
use tinkey_registers::workspace::TILE_BITS;

/// These point to the tiles of the current *period*: the fewest after which both sides start a tile.
const FROM: Gpr = RSI;
const TO: Gpr = RDI;
const PERIODS_LEFT: Gpr = RBX;

/// The tiles of a period with fields of `bits`: of the polynomial, and of the string. A period is no
/// longer than a polynomial.
fn period(bits: usize) -> (usize, usize) {
    let tiles = (32 >> bits.trailing_zeros()).min(POLYNOMIAL);
    (tiles, (tiles * COEFFICIENTS / POLYNOMIAL * bits).div_ceil(TILE_BITS))
}

/// `out` = the polynomial that `packed` stands for.
///
/// - Bounds: none.
/// - Reads `packed`. Writes `out`.
pub(super) fn unpack(asm: &Asm) {
    let Unpack { packing, out, packed } = Unpack::AT;
    Sealer::with(asm, |sealer| {
        asm.point_far(FROM, packed);
        asm.point_far(TO, out);
        asm.reserve_counters(POLYNOMIAL);
        let identify = |packing: Packing| (packing.bits(), format!("{packing:?}"));
        asm.switch(value(packing), Packing::ALL, identify, |packing| {
            let (tiles, packed_tiles) = period(packing.bits());
            asm.mov(PERIODS_LEFT, POLYNOMIAL / tiles).repeat(PERIODS_LEFT, || {
                unpack_period(asm, sealer, packing, tiles);
                asm.add(FROM, packed_tiles * TILE)
                    .add(TO, tiles * TILE)
                    .add(NEXT_COUNTER, 4 * tiles);
            });
        });
    });
}

fn unpack_period(asm: &Asm, sealer: &Sealer<'_>, packing: Packing, tiles: usize) {
    let (bits, width) = (packing.bits(), width(asm));
    // The rows of the string that are unsealed, and how many came before them.
    let (mut window, mut passed) = (VecDeque::new(), 0);
    for row in 0..tiles * rows_in_tile(asm) {
        let start = |place: usize| (row * width + place) * bits;
        while passed < start(0) / 32 / width {
            passed += 1;
            window.pop_front();
        }
        while passed + window.len() <= (start(width) - 1) / 32 / width {
            window.extend(sealer.rows([(at(FROM), passed + window.len())]));
        }
        let sources = [&window[0], &window[window.len() - 1]];
        let with_bit =
            |bit| Row::select(sources, |place| (start(place) + bit) / 32 - passed * width);
        let mut fields = with_bit(0).shift_right_by(asm.numbers(|place| start(place) as i32 % 32));
        if 32 % bits != 0 {
            // A field that ends in its first word gets bits above its own from this, or none.
            let rest = with_bit(bits - 1);
            fields =
                fields.or(&rest.shift_left_by(asm.numbers(|place| 32 - start(place) as i32 % 32)));
        }
        sealer.seal(at(TO), [(row, coefficients(packing, fields.and((1 << bits) - 1)))]);
    }
}

fn coefficients(packing: Packing, fields: Row<'_>) -> Row<'_> {
    match packing {
        Packing::Message => fields.times((Ring::Kem.q() + 1) / 2),
        Packing::Noise => {
            let upper = fields.copy().shift_right(1).and(0b0101);
            let sums = fields.and(0b0101).plus(&upper);
            sums.copy().and(0b11).minus(&sums.shift_right(2))
        }
        Packing::Mask17 | Packing::Mask19 => fields.taken_from(1 << (packing.bits() - 1)),
    }
}

/// `out` = the coefficients of `a` as fields of `bits`, and then zeros.
///
/// - Bounds: each coefficient fits its field.
/// - Reads `a`. Writes `out`.
pub(super) fn pack(asm: &Asm) {
    let Pack { bits, count, out, a } = Pack::AT;
    Sealer::with(asm, |sealer| {
        asm.point_far(FROM, a);
        asm.point_far(TO, out);
        asm.switch(
            value(bits),
            [1, 4, 6],
            |bits| (bits, "fields"),
            |bits| {
                let (tiles, packed_tiles) = period(bits);
                asm.movzx(PERIODS_LEFT, value(count)).imul_by(
                    PERIODS_LEFT,
                    PERIODS_LEFT,
                    POLYNOMIAL / tiles,
                );
                asm.repeat(PERIODS_LEFT, || {
                    asm.reserve_counters(packed_tiles);
                    pack_period(asm, sealer, bits, tiles);
                    asm.add(FROM, tiles * TILE).add(TO, packed_tiles * TILE);
                });
            },
        );
    });
}

/// The fields gather in the accumulator, four at a time. Each row of it is sealed once it is full.
fn pack_period(asm: &Asm, sealer: &Sealer<'_>, bits: usize, tiles: usize) {
    let (row_bits, mut position) = (32 * width(asm), 0);
    let limb = |position: usize| ACCUMULATOR[position / 64 % ACCUMULATOR.len()];
    let seal = |index: usize| {
        let (row, lane) = (Row::new(asm), asm.vector());
        for (number, position) in
            (index * row_bits..).step_by(128).take(row.all().count()).enumerate()
        {
            lane.set(0, limb(position));
            lane.set(1, limb(position + 64));
            asm.insert_lane(row.all(), number, lane.xmm());
        }
        drop(lane);
        sealer.seal(at(TO), [(index, row)]);
    };
    for index in 0..tiles * rows_in_tile(asm) {
        let [row] = sealer.rows([(at(FROM), index)]);
        let row = row.shift_left_by(asm.numbers(|place| (place % 4 * bits) as i32));
        let pairs = row.shuffled(0b10_11_00_01).or(&row);
        pairs.shuffled(0b01_00_11_10).or(&pairs).for_each_lane(RAX, || {
            let (offset, end) = (position % 64, position + 4 * bits);
            match offset {
                0 => asm.mov(limb(position), RAX),
                _ => asm.mov(RCX, RAX).shl(RCX, offset).or(limb(position), RCX),
            };
            if end / row_bits > position / row_bits {
                seal(position / row_bits);
            }
            if offset + 4 * bits > 64 {
                asm.shr(RAX, 64 - offset).mov(limb(end), RAX);
            }
            position = end;
        });
    }
    let end = position.next_multiple_of(TILE_BITS);
    (position..end).step_by(64).for_each(|position| _ = asm.clear(limb(position)));
    (position / row_bits..end / row_bits).for_each(seal);
}
