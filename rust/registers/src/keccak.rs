//! Keccak (FIPS 202) in plain Rust, for public data only. The generator takes its constants from here.

/// What the step ι adds in each round. The bits come from a shift register.
pub const ROUND_CONSTANTS: [u64; 24] = {
    let (mut constants, mut register, mut bit) = ([0; 24], 1u8, 0);
    while bit < 7 * constants.len() {
        constants[bit / 7] |= ((register & 1) as u64) << ((1 << (bit % 7)) - 1);
        (register, bit) = ((register << 1) ^ ((register >> 7) * 0x71), bit + 1);
    }
    constants
};

/// By how many bits the step ρ rotates word x + 5y.
pub const ROTATIONS: [u32; 25] = {
    let (mut rotations, mut x, mut y, mut step) = ([0; 25], 1, 0, 1);
    while step <= 24 {
        rotations[x + 5 * y] = step * (step + 1) / 2 % 64;
        (x, y, step) = (y, (2 * x + 3 * y) % 5, step + 1);
    }
    rotations
};

/// The first byte of the padding of SHAKE128 and SHAKE256.
pub(crate) const SHAKE: u8 = 0x1f;
/// The same for the hashes of SHA-3.
pub(crate) const SHA3: u8 = 0x06;

/// An array of `$value` for each `$index` below five. A loop would not always be unrolled.
macro_rules! five {
    ($index:ident => $value:expr) => {
        five!($index => $value; 0 1 2 3 4)
    };
    ($index:ident => $value:expr; $($number:literal)*) => {
        [$({ let $index: usize = $number; $value }),*]
    };
}

#[inline(never)]
fn permute(state: &mut [u64; 25]) {
    for constant in ROUND_CONSTANTS {
        let old = *state;
        let parities = five!(x => old[x] ^ old[x + 5] ^ old[x + 10] ^ old[x + 15] ^ old[x + 20]);
        let changes = five!(x => parities[(x + 4) % 5] ^ parities[(x + 1) % 5].rotate_left(1));
        five!(y => {
            let row = five!(x => {
                let from = (x + 3 * y) % 5 + 5 * x;
                (old[from] ^ changes[from % 5]).rotate_left(ROTATIONS[from])
            });
            five!(x => state[x + 5 * y] = row[x] ^ (!row[(x + 1) % 5] & row[(x + 2) % 5]));
        });
        state[0] ^= constant;
    }
}

/// A sponge that has absorbed its message, and takes and gives blocks of `RATE` bytes.
pub(crate) struct Sponge<const RATE: usize>([u64; 25]);

impl<const RATE: usize> Sponge<RATE> {
    /// `suffix` is the first byte of the padding.
    pub(crate) fn new(message: &[u8], suffix: u8) -> Self {
        let (mut sponge, blocks, mut last) = (Self([0; 25]), message.chunks_exact(RATE), [0; RATE]);
        let rest = blocks.remainder().iter().copied().chain([suffix]);
        last.iter_mut().zip(rest).for_each(|(to, from)| *to = from);
        last[RATE - 1] |= 0x80;
        for block in blocks {
            sponge.add(block);
            permute(&mut sponge.0);
        }
        sponge.add(&last);
        sponge
    }

    fn add(&mut self, block: &[u8]) {
        let words =
            block.chunks_exact(8).map(|bytes| bytes.try_into().map_or(0, u64::from_le_bytes));
        self.0.iter_mut().zip(words).for_each(|(own, word)| *own ^= word);
    }

    /// The first `N` words of the next block of output.
    pub(crate) fn squeeze_words<const N: usize>(&mut self) -> [u64; N] {
        const { assert!(8 * N <= RATE) };
        permute(&mut self.0);
        core::array::from_fn(|index| self.0[index])
    }

    /// The next block of output.
    pub(crate) fn squeeze(&mut self) -> [u8; RATE] {
        permute(&mut self.0);
        let mut block = [0; RATE];
        block
            .chunks_exact_mut(8)
            .zip(self.0)
            .for_each(|(to, word)| to.copy_from_slice(&word.to_le_bytes()));
        block
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use openssl::hash::{hash, hash_xof, MessageDigest};

    #[test]
    fn it_agrees_with_openssl_at_every_length_around_a_block() {
        let text: [u8; 400] = core::array::from_fn(|index| (index * 89 + 3) as u8);
        for message in (0..=text.len()).map(|len| &text[..len]) {
            let (mut sponge, mut expected) = (Sponge::<168>::new(message, SHAKE), [0; 2 * 168]);
            hash_xof(MessageDigest::shake_128(), message, &mut expected).unwrap();
            assert_eq!([sponge.squeeze(), sponge.squeeze()].as_flattened(), expected);
            let digest = hash(MessageDigest::sha3_256(), message).unwrap();
            assert!(Sponge::<136>::new(message, SHA3).squeeze().starts_with(&digest));
        }
    }
}
