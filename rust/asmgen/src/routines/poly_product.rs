//! Products of NTTs, coefficient by coefficient.

use super::transform::zeta;
use crate::asm::{at, Address, Asm, Gpr, R10, R11, R12, R13, R14, R8, R9, RBX, RDI, RSI};
use crate::control::value;
use crate::poly::{power, rows_in_tile, width, Row, Sealer, ODD_DOWN};
use crate::seal::{NEXT_COUNTER, TILE};
use tinkey_core::lattice::Lattice;
use tinkey_registers::step::at::{InnerProduct, MatrixProduct, Scale};
use tinkey_registers::step::{shape_of, Operand, Ring, COEFFICIENTS, POLYNOMIAL};
use tinkey_registers::workspace::TILE_BYTES;

/// These point to the current tile of the first polynomial of each operand.
const A: Gpr = R8;
const B: Gpr = R9;
const OUT: Gpr = R10;
/// The counter of the tile at [`OUT`].
const FIRST_COUNTER: Gpr = R11;
const TILES_LEFT: Gpr = R12;
/// Points to the values of γ for the current tile.
const GAMMAS: Gpr = R13;
/// The inner loop goes from one polynomial to the next, with these.
const POLYNOMIALS_LEFT: Gpr = R14;
const FROM: Gpr = RSI;
const OTHER: Gpr = RBX;
const TO: Gpr = RDI;

const NEXT_POLYNOMIAL: usize = POLYNOMIAL * TILE;

/// Runs `body` for each row of a polynomial, with its index in the current tile. Each tile moves
/// [`B`] on by `b_step`. `out` has as many polynomials as `count` says, or else one.
fn for_each_row(
    asm: &Asm,
    (out, count): (Operand, Option<Operand>),
    b_step: usize,
    body: impl Fn(usize),
) {
    asm.point_far(OUT, out);
    match count {
        Some(count) => asm.count_tiles(TILES_LEFT, count),
        None => asm.mov(TILES_LEFT, POLYNOMIAL),
    };
    asm.reserve_counters(TILES_LEFT);
    asm.mov(FIRST_COUNTER, NEXT_COUNTER).mov(TILES_LEFT, POLYNOMIAL).lea(GAMMAS, gammas(asm));
    asm.repeat(TILES_LEFT, || {
        for row in 0..rows_in_tile(asm) {
            asm.mov(TO, OUT).mov(NEXT_COUNTER, FIRST_COUNTER);
            body(row);
        }
        asm.add(A, TILE)
            .add(B, b_step)
            .add(OUT, TILE)
            .add(FIRST_COUNTER, 4)
            .add(GAMMAS, TILE_BYTES);
    });
}

/// Seals `product()` as `row` of the current tile, in each of `count` polynomials. Each moves [`FROM`] on
/// from [`B`] by `step`.
fn for_each_result<'a>(
    asm: &Asm,
    sealer: &Sealer<'a>,
    (count, row, step): (Operand, usize, usize),
    product: impl FnOnce() -> Row<'a>,
) {
    asm.mov(FROM, B).movzx(POLYNOMIALS_LEFT, value(count));
    asm.repeat(POLYNOMIALS_LEFT, || {
        sealer.seal(at(TO), [(row, product())]);
        asm.add(FROM, step).add(TO, NEXT_POLYNOMIAL).add(NEXT_COUNTER, 4 * POLYNOMIAL);
    });
}

/// `out = factor a / 2^32`, for each polynomial of `a`, in ML-DSA's ring.
///
/// - Bounds: coefficients are below 9 q in absolute value, and those of `out` then below 0.66 q.
/// - Reads `factor` and `a`. Writes `out`.
pub(super) fn scale(asm: &Asm) {
    let (Scale { count, out, factor, a }, q) = (Scale::AT, Ring::Dsa.q());
    Sealer::with(asm, |sealer| {
        asm.point_far(A, factor);
        asm.point_far(B, a);
        for_each_row(asm, (out, Some(count)), TILE, |row| {
            let [factor] = &sealer.rows([(at(A), row)]);
            let odd_factor = &factor.shuffled(ODD_DOWN);
            for_each_result(asm, sealer, (count, row, NEXT_POLYNOMIAL), || {
                let [a] = sealer.rows([(at(FROM), row)]);
                let odd = a.shuffled(ODD_DOWN).times_even(odd_factor).reduced_long(q);
                Row::high_halves(a.times_even(factor).reduced_long(q), odd)
            });
        });
    });
}

