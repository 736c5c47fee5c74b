//! Tells RSA's two uses apart by their padding (RFC 8017).
//!
//! Signing and decrypting are the same private operation. So a key that may only sign takes no
//! input but an encoded signature, and a key that may only decrypt gives no result but an encoded
//! message.

use crate::rsa::{PublicKey, MAX_MODULUS_LEN};
use crate::Error;
use core::hint::black_box;
use tinkey_abi::hash;

/// The longest digest, in bytes.
pub const MAX_DIGEST_LEN: usize = 64;
/// The length of SHA-512's DigestInfo, which is the longest.
const MAX_DIGEST_INFO_LEN: usize = 19 + MAX_DIGEST_LEN;

const PSS_TRAILER: u8 = 0xbc;

/// A hash function that a padding can use. The number is the ABI's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Hash {
    Sha1 = hash::SHA1,
    Sha224 = hash::SHA224,
    Sha256 = hash::SHA256,
    Sha384 = hash::SHA384,
    Sha512 = hash::SHA512,
    Sha512_224 = hash::SHA512_224,
    Sha512_256 = hash::SHA512_256,
}

impl Hash {
    /// Every one, with the commonest first.
    pub const ALL: [Self; 7] = [
        Self::Sha256,
        Self::Sha384,
        Self::Sha512,
        Self::Sha224,
        Self::Sha512_256,
        Self::Sha512_224,
        Self::Sha1,
    ];

    /// The length of its digests.
    pub const fn digest_len(self) -> usize {
        match self {
            Self::Sha1 => 20,
            Self::Sha224 | Self::Sha512_224 => 28,
            Self::Sha256 | Self::Sha512_256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }

    fn from_byte(byte: u8) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|&hash| hash as u8 == byte).ok_or(Error::Unsupported)
    }
}

/// Hashes two parts, one after the other, into the start of its result. The kernel's library does
/// that for the module, and RustCrypto for the unprotected engine.
pub type Digest = fn(Hash, [&[u8]; 2]) -> [u8; MAX_DIGEST_LEN];

/// What a caller says that its private operation is for.
#[derive(Clone, Copy, Debug)]
pub enum Claim<'a> {
    /// It does not say.
    Raw,
    /// The input is an encoded signature.
    Signature {
        /// What the block signs, or nothing. Without it, PSS's salt must be short.
        digest: &'a [u8],
    },
    /// The result will be an encoded message.
    Message(Scheme<'a>),
}

/// How a message is encoded.
#[derive(Clone, Copy, Debug)]
pub enum Scheme<'a> {
    /// Either of the others, but OAEP only with one hash and no label.
    Unnamed,
    /// EME-PKCS1-v1_5.
    Pkcs1v15,
    /// EME-OAEP.
    Oaep {
        /// The digest of the label, whose length is that of the seed too.
        label_digest: &'a [u8],
        /// The hash of MGF1.
        mask_hash: Hash,
    },
}

impl<'a> Scheme<'a> {
    /// Reads what follows the ciphertext in [`tinkey_abi::operation::RSA_DECRYPT`].
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let Some((&mask_hash, label_digest)) = bytes.split_first() else {
            return Ok(Self::Pkcs1v15);
        };
        // A shorter digest would let a random result pass more often.
        if !Hash::ALL.iter().any(|hash| hash.digest_len() == label_digest.len()) {
            return Err(Error::Malformed);
        }
        Ok(Self::Oaep { label_digest, mask_hash: Hash::from_byte(mask_hash)? })
    }
}

/// Whether `block` is an encoded signature for `key`, of `signed` unless that is empty.
pub(crate) fn is_signature(
    digest: Digest,
    key: &PublicKey<'_>,
    block: &[u8],
    signed: &[u8],
) -> bool {
    is_pkcs1v15_signature(block)
        || Hash::ALL
            .into_iter()
            .any(|hash| is_pss(digest, hash, key.bits(), block, signed) == Some(true))
}

/// `00 | 01 | ff ... | 00 | a DigestInfo, or anything that is no longer`.
///
/// If two payloads together were as long as the modulus, any ciphertext would be the quotient of two
/// valid blocks (Girault and Misarsky, 1997). So they must be 128 bits shorter than that.
pub fn is_pkcs1v15_signature(block: &[u8]) -> bool {
    let longest = MAX_DIGEST_INFO_LEN.min(block.len().saturating_sub(16) / 2);
    let [0, 1, rest @ ..] = block else { return false };
    let filler = rest.iter().take_while(|&&byte| byte == 0xff).count();
    matches!(&rest[filler..], [0, payload @ ..] if payload.len() <= longest)
}

