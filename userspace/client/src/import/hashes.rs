//! The hashes that key files derive their keys and MACs with. Some are too weak for any other use.

use super::ber::Secret;
use der::asn1::ObjectIdentifier;
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use pkcs12::kdf::{derive_key, Pkcs12KeyType};
use sha2::digest::{common::BlockSizeUser, Digest, FixedOutputReset};
use zeroize::Zeroizing;

/// A hash, and the constructions on it.
pub struct Hash {
    oid: ObjectIdentifier,
    hmac_oid: ObjectIdentifier,
    pub len: fn() -> usize,
    pub pbkdf1: fn(passphrase: &[u8], salt: &[u8], rounds: u32) -> Secret,
    pub pbkdf2: fn(passphrase: &[u8], salt: &[u8], rounds: u32, key: &mut [u8]),
    /// Takes the passphrase, the salt, the purpose, the rounds and the length.
    pub pkcs12: Pkcs12Kdf,
    pub is_hmac: fn(key: &[u8], message: &[u8], tag: &[u8]) -> bool,
}

type Pkcs12Kdf = fn(&[u8], &[u8], Pkcs12KeyType, i32, usize) -> der::Result<Vec<u8>>;

pub static MD5: Hash = Hash::new::<md5::Md5>("1.2.840.113549.2.5", "1.2.840.113549.2.6");
pub static SHA1: Hash = Hash::new::<sha1::Sha1>("1.3.14.3.2.26", "1.2.840.113549.2.7");
static SHA2: [Hash; 6] = [
    Hash::new::<sha2::Sha224>("2.16.840.1.101.3.4.2.4", "1.2.840.113549.2.8"),
    Hash::new::<sha2::Sha256>("2.16.840.1.101.3.4.2.1", "1.2.840.113549.2.9"),
    Hash::new::<sha2::Sha384>("2.16.840.1.101.3.4.2.2", "1.2.840.113549.2.10"),
    Hash::new::<sha2::Sha512>("2.16.840.1.101.3.4.2.3", "1.2.840.113549.2.11"),
    Hash::new::<sha2::Sha512_224>("2.16.840.1.101.3.4.2.5", "1.2.840.113549.2.12"),
    Hash::new::<sha2::Sha512_256>("2.16.840.1.101.3.4.2.6", "1.2.840.113549.2.13"),
];

impl Hash {
    const fn new<D>(oid: &str, hmac_oid: &str) -> Self
    where
        D: EagerHash + FixedOutputReset + BlockSizeUser,
    {
        Self {
            oid: ObjectIdentifier::new_unwrap(oid),
            hmac_oid: ObjectIdentifier::new_unwrap(hmac_oid),
            len: <D as Digest>::output_size,
            pbkdf1: |passphrase, salt, rounds| {
                let first = D::new_with_prefix(passphrase).chain_update(salt).finalize();
                Zeroizing::new((1..rounds).fold(first, |last, _| D::digest(last)).to_vec())
            },
            pbkdf2: pbkdf2::pbkdf2_hmac::<D>,
            pkcs12: derive_key::<D>,
            is_hmac: |key, message, tag| {
                Hmac::<D>::new_from_slice(key)
                    .is_ok_and(|mac| mac.chain_update(message).verify_slice(tag).is_ok())
            },
        }
    }

    /// The hash that has this identifier, or whose HMAC has it.
    pub fn named(oid: ObjectIdentifier) -> Option<&'static Self> {
        [&MD5, &SHA1].into_iter().chain(&SHA2).find(|hash| [hash.oid, hash.hmac_oid].contains(&oid))
    }
}
