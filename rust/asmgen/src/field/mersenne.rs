//! Arithmetic modulo p = 2^521 - 1, in nine general registers.
//!
//! An element is in Montgomery form with R = 2^576, and lies from 0 up to and including p. So zero
//! has two forms. The other operand of an operation is in five vector registers, two limbs to each.

use crate::asm::Carrying::{self, Add, Subtract};
use crate::asm::{at, Asm, Gpr, Vector, MM, RAX, RBX, RCX, RDI, RSI, RSP};
use crate::asm::{R10, R11, R12, R13, R14, R15, R8, R9};
use crate::control::WORKSPACE;
use crate::limb::Limb;
use crate::row::{row, LOW, MULTIPLIER};
use num_bigint::BigUint;

/// The usual accumulator, and one more limb on top.
pub(crate) const LIMBS: [Gpr; 9] = [R8, R9, R10, R11, R12, R13, R14, R15, RCX];
pub(super) const TOP: Gpr = LIMBS[8];
/// The bits of p in its top limb.
const TOP_BITS: usize = 9;
const TOP_MASK: usize = (1 << TOP_BITS) - 1;

/// The second operand of an operation.
pub(super) type Operand<'a> = [Vector<'a>; 5];

pub(crate) fn prime() -> BigUint {
    (BigUint::from(1u8) << (64 * (LIMBS.len() - 1) + TOP_BITS)) - 1u8
}

/// The factor by which the field's form differs from a plain number.
pub(crate) fn radix() -> BigUint {
    BigUint::from(1u8) << (64 * LIMBS.len())
}

/// The limbs of a number in the field's form.
pub(crate) fn encode(number: &BigUint) -> Vec<u64> {
    let mut limbs = (number * radix() % prime()).to_u64_digits();
    limbs.resize(LIMBS.len(), 0);
    limbs
}

fn limb<'a>(operand: &'a Operand<'_>, index: usize) -> Limb<'a> {
    Limb::Vector(&operand[index / 2], index % 2)
}

/// The accumulator = a public `number`, in the field's form.
pub(crate) fn load_constant(asm: &Asm, number: &BigUint) {
    let constant = asm.constant(&encode(number));
    (0..LIMBS.len()).for_each(|index| _ = asm.mov(LIMBS[index], constant.plus(8 * index)));
}

/// The accumulator = `operand`.
pub(super) fn load(asm: &Asm, operand: &Operand<'_>) {
    (0..LIMBS.len()).for_each(|index| limb(operand, index).move_to(asm, LIMBS[index]));
}

/// `operand` = the accumulator.
pub(super) fn copy_to(operand: &Operand<'_>) {
    (0..LIMBS.len()).for_each(|index| operand[index / 2].set(index % 2, LIMBS[index]));
}

/// The accumulator = `operand`, unless `mask` is zero. Uses `rbx`.
pub(super) fn load_if(asm: &Asm, mask: Gpr, operand: &Operand<'_>) {
    asm.test(mask, mask);
    for (index, own) in LIMBS.into_iter().enumerate() {
        asm.cmovnz(own, limb(operand, index).fetch(asm, RBX));
    }
}

/// Negates the accumulator if `mask` is all ones, and not if it is zero. Changes `mask`.
pub(crate) fn negate_if(asm: &Asm, mask: Gpr) {
    // Every bit of p is set, so nothing is borrowed from it.
    LIMBS[..8].iter().for_each(|&own| _ = asm.xor(own, mask));
    asm.and(mask.dword(), TOP_MASK).xor(TOP, mask);
}

/// The accumulator ± `operand`, as plain numbers. Uses `rax`.
fn chain(asm: &Asm, way: Carrying, operand: &Operand<'_>) {
    for (index, own) in LIMBS.into_iter().enumerate() {
        asm.chain(way, index, own, limb(operand, index).fetch(asm, RAX));
    }
}

/// The accumulator ± the carry flag, from limb `first` on.
fn carry_through(asm: &Asm, way: Carrying, first: usize) {
    LIMBS[first..].iter().for_each(|&own| _ = asm.carry_on(way, own, 0));
}

/// Takes an accumulator of up to 2p back to at most p, as 2^521 is 1. Uses `rax`.
fn fold(asm: &Asm) {
    asm.mov(RAX, TOP).shr(RAX, TOP_BITS).and(TOP, TOP_MASK).add(LIMBS[0], RAX);
    carry_through(asm, Add, 1);
}

/// Uses `rax`.
pub(super) fn add(asm: &Asm, operand: &Operand<'_>) {
    chain(asm, Add, operand);
    fold(asm);
}

/// Uses `rax`.
pub(super) fn subtract(asm: &Asm, operand: &Operand<'_>) {
    chain(asm, Subtract, operand);
    // To add p to a negative difference is to subtract 1, modulo 2^521.
    carry_through(asm, Subtract, 0);
    asm.and(TOP, TOP_MASK);
}

/// Takes p to 0, and leaves every other element alone. Uses `rax`.
pub(super) fn make_least(asm: &Asm) {
    asm.add(LIMBS[0], 1);
    carry_through(asm, Add, 1);
    fold(asm);
    asm.sub(LIMBS[0], 1);
    carry_through(asm, Subtract, 1);
}

/// The accumulator times `operand`, divided by R. Uses every general register, and `mm0`-`mm6`.
///
/// p is -1 modulo 2^64, so the multiple of p that clears the lowest limb m of a sum is m p. That
/// leaves m 2^521, which after the shift by one limb is m 2^457. The sum ends below p² / R + p.
pub(super) fn multiply(asm: &Asm, operand: &Operand<'_>) {
    let park = |(index, own): (usize, Gpr)| {
        let parked = if let Some(&register) = [RSI, RDI].get(index) {
            asm.mov(register, own);
            Limb::general(register)
        } else {
            asm.movq_in(MM[index - 2], own);
            Limb::Mmx(MM[index - 2])
        };
        asm.clear(own);
        parked
    };
    let factor: Vec<_> = LIMBS.into_iter().enumerate().map(park).collect();
    // Nine rows take the names of the limbs once round.
    let (mut sum, m) = (LIMBS, WORKSPACE);
    for index in 0..LIMBS.len() {
        limb(operand, index).move_to(asm, MULTIPLIER);
        row(asm, &mut sum, &factor, None, |lowest| _ = asm.mov(m, lowest));
        asm.mov(LOW, m).shl(LOW, TOP_BITS).shr(m, 64 - TOP_BITS).add(sum[7], LOW).adc(sum[8], m);
    }
    asm.mov(WORKSPACE, at(RSP));
    fold(asm);
}
