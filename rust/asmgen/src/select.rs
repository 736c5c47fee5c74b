//! Picks a table entry by a secret index, reading every entry.
//!
//! The scan selects a sealed tile with its counter, so only one is ever unsealed. It is then sealed
//! anew: its old ciphertext would show which entry it was.

use crate::asm::{at, emit, Asm};
use crate::frame::{field, Operand};
use crate::seal::{block, TILE};

/// `out = table[some bits of c]`, where `a` and `b` are the table's first two entries.
pub(crate) fn select(asm: &Asm) {
    let (index, entries, stride, entry, left) = ("r8", "r9", "r10", "r11", "r12");
    let width = field!(step.extra).plus(2);
    limb(asm, index, 0);
    limb(asm, "rbx", 1);
    let position = field!(step.extra);
    emit!(asm, "movzx ecx, word ptr {position}", "shrd {index}, rbx, cl");
    emit!(
        asm,
        "movzx ecx, word ptr {width}",
        "mov {entries}d, 1",
        "shlx {entries}, {entries}, rcx",
        "bzhi {index}, {index}, rcx"
    );

    asm.point("rsi", Operand::A);
    asm.point(stride, Operand::B);
    asm.point("rdi", Operand::Out);
    emit!(asm, "sub {stride}, rsi");
    asm.for_each_tile(|| {
        let [counter, low, high] = &asm.vectors();
        let halves = [low.ymm(), high.ymm()];
        [counter, low, high].iter().for_each(|register| register.clear());
        {
            let [distance, hit] = &asm.vectors();
            let (distances, hits) = (distance.ymm(), hit.ymm());
            let (zeros, minus_ones) = (asm.constant(&[0; 4]), asm.constant(&[u64::MAX; 4]));
            emit!(asm, "vmovq {distance}, {index}", "vpbroadcastq {distances}, {distance}");
            emit!(asm, "mov {entry}, rsi", "mov {left}, {entries}");
            asm.repeat(left, || {
                let tile = at(entry);
                emit!(
                    asm,
                    "vpcmpeqq {hits}, {distances}, {zeros}",
                    "vpaddq {distances}, {distances}, {minus_ones}"
                );
                emit!(asm, "vpblendvb {counter}, {counter}, {tile}, {hit}");
                for (index, half) in halves.iter().enumerate() {
                    let blocks = block(&tile, 2 * index);
                    emit!(asm, "vpblendvb {half}, {half}, {blocks}, {hits}");
                }
                emit!(asm, "add {entry}, {stride}");
            });
        }
        asm.seal(&at("rdi"), |index, plaintext, sealed| {
            let (half, lane) = (&halves[index / 2], index % 2);
            asm.keystream(&[(plaintext, counter, index)]);
            emit!(
                asm,
                "vextracti128 {sealed}, {half}, {lane}",
                "vpxor {plaintext}, {plaintext}, {sealed}"
            );
        });
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE}");
    });
}

/// Unseals the limb of `c` that lies `above` the one with the step's bit position.
fn limb(asm: &Asm, to: &str, above: usize) {
    let position = field!(step.extra);
    let [counter, plaintext] = &asm.vectors();
    asm.point("rsi", Operand::C);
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
