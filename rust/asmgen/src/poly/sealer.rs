//! Seals and unseals rows. Tiles, counters and keystream are those of `seal`.
//!
//! With AVX-512, each round key fills its register. Otherwise the round keys lie two in a register,
//! which leaves ten registers to compute in.

use super::row::{rows_in_tile, Row, EVEN_PLACES};
use crate::asm::{Address, Asm, Lanes, Vector};
use crate::lanes::{widest, LANE};
use crate::seal::{block, counter, round_key, NEXT_COUNTER, ROUNDS, TILE};
use tinkey_registers::Features;

/// The most blocks of keystream that are computed side by side. More would not be quicker.
const MAX_STATES: usize = 8;

/// Proof that the round keys lie as this file needs them.
pub(crate) struct Sealer<'a> {
    asm: &'a Asm,
}

/// The part of a row that one instruction of AES covers.
#[derive(Clone, Copy)]
struct Part {
    /// Counted from the start of its number.
    tile: usize,
    /// Its first block in that tile.
    block: usize,
    /// Its first lane in the row.
    lane: usize,
}

impl<'a> Sealer<'a> {
    /// Runs `body` with all registers that the round keys leave. Uses `rcx`.
    pub(crate) fn with(asm: &'a Asm, body: impl FnOnce(&Self)) {
        let keys = || (0..=ROUNDS).map(round_key);
        if asm.features() >= Features::Avx512 {
            // The exit clears AVX-512's registers only if the control block says that the CPU has them.
            asm.jump_unless_avx512(&asm.refusal);
            asm.set_mask(EVEN_PLACES, 0x5555);
            keys().for_each(|key| _ = asm.spread(key.zmm(), key, 0));
            asm.with_vectors((16..32).map(Lanes::fixed), || body(&Self { asm }));
        } else {
            let pairs = || keys().step_by(2).zip(keys().skip(1).step_by(2));
            pairs().for_each(|(own, guest)| _ = asm.vinserti128(own.ymm(), own.ymm(), guest, 1));
            asm.with_vectors(pairs().map(|(_, guest)| guest), || body(&Self { asm }));
            pairs().for_each(|(own, guest)| _ = asm.vextracti128(guest, own.ymm(), 1));
        }
        asm.vzeroupper();
    }

