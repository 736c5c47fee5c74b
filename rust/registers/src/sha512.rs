//! SHA-512 of a message that may start with a secret. The digest stays sealed.

use crate::machine::Machine;
use crate::place::Sealed;
use crate::step::{typed, MAX_BLOCKS, SHA512_BLOCK as BLOCK};

/// The most bytes of the message that one step takes.
pub(crate) const CHUNK: usize = MAX_BLOCKS * BLOCK;

const INITIAL_STATE: [u64; 8] = [
    0x6a09_e667_f3bc_c908,
    0xbb67_ae85_84ca_a73b,
    0x3c6e_f372_fe94_f82b,
    0xa54f_f53a_5f1d_36f1,
    0x510e_527f_ade6_82d1,
    0x9b05_688c_2b3e_6c1f,
    0x1f83_d9ab_fb41_bd6b,
    0x5be0_cd19_137e_2179,
];

/// The digest, read as a little-endian number, of the first `secret_len` bytes of `secret` and
/// then `parts`. `secret` is one tile, and zero past those bytes.
pub(crate) fn digest<'m>(
    machine: &'m Machine<'_>,
    secret: &Sealed<'_>,
    secret_len: usize,
    parts: &[&[u8]],
) -> Sealed<'m> {
    let len = secret_len + parts.iter().map(|part| part.len()).sum::<usize>();
    let bits = (8 * len as u128).to_be_bytes();
    let padded_len = (len + 1 + bits.len()).next_multiple_of(BLOCK);

    let mut state = machine.load(1, |bytes| {
        bytes
            .chunks_mut(8)
            .zip(INITIAL_STATE)
            .for_each(|(to, word)| to.copy_from_slice(&word.to_be_bytes()));
    });
    let nothing = (padded_len > CHUNK).then(|| machine.number(1, &[]));
    for start in (0..padded_len).step_by(CHUNK) {
        let secret = nothing.as_ref().filter(|_| start > 0).unwrap_or(secret);
        let blocks = &machine.stage(CHUNK.min(padded_len - start), |chunk| {
            let mut position = secret_len;
            for part in parts.iter().copied().chain([&[0x80][..]]) {
                copy_overlap(chunk, start, part, position);
                position += part.len();
            }
            copy_overlap(chunk, start, &bits, padded_len - bits.len());
        });
        state = machine.compute(1, |out| {
            let (count, state) = (blocks.len() / BLOCK, &state);
            machine.push(typed::Compress { count, out, state, secret, blocks });
        });
    }
    state
}

/// Copies what two stretches of the message have in common, given where each starts.
fn copy_overlap(to: &mut [u8], to_start: usize, from: &[u8], from_start: usize) {
    let start = to_start.max(from_start);
    if let (Some(to), Some(from)) = (to.get_mut(start - to_start..), from.get(start - from_start..))
    {
        let len = to.len().min(from.len());
        to[..len].copy_from_slice(&from[..len]);
    }
}