/// `zeros | 01 | salt`, masked, and then `seed | bc`.
fn is_pss(digest: Digest, hash: Hash, bits: usize, block: &[u8], signed: &[u8]) -> Option<bool> {
    let (len, hash_len) = ((bits - 1).div_ceil(8), hash.digest_len());
    let (unused, encoding) = block.split_at_checked(block.len().checked_sub(len)?)?;
    let (masked, seed) =
        encoding.strip_suffix(&[PSS_TRAILER])?.split_at_checked(len.checked_sub(hash_len + 1)?)?;
    let used_bits = 0xff >> (8 * len - (bits - 1));
    if unused.iter().any(|&byte| byte != 0) || masked.first()? & !used_bits != 0 {
        return None;
    }
    let mut data = [0; MAX_MODULUS_LEN];
    let data = data.get_mut(..masked.len())?;
    data.copy_from_slice(masked);
    mask(digest, hash, seed, data);
    data[0] &= used_bits;
    let [1, salt @ ..] = &data[data.iter().position(|&byte| byte != 0)?..] else { return None };

    if signed.is_empty() {
        // Nothing then ties the seed to the salt, so the caller chooses the salt's bytes freely.
        return Some(salt.len() <= MAX_DIGEST_LEN.min(block.len() / 4));
    }
    let mut start = [0; 8 + MAX_DIGEST_LEN];
    start.get_mut(8..8 + signed.len())?.copy_from_slice(signed);
    Some(
        signed.len() == hash_len
            && digest(hash, [&start[..8 + hash_len], salt])[..hash_len] == *seed,
    )
}

/// Whether `block` is an encoded message. No branch and no address depends on the block.
#[inline(never)]
pub fn is_message(digest: Digest, block: &[u8], scheme: Scheme<'_>) -> bool {
    let verdict = match scheme {
        Scheme::Pkcs1v15 => pkcs1v15_message(block),
        Scheme::Oaep { label_digest, mask_hash } => oaep(digest, block, label_digest, mask_hash),
        Scheme::Unnamed => Hash::ALL.into_iter().fold(pkcs1v15_message(block), |verdict, hash| {
            verdict | oaep(digest, block, &digest(hash, [&[], &[]])[..hash.digest_len()], hash)
        }),
    };
    black_box(verdict) != 0
}

/// `00 | 02 | eight or more bytes that are not zero | 00 | message`. Gives all ones, or zero.
fn pkcs1v15_message(block: &[u8]) -> u8 {
    let Some(([first, second, filler @ ..], rest)) = block.split_first_chunk::<10>() else {
        return 0;
    };
    let has_zero = |bytes: &[u8]| bytes.iter().fold(0, |found, &byte| found | is_zero(byte));
    is_zero(first | (second ^ 2)) & !has_zero(filler) & has_zero(rest)
}

/// `00 | seed | digest of the label | zeros | 01 | message`, masked. Gives all ones, or zero.
fn oaep(digest: Digest, block: &[u8], label_digest: &[u8], mask_hash: Hash) -> u8 {
    let (mut room, hash_len) = ([0; MAX_MODULUS_LEN], label_digest.len());
    let Some(copy) = room.get_mut(..block.len()).filter(|copy| copy.len() >= 2 * hash_len + 2)
    else {
        return 0;
    };
    copy.copy_from_slice(block);
    let (seed, data) = copy[1..].split_at_mut(hash_len);
    mask(digest, mask_hash, data, seed);
    mask(digest, mask_hash, seed, data);

    let (found, rest) = data.split_at(hash_len);
    let difference = found.iter().zip(label_digest).fold(block[0], |sum, (a, b)| sum | (a ^ b));
    let separator = rest.iter().fold(0, |first, &byte| first | (byte & is_zero(first)));
    room.fill(0);
    black_box(&room);
    is_zero(difference | (separator ^ 1))
}

/// All ones if `byte` is zero, and otherwise zero. The compiler is kept from seeing which.
fn is_zero(byte: u8) -> u8 {
    black_box((u16::from(byte).wrapping_sub(1) >> 8) as u8)
}

/// XORs `bytes` with the mask that MGF1 derives from `seed`.
fn mask(digest: Digest, hash: Hash, seed: &[u8], bytes: &mut [u8]) {
    for (chunk, counter) in bytes.chunks_mut(hash.digest_len()).zip(0u32..) {
        let mask = digest(hash, [seed, &counter.to_be_bytes()]);
        chunk.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
    }
}
