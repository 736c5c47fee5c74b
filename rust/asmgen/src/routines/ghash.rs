//! GHASH (SP 800-38D), which is POLYVAL with its bytes reversed (RFC 8452, appendix A).

use crate::asm::{at, Asm, Gpr, Lanes, Vector, RCX, RSI};
use crate::control::value;
use crate::lanes::{widest, LANE};
use crate::polyval::{self, Sum};
use tinkey_registers::step::at::Ghash;

/// Points to the next block.
const DATA: Gpr = RSI;
/// How many blocks are left.
const LEFT: Gpr = RCX.dword();
/// The most blocks that share one reduction, and the most registers that their powers of the key take.
const GROUP: (usize, usize) = (16, 8);

/// `out = state`, after `state = (state + block) key` for each of the `blocks` of `data`.
///
/// - Bounds: none.
/// - Reads the first block of `state` and of `key`, and the public `data`. Writes `out`.
pub(super) fn ghash(asm: &Asm) {
    let Ghash { blocks, out, state, key, data } = Ghash::AT;
    let [hash, key] = &[state, key].map(|tile| asm.unseal_block(asm.point(RSI, tile)));
    [hash, key].into_iter().for_each(|block| asm.reverse_lanes(block.xmm()));
    polyval::times_x(asm, key, polyval::MODULUS);
    asm.point(DATA, data);
    asm.movzx(LEFT, value(blocks));

    asm.without_round_keys(|| {
        let lanes = widest(asm, key).count();
        let (registers, short) = (GROUP.1.min(GROUP.0 / lanes), &asm.label("short"));
        asm.cmp(LEFT, registers * lanes).jb(short);
        let powers = powers(asm, key, registers);
        let wide: Vec<_> = powers.iter().map(|power| widest(asm, power)).collect();
        asm.while_at_least(LEFT, registers * lanes, || absorb(asm, hash, &wide));
        asm.place(short);
        asm.while_at_least(LEFT, 1, || absorb(asm, hash, &[key.xmm()]));
    });
    asm.reverse_lanes(hash.xmm());
    asm.seal_block(asm.point(RSI, out), hash);
}

/// The powers of `key`, one in each lane of so many `registers`, from the highest down to the first.
fn powers<'a>(asm: &'a Asm, key: &Vector<'_>, registers: usize) -> Vec<Vector<'a>> {
    let (powers, factor) = (asm.vector_list(registers), &asm.vector());
    let lowest = widest(asm, &powers[registers - 1]);
    asm.vmovdqa(factor, key);
    for lane in (0..lowest.count()).rev() {
        asm.insert_lane(lowest, lane, factor.xmm());
        if lane > 0 {
            polyval::multiply(asm, [factor, factor, key].map(Vector::xmm));
        }
    }
    let factor = asm.spread(widest(asm, factor), factor.xmm(), 0);
    for pair in powers.windows(2).rev() {
        polyval::multiply(asm, [widest(asm, &pair[0]), widest(asm, &pair[1]), factor]);
    }
    powers
}

/// Takes in as many blocks as `powers` has lanes.
fn absorb(asm: &Asm, hash: &Vector<'_>, powers: &[Lanes<'_>]) {
    let register = asm.vector();
    let (blocks, mut sum) = (register.xmm().like(powers[0]), None::<Sum<'_>>);
    // The first block comes last, as only that one has to wait for the hash.
    for (index, &power) in powers.iter().enumerate().rev() {
        asm.load_lanes(blocks, at(DATA).plus(index * blocks.bytes()));
        asm.reverse_lanes(blocks);
        if index == 0 {
            // The other lanes of the hash are zeros.
            asm.xor_lanes(blocks, hash.xmm().like(blocks));
        }
        match &sum {
            None => sum = Some(Sum::of(asm, blocks, power)),
            Some(sum) => sum.add(blocks, power),
        }
    }
    sum.expect("there is a power").reduce(blocks);
    asm.fold_lanes(hash.xmm(), blocks);
    asm.add(DATA, powers.len() * blocks.count() * LANE);
}
