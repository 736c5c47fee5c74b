//! The encodings of signatures: EMSA-PKCS1-v1_5 and EMSA-PSS (RFC 8017, section 9). Nothing here is
//! secret.
//!
//! An `input` that is a digest has been checked to be as long as its hash says. The smallest modulus
//! has 128 bytes and the longest digest 64, so only a caller's own salt or DigestInfo can be too long.

use super::{mask, Public};
use crate::{random, Error, Hash, Result};
use pkcs12::DigestInfo;
use pkcs8::der::asn1::{Any, OctetString};
use pkcs8::der::Encode;
use pkcs8::spki::AlgorithmIdentifier;

const PSS_TRAILER: u8 = 0xbc;

/// How the input of a signature becomes a block that is as long as the modulus.
#[derive(Clone, Copy)]
pub enum Encoding {
    /// EMSA-PKCS1-v1_5 of a digest.
    Pkcs1v15(Hash),
    /// EMSA-PKCS1-v1_5 of a DigestInfo that the caller has made.
    DigestInfo,
    /// EMSA-PSS of a digest, with the salt's length if the caller has fixed that.
    Pss(Hash, Option<usize>),
    /// The input is the block already.
    Raw,
}

/// The block whose private power is the signature of `input`.
pub fn encode(key: &Public, encoding: Encoding, input: &[u8]) -> Result<Vec<u8>> {
    let pss = |hash, salt_len| {
        let limit = max_salt_len(key, hash);
        if salt_len > limit {
            return Err(Error::TooLong { what: "salt", limit });
        }
        let mut salt = vec![0; salt_len];
        random::fill(&mut salt)?;
        Ok(encode_pss(key, hash, input, &salt))
    };
    match encoding {
        Encoding::Pkcs1v15(hash) => encode_pkcs1v15(key, &digest_info(hash, input)),
        Encoding::DigestInfo => encode_pkcs1v15(key, input),
        Encoding::Pss(hash, None) => pss(hash, hash.len().min(max_salt_len(key, hash))),
        Encoding::Pss(hash, Some(salt_len)) => pss(hash, salt_len),
        Encoding::Raw => Error::check_length("block", input, key.len()).map(|()| input.into()),
    }
}

/// Encodes the input afresh and compares whole blocks, which leaves a forger no slack.
pub fn verify(key: &Public, encoding: Encoding, input: &[u8], signature: &[u8]) -> Result<()> {
    let block = key.raise(signature).ok_or(Error::BadSignature)?;
    let pss = |hash, salt_len: Option<usize>| {
        let salt = pss_salt(key, hash, &block);
        let salt = salt.filter(|salt| salt_len.is_none_or(|length| length == salt.len()));
        salt.map(|salt| encode_pss(key, hash, input, &salt)).ok_or(Error::BadSignature)
    };
    let expected = match encoding {
        Encoding::Pss(hash, salt_len) => pss(hash, salt_len),
        Encoding::Pkcs1v15(_) | Encoding::DigestInfo | Encoding::Raw => {
            encode(key, encoding, input)
        }
    };
    (block == expected?).then_some(()).ok_or(Error::BadSignature)
}

fn digest_info(hash: Hash, digest: &[u8]) -> Vec<u8> {
    let algorithm = AlgorithmIdentifier { oid: hash.oid(), parameters: Some(Any::null()) };
    OctetString::new(digest)
        .and_then(|digest| DigestInfo { algorithm, digest }.to_der())
        .expect("a digest is far below DER's limit on lengths")
}

fn encode_pkcs1v15(key: &Public, digest_info: &[u8]) -> Result<Vec<u8>> {
    // At least eight bytes of filler.
    Error::check_limit("DigestInfo", digest_info, key.len() - 11)?;
    let filler = vec![0xff; key.len() - 3 - digest_info.len()];
    Ok([&[0, 1], &filler[..], &[0], digest_info].concat())
}

fn max_salt_len(key: &Public, hash: Hash) -> usize {
    pss_len(key) - hash.len() - 2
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
