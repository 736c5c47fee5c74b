//! Expands the seed of an ML-DSA key, as algorithm 6 of FIPS 204 does.

use super::lists::Lists;
use super::matrix::{self, Kept, Order};
use super::shake::{hash, Function, Streams, SEED_LEN};
use crate::machine::Machine;
use crate::place::{Bytes, Far, Out, Sealed};
use crate::step::{shape_of, typed, Formula, Ring, COEFFICIENTS, POLYNOMIAL, STREAMS};
use crate::strings::copy_start;
use crate::workspace::TILE_BYTES;
use tinkey_core::lattice::{Dsa, RHO_LEN};
use tinkey_core::Error;

/// Where the seeds of the secret vectors and of the masks lie, after ρ.
const VECTORS_SEED: usize = RHO_LEN;
pub(super) const SIGNING_SEED: usize = VECTORS_SEED + 2 * SEED_LEN;
/// The bits of a coefficient of t₁.
pub(super) const TOP_BITS: usize = 10;

/// The tiles of a stream that gives a secret polynomial. One in 500 needs more if η is 4, and then gets
/// more than the 481 bytes that appendix C of FIPS 204 asks for.
pub(super) const USUAL_TILES: usize = 4;
const LONG_TILES: usize = 8;

// The rejected nibbles of the secret streams go where the streams of the matrix were.
const _: () = assert!(
    matrix::room_for_streams(Ring::Dsa) >= (STREAMS * USUAL_TILES + LONG_TILES) * TILE_BYTES
);

/// ρ, and the two secret seeds.
pub(super) fn seeds<'m>(lists: Lists<'m, '_>, private: &Sealed<'_>) -> Sealed<'m> {
    let (rows, columns) = shape_of(lists.lattice);
    hash(lists.machine, Function::Shake256, (private, 0), &[&[rows as u8, columns as u8]])
}

/// Writes the public key of `private`.
pub(super) fn public_key(
    lists: Lists<'_, '_>,
    dsa: &Dsa,
    private: &Sealed<'_>,
    output: &mut [u8],
) -> Result<(), Error> {
    let (machine, seeds) = (lists.machine, &seeds(lists, private));
    let (rho, top) = output.split_at_mut_checked(RHO_LEN).ok_or(Error::Fault)?;
    // declassify: ρ, which is part of the public key.
    machine.declassify_string(&machine.truncate(&seeds.piece(0, 1), RHO_LEN), rho)?;
    let kept = &Kept::new(lists, (dsa.rows, Order::AsItIs), rho)?;
    let [s1, s2] = secret_vectors(lists, (dsa.eta, [dsa.columns, dsa.rows]), seeds, kept)?;
    let product = lists.matrix_product(&kept.matrix, dsa.rows, &lists.transform(&s1));
    // declassify: t₁, which is the rest of it.
    lists.declassify_packed(&lists.map(Formula::Top, &[&product, &s2]), &kept.matrix, TOP_BITS, top)
}

/// ExpandS: the vectors s₁ and s₂, which have these `lengths`.
pub(super) fn secret_vectors<'m>(
    lists: Lists<'m, '_>,
    (eta, lengths): (usize, [usize; 2]),
    seeds: &Sealed<'_>,
    kept: &Kept,
) -> Result<[Sealed<'m>; 2], Error> {
    let (machine, mut vectors) = (lists.machine, lengths.map(|count| lists.place(count)));
    let mut streams = Streams::of_dsa(machine, (seeds, VECTORS_SEED), USUAL_TILES);
    let total = lengths[0] + lengths[1];
    for first in (0..total).step_by(STREAMS) {
        let (count, mut spare) = (STREAMS.min(total - first), kept.spare.again());
        let mut rejections: [_; STREAMS] =
            core::array::from_fn(|_| spare.take(USUAL_TILES * TILE_BYTES));
        streams.compute(count);
        for (index, out) in rejections.iter_mut().enumerate().take(count) {
            screen(machine, eta, &streams.get(index), out);
        }
        machine.finish()?;
        for (index, rejections) in rejections.iter().enumerate().take(count) {
            let (vector, place) = match (first + index).checked_sub(lengths[0]) {
                None => (&mut vectors[0], first + index),
                Some(place) => (&mut vectors[1], place),
            };
            if gather(
                machine,
                eta,
                (&streams.get(index), rejections),
                vector.piece_out(place, POLYNOMIAL),
            ) {
                continue;
            }
            let (mut stream, rejections) =
                (lists.place(1), &mut spare.again().take(LONG_TILES * TILE_BYTES));
            streams.lengthen(index, LONG_TILES, stream.piece_out(0, LONG_TILES));
            let stream = &stream.piece(0, LONG_TILES);
            screen(machine, eta, stream, rejections);
            machine.finish()?;
            if !gather(machine, eta, (stream, rejections), vector.piece_out(place, POLYNOMIAL)) {
                return Err(Error::Fault);
            }
        }
    }
    Ok(vectors)
}

fn screen(machine: &Machine<'_>, eta: usize, stream: &Sealed<'_>, out: &mut Bytes) {
    // declassify: which nibbles are rejected. Each nibble is drawn on its own, so that says nothing of the
    // others, which alone go into the key.
    machine.push(typed::Screen { eta, tiles: stream.tiles(), out: Far(out), stream: Far(stream) });
}

/// Queues the step that makes a polynomial of `stream`, unless too many of its nibbles are rejected.
fn gather(
    machine: &Machine<'_>,
    eta: usize,
    (stream, rejections): (&Sealed<'_>, &Bytes),
    out: Out<'_>,
) -> bool {
    let Some(positions) = accepted(machine.queue().public(rejections)) else { return false };
    let positions =
        &machine.stage(2 * COEFFICIENTS, |bytes| copy_start(bytes, positions.as_flattened()));
    machine.push(typed::Gather {
        eta,
        tiles: stream.tiles(),
        out: Far(out),
        stream: Far(stream),
        positions,
    });
    true
}

/// The positions of the first nibbles that are not rejected, as the routine takes them, if there are enough.
fn accepted(rejections: &[u8]) -> Option<[[u8; COEFFICIENTS]; 2]> {
    let (mut positions, mut count) = ([[0; COEFFICIENTS]; 2], 0);
    for (word, flags) in rejections.chunks_exact(8).enumerate() {
        let mut left = !flags.try_into().map_or(0, u64::from_le_bytes) & 0x1111_1111_1111_1111;
        while left != 0 {
            let nibble = left.trailing_zeros() as u8 / 4;
            let place = (count & 0xc0) | ((count & 0x0f) << 2) | ((count >> 4) & 3);
            positions[0][place] = (word / 2) as u8;
            positions[1][place] = (8 * (word % 2) as u8 + nibble / 2) | ((nibble % 2) << 6);
            (left, count) = (left & (left - 1), count + 1);
            if count == COEFFICIENTS {
                return Some(positions);
            }
        }
    }
    None
}
