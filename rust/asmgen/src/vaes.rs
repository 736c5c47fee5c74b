//! Sealing two blocks to an instruction, on CPUs with VAES.
//!
//! Products of three tiles and more are bound by the rate of AES rounds, not of multiplications.
//! Counters, keystream and tiles are exactly those of `seal`.

use crate::asm::{emit, Address, Asm, Vector};
use crate::frame::field;
use crate::seal::{block, counter, ROUNDS, WINDOW};

/// Turns a tile's counter in each lane of `register` into the keystream of these blocks.
fn keystream(asm: &Asm, register: &Vector<'_>, [low, high]: [usize; 2]) {
    let register = register.ymm();
    emit!(asm, "vpxor {register}, {register}, ymm5");
    if high > 0 {
        let indices = asm.constant(&[low as u64, 0, high as u64, 0]);
        emit!(asm, "vpxor {register}, {register}, {indices}");
    }
    for round in 1..=ROUNDS {
        let (operation, key) = (if round == ROUNDS { "vaesenclast" } else { "vaesenc" }, 5 + round);
        emit!(asm, "{operation} {register}, {register}, ymm{key}");
    }
}

/// The keystream of blocks `first` and `first + 1` of the tile with the counter at `counter`.
fn keystream_of_pair(asm: &Asm, register: &Vector<'_>, counter: &Address, first: usize) {
    let lanes = register.ymm();
    emit!(asm, "vbroadcasti128 {lanes}, xmmword ptr {counter}");
    keystream(asm, register, [first, first + 1]);
}

/// The keystream of block `index` of two tiles, one in each lane.
pub(crate) fn keystream_of_both(
    asm: &Asm,
    register: &Vector<'_>,
    tiles: [&Address; 2],
    index: usize,
) {
    let (lanes, [low, high]) = (register.ymm(), tiles.map(counter));
    emit!(asm, "vmovdqu {register}, {low}", "vinserti128 {lanes}, {lanes}, xmmword ptr {high}, 1");
    keystream(asm, register, [index; 2]);
}

/// Unseals the blocks whose [`keystream_of_both`] is in `low`, to that and to `high`.
pub(crate) fn finish_both(
    asm: &Asm,
    [low, high]: [&Vector<'_>; 2],
    tiles: [&Address; 2],
    index: usize,
) {
    let (lanes, [first, second]) = (low.ymm(), tiles.map(|tile| block(tile, index)));
    emit!(
        asm,
        "vextracti128 {high}, {lanes}, 1",
        "vpxor {high}, {high}, {second}",
        "vpxor {low}, {low}, {first}"
    );
}

/// As [`Asm::unseal`].
pub(crate) fn unseal<'a>(asm: &'a Asm, tile: &Address) -> [Vector<'a>; 4] {
    let blocks = asm.vectors();
    for first in [0, 2] {
        let (lanes, sealed, second) = (blocks[first].ymm(), block(tile, first), &blocks[first + 1]);
        keystream_of_pair(asm, &blocks[first], &counter(tile), first);
        emit!(asm, "vpxor {lanes}, {lanes}, {sealed}", "vextracti128 {second}, {lanes}, 1");
    }
    blocks
}

/// The keystream of blocks `first` and `first + 1` of the tile that was begun.
pub(crate) fn start_pair(asm: &Asm, keystream: &Vector<'_>, first: usize) {
    keystream_of_pair(asm, keystream, &field!(counter), first);
}

/// Seals those two blocks with it.
pub(crate) fn finish_pair(
    asm: &Asm,
    tile: &Address,
    first: usize,
    [low, high]: &[Vector<'_>; 2],
    keystream: &Vector<'_>,
) {
    let (plaintext, lanes, sealed) = (low.ymm(), keystream.ymm(), block(tile, first));
    emit!(
        asm,
        "vinserti128 {plaintext}, {plaintext}, {high}, 1",
        "vpxor {lanes}, {lanes}, {plaintext}",
        "vmovdqu {sealed}, {lanes}"
    );
}

/// As [`Asm::seal_window`].
pub(crate) fn seal_window(asm: &Asm, tile: &Address) {
    let (pair, [scratch]) = (&asm.vectors(), &asm.vectors());
    asm.begin_tile(scratch);
    for first in [0, 2] {
        start_pair(asm, scratch, first);
        (0..4).for_each(|limb| pair[limb / 2].set(limb % 2, WINDOW[2 * first + limb]));
        finish_pair(asm, tile, first, pair, scratch);
    }
    asm.end_tile(tile, scratch);
}
