//! Products of packs, column by column.
//!
//! Column k is the low halves of all products a_i b_j with i + j = k, and the high halves of those with
//! i + j = k - 1. It is below 2^56.

use super::elements::{Pack, Size, DIGITS};
use crate::asm::{Asm, Lanes, Packed, Vector};
use std::collections::VecDeque;
use tinkey_registers::step::DIGIT_BITS;

/// The low or the high 52 bits of a product of two digits.
#[derive(Clone, Copy)]
struct Half<'a> {
    is_high: bool,
    a: Lanes<'a>,
    b: Packed<'a>,
}

/// One kind of the halves of `a b` that belong to `column`.
fn halves<'a>(a: &'a Pack<'_>, b: &'a Pack<'_>, column: usize, is_high: bool) -> Vec<Half<'a>> {
    let (a, b) = (a.digits(), b.digits());
    let pairs = (0..DIGITS).flat_map(|i| (0..DIGITS).map(move |j| (i, j)));
    let mut pairs: Vec<_> = pairs.filter(|(i, j)| i + j + usize::from(is_high) == column).collect();
    // The low digits of an operand are ready first.
    pairs.sort_by_key(|&(i, j)| i.max(j));
    pairs.into_iter().map(|(i, j)| Half { is_high, a: a[i], b: b[j].into() }).collect()
}

impl Half<'_> {
    fn add_to(self, asm: &Asm, sum: &Vector<'_>) {
        match self.is_high {
            false => asm.vpmadd52luq(sum.xmm().like(self.a), self.a, self.b),
            true => asm.vpmadd52huq(sum.xmm().like(self.a), self.a, self.b),
        };
    }
}

/// The sum of `halves`. Each waits for the one before it in its chain, so there are `chains` of them.
fn total<'a>(asm: &'a Asm, halves: &[Half<'_>], chains: usize) -> Vector<'a> {
    let mut sums = asm.vector_list(chains);
    sums.iter().for_each(Vector::clear_all);
    halves.iter().zip(sums.iter().cycle()).for_each(|(half, sum)| half.add_to(asm, sum));
    let total = sums.remove(0);
    for sum in sums {
        let [total, sum] = [&total, &sum].map(|register| register.xmm().like(halves[0].a));
        asm.vpaddq(total, total, sum);
    }
    total
}

fn check(a: &Pack<'_>, b: &Pack<'_>) {
    assert!(a.len == b.len && a.size == Size::Tight && b.size == Size::Tight);
}

/// `a b / 2^260` modulo a prime p that is -1 modulo 2^52, with digits of 52 bits. `successor` is p + 1.
///
/// The multiple of p that clears a column's low bits q is q p = q (p + 1) - q. The result is below
/// a b / 2^260 + p, and its digits are below 2^57.
pub(super) fn montgomery<'a>(
    asm: &'a Asm,
    (a, b): (&Pack<'_>, &Pack<'_>),
    successor: [u64; DIGITS],
) -> Pack<'a> {
    check(a, b);
    assert_eq!(successor[0], 0);
    // The lowest five columns, with their numbers, for as long as they are needed as q.
    let (mut cleared, mut result) = (VecDeque::<(usize, Vector<'_>)>::new(), Vec::new());
    for column in 0..2 * DIGITS {
        let mut all = [halves(a, b, column, true), halves(a, b, column, false)].concat();
        let mut latest = None;
        for ((number, q), is_high) in cleared.iter().flat_map(|q| [(q, true), (q, false)]) {
            let digit = column - number - usize::from(is_high);
            if let Some(&digit @ 1..) = successor.get(digit) {
                let half = Half { is_high, a: a.fit(q), b: asm.constant(&[digit; 8]).into() };
                match number + 1 == column {
                    true => latest = Some(half),
                    false => all.push(half),
                }
            }
        }
        let sum = total(asm, &all, all.len().div_ceil(4).min(3));
        latest.inspect(|half| half.add_to(asm, &sum));
        if let Some((_, below)) = cleared.back().filter(|_| column <= DIGITS) {
            let carry = &asm.vector();
            asm.vpsrlq(a.fit(carry), a.fit(below), DIGIT_BITS);
            asm.vpaddq(a.fit(&sum), a.fit(&sum), a.fit(carry));
        }
        if column < DIGITS {
            cleared.push_back((column, sum));
        } else {
            cleared.pop_front();
            result.push(sum);
        }
    }
    Pack::of(asm, std::array::from_fn(|_| result.remove(0)), a.len, Size::Product)
}

/// `a b` modulo 2^255 - 19, with digits of 51 bits. So a high half counts twice, and each of the upper
/// five columns goes into a lower one 19 times. The result's digits are below 267 × 2^52.
pub(super) fn folded<'a>(asm: &'a Asm, (a, b): (&Pack<'_>, &Pack<'_>)) -> Pack<'a> {
    check(a, b);
    let add = |sum: &Vector<'_>, term: &Vector<'_>| {
        asm.vpaddq(a.fit(sum), a.fit(sum), a.fit(term));
    };
    let column = |number: usize| {
        let [low, high] = [false, true].map(|is_high| halves(a, b, number, is_high));
        if high.is_empty() {
            return total(asm, &low, 1);
        }
        let sum = total(asm, &high, 1);
        add(&sum, &sum);
        if high.len() + low.len() <= 3 {
            low.iter().for_each(|half| half.add_to(asm, &sum));
        } else {
            add(&sum, &total(asm, &low, 1));
        }
        sum
    };
    let digits = std::array::from_fn(|digit| {
        let (upper, sum, sixteen_times) = (column(digit + DIGITS), column(digit), asm.vector());
        asm.vpsllq(a.fit(&sixteen_times), a.fit(&upper), 4);
        add(&sum, &upper);
        add(&upper, &upper);
        add(&sum, &sixteen_times);
        add(&sum, &upper);
        sum
    });
    Pack::of(asm, digits, a.len, Size::Product)
}
