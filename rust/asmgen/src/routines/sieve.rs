//! Trial division without a division.

use crate::asm::{at, Asm, RAX, RBX, RCX, RDI, RDX, RSI};
use crate::control::local;
use crate::limb::ACCUMULATOR;
use crate::primes::primes;
use crate::seal::TILE;
use tinkey_registers::step::{at::Sieve, SIEVE_PRIMES};

/// How many primes below 2^12 fit one limb as a product.
const GROUP: usize = 5;

const _: () = assert!(SIEVE_PRIMES.is_multiple_of(GROUP));

/// `1 / odd mod 2^64`.
fn inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |x, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x))))
}

/// For each group: its product m and `1 / m`, then for each prime `1 / p` and `⌈2^64 / p⌉`.
fn table() -> Vec<u64> {
    let primes: Vec<u64> = primes().skip(1).take(SIEVE_PRIMES).collect();
    let group = |primes: &[u64]| {
        let product = primes.iter().product();
        let tests = primes.iter().map(|&prime| [inverse(prime), u64::MAX / prime + 1]);
        [[product, inverse(product)]].into_iter().chain(tests).flatten().collect::<Vec<_>>()
    };
    primes.chunks_exact(GROUP).flat_map(group).collect()
}

/// `out` = how many of the small primes divide `a`.
///
/// For each group of primes with the product m, dividing by m from the low end leaves a limb r with
/// `a = -r R mod m`. A prime p divides r exactly if `r / p mod 2^64` is small enough to be the true
/// quotient.
///
/// - Bounds: none.
/// - Reads `a`. Writes `out`.
pub(super) fn sieve(asm: &Asm) {
    let Sieve { tiles, out, a } = Sieve::AT;
    let (count, r, group, groups_left) = (RCX, RBX, RDI, local::OUTER);
    let word = |index: usize| at(group).plus(8 * index);
    asm.lea(group, asm.constant(&table())).mov(groups_left, SIEVE_PRIMES / GROUP).clear(count);
    asm.repeat(groups_left, || {
        let (m, reciprocal, tile) = (word(0), word(1), asm.point(RSI, a));
        asm.clear(r);
        asm.for_each(tiles, || {
            asm.unseal_accumulator(tile);
            for limb in ACCUMULATOR {
                // With q = (limb - r) / m mod 2^64, the next r is the high half of q m plus the borrow.
                let (q, minus_borrow) = (RDX, limb);
                asm.mov(q, limb).sub(q, r).sbb(minus_borrow, minus_borrow);
                asm.imul(q, reciprocal).mulx(r, RAX, m).sub(r, minus_borrow);
            }
            asm.add(RSI, TILE);
        });
        for prime in 1..=GROUP {
            let (reciprocal, bound) = (word(2 * prime), word(2 * prime + 1));
            asm.mov(RAX, r).imul(RAX, reciprocal).cmp(RAX, bound).adc(count, 0);
        }
        asm.lea(group, word(2 + 2 * GROUP));
    });
    asm.seal_limb(asm.point(RDI, out), count);
}
