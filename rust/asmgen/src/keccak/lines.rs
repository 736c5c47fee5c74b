//! A round with AVX2, on one state in seven registers. It needs eight more.
//!
//! The step π is linear in x and y, so it takes each *line* through word 0 to another. There are six
//! such lines of four more words, and each lies in one register. Word 0 fills the seventh.
//!
//! | register | holds in place i |
//! |---|---|
//! | m, from 0 to 4 | the word with x = i + 1 and y = m x |
//! | 5 | the word with x = 0 and y = i + 1 |
//! | 6 | word 0 |

use super::{moved, rotation, Spot};
use crate::asm::{Address, Asm, Lanes, Vector};
use std::array::from_fn;

pub(super) const REGISTERS: usize = 7;
const COLUMN: usize = 5;
const ORIGIN: usize = 6;

/// The words that a register other than the last holds.
fn spots(register: usize) -> [Spot; 4] {
    [1, 2, 3, 4].map(|i| if register == COLUMN { (0, i) } else { (i, register * i % 5) })
}

/// The register of word `index`, and the places that it has there, as bits.
pub(super) fn locate(index: usize) -> (usize, usize) {
    let find = |register| {
        Some((
            register,
            1 << spots(register).iter().position(|&spot| spot == (index % 5, index / 5))?,
        ))
    };
    (0..ORIGIN).find_map(find).unwrap_or((ORIGIN, 0b1111))
}

/// `to` = the places of `from` that `source` names.
fn permute<'a>(asm: &Asm, to: Lanes<'a>, from: Lanes<'a>, source: [usize; 4]) {
    asm.vpermq_by(to, from, source.iter().rev().fold(0, |order, place| order << 2 | place));
}

/// `to` = `other` in the places that are `taken`, and `rest` in the others.
fn blend<'a>(asm: &Asm, [to, rest, other]: [Lanes<'a>; 3], taken: impl Fn(usize) -> bool) {
    asm.vpblendd(
        to,
        rest,
        other,
        (0..4).filter(|&place| taken(place)).map(|place| 3usize << (2 * place)).sum::<usize>(),
    );
}

fn rotate(asm: &Asm, words: Lanes<'_>, bits: [usize; 4]) {
    let high = asm.vector();
    asm.vpsrlvq(high.ymm(), words, asm.constant(&bits.map(|bits| 64 - bits as u64)));
    asm.vpsllvq(words, words, asm.constant(&bits.map(|bits| bits as u64))).vpor(
        words,
        words,
        high.ymm(),
    );
}

/// `constant` is the round's.
pub(super) fn round(asm: &Asm, state: &[Vector<'_>], constant: Address) {
    let state: [_; REGISTERS] = from_fn(|register| state[register].ymm());
    theta(asm, state);

    // ρ and π. A line stays in its register, where its words are put in the order of their new rows.
    // The one that becomes row 0 is put in the order of its columns.
    let (mut row, mut by_slope) = (state[0], [state[0]; 5]);
    for (register, &words) in state[..ORIGIN].iter().enumerate() {
        rotate(asm, words, spots(register).map(rotation));
        let new = spots(register).map(moved);
        let place_of = |i| new.iter().position(|&(x, y)| if y == 0 { x == i } else { y == i });
        let source = [1, 2, 3, 4].map(|i| place_of(i).expect("a line has one word for each"));
        if source != [0, 1, 2, 3] {
            permute(asm, words, words, source);
        }
        match new[source[0]] {
            (_, 0) => row = words,
            (x, _) => by_slope[x] = words,
        }
    }

    // χ for rows 1 to 4, which takes a register for each column. Column 0 is a line already.
    let columns = multiply_by_rows(asm, from_fn(|index| by_slope[index + 1]), [1, 2, 3, 4]);
    let column =
        |x: usize| if x.is_multiple_of(5) { by_slope[0] } else { columns[x % 5 - 1].ymm() };
    let chi = |to: Lanes<'_>, x| {
        _ = asm.vpandn(to, column(x + 1), column(x + 2)).vpxor(to, to, column(x))
    };
    let results = asm.vectors::<4>();
    results.iter().zip(1..).for_each(|(result, x)| chi(result.ymm(), x));
    chi(state[COLUMN], 0);
    drop(columns);
    first_row(asm, [state[0], row, state[ORIGIN]], constant);

    // Back to lines, and to the order of their columns.
    let lines = multiply_by_rows(asm, results.each_ref().map(Vector::ymm), [1, 3, 2, 4]);
    for (line, x_of_row_1) in lines.iter().zip(1..) {
        let slope = (1..5).find(|slope| slope * x_of_row_1 % 5 == 1).expect("5 is prime");
        permute(asm, state[slope], line.ymm(), spots(slope).map(|(_, y)| y - 1));
    }
}

