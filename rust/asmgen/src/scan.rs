//! Reads a table at a secret index. No address may depend on the index, so a *scan* reads every
//! entry, and keeps the wanted one by a mask.

use crate::asm::{at, at_sum, Asm, Gpr, Lanes, Source, Vector, RAX, RBX, RCX, RSI};
use crate::control::value;
use crate::seal::{block, counter, TILE};
use tinkey_registers::step::Operand;

/// A table, as a scan walks it. The scan changes `entry` and `left`.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    /// Points to the first entry.
    pub(crate) entry: Gpr,
    /// How many entries there are.
    pub(crate) left: Gpr,
    /// The distance between two entries.
    pub(crate) stride: Source,
}

impl Table {
    /// Fills `registers`, one after the other, from the entry that the secret `index` names.
    pub(crate) fn scan(self, asm: &Asm, index: Gpr, registers: &[Lanes<'_>]) {
        registers.iter().for_each(|&lanes| _ = asm.vpxor(lanes, lanes, lanes));
        let [distance, hit] = &asm.vectors();
        let (zeros, minus_ones) = (asm.constant(&[0; 4]), asm.constant(&[u64::MAX; 4]));
        distance.fill(index);
        asm.repeat(self.left, || {
            asm.vpcmpeqq(hit.ymm(), distance.ymm(), zeros);
            asm.vpaddq(distance.ymm(), distance.ymm(), minus_ones);
            let mut part = at(self.entry);
            for &lanes in registers {
                asm.vpblendvb(lanes, lanes, part, hit.xmm().like(lanes));
                part = part.plus(lanes.bytes());
            }
            asm.add(self.entry, self.stride);
        });
    }

    /// Scans a table of sealed tiles. The counter is picked along with the blocks, so that only one
    /// tile has to be unsealed.
    pub(crate) fn scan_tile(self, asm: &Asm, index: Gpr) -> Picked<'_> {
        let (counter, halves) = (asm.vector(), asm.vectors());
        self.scan(asm, index, &[counter.xmm(), halves[0].ymm(), halves[1].ymm()]);
        Picked { counter, halves }
    }
}

/// A sealed tile that a scan has picked. It must not be stored as it is, because its ciphertext
/// would show which entry it was.
pub(crate) struct Picked<'a> {
    pub(crate) counter: Vector<'a>,
    halves: [Vector<'a>; 2],
}

impl Picked<'_> {
    /// XORs block `index` into its `keystream`, which gives the plaintext.
    pub(crate) fn open(
        &self,
        asm: &Asm,
        index: usize,
        keystream: &Vector<'_>,
        scratch: &Vector<'_>,
    ) {
        asm.vextracti128(scratch, self.halves[index / 2].ymm(), index % 2);
        keystream.xor(scratch);
    }
}

/// Unseals 64 bits of `number`, from the public bit position `start` on. The number is an operand, from
/// one of its tiles on. Bits past its end mean nothing. Uses `rax`, `rbx`, `rcx` and `rsi`.
pub(crate) fn index_bits(asm: &Asm, number: (Operand, usize), start: Operand, to: Gpr) {
    limb(asm, number, start, 0, to);
    limb(asm, number, start, 1, RBX);
    asm.movzx(RCX.dword(), value(start)).shrd(to, RBX, RCX.byte());
}

/// Unseals the limb of `number` that lies `above` the one with bit `start`.
fn limb(asm: &Asm, number: (Operand, usize), start: Operand, above: usize, to: Gpr) {
    let [block_counter, plaintext] = &asm.vectors();
    let (first, limb, scratch) = (number.1 * TILE, RCX.dword(), RAX.dword());
    let tile = asm.point(RSI, number.0).plus(first);
    asm.movzx(limb, value(start)).shr(limb, 6).add(limb, above);
    // Its tile is number limb / 8, and its block in there is number limb / 2 % 4.
    asm.mov(scratch, limb).shr(scratch, 3).imul_by(scratch, scratch, TILE).add(RSI, RAX);
    asm.mov(scratch, limb).shr(scratch, 1).and(scratch, 3);
    block_counter.set(0, RAX);
    block_counter.xor(counter(tile));
    asm.shl(scratch, 4);
    asm.keystream(&[(plaintext, block_counter.into(), 0)]);
    plaintext.xor(block(at_sum(RSI, RAX).plus(first), 0));
    plaintext.get(0, to);
    plaintext.get(1, RAX);
    asm.test(limb, 1).cmovnz(to, RAX);
}
