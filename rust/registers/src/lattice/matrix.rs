//! Expands ρ into the public matrix. Its entries are NTTs, sampled by rejection from SHAKE128.

use super::lists::Lists;
use crate::keccak::{Sponge, SHAKE};
use crate::machine::Machine;
use crate::place::{Bytes, Far};
use crate::step::{
    matrix_len, shape_of, typed, Ring, COEFFICIENTS, PUBLIC_RATE, PUBLIC_SCRATCH,
    PUBLIC_SEED_WORDS, STREAMS,
};
use crate::strings::copy_start;
use tinkey_core::lattice::{Lattice, RHO_LEN};
use tinkey_core::Error;

type Block = [u64; PUBLIC_RATE / 8];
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

/// The public bytes in which the assembly computes its streams.
pub(super) const fn room_for_streams(ring: Ring) -> usize {
    PUBLIC_SCRATCH + STREAMS * usual_blocks(ring) * PUBLIC_RATE
}

/// Which of the matrix and its transpose is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    AsItIs,
    Transposed,
}

/// The public bytes that last for a whole operation.
pub(super) struct Kept {
    /// As many rows as the layout has room for.
    pub(super) matrix: Bytes,
    /// The [`room_for_streams`], which is free once the matrix is there.
    pub(super) spare: Bytes,
}

impl Kept {
    pub(super) const fn len(lattice: Lattice, rows: usize) -> usize {
        matrix_len(lattice, rows) + room_for_streams(Ring::of(lattice))
    }

    /// Expands the first `rows` of the matrix of `rho`.
    pub(super) fn new(
        lists: Lists<'_, '_>,
        (rows, order): (usize, Order),
        rho: &[u8],
    ) -> Result<Self, Error> {
        let Lists { machine, lattice } = lists;
        let mut spare = machine.queue().kept();
        let matrix = spare.take(spare.len().saturating_sub(room_for_streams(Ring::of(lattice))));
        expand(machine, (lattice, rows, order), rho, (&matrix, &spare))?;
        Ok(Self { matrix, spare })
    }
}

fn expand(
    machine: &Machine<'_>,
    (lattice, rows, order): (Lattice, usize, Order),
    rho: &[u8],
    (matrix, streams): (&Bytes, &Bytes),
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
    let (mut rest, mut entry) = (matrix.again(), Entry { ring, bytes: [0; Entry::LEN] });
    for first in (0..rows * columns).step_by(STREAMS) {
        let count = STREAMS.min(rows * columns - first);
        let batch: [Seed; STREAMS] =
            core::array::from_fn(|_| seeds.next().unwrap_or([0; RHO_LEN + 2]));
        // A single stream is quicker without the assembly.
        let ahead = if count > 1 {
            compute_streams(machine, ring, &batch, streams)?
        } else {
            Bytes::default()
        };
        for (index, seed) in batch.iter().enumerate().take(count) {
            let mut queue = machine.queue();
            let blocks = queue.public(&ahead).chunks_exact(STREAMS * PUBLIC_RATE);
            if !entry.fill(blocks.map(|words| block_of(words, index))) {
                let mut sponge = Sponge::<PUBLIC_RATE>::new(seed, SHAKE);
                entry
                    .fill((0..MAX_BLOCKS).map(|_| sponge.squeeze_words()))
                    .then_some(())
                    .ok_or(Error::Fault)?;
            }
            queue.fill(&rest.take(ring.entry_len()), |bytes| copy_start(bytes, &entry.bytes));
        }
    }
    Ok(())
}

/// Returns the part of `room` where they lie.
fn compute_streams(
    machine: &Machine<'_>,
    ring: Ring,
    batch: &[Seed; STREAMS],
    room: &Bytes,
) -> Result<Bytes, Error> {
    let seeds = &machine.stage(STREAMS * 8 * PUBLIC_SEED_WORDS, |words| {
        for (stream, seed) in batch.iter().enumerate() {
            let mut padded = [SHAKE; RHO_LEN + 3];
            copy_start(&mut padded, seed);
            let places = words.chunks_exact_mut(8).skip(stream).step_by(STREAMS);
            places.zip(padded.chunks(8)).for_each(|(to, from)| copy_start(to, from));
        }
    });
    let (mut queue, mut out) = (machine.queue(), room.again());
    let scratch = &mut out.take(PUBLIC_SCRATCH);
    queue.push(typed::ExpandPublic {
        blocks: usual_blocks(ring),
        out: Far(&mut out),
        seeds,
        scratch: Far(scratch),
    });
    queue.run_writing(room).map(|()| out)
}

/// One block of a stream, from the `words` of that block of all streams.
fn block_of(words: &[u8], stream: usize) -> Block {
    let mut block = Block::default();
    for (to, from) in block.iter_mut().zip(words.chunks_exact(8 * STREAMS)) {
        *to = from[8 * (stream % STREAMS)..]
            .first_chunk()
            .map_or(0, |&bytes| u64::from_le_bytes(bytes));
    }
    block
}

/// The eight numbers of 24 bits in three words, each with some of the next one's bits above it.
#[inline(always)]
fn triples(words: &[u64]) -> [u32; 8] {
    let &[a, b, c] = words else { return [u32::MAX; 8] };
    let low = |bits: u64| bits as u32;
    [
        low(a),
        low(a >> 24),
        low(a >> 48 | b << 16),
        low(b >> 8),
        low(b >> 32),
        low(b >> 56 | c << 8),
        low(c >> 16),
        low(c >> 40),
    ]
}

/// A polynomial of the matrix, and room for some more candidates.
struct Entry {
    ring: Ring,
    bytes: [u8; Self::LEN],
}

impl Entry {
    const LEN: usize = 4 * (COEFFICIENTS + 8);

    /// RejNTTPoly of FIPS 204, or SampleNTT of FIPS 203. Returns whether the `blocks` were enough.
    fn fill(&mut self, blocks: impl Iterator<Item = Block>) -> bool {
        let mut count = 0;
        for block in blocks {
            count = match self.ring {
                Ring::Dsa => self.add::<4>(count, &block, Ring::Dsa),
                Ring::Kem => self.add::<2>(count, &block, Ring::Kem),
            };
            if count >= COEFFICIENTS {
                return true;
            }
        }
        false
    }

    /// Adds the candidates of `block` to the first `count` coefficients, of `WIDTH` bytes each, and returns
    /// the new count. Each candidate is written, and a rejected one is then overwritten.
    #[inline(always)]
    fn add<const WIDTH: usize>(&mut self, mut count: usize, block: &Block, ring: Ring) -> usize {
        for words in block.chunks_exact(3) {
            if count >= COEFFICIENTS {
                break;
            }
            let (room, mut added) = (&mut self.bytes[WIDTH * count..][..32], 0);
            let mut offer = |candidate: u32| {
                room[WIDTH * added..][..WIDTH].copy_from_slice(&candidate.to_le_bytes()[..WIDTH]);
                added += usize::from(candidate < ring.q() as u32);
            };
            for triple in triples(words) {
                match ring {
                    Ring::Dsa => offer(triple & 0x7f_ffff),
                    Ring::Kem => {
                        offer(triple & 0xfff);
                        offer(triple >> 12 & 0xfff);
                    }
                }
            }
            count += added;
        }
        count
    }
}
