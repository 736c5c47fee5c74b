//! The sponge of SHAKE256, between sealed strings.
//!
//! The state leaves no room for round keys. So the sealing key waits in two MMX registers, and is
//! expanded anew for each few blocks of keystream. A block of the sponge is 8½ blocks of AES. So an
//! *even* one starts with a block of AES, and an *odd* one in the middle of one.

use super::{lines, words};
use crate::aes;
use crate::asm::{at, at_sum, Address, Asm, Gpr, Label, Lanes, Mmx, Vector, MM};
use crate::asm::{R10, R11, R12, R13, R8, R9, RAX, RCX, RDI, RSI};
use crate::seal::{self, block, counter, schedule_vectors, KEY, NEXT_COUNTER, TILE};
use tinkey_registers::keccak::ROUND_CONSTANTS;
use tinkey_registers::step::{MAX_STREAM_TILES, RATE, STREAMS};
use tinkey_registers::Features;

/// Points to the string that is read.
pub(crate) const INPUT: Gpr = RSI;
/// The next block of AES in the string that is read or written.
pub(crate) const BLOCK_INDEX: Gpr = R8;
/// Points to the first of the strings that are written.
const OUTPUT: Gpr = RDI;
/// The blocks of AES in each of those, and the distance from one to the next.
const BLOCKS: Gpr = R9;
const STRIDE: Gpr = R10;
const CONSTANT: Gpr = R11;
const ROUNDS_LEFT: Gpr = R12;
const TILES_LEFT: Gpr = R13;
const KEY_HALVES: [Mmx; 2] = [MM[0], MM[1]];

const RATE_WORDS: usize = RATE / 8;

/// One state, or [`STREAMS`] of them side by side.
pub(crate) struct Sponge<'a> {
    asm: &'a Asm,
    state: Vec<Vector<'a>>,
    states: usize,
}

impl<'a> Sponge<'a> {
    /// Runs `body` with so many `states` of zeros. Uses `rcx`.
    pub(crate) fn with(asm: &'a Asm, states: usize, body: impl FnOnce(&Self)) {
        let has_avx512 = asm.features() >= Features::Avx512;
        if has_avx512 {
            // The exit clears AVX-512's registers only if the control block says that the CPU has them.
            asm.jump_unless_avx512(&asm.refusal);
        }
        // An NMI pushes the general registers on its stack, so the key must not pass through one.
        asm.movdq2q(KEY_HALVES[0], KEY).vpsrldq(KEY, KEY, 8).movdq2q(KEY_HALVES[1], KEY);
        let more = (16..if has_avx512 { 32 } else { 16 }).map(Lanes::fixed);
        asm.with_vectors(schedule_vectors().chain([KEY]).chain(more), || {
            // The expansion of a key can use only the first 16 registers, so those are left for it.
            let spare = asm.vectors::<7>();
            let state = asm.vector_list(if has_avx512 { 25 } else { lines::REGISTERS });
            drop(spare);
            state
                .iter()
                .for_each(|words| if has_avx512 { words.clear_all() } else { words.clear() });
            body(&Self { asm, state, states });
        });
        asm.vzeroupper();
        restore_key(asm, KEY);
        asm.expand_sealing_key();
    }

    /// The lanes of `vector` that a word of each state takes.
    pub(crate) fn lanes<'v>(&self, vector: &'v Vector<'_>) -> Lanes<'v> {
        match (self.state.len(), self.states) {
            (lines::REGISTERS, _) => vector.ymm(),
            (_, 1) => vector.xmm(),
            _ => vector.zmm(),
        }
    }

    pub(crate) fn permute(&self) {
        let asm = self.asm;
        asm.lea(CONSTANT, asm.constant(&ROUND_CONSTANTS)).mov(ROUNDS_LEFT, ROUND_CONSTANTS.len());
        asm.repeat(ROUNDS_LEFT, || {
            match self.state.len() {
                lines::REGISTERS => lines::round(asm, &self.state, at(CONSTANT)),
                _ => words::round(asm, &self.state, self.lanes(&self.state[0]), at(CONSTANT)),
            }
            asm.add(CONSTANT, 8);
        });
    }

    /// XORs `word`, which each place of its [`Sponge::lanes`] holds, into word `index`. It may change `word`.
    pub(crate) fn add(&self, index: usize, word: &Vector<'_>) {
        let (asm, word) = (self.asm, self.lanes(word));
        if self.state.len() == lines::REGISTERS {
            let (register, places) = lines::locate(index);
            let mask = [0, 1, 2, 3].map(|place| (places as u64 >> place & 1).wrapping_neg());
            asm.vpand(word, word, asm.constant(&mask)).xor_lanes(self.state[register].ymm(), word);
        } else {
            let own = self.lanes(&self.state[index]);
            asm.vpxorq(own, own, word);
        }
    }

    /// XORs a public block of the sponge in.
    pub(crate) fn add_public(&self, block: Address) {
        let word = &self.asm.vector();
        for index in 0..RATE_WORDS {
            self.asm.vpbroadcastq_load(self.lanes(word), block.plus(8 * index));
            self.add(index, word);
        }
    }