/// `out = matrix a / 2^32`. The matrix lies row by row, and its coefficients are signed.
///
/// - Bounds: coefficients are below q in absolute value in `matrix`, and below 9 q in `a`. Those of
///   `out` are then below 0.63 q.
/// - Reads the public `matrix`, and `a`. Writes `out`.
pub(super) fn matrix_product(asm: &Asm) {
    let MatrixProduct { lattice, rows, out, matrix, a } = MatrixProduct::AT;
    Sealer::with(asm, |sealer| {
        asm.point_far(A, a);
        asm.point_far(B, matrix);
        let identify = |lattice: Lattice| (lattice as usize, format!("{lattice:?}"));
        asm.switch(value(lattice), Lattice::ALL, identify, |lattice| {
            let (ring, (_, columns)) = (Ring::of(lattice), shape_of(lattice));
            let tile_len = ring.entry_len() / POLYNOMIAL;
            for_each_row(asm, (out, Some(rows)), tile_len, |row| {
                let places = (0..columns).map(|column| (at(A).plus(column * NEXT_POLYNOMIAL), row));
                let factors = sealer.unseal(&places.collect::<Vec<_>>());
                let first = at(FROM).plus(row * tile_len / rows_in_tile(asm));
                let terms = (factors.iter().enumerate())
                    .map(|(column, factor)| (first.plus(column * ring.entry_len()), factor));
                for_each_result(
                    asm,
                    sealer,
                    (rows, row, columns * ring.entry_len()),
                    || match ring {
                        Ring::Dsa => sum_of_products(asm, terms),
                        Ring::Kem => {
                            let mut sum = PairProducts::new(asm);
                            terms.for_each(|(entry, factor)| {
                                sum.add(Row::load_short(asm, entry), factor)
                            });
                            sum.finish(asm, row)
                        }
                    },
                );
            });
        });
    });
}

fn sum_of_products<'a, 'r>(
    asm: &'a Asm,
    terms: impl Iterator<Item = (Address, &'r Row<'r>)>,
) -> Row<'a> {
    let [mut even, mut odd] = [(); 2].map(|()| Row::zeros(asm));
    for (entry, factor) in terms {
        even = even.plus_long(&factor.even_products(entry));
        odd = odd.plus_long(&factor.shuffled(ODD_DOWN).times_even(entry.plus(4)));
    }
    let q = Ring::Dsa.q();
    Row::high_halves(even.reduced_long(q), odd.reduced_long(q))
}

/// `out` = the sum of the products of the polynomials of `a` and `b`, divided by 2^32, in ML-KEM's ring.
///
/// - Bounds: coefficients are below 9 q in absolute value, and those of `out` then below 0.51 q.
/// - Reads `a` and `b`. Writes `out`.
pub(super) fn inner_product(asm: &Asm) {
    let InnerProduct { count, out, a, b } = InnerProduct::AT;
    Sealer::with(asm, |sealer| {
        asm.point_far(A, a);
        asm.point_far(B, b);
        for_each_row(asm, (out, None), TILE, |row| {
            let mut sum = PairProducts::new(asm);
            asm.mov(FROM, A).mov(OTHER, B).movzx(POLYNOMIALS_LEFT, value(count));
            asm.repeat(POLYNOMIALS_LEFT, || {
                let [a, b] = sealer.rows([(at(FROM), row), (at(OTHER), row)]);
                sum.add(a, &b);
                asm.add(FROM, NEXT_POLYNOMIAL).add(OTHER, NEXT_POLYNOMIAL);
            });
            sealer.seal(at(TO), [(row, sum.finish(asm, row))]);
        });
    });
}

/// In ML-KEM's NTT, each two coefficients are a polynomial modulo x² - γ. This is a sum of products of
/// such pairs, with 64 bits for each power of x.
struct PairProducts<'a>([Row<'a>; 3]);

impl<'a> PairProducts<'a> {
    fn new(asm: &'a Asm) -> Self {
        Self([(); 3].map(|()| Row::zeros(asm)))
    }

    fn add(&mut self, a: Row<'_>, b: &Row<'_>) {
        let odd_b = &b.shuffled(ODD_DOWN);
        let mut add = |power: usize, a: &Row<'_>, b: &Row<'_>| {
            self.0[power].update(|sum| sum.plus_long(&a.even_products(b)));
        };
        add(0, &a, b);
        add(1, &a, odd_b);
        let odd_a = &a.shuffled(ODD_DOWN);
        drop(a);
        add(1, odd_a, b);
        add(2, odd_a, odd_b);
    }

    /// The sum divided by 2^32, for `row` of the current tile.
    fn finish(self, asm: &Asm, row: usize) -> Row<'a> {
        let (Self([constant, linear, square]), q) = (self, Ring::Kem.q());
        let gammas = at(GAMMAS).plus(4 * row * width(asm));
        let constant =
            constant.plus_long(&square.reduced_long(q).shuffled(ODD_DOWN).times_even(gammas));
        Row::high_halves(constant.reduced_long(q), linear.reduced_long(q))
    }
}

/// For each coefficient of ML-KEM, the γ of its pair, times 2^32.
fn gammas(asm: &Asm) -> Address {
    let q = Ring::Kem.q();
    let gamma = |index: usize| zeta(Ring::Kem, 64 + index / 4) * if index % 4 < 2 { 1 } else { -1 };
    let gammas = (0..COEFFICIENTS).map(|index| gamma(index) * power(2, 32, q) % q);
    asm.table(&gammas.collect::<Vec<_>>())
}
