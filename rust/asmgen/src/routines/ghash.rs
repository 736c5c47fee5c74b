//! GHASH (SP 800-38D), which is POLYVAL with its bytes reversed (RFC 8452, appendix A).

use crate::asm::{at, Address, Asm, Gpr, Lanes, Vector, RCX, RSI};
use crate::control::value;
use crate::lanes::{widest, LANE};
use crate::polyval::{self, Sum};
use tinkey_registers::step::at::Ghash;

/// Points to the next block.
const DATA: Gpr = RSI;
/// How many blocks are left.
const LEFT: Gpr = RCX.dword();
/// How many registers of blocks share one reduction. Their powers of the key take as many.
pub(super) const GROUP: usize = 8;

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
        let (lanes, short) = (widest(asm, key).count(), &asm.label("short"));
        asm.cmp(LEFT, GROUP * lanes).jb(short);
        let registers = asm.vectors::<GROUP>();
        let powers = registers.each_ref().map(|register| widest(asm, register));
        raise(asm, key, &powers);
        let absorb_all = |powers: &[Lanes<'_>]| {
            let blocks = powers.len() * powers[0].count();
            asm.while_at_least(LEFT, blocks, || {
                absorb(asm, hash, powers, at(DATA));
                asm.add(DATA, blocks * LANE);
            });
        };
        absorb_all(&powers);
        if lanes > 1 {
            absorb_all(&powers[GROUP - 1..]);
        }
        asm.place(short);
        absorb_all(&[key.xmm()]);
    });
    asm.reverse_lanes(hash.xmm());
    asm.seal_block(asm.point(RSI, out), hash);
}

/// Puts a power of `key` in each lane of `powers`, from the highest down to the first.
pub(super) fn raise(asm: &Asm, key: &Vector<'_>, powers: &[Lanes<'_>; GROUP]) {
    let (lowest, factor) = (powers[GROUP - 1], &asm.vector());
    asm.vmovdqa(factor, key);
    for lane in (0..lowest.count()).rev() {
        asm.insert_lane(lowest, lane, factor.xmm());
        if lane > 0 {
            polyval::multiply(asm, [factor, factor, key].map(Vector::xmm));
        }
    }
    // The highest power so far doubles their number, with products that need not wait for each other.
    for known in (0..GROUP.ilog2()).map(|doublings| 1 << doublings) {
        let highest = asm.spread(factor.xmm().like(lowest), powers[GROUP - known], 0);
        for index in (GROUP - known..GROUP).rev() {
            polyval::multiply(asm, [powers[index - known], powers[index], highest]);
        }
    }
}

/// Takes in as many blocks of `data` as `powers` has lanes.
pub(super) fn absorb(asm: &Asm, hash: &Vector<'_>, powers: &[Lanes<'_>], data: Address) {
    let register = asm.vector();
    let (blocks, mut sum) = (register.xmm().like(powers[0]), None::<Sum<'_>>);
    // The first block comes last, as only that one has to wait for the hash.
    for (index, &power) in powers.iter().enumerate().rev() {
        asm.load_lanes(blocks, data.plus(index * blocks.bytes()));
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
}
