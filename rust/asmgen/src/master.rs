//! The master key, and the subkeys that `tinkey_core::subkey` derives from it.

use crate::aes;
use crate::asm::{at, emit, Asm, Vector};
use crate::frame::{field, Local, Operand};
use crate::Target;
use std::fmt::Display;
use std::mem::offset_of;
use tinkey_core::subkey::{VAULT_ID, WRAP};
use tinkey_registers::Custody;

/// The master key. Uses `rax` and `rsi`.
pub(crate) fn key(asm: &Asm) -> [Vector<'_>; 2] {
    let key = asm.vectors();
    rebuild(asm, &key);
    key
}

/// An NMI pushes the general registers to its stack. So the words pass through `rax` one at a
/// time, and meet the pad only in vector registers.
fn rebuild(asm: &Asm, key: &[Vector<'_>; 2]) {
    let (words, custody) = (Local::Words, Local::Custody);
    emit!(asm, "mov rsi, {words}");
    for word in 0..4 {
        let in_memory = at("rsi").plus(8 * word);
        match asm.target {
            Target::Kernel => emit!(asm, "mov rax, dr{word}"),
            Target::Process => emit!(asm, "mov rax, {in_memory}"),
        }
        key[word / 2].set(word % 2, "rax");
        emit!(asm, "xor eax, eax");
    }
    emit!(asm, "mov rsi, {custody}");
    for (index, half) in key.iter().enumerate() {
        let pad = at("rsi").plus(offset_of!(Custody, pad) + 16 * index);
        emit!(asm, "vpxor {half}, {half}, {pad}");
    }
}

/// Reads the master key that the step brings along at `c`. Uses `rsi`.
fn load_given(asm: &Asm, key: &[Vector<'_>; 2]) {
    asm.point("rsi", Operand::C);
    for (index, half) in key.iter().enumerate() {
        let given = at("rsi").plus(16 * index);
        emit!(asm, "vmovdqu {half}, {given}");
    }
}

/// The verdict is whether the master key at `c` yields the vault identifier at `a`.
pub(crate) fn identify(asm: &Asm) {
    let ([identifier], key) = (&labelled(asm, VAULT_ID, None), &asm.vectors());
    load_given(asm, key);
    aes::encrypt(asm, key, &[identifier]);
    asm.point("rsi", Operand::A);
    emit!(asm, "vpxor {identifier}, {identifier}, [rsi]");
    asm.declassify_is_zero(identifier, &field!(verdict));
}

/// The subkey that wraps private keys: of the master key at `c`, if the step has one. Uses `rax`
/// and `rsi`.
pub(crate) fn wrapping_key(asm: &Asm) -> [Vector<'_>; 2] {
    let (subkey, key) = (labelled(asm, WRAP, None), &asm.vectors());
    asm.switch(format!("word ptr {}", field!(step.c)), [0, 1], |c| match c {
        0 => rebuild(asm, key),
        _ => load_given(asm, key),
    });
    aes::encrypt(asm, key, &subkey.each_ref());
    subkey
}

/// The blocks with `label` and the labels after it, and with `context` or zeros.
pub(crate) fn labelled<'a, const N: usize>(
    asm: &'a Asm,
    label: u8,
    context: Option<&dyn Display>,
) -> [Vector<'a>; N] {
    let blocks = asm.vectors();
    for (block, label) in blocks.iter().zip(label..) {
        let label = asm.constant(&[label.into(), 0]);
        emit!(asm, "vmovdqu {block}, {label}");
        if let Some(context) = context {
            emit!(asm, "vpxor {block}, {block}, {context}");
        }
    }
    blocks
}

/// A 256-bit subkey. Uses `rax` and `rsi`.
pub(crate) fn subkey<'a>(
    asm: &'a Asm,
    label: u8,
    context: Option<&dyn Display>,
) -> [Vector<'a>; 2] {
    let subkey = labelled(asm, label, context);
    aes::encrypt(asm, &key(asm), &subkey.each_ref());
    subkey
}
