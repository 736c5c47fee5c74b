//! The NTT and its inverse.
//!
//! A *layer* pairs coefficients that lie a certain distance apart, in *butterflies*. With AVX-512 a whole
//! polynomial fits the registers. Otherwise it takes two passes, on eight rows at a time: one for the
//! three longest distances, and one for the others. The result waits sealed between them.

use crate::asm::{at, Address, Asm, Gpr, R10, R11, R8, R9, RBX, RDI, RSI};
use crate::control::value;
use crate::poly::{power, rows_in_tile, width, Factors, Row, Sealer};
use crate::seal::{NEXT_COUNTER, TILE};
use tinkey_registers::step::at::{Transform, TransformBack};
use tinkey_registers::step::{Operand, Ring, COEFFICIENTS, POLYNOMIAL};

/// These point to the polynomial that is read and to the one that is written.
const A: Gpr = R8;
const OUT: Gpr = R9;
const POLYNOMIALS_LEFT: Gpr = R10;
/// These point to the current group's tiles, and to its constants.
const FROM: Gpr = RSI;
const TO: Gpr = RDI;
const TABLE: Gpr = RBX;
const GROUPS_LEFT: Gpr = R11;

/// `out` = the NTT of each polynomial of `a`.
///
/// - Bounds: each layer adds at most 1.02 q to a coefficient's absolute value.
/// - Reads `a`. Writes `out`, and without AVX-512 reads that again.
pub(super) fn forward(asm: &Asm) {
    let Transform { ring, count, out, a } = Transform::AT;
    transform(asm, [ring, count, out, a], false);
}

/// `out` = 2^32 times the inverse NTT of each polynomial of `a`, from -q / 2 to q / 2.
///
/// - Bounds: a coefficient of `a` is below q in absolute value, so that 256 of them add up to less
///   than 2^31.
/// - Reads `a`. Writes `out`, and without AVX-512 reads that again.
pub(super) fn back(asm: &Asm) {
    let TransformBack { ring, count, out, a } = TransformBack::AT;
    transform(asm, [ring, count, out, a], true);
}

fn transform(asm: &Asm, [ring, count, out, a]: [Operand; 4], is_back: bool) {
    Sealer::with(asm, |sealer| {
        asm.point_far(A, a);
        asm.point_far(OUT, out);
        asm.movzx(POLYNOMIALS_LEFT.dword(), value(count));
        let identify = |ring: Ring| (ring as usize, format!("{ring:?}"));
        asm.switch(value(ring), Ring::ALL, identify, |ring| {
            asm.repeat(POLYNOMIALS_LEFT, || {
                for (pass, source) in passes(asm, ring, is_back).iter().zip([A, OUT]) {
                    asm.mov(FROM, source).mov(TO, OUT);
                    pass.write(asm, sealer);
                }
                asm.add(A, POLYNOMIAL * TILE).add(OUT, POLYNOMIAL * TILE);
            });
        });
    });
}

/// Some layers, on one *group* of rows after another.
struct Pass {
    ring: Ring,
    is_back: bool,
    /// The distance of each layer, in their order.
    distances: Vec<usize>,
    /// The rows of the groups that one round of the loop takes.
    groups: Vec<Vec<usize>>,
    /// The rounds of the loop, and by how many tiles each moves on.
    rounds: usize,
    stride: usize,
}

fn passes(asm: &Asm, ring: Ring, is_back: bool) -> Vec<Pass> {
    let pass = |lengths: &dyn Fn(&usize) -> bool, groups, rounds, stride| {
        let all = (0..layers(ring)).map(|layer| COEFFICIENTS >> (layer + 1));
        let mut distances: Vec<_> = all.filter(lengths).collect();
        if is_back {
            distances.reverse();
        }
        Pass { ring, is_back, distances, groups, rounds, stride }
    };
    if rows_in_tile(asm) == 1 {
        return vec![pass(&|_| true, vec![(0..POLYNOMIAL).collect()], 1, 0)];
    }
    let every_fourth = |first| (first..2 * POLYNOMIAL).step_by(4).collect();
    let far = pass(&|&distance| distance >= 32, vec![every_fourth(0), every_fourth(1)], 2, 1);
    let near = pass(&|&distance| distance < 32, vec![(0..8).collect()], 4, 4);
    if is_back {
        vec![near, far]
    } else {
        vec![far, near]
    }
}