    /// Unseals rows: `(number, index of the row in it)`.
    pub(crate) fn unseal(&self, mut rows: &[(Address, usize)]) -> Vec<Row<'a>> {
        let (asm, mut results) = (self.asm, Vec::new());
        while !rows.is_empty() {
            let (scratch, parts) = (self.scratch(), self.parts(0).len());
            let count = (asm.free_vectors().min(MAX_STATES) / parts).clamp(1, rows.len());
            let batch;
            (batch, rows) = rows.split_at(count);
            let with_state =
                |number: Address, part: Part| (number.plus(part.tile * TILE), part, asm.vector());
            let states: Vec<_> = (batch.iter())
                .flat_map(|&(number, row)| {
                    self.parts(row).into_iter().map(move |part| with_state(number, part))
                })
                .collect();
            for (tile, part, state) in &states {
                let state = widest(asm, state);
                match state.count() {
                    1 => asm.vmovdqu(state, counter(*tile)),
                    2 => asm.vbroadcasti128(state, counter(*tile)),
                    _ => asm.vbroadcasti32x4(state, counter(*tile)),
                };
                if part.block + state.count() > 1 {
                    asm.xor_lanes(state, self.offsets(part.block, state));
                }
            }
            self.encrypt(states.iter().map(|(_, _, state)| state), scratch.as_ref());
            for (tile, part, state) in states {
                asm.xor_lanes(widest(asm, &state), block(tile, part.block));
                match results.last() {
                    Some(Row { vector, .. }) if part.lane > 0 => vector.set_high(&state),
                    _ => results.push(Row { asm, vector: state }),
                }
            }
        }
        results
    }

    /// As [`Sealer::unseal`], for a fixed count.
    pub(crate) fn rows<const N: usize>(&self, rows: [(Address, usize); N]) -> [Row<'a>; N] {
        self.unseal(&rows).try_into().ok().expect("each row gives one")
    }

    /// Seals rows of `number`, each with its index, under the counters from [`NEXT_COUNTER`] on. A tile
    /// takes its new counter with its last row, so until then its other row can still be unsealed.
    pub(crate) fn seal(&self, number: Address, rows: impl IntoIterator<Item = (usize, Row<'a>)>) {
        let asm = self.asm;
        let share = |(index, row): (usize, Row<'a>)| {
            let row = std::rc::Rc::new(row);
            self.parts(index).into_iter().map(move |part| (part, row.clone()))
        };
        let mut parts: Vec<_> = rows.into_iter().flat_map(share).collect();
        while !parts.is_empty() {
            let scratch = asm.vector();
            let states = asm.vector_list(asm.free_vectors().min(MAX_STATES).clamp(1, parts.len()));
            let (batch, first) = (parts.drain(..states.len()), widest(asm, &scratch));
            asm.vmovq_in(&scratch, NEXT_COUNTER).spread(first, scratch.xmm(), 0);
            for ((part, _), state) in batch.as_slice().iter().zip(&states) {
                let (tile, lanes) = (number.plus(part.tile * TILE), widest(asm, state));
                if part.block > 0 && part.block + lanes.count() == 4 {
                    asm.vpaddq(state, &scratch, self.offsets(4 * part.tile, state.xmm()));
                    asm.store_block(counter(tile), state.xmm());
                }
                asm.vpaddq(lanes, first, self.offsets(4 * part.tile + part.block, lanes));
                if lanes.count() == 4 {
                    asm.store_block(counter(tile), state.xmm());
                }
            }
            self.encrypt(states.iter(), Some(&scratch));
            for ((part, row), state) in batch.zip(&states) {
                let state = widest(asm, state);
                match part.lane {
                    0 => asm.xor_lanes(state, row.all().like(state)),
                    _ => asm.xor_lanes(state, asm.spread(scratch.xmm(), row.all(), part.lane)),
                }
                asm.store_lanes(block(number.plus(part.tile * TILE), part.block), state);
            }
        }
    }

    /// The parts of row `index` of a number.
    fn parts(&self, index: usize) -> Vec<Part> {
        let (per_tile, step) = (rows_in_tile(self.asm), widest(self.asm, Lanes::fixed(0)).count());
        let (tile, lanes) = (index / per_tile, 4 / per_tile);
        let part = |lane| Part { tile, block: index % per_tile * lanes + lane, lane };
        (0..lanes).step_by(step).map(part).collect()
    }

    /// A constant with `first`, `first + 1` and so on in `lanes`.
    fn offsets(&self, first: usize, lanes: Lanes<'_>) -> Address {
        let words = (first as u64..).take(lanes.bytes() / LANE).flat_map(|offset| [offset, 0]);
        self.asm.constant(&words.collect::<Vec<_>>())
    }

    /// The register that [`Sealer::encrypt`] needs, unless each round key has its own.
    fn scratch(&self) -> Option<Vector<'a>> {
        (self.asm.features() < Features::Avx512).then(|| self.asm.vector())
    }

    /// Turns counters into keystream.
    fn encrypt<'v>(
        &self,
        states: impl Iterator<Item = &'v Vector<'v>>,
        scratch: Option<&Vector<'_>>,
    ) {
        let asm = self.asm;
        let states: Vec<_> = states.map(|state| widest(asm, state)).collect();
        for round in 0..=ROUNDS {
            let key = match scratch.filter(|_| asm.features() < Features::Avx512) {
                None => round_key(round).zmm(),
                Some(scratch) => asm.spread(widest(asm, scratch), round_key(round & !1), round % 2),
            };
            asm.aes_round(round, key, &states);
        }
    }
}
