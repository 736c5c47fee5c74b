//! Inversion by Fermat's little theorem, which serves any field.

use super::arithmetic::{Field, Formula};
use super::value::Value;
use crate::asm::{at, RAX};
use crate::control::local;
use num_bigint::BigUint;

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

/// `x = x^(size - 2)`, by following the links of its [`chain`].
pub(super) fn invert(f: &dyn Field, x: &Value<'_>) {
    let asm = f.asm();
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
