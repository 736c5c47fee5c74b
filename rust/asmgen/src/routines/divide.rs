//! Division in a field, by Fermat's little theorem.

use crate::asm::{at, Asm, RAX, RDI, RSI};
use crate::control::{local, value};
use crate::field::{self, Field, Prime, Value};
use crate::seal::TILE;
use num_bigint::BigUint;
use tinkey_registers::step::{self, at::Divide};

const AT: Divide = Divide::AT;

/// The chain keeps x^(2^r - 1) for these lengths r of runs of ones.
const RUNS: [u64; 6] = [1, 2, 4, 8, 16, 32];
const NONE: usize = RUNS.len();

/// The links of a chain from x to x^exponent, a byte each for: how often to square, which run to
/// multiply by, and as which run to keep the result.
fn chain(exponent: &BigUint) -> Vec<u64> {
    let link = |squarings: u64, factor: usize, keep: usize| {
        squarings | (factor as u64) << 8 | (keep as u64) << 16
    };
    let mut links: Vec<_> = (1..RUNS.len()).map(|run| link(RUNS[run - 1], run - 1, run)).collect();
    let longest_run = |end: u64| {
        RUNS.iter().rposition(|&run| run <= end && (end - run..end).all(|bit| exponent.bit(bit)))
    };
    assert_eq!(
        longest_run(exponent.bits()),
        Some(NONE - 1),
        "the exponent starts with the longest run"
    );
    let mut done = exponent.bits() - RUNS[NONE - 1];
    let mut next = done;
    while next > 0 {
        let run = longest_run(next);
        next -= run.map_or(1, |run| RUNS[run]);
        if run.is_some() || next == 0 {
            links.push(link(done - next, run.unwrap_or(NONE), NONE));
            done = next;
        }
    }
    links
}

/// `out_i = a_i / b` in `field`, for each tile i of `a`. Dividing by zero gives zero.
///
/// - Bounds: the operands are both plain or both in the field's own form, which is then a common
///   factor. The results are plain, and below the field's size.
/// - Reads `a` and `b`. Writes `out`.
pub(super) fn divide(asm: &Asm) {
    let identify = |field: step::Field| (field.number(), "field");
    asm.without_round_keys(|| {
        asm.switch(value(AT.field), step::Field::all(), identify, |field| match field {
            step::Field::Coordinates(curve) => divide_in(asm, &*field::of_coordinates(asm, curve)),
            step::Field::Scalars(curve) => {
                divide_in(asm, &Prime::new(asm, curve.parameters().order))
            }
        });
    });
}

fn divide_in(asm: &Asm, f: &dyn Field) {
    let group = f.group();
    let [reciprocal] = &group.values();
    reciprocal.unseal(asm, asm.point(RSI, AT.b), 0);
    invert(asm, f, reciprocal);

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

/// `x = x^(size - 2)`, by following the links of its [`chain`].
fn invert(asm: &Asm, f: &dyn Field, x: &Value<'_>) {
    let group = f.group::<{ RUNS.len() }>();
    let (runs, links) = (group.values(), chain(&(f.size() - 2u8)));
    let (link, links_left, squarings) = (local::SOURCE, local::OUTER, local::INNER);
    let byte = RAX.dword();
    let read = |index: usize| asm.mov(RAX, link).movzx(byte, at(RAX).plus(index).byte());
    let identify = |run: usize| (run, "run");

    f.take(x).to(&runs[0]);
    asm.lea(RAX, asm.constant(&links)).mov(link, RAX).mov(links_left, links.len());
    asm.repeat(links_left, || {
        read(0).mov(squarings, RAX);
        asm.repeat(squarings, || f.square());
        read(1).unless(byte, NONE, || {
            // The first run is a copy of x, so the place of x is free for the factor.
            asm.switch(byte, 0..NONE, identify, |run| x.copy_from(asm, &runs[run]));
            f.multiply(x);
        });
        read(2)
            .unless(byte, NONE, || asm.switch(byte, 1..NONE, identify, |run| f.store(&runs[run])));
        asm.add(link, 8);
    });
    f.to(x);
}
