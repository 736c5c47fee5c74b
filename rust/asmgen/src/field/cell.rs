//! Where the elements of a wide field wait. They do not all fit the registers, so they wait sealed.
//!
//! A *cell* is two tiles of a step's scratch. It has the nine limbs where a number has them, and in
//! place of the tenth a check word. The rest of its second tile is not used.
//!
//! The workspace's parity sees only what a step leaves behind, and a step writes and reads each cell
//! many times. So the check word makes the XOR of a cell's sealed words zero, and each read tests that.

use super::mersenne::{self, Operand, LIMBS, TOP};
use crate::asm::{Address, Asm, RAX};
use crate::seal::{block, counter, TILE};

/// The distance between two cells, or between two elements of a sealed number.
pub(crate) const CELL: usize = 2 * TILE;

/// The tile of block `index` of the limbs, and that block's number in it.
fn place(cell: Address, index: usize) -> (Address, usize) {
    (cell.plus(index / 4 * TILE), index % 4)
}

fn block_of(cell: Address, index: usize) -> Address {
    let (tile, index) = place(cell, index);
    block(tile, index)
}

fn check_word(cell: Address) -> Address {
    block_of(cell, 4).plus(8)
}

/// `rax` = the XOR of the words of `cell` before its check word.
fn sum_words(asm: &Asm, cell: Address) {
    asm.mov(RAX, cell);
    let words = (1..).map(|index| cell.plus(8 * index));
    words.take_while(|&word| word != check_word(cell)).for_each(|word| _ = asm.xor(RAX, word));
}

fn keystream(asm: &Asm, cell: Address, registers: &Operand<'_>) {
    let wanted = |(index, register)| {
        let (tile, index) = place(cell, index);
        (register, counter(tile).into(), index)
    };
    asm.keystream(&registers.iter().enumerate().map(wanted).collect::<Vec<_>>());
}

fn unseal(asm: &Asm, cell: Address, to: &Operand<'_>) {
    keystream(asm, cell, to);
    to.iter().enumerate().for_each(|(index, register)| register.xor(block_of(cell, index)));
}

/// Unseals `cell`, and refuses to go on if a bit of it has flipped. Uses `rax`.
pub(super) fn read(asm: &Asm, cell: Address, to: &Operand<'_>) {
    unseal(asm, cell, to);
    sum_words(asm, cell);
    asm.cmp(RAX, check_word(cell)).jne(&asm.refusal);
}

/// Seals the accumulator as `cell`. Uses `rax` and `registers`.
pub(super) fn write(asm: &Asm, cell: Address, registers: &Operand<'_>) {
    let [blocks @ .., last] = registers;
    for tile in [cell, cell.plus(TILE)] {
        asm.begin_tile(last);
        asm.end_tile(tile, last);
    }
    keystream(asm, cell, registers);
    last.get(0, RAX);
    asm.xor(RAX, TOP).mov(block_of(cell, 4), RAX);
    for (index, keystream) in blocks.iter().enumerate() {
        (0..2).for_each(|half| last.set(half, LIMBS[2 * index + half]));
        keystream.xor(last);
        asm.vmovdqu_store(block_of(cell, index), keystream);
    }
    sum_words(asm, cell);
    asm.mov(check_word(cell), RAX);
}

/// Unseals the lowest nine limbs of a `number` of two tiles into the accumulator.
pub(crate) fn unseal_number(asm: &Asm, number: Address) {
    let limbs = &asm.vectors();
    unseal(asm, number, limbs);
    mersenne::load(asm, limbs);
}

/// Seals the accumulator as a `number` of two tiles.
pub(crate) fn seal_number(asm: &Asm, number: Address) {
    asm.seal_accumulator(number);
    asm.seal_limb(number.plus(TILE), TOP);
}
