//! The routines that look at each limb once.

use crate::asm::{at, emit, Asm};
use crate::frame::{field, Operand};
use crate::row::{self, Limb};
use crate::seal::{TILE, WINDOW};
use tinkey_registers::layout::TILE_BYTES;

/// Applies `adc` or `sbb` to the window and a tile. `carry` is 0 or -1, before and after. Uses `rax`.
pub(crate) fn carry_chain(asm: &Asm, operation: &str, carry: &str, operand: [Limb<'_>; 8]) {
    emit!(asm, "neg {carry}");
    operand
        .into_iter()
        .enumerate()
        .for_each(|(index, limb)| row::apply(asm, operation, index, limb));
    emit!(asm, "sbb {carry}, {carry}");
}

fn point_at_operands(asm: &Asm) {
    asm.point("rsi", Operand::A);
    asm.point("rbx", Operand::B);
    asm.point("rdi", Operand::Out);
}

/// `out = a ± b` by `adc` or `sbb`, and the flag `c` = the carry.
pub(crate) fn add_or_subtract(asm: &Asm, operation: &str) {
    point_at_operands(asm);
    emit!(asm, "xor ecx, ecx");
    asm.for_each_tile(|| {
        asm.unseal_window(&at("rsi"));
        carry_chain(asm, operation, "rcx", Limb::of(asm.unseal(&at("rbx")).each_ref()));
        asm.seal_window(&at("rdi"));
        emit!(asm, "add rsi, {TILE}", "add rbx, {TILE}", "add rdi, {TILE}");
    });
    asm.point("rdi", Operand::C);
    emit!(asm, "neg rcx");
    asm.seal_limb(&at("rdi"), "rcx");
}

/// `out = a & b | c`.
pub(crate) fn mask(asm: &Asm) {
    point_at_operands(asm);
    asm.point("rcx", Operand::C);
    asm.unseal_window(&at("rsi"));
    for (operation, operand) in [("and", "rbx"), ("or", "rcx")] {
        for (limb, operand) in WINDOW.iter().zip(Limb::of(asm.unseal(&at(operand)).each_ref())) {
            let operand = operand.fetch(asm, "rax");
            emit!(asm, "{operation} {limb}, {operand}");
        }
    }
    asm.seal_window(&at("rdi"));
}

/// `out` = the public bytes at `a`.
pub(crate) fn load(asm: &Asm) {
    point_at_operands(asm);
    asm.for_each_tile(|| {
        asm.seal(&at("rdi"), |index, block, _| {
            let bytes = at("rsi").plus(16 * index);
            emit!(asm, "vmovdqu {block}, {bytes}");
        });
        emit!(asm, "add rsi, {TILE_BYTES}", "add rdi, {TILE}");
    });
}

/// `out = -1 / a mod 2^64`.
pub(crate) fn inverse(asm: &Asm) {
    point_at_operands(asm);
    let [low] = &asm.vectors();
    asm.unseal_blocks(&[(low, &at("rsi"), 0)]);
    low.get(0, "rdx");
    negated_inverse(asm, "rcx");
    asm.seal_limb(&at("rdi"), "rcx");
}

/// `x = -1 / rdx mod 2^64`, by Newton's method. Uses `rax`.
pub(crate) fn negated_inverse(asm: &Asm, x: &str) {
    // An odd a is its own inverse mod 8, and each x = x (2 + a x) doubles the bits that are right.
    emit!(asm, "mov {x}, rdx", "neg {x}");
    for _ in 0..5 {
        emit!(asm, "mov rax, rdx", "imul rax, {x}", "add rax, 2", "imul {x}, rax");
    }
}

/// The verdict `a == 0`.
pub(crate) fn is_zero(asm: &Asm) {
    asm.point("rsi", Operand::A);
    let [any] = &asm.vectors();
    any.clear();
    asm.for_each_tile(|| {
        asm.unseal(&at("rsi")).iter().for_each(|block| emit!(asm, "vpor {any}, {any}, {block}"));
        emit!(asm, "add rsi, {TILE}");
    });
    asm.declassify_is_zero(any, &field!(verdict));
}

/// The public bytes at `out` = each tile of `a` that equals `b`'s, and the verdict `a == b`.
///
/// A tile is compared and stored without leaving the registers, so no fault can come in between.
pub(crate) fn reveal(asm: &Asm) {
    point_at_operands(asm);
    emit!(asm, "xor edx, edx");
    asm.for_each_tile(|| {
        asm.unseal_window(&at("rsi"));
        emit!(asm, "xor ecx, ecx");
        for (limb, witness) in WINDOW.iter().zip(Limb::of(asm.unseal(&at("rbx")).each_ref())) {
            let witness = witness.fetch(asm, "rax");
            emit!(asm, "xor {witness}, {limb}", "or rcx, {witness}");
        }
        emit!(asm, "or rdx, rcx", "cmp rcx, 1", "sbb rcx, rcx");
        for (index, limb) in WINDOW.iter().enumerate() {
            let bytes = at("rdi").plus(8 * index);
            // declassify: the routine's result.
            emit!(asm, "and {limb}, rcx", "mov {bytes}, {limb}");
        }
        emit!(asm, "add rsi, {TILE}", "add rbx, {TILE}", "add rdi, {TILE_BYTES}");
    });
    let [differences] = &asm.vectors();
    differences.set(0, "rdx");
    asm.declassify_is_zero(differences, &field!(verdict));
}
