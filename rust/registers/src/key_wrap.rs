//! AES key wrap, plain (RFC 3394) and with padding (RFC 5649).
//!
//! What is wrapped comes from the caller and goes back to the caller, so it is never a protected key.
//! All between stays sealed, and so does an unwrapped key until it has passed its check.

use crate::aes::Aes;
use crate::layout::{Layout, Needs};
use crate::place::Sealed;
use crate::step::typed;
use crate::strings::{copy_start, room};
use crate::workspace::TILE_BYTES;
use crate::wrap::MAX_PUBLIC_BYTES;
use tinkey_core::task::{Direction, KeyWrap, MAX_WRAPPED, SEMIBLOCK};
use tinkey_core::Error;

const MAX_TILES: usize = MAX_WRAPPED.div_ceil(TILE_BYTES);
/// The semiblocks in a tile.
const PER_TILE: usize = TILE_BYTES / SEMIBLOCK;

/// Each pass reads the data in one of the table and the scratch, and writes it to the other.
pub(crate) const LAYOUT: Layout = Layout::new(Needs {
    numbers: 6,
    number_tiles: 1,
    key_tiles: 1,
    table_tiles: MAX_TILES,
    scratch_tiles: MAX_TILES,
    public_bytes: MAX_PUBLIC_BYTES,
    ..Needs::NOTHING
});

pub(crate) fn wrap(
    aes: &Aes<'_, '_>,
    scheme: KeyWrap<'_>,
    key: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    let output = room(output, SEMIBLOCK + key.len().next_multiple_of(SEMIBLOCK))?;
    let (check, data) = passes(aes, Direction::Forward, &initial_value(scheme, key.len()), key)?;
    let (start, rest) = output.split_at_mut(SEMIBLOCK);
    // declassify: the wrapped key.
    aes.machine.declassify_string(&check, start)?;
    aes.machine.declassify_string(&data, rest)?;
    Ok(output.len())
}

pub(crate) fn unwrap(
    aes: &Aes<'_, '_>,
    scheme: KeyWrap<'_>,
    wrapped: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    let (machine, (start, rest)) =
        (aes.machine, wrapped.split_first_chunk().ok_or(Error::InputOutOfRange)?);
    let (check, data) = passes(aes, Direction::Back, start, rest)?;
    let most_padding = match scheme {
        KeyWrap::Plain(_) => 0,
        KeyWrap::Padded(_) => SEMIBLOCK - 1,
    };
    // Each length is tried as a whole, so that a forgery learns nothing of which part it had right.
    let last = data.tiles() - 1;
    for len in (rest.len().saturating_sub(most_padding)..=rest.len()).rev() {
        let difference = machine.xor_blocks(&check, &machine.string(&initial_value(scheme, len)));
        let padding = machine.ones(len.saturating_sub(last * TILE_BYTES)..TILE_BYTES);
        let wrong_bits = machine.mask(&data.piece(last, 1), &padding, &difference);
        // declassify: whether it is an authentic key of this length, and if so the key.
        if machine.declassify_is_zero(&wrong_bits)? {
            return machine.declassify_string(&data, room(output, len)?).map(|()| len);
        }
    }
    Err(Error::NotAuthentic)
}

fn initial_value(scheme: KeyWrap<'_>, len: usize) -> [u8; SEMIBLOCK] {
    let mut value = (len as u64).to_be_bytes();
    match scheme {
        KeyWrap::Plain(whole) => copy_start(&mut value, whole),
        KeyWrap::Padded(start) => copy_start(&mut value, start),
    }
    value
}

/// Takes `check` and `bytes`, with zeros up to a whole semiblock, through all rounds.
fn passes<'m>(
    aes: &Aes<'m, '_>,
    direction: Direction,
    check: &[u8; SEMIBLOCK],
    bytes: &[u8],
) -> Result<(Sealed<'m>, Sealed<'m>), Error> {
    let &Aes { machine, ref key, bits } = aes;
    (1..=MAX_WRAPPED).contains(&bytes.len()).then_some(()).ok_or(Error::InputOutOfRange)?;
    let (semiblocks, tiles) = (bytes.len().div_ceil(SEMIBLOCK), bytes.len().div_ceil(TILE_BYTES));
    let (mut from, mut to) = (machine.places.table(tiles), machine.places.scratch(tiles));
    for (index, tile) in bytes.chunks(TILE_BYTES).enumerate() {
        let bytes = &machine.stage(TILE_BYTES, |bytes| copy_start(bytes, tile));
        machine.push(typed::Load { tiles: 1, out: from.piece_out(index, 1), bytes });
    }
    // One semiblock is just encrypted beside the check, as in a round with the number zero.
    let (passes, first_round) = if semiblocks == 1 { (1, 0) } else { (6, 1) };
    let in_order = |index: usize, count: usize| match direction {
        Direction::Forward => index,
        Direction::Back => count - 1 - index,
    };
    let mut latest = machine.string(check);
    for pass in (0..passes).map(|pass| in_order(pass, passes)) {
        for tile in (0..tiles).map(|tile| in_order(tile, tiles)) {
            let first = first_round + pass * semiblocks + tile * PER_TILE;
            let count = PER_TILE.min(semiblocks - tile * PER_TILE);
            let (out, data, check) = (to.piece_out(tile, 1), &from.piece(tile, 1), &latest);
            latest = machine.compute(1, |out_check| match direction {
                Direction::Forward => machine.push(typed::WrapPass {
                    bits,
                    first,
                    count,
                    out,
                    out_check,
                    data,
                    check,
                    key,
                }),
                Direction::Back => machine.push(typed::UnwrapPass {
                    bits,
                    first,
                    count,
                    out,
                    out_check,
                    data,
                    check,
                    key,
                }),
            });
        }
        core::mem::swap(&mut from, &mut to);
    }
    Ok((latest, from))
}