fn theta(asm: &Asm, state: [Lanes<'_>; REGISTERS]) {
    let vectors = asm.vectors::<5>();
    let [others, first, before, after, scratch] = vectors.each_ref().map(Vector::ymm);
    asm.vpxor(others, state[0], state[1]).vpxor(scratch, state[2], state[3]);
    asm.vpxor(others, others, state[4]).vpxor(others, others, scratch);
    asm.vpshufd(first, state[COLUMN], 0b01_00_11_10).vpxor(first, first, state[COLUMN]);
    asm.vperm2i128(scratch, first, first, 1)
        .vpxor(first, first, state[ORIGIN])
        .vpxor(first, first, scratch);

    // What column 0 takes comes first, in `scratch`.
    permute(asm, scratch, others, [3; 4]);
    permute(asm, after, others, [0; 4]);
    rotate(asm, after, [1; 4]);
    asm.vpxor(scratch, scratch, after);
    permute(asm, before, others, [0, 0, 1, 2]);
    permute(asm, after, others, [1, 2, 3, 3]);
    blend(asm, [before, before, first], |place| place == 0);
    blend(asm, [after, after, first], |place| place == 3);
    rotate(asm, after, [1; 4]);
    asm.vpxor(before, before, after);
    for (register, &words) in state.iter().enumerate() {
        asm.vpxor(words, words, if register < COLUMN { before } else { scratch });
    }
}

/// χ and ι for row 0, whose words after `origin` are in `row`, and go to `to`.
fn first_row(asm: &Asm, [to, row, origin]: [Lanes<'_>; 3], constant: Address) {
    let vectors = asm.vectors::<4>();
    let [next, beyond, second, third] = vectors.each_ref().map(Vector::ymm);
    permute(asm, next, row, [1, 2, 3, 3]);
    permute(asm, beyond, row, [2, 3, 0, 0]);
    blend(asm, [next, next, origin], |place| place == 3);
    blend(asm, [beyond, beyond, origin], |place| place == 2);
    permute(asm, second, row, [0; 4]);
    permute(asm, third, row, [1; 4]);
    asm.vpandn(next, next, beyond).vpxor(to, row, next);
    asm.vpandn(second, second, third).vpbroadcastq_load(third, constant);
    asm.vpxor(origin, origin, third).vpxor(origin, origin, second);
}

/// Four new registers, where place i of number n is that of number m in `from`, and n is m `factors[i]`
/// modulo 5. The numbers are from 1 to 4. It overwrites `from`.
///
/// Each factor is 1 or 2, times 1 or 4. So one round of blends doubles, and another negates.
fn multiply_by_rows<'a>(
    asm: &'a Asm,
    from: [Lanes<'_>; 4],
    factors: [usize; 4],
) -> [Vector<'a>; 4] {
    let doubled = asm.vectors::<4>();
    for (to, n) in doubled.iter().zip(1..) {
        blend(asm, [to.ymm(), from[n - 1], from[3 * n % 5 - 1]], |place| {
            matches!(factors[place], 2 | 3)
        });
    }
    for (n, m) in [(1, 4), (2, 3)] {
        let [a, b, old] = [doubled[n - 1].ymm(), doubled[m - 1].ymm(), from[0]];
        asm.vmovdqa(old, a);
        blend(asm, [a, a, b], |place| factors[place] >= 3);
        blend(asm, [b, b, old], |place| factors[place] >= 3);
    }
    doubled
}
