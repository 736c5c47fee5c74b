//! Products and Montgomery reduction of sealed numbers of any width.
//!
//! All three are made of *passes*: `t += f s`, where the factor `f` is one tile in the MMX
//! registers, and `s` and `t` are a [`Stream`]. W is 2^512.

use crate::asm::{at, emit, Asm};
use crate::frame::{Local, Operand};
use crate::linear;
use crate::row::{self, Limb};
use crate::seal::TILE;
use crate::stream::Stream;
use tinkey_registers::Workspace;

/// `out = a b`.
pub(crate) fn product(asm: &Asm) {
    asm.point("rdi", Operand::Out);
    wide_product(asm);
}

/// `out = a b / R mod c`.
pub(crate) fn multiply(asm: &Asm, reduction: &str) {
    point_at_scratch(asm);
    wide_product(asm);
    emit!(asm, "jmp {reduction}");
}

/// `out = a² / R mod c`.
pub(crate) fn square(asm: &Asm, reduction: &str) {
    point_at_scratch(asm);
    wide_square(asm);
    asm.place(reduction);
    reduce(asm);
}

fn point_at_scratch(asm: &Asm) {
    let scratch = at("rbp").plus(Workspace::SCRATCH);
    emit!(asm, "lea rdi, {scratch}");
}

/// Runs `pass` once for each tile of `a`, with `rsi` at that tile. `rdi` starts where it is now,
/// and `stride` tiles further for each pass. Only the first pass finds nothing there to add to.
fn passes(asm: &Asm, stride: usize, pass: impl Fn(bool)) {
    let (source, target, left, stride) =
        (Local::Source, Local::Target, Local::Outer, stride * TILE);
    asm.point("rsi", Operand::A);
    emit!(asm, "mov {source}, rsi", "mov {target}, rdi");
    asm.count_tiles(left);
    pass(false);
    emit!(asm, "sub {left}, 1");
    asm.repeat_if_any(left, || {
        emit!(
            asm,
            "add {source}, {TILE}",
            "add {target}, {stride}",
            "mov rsi, {source}",
            "mov rdi, {target}"
        );
        pass(true);
    });
}

/// `[rdi] = Σ a_i b W^i`.
fn wide_product(asm: &Asm) {
    passes(asm, 1, |accumulate| {
        row::load_factor(asm, &asm.unseal(&at("rsi")));
        asm.point("rsi", Operand::B);
        row::clear_window(asm);
        let stream = Stream::start(asm, accumulate);
        asm.for_each_tile(|| stream.tile(row::rectangle(asm)));
        drop(stream);
        asm.seal_window(&at("rdi"));
    });
}

/// `[rdi] = a²`, with each product of two different limbs computed once.
///
/// A pass walks the [`row::triangle`] on the diagonal, which leaves a tile of 2a as the factor, and
/// then takes that times the tiles above.
fn wide_square(asm: &Asm) {
    emit!(asm, "xor ecx, ecx");
    passes(asm, 2, |accumulate| {
        let stream = Stream::start(asm, accumulate);
        stream.tile(row::triangle(asm));
        let (passes_left, tiles_above) = (Local::Outer, Local::Inner);
        emit!(asm, "mov rax, {passes_left}", "sub rax, 1", "mov {tiles_above}, rax");
        asm.repeat_if_any(tiles_above, || stream.tile(row::rectangle(asm)));
        drop(stream);
        asm.seal_window(&at("rdi"));
    });
}

/// `out = t / R mod c`, for the double-width t in the scratch tiles. The result is below R.
///
/// Each pass adds the multiple of c that clears the lowest tile of t. `rcx` is minus the carry out
/// of the tile that the last pass ended on.
fn reduce(asm: &Asm) {
    let (target, tiles_above) = (Local::Target, Local::Inner);
    point_at_scratch(asm);
    emit!(asm, "xor ecx, ecx", "mov {target}, rdi");
    asm.count_tiles(Local::Outer);
    asm.repeat(Local::Outer, || {
        clear_lowest_tile(asm);
        asm.point("rsi", Operand::C);
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE}", "mov {target}, rdi");
        asm.count_tiles(tiles_above);
        emit!(asm, "sub {tiles_above}, 1");
        let stream = Stream::start(asm, true);
        asm.repeat_if_any(tiles_above, || stream.tile(row::rectangle(asm)));
        drop(stream);
        linear::carry_chain(asm, "adc", "rcx", Limb::of(asm.unseal(&at("rdi")).each_ref()));
        asm.seal_window(&at("rdi"));
        emit!(asm, "mov rdi, {target}");
    });

    // The upper half of t is below R + c. Take c off if it carried.
    asm.point("rsi", Operand::C);
    asm.point("rbx", Operand::Out);
    emit!(asm, "xor edx, edx");
    asm.for_each_tile(|| {
        asm.unseal_window(&at("rdi"));
        let modulus = asm.unseal(&at("rsi"));
        let [mask] = asm.vectors();
        emit!(asm, "vmovq {mask}, rcx", "vpunpcklqdq {mask}, {mask}, {mask}");
        modulus.iter().for_each(|block| emit!(asm, "vpand {block}, {block}, {mask}"));
        linear::carry_chain(asm, "sbb", "rdx", Limb::of(modulus.each_ref()));
        drop((modulus, mask));
        asm.seal_window(&at("rbx"));
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE}", "add rbx, {TILE}");
    });
}

/// [`row::clear_lowest_tile`] for the tile at `rdi`.
fn clear_lowest_tile(asm: &Asm) {
    let [inverse] = &asm.vectors();
    asm.point("rsi", Operand::Extra);
    asm.unseal_blocks(&[(inverse, &at("rsi"), 0)]);
    asm.unseal_window(&at("rdi"));
    asm.point("rsi", Operand::C);
    let modulus = asm.unseal(&at("rsi"));
    inverse.get(0, "rsi");
    row::clear_lowest_tile(asm, Limb::of(modulus.each_ref()), "rsi");
}
