//! Expands ρ into the public matrix. Its entries are NTTs, sampled by rejection from SHAKE128.

use super::fields::RHO_LEN;
use crate::features::Features;
use crate::keccak::{Sponge, SHAKE};
use crate::machine::Machine;
use crate::place::{Bytes, Far};
use crate::step::{shape_of, typed, Ring, COEFFICIENTS, PUBLIC_RATE, PUBLIC_SEED_WORDS, STREAMS};
use crate::strings::copy_start;
use tinkey_core::lattice::Lattice;
use tinkey_core::Error;

type Block = [u8; PUBLIC_RATE];
type Seed = [u8; RHO_LEN + 2];

/// The blocks of each stream that the assembly computes. All but one entry in a hundred need no more.
const fn usual_blocks(ring: Ring) -> usize {
    match ring {
        Ring::Dsa => 5,
        Ring::Kem => 3,
    }
}

/// An entry that needs more blocks than this is less likely than a guess of the key.
const MAX_BLOCKS: usize = 8;

/// The public bytes in which the assembly leaves its streams.
pub(super) const fn room_for_streams(ring: Ring) -> usize {
    STREAMS * usual_blocks(ring) * PUBLIC_RATE
}

/// Which of the matrix and its transpose is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    AsItIs,
    Transposed,
}

/// Writes the first `rows` of the matrix to the start of `matrix`. `streams` is [`room_for_streams`].
pub(super) fn expand(
    machine: &Machine<'_>,
    (lattice, rows, order): (Lattice, usize, Order),
    rho: &[u8],
    (matrix, streams): (&Bytes, &mut Bytes),
) -> Result<(), Error> {
    let (ring, (_, columns)) = (Ring::of(lattice), shape_of(lattice));
    let mut seeds = (0..rows as u8).flat_map(|row| {
        (0..columns as u8).map(move |column| {
            let mut seed: Seed = [0; RHO_LEN + 2];
            copy_start(&mut seed, rho);
            [seed[RHO_LEN], seed[RHO_LEN + 1]] =
                if order == Order::AsItIs { [column, row] } else { [row, column] };
            seed
        })
    });
    let mut rest = matrix.again();
    for first in (0..rows * columns).step_by(STREAMS) {
        let count = STREAMS.min(rows * columns - first);
        let batch: [Seed; STREAMS] =
            core::array::from_fn(|_| seeds.next().unwrap_or([0; RHO_LEN + 2]));
        let is_ahead = count > 1 && machine.queue().features() >= Features::Avx512;
        if is_ahead {
            compute_streams(machine, ring, &batch, streams)?;
        }
        for (index, seed) in batch.iter().enumerate().take(count) {
            let (mut entry, mut queue) = (Entry::new(ring), machine.queue());
            let blocks = queue.public(streams).chunks_exact(STREAMS * PUBLIC_RATE);
            if !(is_ahead && entry.fill(blocks.map(|words| block_of(words, index)))) {
                let mut sponge = Sponge::new(seed, SHAKE);
                entry
                    .fill((0..MAX_BLOCKS).map(|_| sponge.squeeze()))
                    .then_some(())
                    .ok_or(Error::Fault)?;
            }
            copy_start(&mut queue.open(&rest.take(ring.entry_len())), &entry.bytes);
        }
    }
    Ok(())
}

fn compute_streams(
    machine: &Machine<'_>,
    ring: Ring,
    batch: &[Seed; STREAMS],
    out: &mut Bytes,
) -> Result<(), Error> {
    let seeds = &machine.stage(STREAMS * 8 * PUBLIC_SEED_WORDS, |words| {
        for (stream, seed) in batch.iter().enumerate() {
            let mut padded = [SHAKE; RHO_LEN + 3];
            copy_start(&mut padded, seed);
            let places = words.chunks_exact_mut(8).skip(stream).step_by(STREAMS);
            places.zip(padded.chunks(8)).for_each(|(to, from)| copy_start(to, from));
        }
    });
    let mut queue = machine.queue();
    queue.push(typed::ExpandPublic { blocks: usual_blocks(ring), out: Far(out), seeds });
    queue.run_writing(out)
}

/// One block of a stream, from the `words` of that block of all streams.
fn block_of(words: &[u8], stream: usize) -> Block {
    let mut block = [0; PUBLIC_RATE];
    for (to, from) in block.chunks_exact_mut(8).zip(words.chunks_exact(8 * STREAMS)) {
        to.copy_from_slice(&from[8 * (stream % STREAMS)..][..8]);
    }
    block
}

/// A polynomial of the matrix, with room for the candidates of one more block.
struct Entry {
    ring: Ring,
    bytes: [u8; 4 * COEFFICIENTS + 2 * PUBLIC_RATE],
}

impl Entry {
    fn new(ring: Ring) -> Self {
        Self { ring, bytes: [0; 4 * COEFFICIENTS + 2 * PUBLIC_RATE] }
    }

    /// RejNTTPoly of FIPS 204, or SampleNTT of FIPS 203. Returns whether the `blocks` were enough.
    fn fill(&mut self, blocks: impl Iterator<Item = Block>) -> bool {
        let (q, mut end) = (self.ring.q() as u32, 0);
        for block in blocks {
            // Each candidate is written, and a rejected one is then overwritten.
            let mut offer = |candidate: u32, len: usize| {
                if let Some(to) = self.bytes.get_mut(end..end + 4) {
                    to.copy_from_slice(&candidate.to_le_bytes());
                }
                end += len * usize::from(candidate < q);
            };
            let triples = block
                .chunks_exact(3)
                .map(|bytes| u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]));
            match self.ring {
                Ring::Dsa => triples.for_each(|triple| offer(triple & 0x7f_ffff, 4)),
                Ring::Kem => triples.for_each(|triple| {
                    offer(triple & 0xfff, 2);
                    offer(triple >> 12, 2);
                }),
            }
            if end >= self.ring.entry_len() {
                return true;
            }
        }
        false
    }
}