    /// Stores the first so many `words` of states that have absorbed nothing secret.
    pub(crate) fn store_public(&self, out: Address, words: usize) {
        for (index, word) in self.state[..words].iter().map(Vector::zmm).enumerate() {
            self.asm.vmovdqu64_store(out.plus(index * word.bytes()), word);
        }
    }

    /// XORs so many `words` of the string at [`INPUT`] into the first ones of the state. They start with
    /// word `skip` of block [`BLOCK_INDEX`]. Uses `rax` and `rcx`.
    pub(crate) fn add_sealed(&self, skip: usize, words: usize) {
        let asm = self.asm;
        let all: Vec<_> = (0..(skip + words).div_ceil(2)).collect();
        for batch in all.chunks(asm.free_vectors() - 2) {
            let blocks = asm.vector_list(batch.len());
            for (&number, state) in batch.iter().zip(&blocks) {
                let tile = find_tile(asm, INPUT, number);
                asm.vmovq_in(state, RAX).vpxor(state, state, counter(tile));
            }
            encrypt(asm, &blocks.iter().map(Vector::xmm).collect::<Vec<_>>());
            for (&number, state) in batch.iter().zip(&blocks) {
                state.xor(find_block(asm, INPUT, number));
                let word = &asm.vector();
                for half in
                    (0..2).filter(|half| (skip..skip + words).contains(&(2 * number + half)))
                {
                    asm.vpshufd(word, state, [0b01_00_01_00, 0b11_10_11_10][half]);
                    if self.lanes(word).count() > 1 {
                        asm.vpbroadcastq(self.lanes(word), word);
                    }
                    self.add(2 * number + half - skip, word);
                }
            }
        }
    }

    /// Absorbs as many blocks of the string at [`INPUT`] as `count` says.
    pub(crate) fn absorb(&self, count: Gpr) {
        let asm = self.asm;
        let [again, done] = &["again", "done"].map(|name| asm.label(name));
        asm.clear(BLOCK_INDEX).place(again);
        for is_odd in 0..2 {
            self.add_sealed(is_odd, RATE_WORDS);
            self.permute();
            asm.add(BLOCK_INDEX, RATE_WORDS / 2 + is_odd).sub(count, 1);
            match is_odd {
                0 => asm.je(done),
                _ => asm.jnz(again),
            };
        }
        asm.place(done);
    }

    /// Seals the first two tiles' worth of the one state, at `out`.
    pub(crate) fn seal_start(&self, out: Gpr) {
        let done = &self.asm.label("done");
        self.asm.mov(TILES_LEFT, 2);
        self.begin_output(out);
        self.seal_pairs(&(0..RATE_WORDS - 1).map(Some).collect::<Vec<_>>(), None, done);
        self.asm.place(done);
    }

    /// Permutes and squeezes, until each state has filled so many `tiles`. The first string is at `out`.
    pub(crate) fn squeeze(&self, out: Gpr, tiles: Gpr) {
        let asm = self.asm;
        let ([again, done], carried) =
            (&["again", "done"].map(|name| asm.label(name)), &asm.vector());
        let words: Vec<_> = [None].into_iter().chain((0..RATE_WORDS).map(Some)).collect();
        asm.mov(TILES_LEFT, tiles);
        self.begin_output(out);
        asm.place(again);
        self.permute();
        self.seal_pairs(&words[1..RATE_WORDS], None, done);
        let last = self.word(RATE_WORDS - 1, carried);
        if last != self.pair_lanes(carried) {
            asm.vmovdqa64(self.pair_lanes(carried), last);
        }
        self.permute();
        self.seal_pairs(&words, Some(carried), done);
        asm.jmp(again).place(done);
    }

    /// Gives the tiles of each string their counters. Each string takes as many as the longest would.
    fn begin_output(&self, out: Gpr) {
        let (asm, own) = (self.asm, &self.asm.vector());
        asm.mov(OUTPUT, out).imul_by(BLOCKS, TILES_LEFT, 4).imul_by(STRIDE, TILES_LEFT, TILE);
        asm.reserve_counters(self.states * MAX_STREAM_TILES);
        asm.clear(BLOCK_INDEX).repeat(TILES_LEFT, || {
            let tile = find_tile(asm, OUTPUT, 0);
            asm.lea(RAX, at_sum(NEXT_COUNTER, BLOCK_INDEX));
            for _ in 0..self.states {
                asm.vmovq_in(own, RAX).vmovdqu_store(counter(tile), own);
                asm.add(RAX, 4 * MAX_STREAM_TILES).add(RCX, STRIDE);
            }
            asm.add(BLOCK_INDEX, 4);
        });
        asm.clear(BLOCK_INDEX);
    }

    /// The lanes of `vector` that a block of AES takes: one, or one for every other state.
    fn pair_lanes<'v>(&self, vector: &'v Vector<'_>) -> Lanes<'v> {
        if self.states == 1 {
            vector.xmm()
        } else {
            vector.zmm()
        }
    }

