//! Picks one of several sealed numbers by a secret index.

use crate::asm::{at, Asm, Gpr, R10, R8, R9, RBX, RCX, RDI, RSI};
use crate::control::value;
use crate::scan::{self, Table};
use crate::seal::TILE;
use tinkey_registers::step::at::{Choose, Select};
use tinkey_registers::step::Operand;

/// The secret number of the entry.
const INDEX: Gpr = R8;
/// How many entries there are.
const ENTRIES: Gpr = R9;
/// Points to the first entry.
const FIRST: Gpr = RSI;
/// The distance between two entries.
const STRIDE: Gpr = R10;

/// `out = table[index >> start mod 2^bits]`.
///
/// - Bounds: none.
/// - Reads all of `table`, and 128 bits of `index` from the limb with bit `start` on, which may reach
///   into the tile after it. Writes `out`.
pub(super) fn select(asm: &Asm) {
    let Select { tiles, bits, start, out, table, index } = Select::AT;
    scan::index_bits(asm, (index, 0), start, INDEX);
    asm.movzx(RCX.dword(), value(bits)).bzhi(INDEX, INDEX, RCX);
    asm.mov(ENTRIES.dword(), 1).shlx(ENTRIES, ENTRIES, RCX);
    asm.movzx(STRIDE, value(tiles)).imul_by(STRIDE, STRIDE, TILE);
    asm.point(FIRST, table);
    pick(asm, tiles, out);
}

/// `out = if flag { then } else { otherwise }`.
///
/// - Bounds: only the lowest bit of `flag` counts.
/// - Reads `flag`, `then` and `otherwise`. Writes `out`.
pub(super) fn choose(asm: &Asm) {
    let Choose { tiles, out, flag, then, otherwise } = Choose::AT;
    asm.unseal_limb(asm.point(RSI, flag), INDEX);
    asm.and(INDEX.dword(), 1).mov(ENTRIES.dword(), 2);
    // Any two numbers are a table of two entries.
    asm.point(FIRST, otherwise);
    asm.point(STRIDE, then);
    asm.sub(STRIDE, FIRST);
    pick(asm, tiles, out);
}

/// Scans the table once for each tile, and seals what it picks under a new counter.
fn pick(asm: &Asm, tiles: Operand, out: Operand) {
    let table = Table { entry: RBX, left: RCX, stride: STRIDE.into() };
    asm.point(RDI, out);
    asm.for_each(tiles, || {
        asm.mov(table.entry, FIRST).mov(table.left, ENTRIES);
        let picked = &table.scan_tile(asm, INDEX);
        asm.seal(at(RDI), |index, plaintext, scratch| {
            asm.keystream(&[(plaintext, (&picked.counter).into(), index)]);
            picked.open(asm, index, plaintext, scratch);
        });
        asm.add(FIRST, TILE).add(RDI, TILE);
    });
}
