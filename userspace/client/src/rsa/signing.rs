//! The encodings of signatures: EMSA-PKCS1-v1_5 and EMSA-PSS (RFC 8017, section 9). All is public.
//!
//! The smallest modulus has 128 bytes and the longest digest 64, so every encoding fits.

use super::{mask, Public};
use crate::{Error, Hash, Result, Scheme};

const PSS_TRAILER: u8 = 0xbc;

/// The block whose private power is the signature of `digest`.
pub fn encode(key: &Public, scheme: Scheme, digest: &[u8]) -> Result<Vec<u8>> {
    let prefix = digest_info_prefix(scheme, digest)?;
    match scheme {
        Scheme::Pkcs1v15(_) => {
            let filler = vec![0xff; key.len() - 3 - prefix.len() - digest.len()];
            Ok([&[0, 1], &filler[..], &[0], &prefix, digest].concat())
        }
        Scheme::Pss(hash) => {
            let mut salt = vec![0; digest.len().min(pss_len(key) - digest.len() - 2)];
            crate::fill_random(&mut salt)?;
            Ok(encode_pss(key, hash, digest, &salt))
        }
    }
}

/// Encodes the digest afresh and compares whole blocks, which leaves a forger no slack.
pub fn verify(key: &Public, scheme: Scheme, digest: &[u8], signature: &[u8]) -> Result<()> {
    digest_info_prefix(scheme, digest)?;
    let block = key.raise(signature).ok_or(Error::BadSignature)?;
    let expected = match scheme {
        Scheme::Pkcs1v15(_) => encode(key, scheme, digest)?,
        Scheme::Pss(hash) => {
            let salt = pss_salt(key, hash, &block).ok_or(Error::BadSignature)?;
            encode_pss(key, hash, digest, &salt)
        }
    };
    (block == expected).then_some(()).ok_or(Error::BadSignature)
}

/// Checks that `digest` may be signed, and returns the DER that precedes it in a DigestInfo.
fn digest_info_prefix(scheme: Scheme, digest: &[u8]) -> Result<[u8; 19]> {
    let (Scheme::Pkcs1v15(hash) | Scheme::Pss(hash)) = scheme;
    // The last arc of the identifier 2.16.840.1.101.3.4.2.x.
    let arc = match hash {
        Hash::Sha256 => 1,
        Hash::Sha384 => 2,
        Hash::Sha512 => 3,
        Hash::Sha224 => 4,
        Hash::Sha512_224 => 5,
        Hash::Sha512_256 => 6,
        Hash::Sha1 => {
            return Err(Error::Unsupported("SHA-1 is too weak for signatures: use SHA-2".into()))
        }
    };
    Error::check_length("digest", digest, hash.len())?;
    let len = digest.len() as u8;
    Ok([0x30, 17 + len, 0x30, 13, 6, 9, 0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2, arc, 5, 0, 4, len])
}

/// The length of a PSS encoding, which has one bit less than the modulus.
fn pss_len(key: &Public) -> usize {
    (key.bits - 1).div_ceil(8)
}

/// Masks or unmasks the data of a PSS block, and returns it.
fn mask_pss<'a>(key: &Public, hash: Hash, block: &'a mut [u8]) -> &'a [u8] {
    let encoding = &mut block[key.len() - pss_len(key)..key.len() - 1];
    let (data, seed) = encoding.split_at_mut(encoding.len() - hash.len());
    mask(hash, seed, data);
    data[0] &= 0xff >> (8 * pss_len(key) - (key.bits - 1));
    data
}

fn encode_pss(key: &Public, hash: Hash, digest: &[u8], salt: &[u8]) -> Vec<u8> {
    let seed = hash.digest(&[&[0; 8], digest, salt]);
    let zeros = vec![0; key.len() - salt.len() - seed.len() - 2];
    let mut block = [&zeros[..], &[1], salt, &seed, &[PSS_TRAILER]].concat();
    mask_pss(key, hash, &mut block);
    block
}

/// The salt that `block` has if it is a PSS encoding.
fn pss_salt(key: &Public, hash: Hash, block: &[u8]) -> Option<Vec<u8>> {
    let mut block = block.to_vec();
    let data = mask_pss(key, hash, &mut block);
    Some(data[data.iter().position(|&byte| byte != 0)? + 1..].into())
}
