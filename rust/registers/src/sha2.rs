//! SHA-256, SHA-384 and SHA-512 of a message that may start with a secret. Every state stays sealed.

use crate::machine::Machine;
use crate::place::Sealed;
use crate::step::{typed, MAX_BLOCKS, MAX_BLOCKS_256, SHA256_BLOCK, SHA512_BLOCK};
use crate::workspace::TILE_BYTES;
use tinkey_core::descriptor::Sha2;

/// SHA-512's initial state. That of SHA-256 is the first half of each word.
const INITIAL_512: [u64; 8] = [
    0x6a09_e667_f3bc_c908,
    0xbb67_ae85_84ca_a73b,
    0x3c6e_f372_fe94_f82b,
    0xa54f_f53a_5f1d_36f1,
    0x510e_527f_ade6_82d1,
    0x9b05_688c_2b3e_6c1f,
    0x1f83_d9ab_fb41_bd6b,
    0x5be0_cd19_137e_2179,
];
const INITIAL_384: [u64; 8] = [
    0xcbbb_9d5d_c105_9ed8,
    0x629a_292a_367c_d507,
    0x9159_015a_3070_dd17,
    0x152f_ecd8_f70e_5939,
    0x6733_2667_ffc0_0b31,
    0x8eb4_4a87_6858_1511,
    0xdb0c_2e0d_64f9_8fa7,
    0x47b5_481d_befa_4fa4,
];

/// The bytes in a block of `hash`.
pub(crate) const fn block_len(hash: Sha2) -> usize {
    match hash {
        Sha2::Sha256 => SHA256_BLOCK,
        Sha2::Sha384 | Sha2::Sha512 => SHA512_BLOCK,
    }
}

/// The most bytes of the message that one step takes.
pub(crate) const fn chunk_len(hash: Sha2) -> usize {
    match hash {
        Sha2::Sha256 => MAX_BLOCKS_256 * SHA256_BLOCK,
        Sha2::Sha384 | Sha2::Sha512 => MAX_BLOCKS * SHA512_BLOCK,
    }
}

/// A stretch of a message: `parts` one after the other from byte `skip` on, and zeros before that, with
/// `secret` XORed into the start.
#[derive(Clone, Copy)]
pub(crate) struct Stretch<'s> {
    pub(crate) secret: Option<&'s Sealed<'s>>,
    pub(crate) skip: usize,
    pub(crate) parts: &'s [&'s [u8]],
}

impl<'s> Stretch<'s> {
    /// The first `len` bytes of `secret`, which is zero past those, and then `parts`.
    pub(crate) fn after(secret: &'s Sealed<'s>, len: usize, parts: &'s [&'s [u8]]) -> Self {
        Self { secret: Some(secret), skip: len, parts }
    }

    fn len(&self) -> usize {
        self.skip + self.parts.iter().map(|part| part.len()).sum::<usize>()
    }
}

/// A hash in progress, after whole blocks.
pub(crate) struct Hasher<'m, 'a> {
    pub(crate) machine: &'m Machine<'a>,
    pub(crate) hash: Sha2,
    /// In the byte order of a digest.
    pub(crate) state: Sealed<'m>,
    /// How many bytes it has taken in.
    pub(crate) taken: u64,
}

impl<'m, 'a> Hasher<'m, 'a> {
    pub(crate) fn new(machine: &'m Machine<'a>, hash: Sha2) -> Self {
        let (words, word_len) = match hash {
            Sha2::Sha256 => (&INITIAL_512, 4),
            Sha2::Sha384 => (&INITIAL_384, 8),
            Sha2::Sha512 => (&INITIAL_512, 8),
        };
        let state = machine.load(1, |bytes| {
            let initial =
                words.iter().flat_map(|word| word.to_be_bytes().into_iter().take(word_len));
            bytes.iter_mut().zip(initial).for_each(|(to, from)| *to = from);
        });
        Self { machine, hash, state, taken: 0 }
    }

    /// Takes in a stretch of whole blocks.
    pub(crate) fn update(mut self, stretch: Stretch<'_>) -> Self {
        self.compress(stretch, stretch.len(), &[]);
        self.taken = self.taken.wrapping_add(stretch.len() as u64);
        self
    }

    /// Takes in the last stretch, and returns the digest. The rest of its tile is zeros.
    pub(crate) fn finish(mut self, stretch: Stretch<'_>) -> Sealed<'m> {
        let (len, block) = (stretch.len(), block_len(self.hash));
        let bits = (8 * (u128::from(self.taken) + len as u128)).to_be_bytes();
        let bits = &bits[bits.len() - block / 8..];
        let padded_len = (len + bits.len() + block) & !(block - 1);
        self.compress(stretch, padded_len, &[(len, &[0x80]), (padded_len - bits.len(), bits)]);
        match self.hash {
            Sha2::Sha384 => self.machine.truncate(&self.state, self.hash.digest_len()),
            Sha2::Sha256 | Sha2::Sha512 => self.state,
        }
    }

    /// Takes in `len` bytes: `stretch`, and then zeros but for the `padding` at its positions.
    fn compress(&mut self, stretch: Stretch<'_>, len: usize, padding: &[(usize, &[u8])]) {
        let (machine, hash, block) = (self.machine, self.hash, block_len(self.hash));
        let secret_len = stretch.secret.map_or(0, |secret| secret.tiles() * TILE_BYTES);
        let (mut start, mut nothing) = (0, None);
        while start < len {
            // A step takes a secret only in its first block.
            let most = if start + block < secret_len { block } else { chunk_len(hash) };
            let tiles = secret_len.saturating_sub(start).min(block) / TILE_BYTES;
            let secret = stretch.secret.filter(|_| tiles > 0);
            let secret = &match secret {
                Some(secret) => secret.tiles_from(start / TILE_BYTES, tiles),
                None => nothing.get_or_insert_with(|| machine.number(1, &[])).piece(0, 1),
            };
            let chunk = most.min(len - start);
            let blocks = &machine.stage(chunk, |chunk| {
                let mut position = stretch.skip;
                for part in stretch.parts {
                    copy_overlap(chunk, start, part, position);
                    position += part.len();
                }
                padding.iter().for_each(|&(at, bytes)| copy_overlap(chunk, start, bytes, at));
            });
            let state = &self.state;
            self.state = machine.compute(1, |out| match hash {
                Sha2::Sha256 => {
                    let count = chunk / SHA256_BLOCK;
                    machine.push(typed::Compress256 { count, out, state, secret, blocks });
                }
                Sha2::Sha384 | Sha2::Sha512 => {
                    let (count, tiles) = (chunk / SHA512_BLOCK, secret.tiles());
                    machine.push(typed::Compress { count, tiles, out, state, secret, blocks });
                }
            });
            start += chunk;
        }
    }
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