/// ML-KEM's q has no root of unity for an eighth layer.
fn layers(ring: Ring) -> usize {
    match ring {
        Ring::Dsa => 8,
        Ring::Kem => 7,
    }
}

/// The standards' ζ, to the power whose bits are those of `index` in reverse.
pub(super) fn zeta(ring: Ring, index: usize) -> i32 {
    let root = match ring {
        Ring::Dsa => 1753,
        Ring::Kem => 17,
    };
    power(root, index.reverse_bits() >> (usize::BITS as usize - layers(ring)), ring.q())
}

/// A row, and which coefficient each of its places holds in the loop's first round.
struct Known<'a> {
    row: Row<'a>,
    indices: Vec<usize>,
}

/// The constants of a pass: for each row of them, its numbers in each round of the loop.
#[derive(Default)]
struct Table(Vec<Vec<Vec<i32>>>);

impl Table {
    fn place(&mut self, rounds: Vec<Vec<i32>>) -> Address {
        let bytes = 4 * rounds[0].len();
        let index = self.0.iter().position(|known| *known == rounds).unwrap_or_else(|| {
            self.0.push(rounds);
            self.0.len() - 1
        });
        at(TABLE).plus(index * bytes)
    }

    fn round(&self, round: usize) -> impl Iterator<Item = i32> + '_ {
        self.0.iter().flat_map(move |rounds| rounds[round].iter().copied())
    }
}

impl Pass {
    fn write(&self, asm: &Asm, sealer: &Sealer<'_>) {
        // The table is known only once the loop has been written, so its address is taken after that.
        let [start, again, done] = &["start", "again", "done"].map(|name| asm.label(name));
        let mut table = Table::default();
        asm.jmp(start).place(again);
        self.groups.iter().for_each(|rows| self.group(asm, sealer, rows, &mut table));
        if self.rounds > 1 {
            asm.add(FROM, self.stride * TILE).add(TO, self.stride * TILE);
            asm.add(NEXT_COUNTER, 4 * self.stride).add(TABLE, 4 * table.round(0).count());
            asm.sub(GROUPS_LEFT, 1).jnz(again);
        }
        asm.jmp(done).place(start);
        let numbers: Vec<_> = (0..self.rounds).flat_map(|round| table.round(round)).collect();
        asm.lea(TABLE, asm.table(&numbers)).mov(GROUPS_LEFT, self.rounds);
        asm.reserve_counters(POLYNOMIAL);
        asm.jmp(again).place(done);
    }

    fn group(&self, asm: &Asm, sealer: &Sealer<'_>, rows: &[usize], table: &mut Table) {
        let width = width(asm);
        let unsealed = sealer.unseal(&rows.iter().map(|&row| (at(FROM), row)).collect::<Vec<_>>());
        let in_order = |(row, index): (_, &usize)| Known {
            row,
            indices: (index * width..).take(width).collect(),
        };
        let mut group: Vec<_> = unsealed.into_iter().zip(rows).map(in_order).collect();
        let short: Vec<_> = self.distances.iter().copied().filter(|&d| d < width).collect();
        for &distance in &self.distances {
            if distance >= width {
                group = in_pairs(group, distance, |pair| self.butterflies(pair, distance, table));
                continue;
            }
            // Neighbouring rows trade numbers, until those that belong together are in the same place.
            group = in_pairs(group, 0, |pair| {
                let mut pair = self.butterflies(arrange(asm, pair, distance), distance, table);
                if short.last() == Some(&distance) {
                    pair = arrange(asm, pair, width);
                }
                pair
            });
        }
        sealer.seal(at(TO), rows.iter().copied().zip(group.into_iter().map(|known| known.row)));
    }

