//! What must never be in RAM of a secret key, computed with OpenSSL and RustCrypto.

use crate::secrets::{multiply, schedule};
use crate::Secrets;
use openssl::symm::{encrypt, Cipher};
use sha2::digest::common::hazmat::SerializableState;
use sha2::{Digest, Sha256, Sha512};
use std::iter::successors;

/// The highest power of GHASH's key that any CPU path computes.
const POWERS: usize = 32;

impl Secrets {
    /// An AES key, its round keys for both directions, and what GCM with `nonce` and CMAC derive from it.
    pub fn aes_key(key: &[u8], nonce: &[u8; 12]) -> Self {
        let cipher = [Cipher::aes_128_ecb(), Cipher::aes_256_ecb()][key.len() / 32];
        let block =
            |block: &[u8]| *encrypt(cipher, key, None, block).unwrap().first_chunk().unwrap();
        let hash_key = u128::from_be_bytes(block(&[0; 16]));
        let double = |value: u128, modulus: u128| (value << 1) ^ ((value >> 127) * modulus);
        let cmac = [double(hash_key, 0x87), double(double(hash_key, 0x87), 0x87)];
        let inverse: Vec<_> = schedule(key).as_chunks().0.iter().flat_map(unmix).collect();
        let for_polyval = double(hash_key, 0xc2 << 120 | 1);
        let powers = successors(Some(for_polyval), |&power| Some(dot(power, for_polyval)));
        let powers: Vec<_> = powers.take(POWERS).skip(1).flat_map(u128::to_be_bytes).collect();
        Self::aes("key", key)
            + Self::of("round keys for decrypting", &inverse[16..inverse.len() - 16])
            + Self::of("hash key", &hash_key.to_be_bytes())
            + Self::of("hash key for POLYVAL", &for_polyval.to_be_bytes())
            + Self::of("powers of the hash key", &powers)
            + Self::of("mask of the tag", &block(&[nonce, &[0, 0, 0, 1][..]].concat()))
            + cmac.map(|subkey| Self::of("subkey of CMAC", &subkey.to_be_bytes())).into_iter().sum()
    }

    /// An HMAC key of up to 64 bytes, its two padded forms, and the keyed states of SHA-256 and SHA-512.
    pub fn hmac_key(key: &[u8]) -> Self {
        let side = |(name, pad): (&str, u8)| {
            let mut block = [pad; 128];
            block.iter_mut().zip(key).for_each(|(to, from)| *to ^= from);
            let short = &Sha256::new_with_prefix(&block[..64]).serialize()[..32];
            let long = &Sha512::new_with_prefix(block).serialize()[..64];
            // The words are little-endian here, and a tile has them big-endian.
            let swapped: Vec<_> =
                short.chunks(4).flat_map(|word| word.iter().rev()).copied().collect();
            Self::of(&format!("{name} block"), &block[..key.len()])
                + Self::of(&format!("{name} state of SHA-256"), short)
                + Self::of(&format!("{name} state of SHA-256"), &swapped)
                + Self::of(&format!("{name} state of SHA-512"), long)
        };
        Self::of("key", key) + [("inner", 0x36), ("outer", 0x5c)].map(side).into_iter().sum()
    }
}

/// POLYVAL's product (RFC 8452, section 3).
fn dot(a: u128, b: u128) -> u128 {
    (0..128).fold(0, |sum, bit| {
        let sum = sum ^ (a * (b >> bit & 1));
        (sum >> 1) ^ ((sum & 1) * (0xe1 << 120))
    })
}

/// InvMixColumns, for one column (FIPS 197, section 5.3.3).
fn unmix(column: &[u8; 4]) -> [u8; 4] {
    let term = |row: usize, (ahead, factor)| multiply(column[(row + ahead) % 4], factor);
    std::array::from_fn(|row| (0..).zip([14, 11, 13, 9]).fold(0, |sum, at| sum ^ term(row, at)))
}

#[test]
fn a_product_is_that_of_rfc_8452() {
    let [a, b, product] = [
        0x66e94bd4ef8a2c3b884cfa59ca342b2e,
        0xff000000000000000000000000000000,
        0xebe563401e7e91ea3ad6426b8140c394,
    ]
    .map(u128::swap_bytes);
    assert_eq!(dot(a, b), product);
}

#[test]
fn a_column_is_unmixed_as_in_fips_197() {
    assert_eq!(unmix(&[0x04, 0x66, 0x81, 0xe5]), [0xd4, 0xbf, 0x5d, 0x30]);
}
