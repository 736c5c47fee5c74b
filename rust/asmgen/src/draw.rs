//! Secret random numbers.

use crate::asm::{at, emit, Asm, Vector};
use crate::frame::{field, Operand};
use crate::seal::TILE;
use crate::{aes, master};

/// The encryptions under `key` of the next four values of the first 32-bit word of `counter`.
pub(crate) fn next_blocks<'a>(
    asm: &'a Asm,
    key: &[Vector<'_>; 2],
    counter: &Vector<'_>,
) -> [Vector<'a>; 4] {
    let (blocks, one) = (asm.vectors(), asm.constant(&[1, 0]));
    for block in &blocks {
        emit!(asm, "vmovdqa {block}, {counter}", "vpaddd {counter}, {counter}, {one}");
    }
    aes::encrypt(asm, key, &blocks.each_ref());
    blocks
}

/// `out` = AES-256, under the subkey with the label `a`, of the blocks (index, draw, operation's count).
///
/// Even if the kernel's generator repeats, the count keeps draws of one boot apart.
pub(crate) fn draw(asm: &Asm) {
    let ([counter], label, fresh) = (&asm.vectors(), field!(step.a), field!(fresh));
    // Labels of subkeys are even, so XOR puts the step's label and the next one in place.
    emit!(
        asm,
        "movzx eax, byte ptr {label}",
        "vmovq {counter}, rax",
        "vpxor {counter}, {counter}, {fresh}"
    );
    let key = master::subkey(asm, 0, Some(counter));
    let (draw, count) = (field!(step.extra), field!(count));
    emit!(
        asm,
        "mov eax, dword ptr {draw}",
        "shl rax, 32",
        "vmovq {counter}, rax",
        "mov rax, {count}"
    );
    counter.set(1, "rax");
    asm.point("rdi", Operand::Out);
    asm.for_each_tile(|| {
        asm.seal_slowly(&at("rdi"), next_blocks(asm, &key, counter));
        emit!(asm, "add rdi, {TILE}");
    });
}
