//! Notices bits that flip in RAM: in a workspace whose parity is kept, and in the comb's tables.
//!
//! `tinkey-registers` explains the workspace's parity. All that is read here is sealed or public, so
//! what is found says nothing of a secret.

use crate::asm::{Address, Asm, Vector, K, RAX, RCX, RDX, RSI};
use crate::control::{value, COUNT, FRESH, PARITY, PARITY_STATE, VERDICT};
use crate::seal::TILE;
use tinkey_registers::step::{at::CheckParity, Operand};
use tinkey_registers::workspace::{Parity, PARITY_CHUNK};
use tinkey_registers::Features;

/// The bytes at the end of a row of a table that make its XOR zero.
pub(crate) const ROW_CHECK: usize = 64;

/// Takes the results of the running step out of the parity. A step that runs again finds that done.
pub(crate) fn open(asm: &Asm) {
    toggle_if(asm, Parity::CLOSED);
}

/// Puts the results of the step that has just ended into the parity.
pub(crate) fn close(asm: &Asm) {
    toggle_if(asm, Parity::OPEN);
}

/// Uses `rcx`, `rdx` and `rsi`.
fn toggle_if(asm: &Asm, state: u64) {
    let (done, [sum, other]) = (&asm.label("toggled"), &asm.vectors());
    asm.cmp(PARITY_STATE, state as usize).jne(done);
    asm.mov(RDX.dword(), VERDICT).vmovq_in(sum, RDX);
    for (result, tiles) in Operand::RESULTS {
        asm.movzx(RCX.dword(), value(tiles));
        let tile = asm.point(RSI, result);
        asm.repeat_if_any(RCX.dword().into(), || {
            (0..TILE).step_by(16).for_each(|offset| sum.xor(tile.plus(offset)));
            asm.add(RSI, TILE);
        });
    }
    fold(asm, sum, other);
    // One store changes the parity and its state, so an NMI cannot come between them.
    asm.vpunpcklqdq(sum, sum, asm.constant(&[Parity::OPEN ^ Parity::CLOSED, 0]));
    sum.xor(PARITY);
    asm.vmovdqu_store(PARITY, sum).place(done);
}

/// XORs the second word of `sum` into its first.
fn fold(asm: &Asm, sum: &Vector<'_>, other: &Vector<'_>) {
    asm.vpsrldq(other, sum, 8);
    sum.xor(other);
}

/// Refuses to go on unless the operation keeps a parity, and it is that of the fresh bytes, the
/// count and `layout`.
///
/// - Bounds: none.
/// - Reads all of those. Writes nothing.
pub(crate) fn check(asm: &Asm) {
    let (CheckParity { chunks, layout }, [sum, other]) = (CheckParity::AT, &asm.vectors());
    asm.cmp(PARITY_STATE, Parity::OPEN as usize).jne(&asm.refusal);
    asm.vmovdqu(sum, FRESH).vmovdqu(other, COUNT);
    let chunk = asm.point(RSI, layout);
    asm.for_each(chunks, || {
        for (offset, sum) in (0..PARITY_CHUNK).step_by(32).zip([sum, other].iter().cycle()) {
            asm.vpxor(sum.ymm(), sum.ymm(), chunk.plus(offset));
        }
        asm.add(RSI, PARITY_CHUNK);
    });
    asm.vpxor(sum.ymm(), sum.ymm(), other.ymm());
    other.get_high(sum);
    sum.xor(other);
    fold(asm, sum, other);
    sum.get(0, RAX);
    asm.cmp(RAX, PARITY.qword()).jne(&asm.refusal);
}

/// Ends the `words` of a row of a table with its [`ROW_CHECK`].
pub(crate) fn end_row(words: &mut Vec<u64>) {
    let mut check = [0; ROW_CHECK / 8];
    assert_eq!(words.len() % check.len(), 0, "a row is made of whole registers");
    words.iter().zip((0..check.len()).cycle()).for_each(|(word, column)| check[column] ^= word);
    words.extend(check);
}

/// Refuses to go on unless the XOR of whole rows of a table is zero. Uses `rax` and `k2`.
///
/// A table lies in RAM for months, and one wrong point gives away a key that signs with Ed25519. To check
/// the result instead would tell whether the secret had chosen the damaged point.
pub(crate) fn check_rows(asm: &Asm, rows: Address, bytes: usize) {
    const XOR: usize = 0x96;
    let sum = &asm.vector();
    if asm.features() < Features::Avx512 {
        asm.vmovdqu(sum.ymm(), rows);
        (32..bytes).step_by(32).for_each(|at| _ = asm.vpxor(sum.ymm(), sum.ymm(), rows.plus(at)));
        asm.vptest(sum.ymm(), sum.ymm());
    } else {
        let other = &asm.vector();
        assert_eq!(bytes % 128, 0, "the rows come in pairs");
        sum.clear_all();
        for at in (0..bytes).step_by(128) {
            asm.vmovdqu64(other.zmm(), rows.plus(at));
            asm.vpternlogq(sum.zmm(), other.zmm(), rows.plus(at + 64), XOR);
        }
        asm.vptestmq(K[2], sum.zmm(), sum.zmm()).kmovw_out(RAX.dword(), K[2]);
        asm.test(RAX.dword(), RAX.dword());
    }
    asm.jne(&asm.refusal);
}
