//! SHA-512's compression function (FIPS 180-4).
//!
//! The working variables are the window, the state that they are added to is in the MMX registers,
//! and the last sixteen words of the schedule fill eight XMM registers.

use crate::asm::{at, emit, Asm, Vector};
use crate::frame::{field, Local, Operand};
use crate::seal::WINDOW;
use num_bigint::BigUint;

/// `out` = the state `a` after the public blocks at `b`, with `c` XORed into the start of the first.
pub(crate) fn compress(asm: &Asm) {
    asm.point("rsi", Operand::A);
    asm.unseal_window(&at("rsi"));
    WINDOW.iter().for_each(|word| emit!(asm, "bswap {word}"));
    asm.point("rsi", Operand::C);
    let secret = asm.unseal(&at("rsi"));

    asm.without_round_keys(|| {
        let rest = asm.vectors::<4>();
        let schedule: Vec<_> = secret.iter().chain(&rest).collect();
        let (count, left) = (field!(step.extra), Local::Outer);
        emit!(asm, "mov eax, dword ptr {count}", "mov {left}, rax");
        asm.point("rsi", Operand::B);
        rest.iter().for_each(Vector::clear);
        asm.repeat(left, || block(asm, &schedule));
    });
    drop(secret);
    WINDOW.iter().for_each(|word| emit!(asm, "bswap {word}"));
    asm.point("rdi", Operand::Out);
    asm.seal_window(&at("rdi"));
}

/// Takes in the block at `rsi`, XORed with what `schedule` holds, and leaves that zero.
fn block(asm: &Asm, schedule: &[&Vector<'_>]) {
    let big_endian = asm.constant(&[0x0001_0203_0405_0607, 0x0809_0a0b_0c0d_0e0f]);
    for (index, words) in schedule.iter().enumerate() {
        let bytes = at("rsi").plus(16 * index);
        emit!(asm, "vpxor {words}, {words}, {bytes}", "vpshufb {words}, {words}, {big_endian}");
    }
    WINDOW.iter().enumerate().for_each(|(index, word)| emit!(asm, "movq mm{index}, {word}"));

    let constants = asm.constant(&round_constants());
    emit!(asm, "add rsi, 128", "lea rdi, {constants}", "mov ecx, 5");
    asm.repeat("ecx", || {
        let mut variables = WINDOW;
        for t in 0..16 {
            round(asm, variables, schedule[t / 2], t);
            variables.rotate_right(1);
            if t % 2 == 1 {
                extend(asm, std::array::from_fn(|ahead| schedule[(t / 2 + ahead) % 8]));
            }
        }
        emit!(asm, "add rdi, 128");
    });
    WINDOW
        .iter()
        .enumerate()
        .for_each(|(index, word)| emit!(asm, "movq rax, mm{index}", "add {word}, rax"));
    schedule.iter().for_each(|words| words.clear());
}

/// The first 64 bits after the point of the cube roots of the first 80 primes.
fn round_constants() -> Vec<u64> {
    let root = |prime: u64| (BigUint::from(prime) << 192u32).cbrt().to_u64_digits()[0];
    crate::sieve::primes().take(80).map(root).collect()
}

/// Round `t` of sixteen. It leaves the new e in `d`'s register, and the new a in `h`'s.
fn round(asm: &Asm, [a, b, c, d, e, f, g, h]: [&str; 8], words: &Vector<'_>, t: usize) {
    let add_sigma = |x: &str, [first, second, third]: [u8; 3]| {
        emit!(asm, "rorx rax, {x}, {first}", "rorx rbx, {x}, {second}", "xor rax, rbx");
        emit!(asm, "rorx rbx, {x}, {third}", "xor rax, rbx", "add {h}, rax");
    };
    let constant = at("rdi").plus(8 * t);
    words.get(t % 2, "rax");
    emit!(asm, "add {h}, {constant}", "add {h}, rax");
    emit!(asm, "mov rax, {f}", "xor rax, {g}", "and rax, {e}", "xor rax, {g}", "add {h}, rax");
    add_sigma(e, [14, 18, 41]);
    emit!(asm, "add {d}, {h}");
    emit!(
        asm,
        "mov rax, {a}",
        "xor rax, {b}",
        "mov rbx, {b}",
        "xor rbx, {c}",
        "and rax, rbx",
        "xor rax, {b}",
        "add {h}, rax"
    );
    add_sigma(a, [28, 34, 39]);
}

/// Replaces the oldest two words of the schedule, in `w[0]`, by the next two.
fn extend(asm: &Asm, w: [&Vector<'_>; 8]) {
    let ([pair, sigma, part], [oldest, second, _, _, fifth, sixth, _, newest]) =
        (&asm.vectors(), w);
    let add_sigma = |x: &Vector<'_>, rotations: [u8; 2], shift: u8| {
        emit!(asm, "vpsrlq {sigma}, {x}, {shift}");
        for (right, left) in rotations.map(|right| (right, 64 - right)) {
            emit!(asm, "vpsrlq {part}, {x}, {right}", "vpxor {sigma}, {sigma}, {part}");
            emit!(asm, "vpsllq {part}, {x}, {left}", "vpxor {sigma}, {sigma}, {part}");
        }
        emit!(asm, "vpaddq {oldest}, {oldest}, {sigma}");
    };
    emit!(asm, "vpalignr {pair}, {second}, {oldest}, 8");
    add_sigma(pair, [1, 8], 7);
    emit!(asm, "vpalignr {pair}, {sixth}, {fifth}, 8", "vpaddq {oldest}, {oldest}, {pair}");
    add_sigma(newest, [19, 61], 6);
}
