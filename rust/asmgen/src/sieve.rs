//! Trial division without a division.

use crate::asm::{at, emit, Asm};
use crate::frame::{Local, Operand};
use crate::seal::{TILE, WINDOW};
use tinkey_registers::layout::SIEVE_PRIMES;

/// How many primes below 2^12 fit one limb as a product.
const GROUP: usize = 5;

pub(crate) fn primes() -> impl Iterator<Item = u64> {
    (2u64..).filter(|n| (2..*n).all(|divisor| !n.is_multiple_of(divisor)))
}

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
/// For each group, dividing by m from the low end leaves r with `a = -r R mod m`. A prime divides
/// r exactly if `r / p mod 2^64` is small enough to be the true quotient.
pub(crate) fn sieve(asm: &Asm) {
    let (count, rest) = ("rcx", "rbx");
    let (table, groups, group_count) = (asm.constant(&table()), Local::Outer, SIEVE_PRIMES / GROUP);
    let word = |index: usize| at("rdi").plus(8 * index);
    emit!(asm, "lea rdi, {table}", "mov {groups}, {group_count}", "xor ecx, ecx");
    asm.repeat(groups, || {
        let (product, reciprocal, next_group) = (word(0), word(1), word(2 + 2 * GROUP));
        asm.point("rsi", Operand::A);
        emit!(asm, "xor ebx, ebx");
        asm.for_each_tile(|| {
            asm.unseal_window(&at("rsi"));
            for limb in WINDOW {
                emit!(asm, "mov rdx, {limb}", "sub rdx, {rest}", "sbb {limb}, {limb}");
                emit!(
                    asm,
                    "imul rdx, {reciprocal}",
                    "mulx {rest}, rax, {product}",
                    "sub {rest}, {limb}"
                );
            }
            emit!(asm, "add rsi, {TILE}");
        });
        for prime in 1..=GROUP {
            let (reciprocal, bound) = (word(2 * prime), word(2 * prime + 1));
            emit!(
                asm,
                "mov rax, {rest}",
                "imul rax, {reciprocal}",
                "cmp rax, {bound}",
                "adc {count}, 0"
            );
        }
        emit!(asm, "lea rdi, {next_group}");
    });
    asm.point("rdi", Operand::Out);
    asm.seal_limb(&at("rdi"), count);
}
