//! Picks a table entry by a secret index, reading every entry.
//!
//! The scan selects a sealed tile with its counter, so only one is ever unsealed. It is then sealed
//! anew: its old ciphertext would show which entry it was.

use crate::asm::{at, emit, Asm, Vector};
use crate::frame::{field, Operand};
use crate::seal::{block, TILE};
use std::fmt::Display;

/// `out = table[some bits of c]`, where `a` and `b` are the table's first two entries.
pub(crate) fn select(asm: &Asm) {
    let (index, entries, stride, width) = ("r8", "r9", "r10", field!(step.extra).plus(2));
    index_bits(asm, Operand::C, index);
    emit!(asm, "movzx ecx, word ptr {width}", "bzhi {index}, {index}, rcx");
    emit!(asm, "mov {entries}d, 1", "shlx {entries}, {entries}, rcx");

    asm.point("rsi", Operand::A);
    asm.point(stride, Operand::B);
    asm.point("rdi", Operand::Out);
    emit!(asm, "sub {stride}, rsi");
    asm.for_each_tile(|| {
        emit!(asm, "mov rbx, rsi", "mov rcx, {entries}");
        let (counter, halves) = &scan(asm, index, "rbx", "rcx", stride);
        asm.seal(&at("rdi"), |index, plaintext, scratch| {
            asm.keystream(&[(plaintext, counter, index)]);
            add_block(asm, plaintext, halves, index, scratch);
        });
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE}");
    });
}

/// The counter and the two sealed halves of tile `index`, out of `left` tiles from `entry` on.
/// Changes those two registers.
pub(crate) fn scan<'a>(
    asm: &'a Asm,
    index: &str,
    entry: &str,
    left: &str,
    stride: impl Display,
) -> (Vector<'a>, [Vector<'a>; 2]) {
    let ([counter], halves) = (asm.vectors(), asm.vectors());
    scan_into(
        asm,
        &[(&counter, 16), (&halves[0], 32), (&halves[1], 32)],
        index,
        entry,
        left,
        stride,
    );
    (counter, halves)
}

/// As [`scan`], for entries that fill these registers with 16 or 32 bytes each.
pub(crate) fn scan_into(
    asm: &Asm,
    registers: &[(&Vector<'_>, usize)],
    index: &str,
    entry: &str,
    left: &str,
    stride: impl Display,
) {
    registers.iter().for_each(|(register, _)| register.clear());
    let [distance, hit] = &asm.vectors();
    let (distances, hits) = (distance.ymm(), hit.ymm());
    let (zeros, minus_ones) = (asm.constant(&[0; 4]), asm.constant(&[u64::MAX; 4]));
    emit!(asm, "vmovq {distance}, {index}", "vpbroadcastq {distances}, {distance}");
    asm.repeat(left, || {
        emit!(
            asm,
            "vpcmpeqq {hits}, {distances}, {zeros}",
            "vpaddq {distances}, {distances}, {minus_ones}"
        );
        let mut part = at(entry);
        for &(register, bytes) in registers {
            let [register, mask] =
                [register, hit]
                    .map(|vector| if bytes == 16 { vector.to_string() } else { vector.ymm() });
            emit!(asm, "vpblendvb {register}, {register}, {part}, {mask}");
            part = part.plus(bytes);
        }
        emit!(asm, "add {entry}, {stride}");
    });
}

/// XORs block `index` of a scanned tile into `keystream`.
pub(crate) fn add_block(
    asm: &Asm,
    keystream: &Vector<'_>,
    halves: &[Vector<'_>; 2],
    index: usize,
    scratch: &Vector<'_>,
) {
    let (half, lane) = (halves[index / 2].ymm(), index % 2);
    emit!(
        asm,
        "vextracti128 {scratch}, {half}, {lane}",
        "vpxor {keystream}, {keystream}, {scratch}"
    );
}

/// Unseals 64 bits of `number`, from the step's bit position on. Those past its end mean nothing.
/// Uses `rax`, `rbx`, `rcx` and `rsi`.
pub(crate) fn index_bits(asm: &Asm, number: Operand, to: &str) {
    let position = field!(step.extra);
    limb(asm, number, to, 0);
    limb(asm, number, "rbx", 1);
    emit!(asm, "movzx ecx, word ptr {position}", "shrd {to}, rbx, cl");
}

/// Unseals the limb that lies `above` the one with the step's bit position.
fn limb(asm: &Asm, number: Operand, to: &str, above: usize) {
    let position = field!(step.extra);
    let [counter, plaintext] = &asm.vectors();
    asm.point("rsi", number);
    // ecx = the limb's number; rsi = its tile; eax = its block in there.
    emit!(asm, "movzx ecx, word ptr {position}", "shr ecx, 6", "add ecx, {above}");
    emit!(asm, "mov eax, ecx", "shr eax, 3", "imul eax, eax, {TILE}", "add rsi, rax");
    emit!(asm, "mov eax, ecx", "shr eax, 1", "and eax, 3");
    emit!(asm, "vmovq {counter}, rax", "vpxor {counter}, {counter}, [rsi]", "shl eax, 4");
    asm.keystream(&[(plaintext, counter, 0)]);
    let sealed = block(&at("rsi + rax"), 0);
    emit!(asm, "vpxor {plaintext}, {plaintext}, {sealed}");
    plaintext.get(0, to);
    plaintext.get(1, "rax");
    emit!(asm, "test ecx, 1", "cmovnz {to}, rax");
}