    /// Cooley and Tukey's butterflies on the way there, and Gentleman and Sande's on the way back.
    fn butterflies<'a>(
        &self,
        [a, b]: [Known<'a>; 2],
        distance: usize,
        table: &mut Table,
    ) -> [Known<'a>; 2] {
        assert!(a.indices.iter().zip(&b.indices).all(|(a, b)| a + distance == *b));
        let (q, Known { row: low, indices }) = (self.ring.q(), a);
        let inverse = |number| power(number, q as usize - 2, q);
        let mut factors = |factor: &dyn Fn(i32) -> i32| {
            Factors::new(q, |number| {
                let round = |round: usize| {
                    let of_place = |place: usize| {
                        let index =
                            indices[place] + round * self.stride * COEFFICIENTS / POLYNOMIAL;
                        factor(zeta(self.ring, (COEFFICIENTS + index) / (2 * distance)))
                    };
                    (0..indices.len()).map(|place| number(place, &of_place)).collect()
                };
                table.place((0..self.rounds).map(round).collect())
            })
        };
        let [low, high] = if !self.is_back {
            Row::sum_and_difference(low, b.row.times_factors(factors(&|zeta| zeta), q))
        } else if distance < COEFFICIENTS / 2 {
            let [sum, difference] = Row::sum_and_difference(low, b.row);
            [sum, difference.times_factors(factors(&inverse), q)]
        } else {
            // Each layer has doubled the coefficients.
            let scale = i64::from(power(2, 32 - layers(self.ring), q));
            let scaled = |factor: i32| (i64::from(factor) * scale % i64::from(q)) as i32;
            let [sum, difference] = Row::sum_and_difference(low, b.row);
            let sum = sum.times_factors(factors(&|_| scaled(1)), q).centred(q);
            [sum, difference.times_factors(factors(&|zeta| scaled(inverse(zeta))), q).centred(q)]
        };
        [Known { row: low, indices }, Known { row: high, indices: b.indices }]
    }
}

/// Applies `change` to each two rows that lie `distance` apart, or if that is zero, to neighbours.
fn in_pairs<'a>(
    group: Vec<Known<'a>>,
    distance: usize,
    mut change: impl FnMut([Known<'a>; 2]) -> [Known<'a>; 2],
) -> Vec<Known<'a>> {
    let first = group[0].indices[0];
    let gap =
        group.iter().position(|known| known.indices[0] == first + distance).unwrap_or(0).max(1);
    let mut group: Vec<_> = group.into_iter().map(Some).collect();
    for low in (0..group.len()).filter(|index| index & gap == 0) {
        let pair = [low, low + gap].map(|index| group[index].take().expect("it is in one pair"));
        [group[low], group[low + gap]] = change(pair).map(Some);
    }
    group.into_iter().flatten().collect()
}

/// Rearranges two neighbouring rows, so that the same place of each holds coefficients that lie `distance`
/// apart. For a distance of a whole row, that is their usual order.
fn arrange<'a>(asm: &'a Asm, mut pair: [Known<'a>; 2], distance: usize) -> [Known<'a>; 2] {
    let width = width(asm);
    if width == 16 {
        let present = [&pair[0].indices[..], &pair[1].indices].concat();
        let wanted = [0, distance].map(|bit| {
            let mut indices: Vec<_> =
                present.iter().copied().filter(|i| i & distance == bit).collect();
            indices.sort_unstable();
            indices
        });
        let from = |index| present.iter().position(|&known| known == index).expect("it is there");
        return wanted.map(|indices| Known {
            row: Row::select([&pair[0].row, &pair[1].row], |place| from(indices[place])),
            indices,
        });
    }
    // Each trade undoes itself, and leads from one distance to the next.
    loop {
        let present = pair[1].indices[0] - pair[0].indices[0];
        if present == distance {
            return pair;
        }
        pair = trade(asm, pair, if present > distance { present / 2 } else { present });
    }
}

/// In each run of 2 `count` places, the first row's upper half and the second's lower one change places.
fn trade<'a>(asm: &'a Asm, [mut a, mut b]: [Known<'a>; 2], count: usize) -> [Known<'a>; 2] {
    let (low, [x, y]) = (Row::new(asm), [&a, &b].map(|known| known.row.all()));
    match count {
        4 => asm.vperm2i128(low.all(), x, y, 0x20).vperm2i128(y, x, y, 0x31),
        2 => asm.vpunpcklqdq(low.all(), x, y).vpunpckhqdq(y, x, y),
        _ => {
            asm.vpsllq(low.all(), y, 32).vpblendd(low.all(), low.all(), x, 0x55);
            asm.vpsrlq(x, x, 32).vpblendd(y, y, x, 0x55)
        }
    };
    for place in (0..a.indices.len()).filter(|place| place & count == 0) {
        std::mem::swap(&mut a.indices[place + count], &mut b.indices[place]);
    }
    [Known { row: low, indices: a.indices }, b]
}