    /// Lanes that have word `index` of each state: its own, or those of `scratch`.
    fn word<'v>(&'v self, index: usize, scratch: &'v Vector<'_>) -> Lanes<'v> {
        if self.state.len() != lines::REGISTERS {
            return self.pair_lanes(&self.state[index]);
        }
        let (register, places) = lines::locate(index);
        self.asm.vpermq_by(
            scratch.ymm(),
            self.state[register].ymm(),
            places.trailing_zeros() as usize,
        );
        scratch.xmm()
    }

    /// Seals each two `words` as the next block of each string, and leaves for `done` once those are
    /// full. No word stands for the one that is `carried`.
    fn seal_pairs(&self, words: &[Option<usize>], carried: Option<&Vector<'_>>, done: &Label) {
        let (asm, sides) = (self.asm, self.states.min(2));
        for batch in words.as_chunks::<2>().0.chunks((asm.free_vectors() - 2) / sides) {
            let keystream = asm.vector_list(batch.len() * sides);
            let first = asm.vector();
            asm.lea(RAX, at_sum(NEXT_COUNTER, BLOCK_INDEX)).vmovq_in(&first, RAX);
            asm.spread(self.pair_lanes(&first), first.xmm(), 0);
            for (index, state) in keystream.iter().enumerate() {
                let streams = (index % sides..self.states).step_by(sides);
                let offsets = streams
                    .flat_map(|stream| [(4 * MAX_STREAM_TILES * stream + index / sides) as u64, 0]);
                let offsets = asm.constant(&offsets.collect::<Vec<_>>());
                asm.vpaddq(self.pair_lanes(state), self.pair_lanes(&first), offsets);
            }
            drop(first);
            encrypt(asm, &keystream.iter().map(|state| self.pair_lanes(state)).collect::<Vec<_>>());
            for (pair, keystream) in batch.iter().zip(keystream.chunks(sides)) {
                self.seal_pair(pair.map(|word| word.ok_or(carried)), keystream);
                asm.add(BLOCK_INDEX, 1).cmp(BLOCK_INDEX, BLOCKS).je(done);
            }
        }
    }

    fn seal_pair(&self, pair: [Result<usize, Option<&Vector<'_>>>; 2], keystream: &[Vector<'_>]) {
        let (asm, scratch) = (self.asm, &self.asm.vectors::<2>());
        let [low, high] = [0, 1].map(|half| match pair[half] {
            Ok(index) => self.word(index, &scratch[half]),
            Err(carried) => self.pair_lanes(carried.expect("an odd block has one")),
        });
        let plaintext = self.pair_lanes(&scratch[0]);
        for (side, keystream) in keystream.iter().enumerate() {
            match side {
                0 => asm.vpunpcklqdq(plaintext, low, high),
                _ => asm.vpunpckhqdq(plaintext, low, high),
            };
            asm.xor_lanes(self.pair_lanes(keystream), plaintext);
        }
        let place = find_block(asm, OUTPUT, 0);
        for stream in 0..self.states {
            match stream / 2 {
                0 => asm.vmovdqu_store(place, &keystream[stream % 2]),
                lane => asm.vextracti32x4_store(place, keystream[stream % 2].zmm(), lane),
            };
            if stream + 1 < self.states {
                asm.add(RCX, STRIDE);
            }
        }
    }
}

const _: () = assert!(STREAMS * 8 == 64, "each state has one place of a register");

/// Points `rcx` at the tile of the block that comes `ahead` after [`BLOCK_INDEX`] in `string`, and puts
/// its index in that tile into `rax`.
fn find_tile(asm: &Asm, string: Gpr, ahead: usize) -> Address {
    asm.lea(RAX, at(BLOCK_INDEX).plus(ahead)).mov(RCX, RAX).and(RAX, 3);
    asm.shr(RCX, 2).imul_by(RCX, RCX, TILE).add(RCX, string);
    at(RCX)
}

/// As [`find_tile`], but the address is the block's.
fn find_block(asm: &Asm, string: Gpr, ahead: usize) -> Address {
    let tile = find_tile(asm, string, ahead);
    asm.shl(RAX, 4).add(RCX, RAX);
    block(tile, 0)
}

fn restore_key(asm: &Asm, key: Lanes<'_>) {
    let high = &asm.vector();
    // These instructions keep the upper lanes, so without this they would wait for what was there.
    asm.vpxor(key, key, key).vpxor(high, high, high);
    asm.movq2dq(key, KEY_HALVES[0]).movq2dq(high, KEY_HALVES[1]).vpunpcklqdq(key, key, high);
}

/// Turns counters into keystream, with two more registers.
fn encrypt(asm: &Asm, states: &[Lanes<'_>]) {
    let key = asm.vector();
    restore_key(asm, key.xmm());
    for round in 0..=seal::ROUNDS {
        if round > 0 {
            aes::next_round_key(asm, 1, round, [key.xmm(); 3]);
        }
        let scratch = asm.vector();
        asm.aes_round(round, asm.spread(scratch.xmm().like(states[0]), key.xmm(), 0), states);
    }
}
