//! Sealing with 512-bit AES: a whole tile to a register. Counters and keystream are those of `seal`.

use crate::asm::{at, Address, Asm, Gpr, Lanes, Vector, RCX};
use crate::control::COUNTER;
use crate::seal::{block, counter, round_key, ROUNDS, TILE};

/// The round keys lie four to a register, from this one on.
const FIRST_PACKED: usize = 32 - (ROUNDS + 1).div_ceil(4);

/// The register and the lane of a round key, while they are packed.
fn packed_key(round: usize) -> (Lanes<'static>, usize) {
    (Lanes::fixed(FIRST_PACKED + round / 4).zmm(), round % 4)
}

/// Packs the round keys, lends `body` all other vector registers, and unpacks the keys again. Uses
/// `rcx`.
pub(crate) fn with_all_vectors(asm: &Asm, body: impl FnOnce()) {
    // The exit clears AVX-512's registers only if the control block says that the CPU has them.
    asm.jump_unless_avx512(&asm.refusal);
    let moves = || (0..=ROUNDS).map(|round| (round_key(round), packed_key(round)));
    moves().for_each(|(own, (shared, lane))| _ = asm.vinserti32x4(shared, shared, own, lane));
    asm.with_vectors((0..FIRST_PACKED).map(Lanes::fixed), body);
    moves().for_each(|(own, (shared, lane))| _ = asm.vextracti32x4(own, shared, lane));
}

/// Turns registers that have a tile's counter in every lane into the keystream of those tiles.
fn keystream(asm: &Asm, states: &[Vector<'_>]) {
    let (key, blocks) = (&asm.vector(), asm.constant(&[0, 0, 1, 0, 2, 0, 3, 0]));
    states.iter().for_each(|state| _ = asm.vpxorq(state.zmm(), state.zmm(), blocks));
    for round in 0..=ROUNDS {
        let (shared, lane) = packed_key(round);
        key.spread_lane(shared, lane);
        for state in states.iter().map(Vector::zmm) {
            match round {
                0 => asm.vpxorq(state, state, key.zmm()),
                1..ROUNDS => asm.vaesenc(state, state, key.zmm()),
                ROUNDS.. => asm.vaesenclast(state, state, key.zmm()),
            };
        }
    }
}

/// The addresses of the first `count` tiles of a number.
fn tiles_of(number: Address, count: usize) -> impl Iterator<Item = Address> {
    (0..count).map(move |index| number.plus(index * TILE))
}

/// Unseals the first `count` tiles of a number.
pub(crate) fn unseal(asm: &Asm, number: Address, count: usize) -> Vec<Vector<'_>> {
    let limbs = asm.vector_list(count);
    let tiles = || limbs.iter().map(Vector::zmm).zip(tiles_of(number, count));
    tiles().for_each(|(limbs, tile)| _ = asm.vbroadcasti32x4(limbs, counter(tile)));
    keystream(asm, &limbs);
    tiles().for_each(|(limbs, tile)| _ = asm.vpxorq(limbs, limbs, block(tile, 0)));
    limbs
}

/// Seals a register of `limbs` as each tile of a number.
pub(crate) fn seal(asm: &Asm, number: Address, limbs: &[Vector<'_>]) {
    let (states, tiles) = (asm.vector_list(limbs.len()), || tiles_of(number, limbs.len()));
    for (state, tile) in states.iter().zip(tiles()) {
        // The counter is stored before it is used, so a step that is run again cannot use it twice.
        asm.add(COUNTER, 4).vbroadcasti32x4(state.zmm(), COUNTER);
        asm.vmovdqu64_store(counter(tile), state);
    }
    keystream(asm, &states);
    for ((state, limbs), tile) in states.iter().map(Vector::zmm).zip(limbs).zip(tiles()) {
        asm.vpxorq(state, state, limbs.zmm()).vmovdqu64_store(block(tile, 0), state);
    }
}

/// Unseals the entry that the secret `index` names, of a table of `entries` numbers of `count` tiles.
///
/// `entry` points to the table, and afterwards past it. Every entry is read whole, and only then
/// masked. Uses `rcx`.
pub(crate) fn scan(
    asm: &Asm,
    index: Gpr,
    (entry, entries): (Gpr, usize),
    count: usize,
) -> Vec<Vector<'_>> {
    /// The truth table of `a | b & c`.
    const OR_AND: i32 = 0xf0 | 0xcc & 0xaa;
    assert!(entries <= 64, "each entry has a bit of a limb");
    let (counters, blocks) = (asm.vector_list(count), asm.vector_list(count));
    counters.iter().chain(&blocks).for_each(Vector::clear_all);
    {
        // One bit is set, which reaches the top when the scan has come to the wanted entry.
        let [bit, hit] = &asm.vectors();
        asm.vpbroadcastq_in(hit.zmm(), index);
        bit.load_all(1 << 63);
        asm.vpsrlvq(bit.zmm(), bit.zmm(), hit.zmm()).mov(RCX.dword(), entries);
        asm.repeat(RCX, || {
            asm.vpsraq(hit.zmm(), bit.zmm(), 63).vpaddq(bit.zmm(), bit.zmm(), bit.zmm());
            for (index, tile) in tiles_of(at(entry), count).enumerate() {
                asm.vpternlogq(&counters[index], hit, counter(tile), OR_AND);
                asm.vpternlogq(blocks[index].zmm(), hit.zmm(), block(tile, 0), OR_AND);
            }
            asm.add(entry, count * TILE);
        });
    }
    counters.iter().for_each(|counter| counter.spread_lane(counter.zmm(), 0));
    keystream(asm, &counters);
    for (limbs, keystream) in blocks.iter().zip(&counters) {
        asm.vpxorq(limbs.zmm(), limbs.zmm(), keystream.zmm());
    }
    blocks
}
