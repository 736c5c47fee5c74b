//! AES's modes of operation (SP 800-38A and 800-38B), under a sealed key of 128 or 256 `bits`.

use crate::asm::{at, Asm, Gpr, Lanes, Vector, RAX, RCX, RDI, RSI};
use crate::control::value;
use crate::lanes::{widest, LANE};
use crate::polyval;
use crate::schedule::Schedule;
use tinkey_core::task::Direction::{Back, Forward};
use tinkey_registers::step::at::{Chain, Counter, Decipher, Double, Encipher, Xor};
use tinkey_registers::step::Operand;

/// These point to the next block that is read, and to the next that is written.
pub(super) const TEXT: Gpr = RSI;
pub(super) const OUT: Gpr = RDI;
/// How many blocks are left.
pub(super) const LEFT: Gpr = RCX.dword();
/// How many registers of blocks fit beside the round keys.
const SIDE_BY_SIDE: usize = 6;

fn start(asm: &Asm, [blocks, text, out]: [Operand; 3]) {
    asm.movzx(LEFT, value(blocks));
    asm.point(TEXT, text);
    asm.point(OUT, out);
}

/// Has `body` deal with all blocks that are left: first as many at once as fit, then a register at a
/// time, and then singly.
fn in_groups(asm: &Asm, body: impl Fn(&[Lanes<'_>])) {
    let registers = asm.vectors::<SIDE_BY_SIDE>();
    let wide = registers.each_ref().map(|register| widest(asm, register));
    let mut groups = vec![wide.to_vec(), vec![wide[0]], vec![registers[0].xmm()]];
    groups.dedup();
    for group in &groups {
        let blocks = group.len() * group[0].count();
        asm.while_at_least(LEFT, blocks, || {
            body(group);
            asm.add(TEXT, blocks * LANE).add(OUT, blocks * LANE);
        });
    }
}

/// `out_i = text_i XOR AES(counter + first + i)`, where only the counter's last 32 bits count.
///
/// - Bounds: none.
/// - Reads `key`, the first block of `counter`, which is big-endian, and the public `text`.
///   Declassifies the public bytes `out`.
pub(super) fn counter(asm: &Asm) {
    let Counter { bits, first, blocks, out, text, key, counter } = Counter::AT;
    asm.mov(RAX.dword(), value(first));
    let next = first_counter(asm, counter);
    Schedule::with(asm, [bits, key], Forward, |schedule| {
        schedule.spare().set_high(&next);
        drop(next);
        start(asm, [blocks, text, out]);
        in_groups(asm, |group| add_keystream(asm, schedule, group));
    });
}

/// The sealed `counter` plus `eax`, little-endian.
pub(super) fn first_counter(asm: &Asm, counter: Operand) -> Vector<'_> {
    let (next, offset) = (asm.unseal_block(asm.point(RSI, counter)), &asm.vector());
    asm.reverse_lanes(next.xmm());
    asm.vmovq_in(offset, RAX).vpaddd(&next, &next, offset);
    next
}

/// XORs keystream into as many blocks as `group` has lanes. The counter lies in the schedule's spare lane.
pub(super) fn add_keystream(asm: &Asm, schedule: &Schedule<'_>, group: &[Lanes<'_>]) {
    let (home, lanes) = (schedule.spare(), group[0].count() as u64);
    let next = asm.spread(group[group.len() - 1], home.xmm(), 1);
    for (&register, index) in group.iter().zip(0..) {
        let steps: Vec<_> = (0..lanes).flat_map(|lane| [index * lanes + lane, 0]).collect();
        asm.vpaddd(register, next, asm.constant(&steps));
        asm.reverse_lanes(register);
    }
    asm.vpaddd(home.ymm(), home.ymm(), asm.constant(&[0, 0, group.len() as u64 * lanes, 0]));
    schedule.apply(group);
    for (index, &register) in group.iter().enumerate() {
        asm.xor_lanes(register, at(TEXT).plus(index * register.bytes()));
        // declassify: the caller's data, with keystream.
        asm.store_lanes(at(OUT).plus(index * register.bytes()), register);
    }
}

/// `out_i = AES(text_i)`. If the blocks are chained, `out_i = AES(text_i XOR out_(i-1))` after the first.
///
/// - Bounds: none.
/// - Reads `key` and the public `text`. Declassifies the public bytes `out`.
pub(super) fn encipher(asm: &Asm) {
    let Encipher { bits, is_chained, blocks, out, text, key } = Encipher::AT;
    Schedule::with(asm, [bits, key], Forward, |schedule| {
        let (block, chains) = (&asm.vector(), RAX.dword());
        start(asm, [blocks, text, out]);
        asm.movzx(chains, value(is_chained));
        block.clear();
        asm.repeat(LEFT, || {
            block.xor(at(TEXT));
            schedule.apply(&[block.xmm()]);
            // declassify: the ciphertext.
            asm.vmovdqu_store(at(OUT), block).add(TEXT, LANE).add(OUT, LANE);
            asm.unless(chains, 1, || block.clear());
        });
    });
}

/// `AES(out_i) = text_i`.
///
/// - Bounds: none.
/// - Reads `key` and the public `text`. Declassifies the public bytes `out`.
pub(super) fn decipher(asm: &Asm) {
    let Decipher { bits, blocks, out, text, key } = Decipher::AT;
    Schedule::with(asm, [bits, key], Back, |schedule| {
        start(asm, [blocks, text, out]);
        in_groups(asm, |group| {
            let places = || (0..).step_by(group[0].bytes()).zip(group.iter().copied());
            places().for_each(|(offset, lanes)| asm.load_lanes(lanes, at(TEXT).plus(offset)));
            schedule.apply(group);
            // declassify: the plaintext.
            places().for_each(|(offset, lanes)| asm.store_lanes(at(OUT).plus(offset), lanes));
        });
    });
}

/// `out = state`, after `state = AES(state XOR block)` for each of the `blocks` of `data`.
///
/// - Bounds: none.
/// - Reads `key`, the first block of `state`, and the public `data`. Writes `out`.
pub(super) fn chain(asm: &Asm) {
    let Chain { bits, blocks, out, state, key, data } = Chain::AT;
    let state = &asm.unseal_block(asm.point(RSI, state));
    Schedule::with(asm, [bits, key], Forward, |schedule| {
        start(asm, [blocks, data, out]);
        asm.repeat(LEFT, || {
            state.xor(at(TEXT));
            schedule.apply(&[state.xmm()]);
            asm.add(TEXT, LANE);
        });
    });
    asm.seal_block(at(OUT), state);
}

/// `out = x a`, modulo x^128 + x^7 + x^2 + x + 1. Both are big-endian.
///
/// - Bounds: none.
/// - Reads the first block of `a`. Writes `out`.
pub(super) fn double(asm: &Asm) {
    let Double { out, a } = Double::AT;
    let block = &asm.unseal_block(asm.point(RSI, a));
    asm.reverse_lanes(block.xmm());
    polyval::times_x(asm, block, [0x87, 0]);
    asm.reverse_lanes(block.xmm());
    asm.seal_block(asm.point(OUT, out), block);
}

/// `out = a XOR b`.
///
/// - Bounds: none.
/// - Reads the first blocks of `a` and `b`. Writes `out`.
pub(super) fn xor(asm: &Asm) {
    let Xor { out, a, b } = Xor::AT;
    let [a, b] = &[a, b].map(|tile| asm.unseal_block(asm.point(RSI, tile)));
    a.xor(b);
    asm.seal_block(asm.point(OUT, out), a);
}
