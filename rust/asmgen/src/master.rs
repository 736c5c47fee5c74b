//! The master key, and the subkeys that `tinkey_core::subkey` derives from it.

use crate::aes;
use crate::asm::{at, Address, Asm, Target, Vector, DEBUG, RAX, RSI};
use crate::control::{local, value};
use std::mem::offset_of;
use tinkey_core::subkey::WRAP;
use tinkey_registers::step::Operand;
use tinkey_registers::Custody;

/// The master key. Uses `rax` and `rsi`.
pub(crate) fn key(asm: &Asm) -> [Vector<'_>; 2] {
    let key = asm.vectors();
    rebuild(asm, &key);
    key
}

fn rebuild(asm: &Asm, key: &[Vector<'_>; 2]) {
    read_words(asm, key);
    asm.mov(RSI, local::CUSTODY);
    for (index, half) in key.iter().enumerate() {
        half.xor(at(RSI).plus(offset_of!(Custody, pad) + 16 * index));
    }
}

/// The debug registers. Uses `rax` and `rsi`.
pub(crate) fn words(asm: &Asm) -> [Vector<'_>; 2] {
    let words = asm.vectors();
    read_words(asm, &words);
    words
}

/// An NMI pushes the general registers to its stack. So the words pass through `rax` one at a
/// time, and meet the pad only in vector registers.
fn read_words(asm: &Asm, key: &[Vector<'_>; 2]) {
    asm.mov(RSI, local::WORDS);
    for (word, register) in DEBUG.into_iter().enumerate() {
        match asm.target {
            Target::Kernel => asm.mov_debug(RAX, register),
            Target::Process => asm.mov(RAX, at(RSI).plus(8 * word)),
        };
        key[word / 2].set(word % 2, RAX);
        asm.clear(RAX);
    }
}

/// Overwrites the debug registers. Uses `rax` and `rsi`.
pub(crate) fn set_words(asm: &Asm, words: &[Vector<'_>; 2]) {
    asm.mov(RSI, local::WORDS);
    for (word, register) in DEBUG.into_iter().enumerate() {
        words[word / 2].get(word % 2, RAX);
        match asm.target {
            Target::Kernel => asm.mov_to_debug(register, RAX),
            Target::Process => asm.mov(at(RSI).plus(8 * word), RAX),
        };
        asm.clear(RAX);
    }
}

/// Reads a master key that the step brings along. Uses `rsi`.
pub(crate) fn load_given(asm: &Asm, key: &[Vector<'_>; 2], operand: Operand) {
    let given = asm.point(RSI, operand);
    for (index, half) in key.iter().enumerate() {
        asm.vmovdqu(half, given.plus(16 * index));
    }
}

/// The subkey that wraps private keys: of the step's `master_key` if one `is_given`, and otherwise
/// of the host's. Uses `rax` and `rsi`.
pub(crate) fn wrapping_key(asm: &Asm, is_given: Operand, master_key: Operand) -> [Vector<'_>; 2] {
    let (subkey, key) = (labelled(asm, WRAP, None), &asm.vectors());
    let identify = |is_given: bool| (is_given.into(), "master_key");
    asm.switch(value(is_given), [false, true], identify, |is_given| match is_given {
        false => rebuild(asm, key),
        true => load_given(asm, key, master_key),
    });
    aes::encrypt(asm, key.each_ref(), &subkey.each_ref());
    subkey
}

/// The blocks with `label` and the labels after it, and with `context` or zeros.
pub(crate) fn labelled<const N: usize>(
    asm: &Asm,
    label: u8,
    context: Option<Address>,
) -> [Vector<'_>; N] {
    let blocks = asm.vectors();
    set_labels(asm, &blocks, label, context);
    blocks
}

/// As [`labelled`], into registers that are claimed already.
pub(crate) fn set_labels(asm: &Asm, blocks: &[Vector<'_>], label: u8, context: Option<Address>) {
    for (block, label) in blocks.iter().zip(label..) {
        asm.vmovdqu(block, asm.constant(&[label.into(), 0]));
        context.inspect(|&context| block.xor(context));
    }
}
