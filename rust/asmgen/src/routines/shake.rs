//! SHAKE256 and SHA3-512, of messages that are secret in whole or in part, and SHAKE128 of public ones.

use crate::asm::{at, Asm, Gpr, R13, R14, R15, RAX, RBX, RDI};
use crate::control::value;
use crate::keccak::{permute_public, Sponge, BLOCK_INDEX, INPUT, WORDS_LEN};
use tinkey_registers::step::at::{Absorb, Expand, ExpandMany, ExpandPublic, Hash};
use tinkey_registers::step::{Operand, PUBLIC_RATE, PUBLIC_SEED_WORDS, RATE, STREAMS};
use tinkey_registers::Features;

const OUT: Gpr = R14;
/// Counts the blocks of a message, or the tiles of a stream.
const COUNT: Gpr = R15;
const MESSAGE: Gpr = RBX;

/// `out` = the first 128 bytes of Keccak's state, once it has absorbed `blocks` of `message`.
///
/// - Bounds: the message has its padding.
/// - Reads `message`. Writes `out`.
pub(super) fn absorb(asm: &Asm) {
    let Absorb { blocks, out, message } = Absorb::AT;
    Sponge::with(asm, 1, |sponge| {
        asm.point_far(INPUT, message);
        asm.movzx(COUNT, value(blocks));
        sponge.absorb(COUNT);
        asm.point(OUT, out);
        sponge.seal_start(OUT);
    });
}

/// As [`absorb`], with the 32 bytes of `secret` from byte `start` on XORed into the start of `message`.
///
/// A message of one block may also be padded for SHA3-512, whose shorter block then ends in zeros.
///
/// - Bounds: the message has its padding.
/// - Reads `secret` and the public `message`. Writes `out`.
pub(super) fn hash(asm: &Asm) {
    let Hash { blocks, start, out, secret, message } = Hash::AT;
    Sponge::with(asm, 1, |sponge| {
        point_into(asm, secret, start);
        sponge.add_sealed(0, 4);
        asm.point(MESSAGE, message);
        asm.movzx(COUNT, value(blocks)).repeat(COUNT, || {
            sponge.add_public(at(MESSAGE));
            sponge.permute();
            asm.add(MESSAGE, RATE);
        });
        asm.point(OUT, out);
        sponge.seal_start(OUT);
    });
}

/// `out` = the start of SHAKE256's output, for `len` bytes of `seed` from byte `start` on, and `tail`.
///
/// - Bounds: `tail` is the little-endian rest of the message, and then the first byte of its padding.
/// - Reads `seed`. Writes `out`.
pub(super) fn expand(asm: &Asm) {
    let Expand { len, tail, start, tiles, out, seed } = Expand::AT;
    expand_streams(asm, 1, [len, tail, start, tiles, out, seed]);
}

/// Stream i of `out` = what [`expand`] gives for `tail + i`.
///
/// - Bounds: those of [`expand`], for each stream.
/// - Reads `seed`. Writes `out`.
pub(super) fn expand_many(asm: &Asm) {
    let ExpandMany { len, tail, start, tiles, out, seed } = ExpandMany::AT;
    expand_streams(asm, STREAMS, [len, tail, start, tiles, out, seed]);
}

fn expand_streams(asm: &Asm, streams: usize, [len, tail, start, tiles, out, seed]: [Operand; 6]) {
    Sponge::with(asm, streams, |sponge| {
        let add_public = |index: usize, step: u64| {
            let word = &asm.vector();
            let lanes = sponge.lanes(word);
            asm.vmovq_in(word, RAX).vpbroadcastq(lanes, word);
            if streams > 1 {
                asm.vpaddq(lanes, lanes, asm.constant(&[0, 1, 2, 3, 4, 5, 6, 7].map(|i| i * step)));
            }
            sponge.add(index, word);
        };
        point_into(asm, seed, start);
        asm.switch(
            value(len),
            [32, 64],
            |len| (len, "seed"),
            |len| {
                sponge.add_sealed(0, len / 8);
                asm.mov(RAX.dword(), value(tail));
                add_public(len / 8, 1);
            },
        );
        // The last bit of the padding.
        asm.mov(RAX, 1).shl(RAX, 63);
        add_public(RATE / 8 - 1, 0);
        asm.point_far(OUT, out);
        asm.movzx(COUNT, value(tiles));
        sponge.squeeze(OUT, COUNT);
    });
}

/// `out` = the first `blocks` of SHAKE128's output, for each of the `seeds`. The words of the streams
/// take turns in both.
///
/// - Bounds: each seed ends with the first byte of its padding.
/// - Reads the public `seeds`. Writes the public bytes `out`, and without AVX-512 keeps the states in
///   `scratch`.
pub(super) fn expand_public(asm: &Asm) {
    if asm.features() < Features::Avx512 {
        return asm.without_round_keys(|| expand_public_in_halves(asm));
    }
    let ExpandPublic { blocks, out, seeds, .. } = ExpandPublic::AT;
    Sponge::with(asm, STREAMS, |sponge| {
        let (seeds, out) = (asm.point(MESSAGE, seeds), asm.point_far(OUT, out));
        let words = (0..PUBLIC_SEED_WORDS).map(|index| (index, seeds.plus(8 * STREAMS * index)));
        for (index, address) in
            words.chain([(PUBLIC_RATE / 8 - 1, asm.constant(&[1 << 63; STREAMS]))])
        {
            let word = &asm.vector();
            asm.vmovdqu64(word.zmm(), address);
            sponge.add(index, word);
        }
        asm.movzx(COUNT, value(blocks)).repeat(COUNT, || {
            sponge.permute();
            sponge.store_public(out, PUBLIC_RATE / 8);
            asm.add(OUT, STREAMS * PUBLIC_RATE);
        });
    });
}

fn expand_public_in_halves(asm: &Asm) {
    let ExpandPublic { blocks, out, seeds, scratch } = ExpandPublic::AT;
    let (half, states, again) = (R13, asm.point_far(RDI, scratch), &asm.label("half"));
    let (word, all_len) = (asm.vector(), 8 * STREAMS);
    asm.clear(half).place(again);
    let (seeds, out) = (asm.point(MESSAGE, seeds), asm.point_far(OUT, out));
    asm.add(MESSAGE, half).add(OUT, half);
    for index in 0..25 {
        let padding = u64::from(index == PUBLIC_RATE / 8 - 1) << 63;
        let is_seed = index < PUBLIC_SEED_WORDS;
        asm.vmovdqu(
            word.ymm(),
            if is_seed { seeds.plus(index * all_len) } else { asm.constant(&[padding; 4]) },
        );
        asm.vmovdqu_store(states.plus(index * WORDS_LEN), word.ymm());
    }
    asm.movzx(COUNT, value(blocks)).repeat(COUNT, || {
        permute_public(asm, states);
        for index in 0..PUBLIC_RATE / 8 {
            asm.vmovdqu(word.ymm(), states.plus(index * WORDS_LEN));
            asm.vmovdqu_store(out.plus(index * all_len), word.ymm());
        }
        asm.add(OUT, STREAMS * PUBLIC_RATE);
    });
    asm.add(half, WORDS_LEN).cmp(half, all_len).jne(again).vzeroupper();
}

/// Makes byte `start` of `string` the one that a sponge reads next.
fn point_into(asm: &Asm, string: Operand, start: Operand) {
    asm.point(INPUT, string);
    asm.movzx(BLOCK_INDEX, value(start)).shr(BLOCK_INDEX, 4);
}
