//! The rounds of AES key wrap (RFC 3394, section 2.2), for the semiblocks of one tile.

use crate::asm::{Asm, Gpr, RAX, RBX, RCX, RDI, RSI};
use crate::control::value;
use crate::limb::ACCUMULATOR;
use crate::schedule::Schedule;
use tinkey_core::task::Direction;
use tinkey_registers::step::at::{UnwrapPass, WrapPass};
use tinkey_registers::step::Operand;

/// The RFC's register A.
const CHECK: Gpr = RBX;
/// The number of the semiblock in its tile, the number of the first one's round, and how many there are.
const INDEX: Gpr = RCX.dword();
const FIRST: Gpr = RDI.dword();
const COUNT: Gpr = RSI.dword();

/// For each of the first `count` limbs of `data`, from the first: `(check, limb) = AES(check, limb)`, and
/// then `check ^= first + i`, as a big-endian number. The results are `out` and `out_check`.
///
/// - Bounds: none.
/// - Reads `key`, `data` and the first limb of `check`. Writes `out` and `out_check`.
pub(super) fn wrap_pass(asm: &Asm) {
    let WrapPass { bits, first, count, out, out_check, data, check, key } = WrapPass::AT;
    pass(asm, Direction::Forward, [bits, first, count, out, out_check, data, check, key]);
}

/// The inverse of [`wrap_pass`], with the same bounds and operands.
pub(super) fn unwrap_pass(asm: &Asm) {
    let UnwrapPass { bits, first, count, out, out_check, data, check, key } = UnwrapPass::AT;
    pass(asm, Direction::Back, [bits, first, count, out, out_check, data, check, key]);
}

fn pass(asm: &Asm, direction: Direction, operands: [Operand; 8]) {
    let [bits, first, count, out, out_check, data, check, key] = operands;
    asm.unseal_accumulator(asm.point(RSI, data));
    asm.unseal_limb(asm.point(RSI, check), CHECK);
    let (mut limbs, mut indices, mut step) = (ACCUMULATOR, [0, 8], 1);
    if direction == Direction::Back {
        limbs.reverse();
        (indices, step) = ([7, -1], -1);
    }
    Schedule::with(asm, [bits, key], direction, |schedule| {
        let [again, used, next] = &["again", "used", "next"].map(|name| asm.label(name));
        asm.movzx(FIRST, value(first)).movzx(COUNT, value(count)).mov(INDEX, indices[0]);
        asm.place(again);
        asm.cmp(INDEX, COUNT).jb(used).jmp(next).place(used);
        round(asm, schedule, direction, limbs[0]);
        asm.place(next);
        // The limbs take turns in one register, and after eight turns each is home again.
        asm.mov(RAX, limbs[0]);
        limbs.windows(2).for_each(|pair| _ = asm.mov(pair[0], pair[1]));
        asm.mov(limbs[7], RAX).add(INDEX, step).cmp(INDEX, indices[1]).jne(again);
    });
    asm.seal_accumulator(asm.point(RDI, out));
    asm.seal_limb(asm.point(RDI, out_check), CHECK);
}

fn round(asm: &Asm, schedule: &Schedule<'_>, direction: Direction, limb: Gpr) {
    let block = &asm.vector();
    let add_number =
        || _ = asm.mov(RAX.dword(), FIRST).add(RAX.dword(), INDEX).bswap(RAX).xor(CHECK, RAX);
    if direction == Direction::Back {
        add_number();
    }
    block.set(0, CHECK);
    block.set(1, limb);
    schedule.apply(&[block.xmm()]);
    block.get(0, CHECK);
    block.get(1, limb);
    if direction == Direction::Forward {
        add_number();
    }
}
