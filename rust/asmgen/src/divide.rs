//! Division in a field, by Fermat's little theorem.

use crate::asm::{at, emit, Asm};
use crate::field::Field;
use crate::frame::{Local, Operand};
use crate::seal::TILE;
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

/// `out_i = a_i / b` for each tile of `a`, as plain numbers. Dividing by zero gives zero.
///
/// The field's form is a common factor, so it does not matter whether the operands are in it.
pub(crate) fn divide(asm: &Asm, f: &dyn Field) {
    let operand = f.group();
    let [factor] = &operand.values();
    asm.point("rsi", Operand::B);
    factor.unseal(asm, &at("rsi"));
    f.take(factor);
    {
        let group = f.group::<{ RUNS.len() }>();
        let runs = group.values();
        f.to(&runs[0]);
        let links = chain(&(f.size() - 2u8));
        let (table, count, link, left, squarings) =
            (asm.constant(&links), links.len(), Local::Source, Local::Outer, Local::Inner);
        let read =
            |byte: usize| emit!(asm, "mov rax, {link}", "movzx eax, byte ptr [rax + {byte}]");
        emit!(asm, "lea rax, {table}", "mov {link}, rax", "mov {left}, {count}");
        asm.repeat(left, || {
            read(0);
            emit!(asm, "mov {squarings}, rax");
            asm.repeat(squarings, || f.square());
            read(1);
            asm.unless("eax", NONE, || {
                asm.switch("eax", 0..NONE, |run| factor.copy_from(asm, &runs[run]));
                f.multiply(factor);
            });
            read(2);
            asm.unless("eax", NONE, || asm.switch("eax", 1..NONE, |run| f.store(&runs[run])));
            emit!(asm, "add {link}, 8");
        });
    }
    f.to(factor);

    let (source, target, group) = (Local::Source, Local::Target, f.group());
    let [quotient] = &group.values();
    asm.point("rsi", Operand::A);
    asm.point("rdi", Operand::Out);
    emit!(asm, "mov {source}, rsi", "mov {target}, rdi");
    asm.for_each_tile(|| {
        emit!(asm, "mov rsi, {source}", "add {source}, {TILE}");
        quotient.unseal(asm, &at("rsi"));
        f.take(quotient).times(factor).leave_form();
        f.to(quotient);
        emit!(asm, "mov rdi, {target}", "add {target}, {TILE}");
        quotient.seal(asm, &at("rdi"));
    });
}
