//! The ways in which a file turns its passphrase into a key, and what they may cost.

use super::ber::{Secret, Value};
use super::hashes::{Hash, SHA1};
use crate::{Error, ImportError, Result};
use der::Tag;
use pkcs12::kdf::Pkcs12KeyType;
use pkcs8::pkcs5::pbes2::{PBKDF2_OID, SCRYPT_OID};
use std::hint::black_box;
use zeroize::Zeroizing;

const MAX_ROUNDS: u32 = 10_000_000;
/// scrypt's N * r * p: it works through one block for each.
const MAX_SCRYPT_BLOCKS: u64 = 1 << 23;
const SCRYPT_BLOCK_LEN: u64 = 128;
/// scrypt hashes its salt 4 * r * p times.
const MAX_SCRYPT_SALT_LEN: usize = 1024;

/// A key derivation whose cost is within the limits.
pub struct Kdf {
    method: Method,
    salt: Secret,
    /// The length of the key, if the file states it.
    pub key_len: Option<u16>,
}

enum Method {
    Pbkdf1(&'static Hash, u32),
    Pbkdf2(&'static Hash, u32),
    Pkcs12(&'static Hash, u32),
    Scrypt(scrypt::Params),
}

impl Kdf {
    /// PKCS#5's first derivation. It gives at most the length of its hash.
    pub fn pbkdf1(hash: &'static Hash, salt: Value<'_>, count: Option<Value<'_>>) -> Result<Self> {
        Self::new(Method::Pbkdf1(hash, rounds(count)?), salt, None)
    }

    /// PKCS#12's own derivation.
    pub fn pkcs12(hash: &'static Hash, salt: Value<'_>, count: Option<Value<'_>>) -> Result<Self> {
        Self::new(Method::Pkcs12(hash, rounds(count)?), salt, None)
    }

    /// PBKDF2 or scrypt, from its AlgorithmIdentifier.
    pub fn parse(identifier: Value<'_>) -> Result<Self> {
        let (oid, parameters) = identifier.identified().ok_or(ImportError::Cipher)?;
        match (oid, &parameters.and_then(Value::fields).unwrap_or_default()[..]) {
            (PBKDF2_OID, [salt, count, optional @ ..]) => {
                let hash = match optional.iter().find(|field| field.tag == Tag::Sequence) {
                    Some(hmac) => hmac.identified().and_then(|(oid, _)| Hash::named(oid)),
                    None => Some(&SHA1),
                };
                let method =
                    Method::Pbkdf2(hash.ok_or(ImportError::Cipher)?, rounds(Some(*count))?);
                Self::new(method, *salt, optional.first())
            }
            (SCRYPT_OID, [salt, n, r, p, optional @ ..]) => {
                if salt.contents.len() > MAX_SCRYPT_SALT_LEN {
                    return Err(Error::KdfCost("at most 1024 bytes of salt for scrypt"));
                }
                Self::new(Method::Scrypt(scrypt_params(*n, *r, *p)?), *salt, optional.first())
            }
            _ => Err(ImportError::Cipher.into()),
        }
    }

    fn new(method: Method, salt: Value<'_>, key_len: Option<&Value<'_>>) -> Result<Self> {
        let salt = salt.octets().ok_or(ImportError::Cipher)?;
        Ok(Self { method, salt, key_len: key_len.and_then(|length| length.decode()) })
    }

    /// The cost, as a share of the highest that is accepted.
    pub fn cost(&self) -> f64 {
        match self.method {
            Method::Pbkdf1(_, rounds) | Method::Pbkdf2(_, rounds) | Method::Pkcs12(_, rounds) => {
                f64::from(rounds) / f64::from(MAX_ROUNDS)
            }
            Method::Scrypt(params) => {
                let blocks = params.n() * u64::from(params.r() * params.p());
                blocks as f64 / MAX_SCRYPT_BLOCKS as f64
            }
        }
    }

    /// Each string of bytes that the file's writer may have made of `passphrase`.
    ///
    /// PKCS#12's derivation takes big-endian UTF-16 with a terminator. For no passphrase at all,
    /// Windows gives it no terminator either. OpenSSL before 1.1 took each byte for a character.
    pub fn spellings(&self, passphrase: &[u8]) -> Vec<Secret> {
        if !matches!(self.method, Method::Pkcs12(..)) {
            return vec![Zeroizing::new(passphrase.into())];
        }
        let terminated = |units: &mut dyn Iterator<Item = u16>| {
            let mut bytes = Zeroizing::new(Vec::with_capacity(2 * passphrase.len() + 2));
            bytes.extend(units.chain([0]).flat_map(u16::to_be_bytes));
            bytes
        };
        let text = str::from_utf8(passphrase).ok().filter(|text| !text.is_ascii());
        let mut all = Vec::from_iter(text.map(|text| terminated(&mut text.encode_utf16())));
        all.push(terminated(&mut passphrase.iter().map(|&byte| byte.into())));
        all.extend(passphrase.is_empty().then(Secret::default));
        all
    }

    /// Derives `length` bytes from one of the [`Kdf::spellings`]. Only PKCS#12's derivation heeds
    /// the purpose.
    pub fn derive(&self, spelling: &[u8], purpose: Pkcs12KeyType, length: usize) -> Result<Secret> {
        let mut key = Zeroizing::new(vec![0; length]);
        match self.method {
            Method::Pbkdf1(hash, rounds) => {
                let digest = (hash.pbkdf1)(spelling, &self.salt, rounds);
                key.copy_from_slice(digest.get(..length).ok_or(ImportError::Cipher)?);
            }
            Method::Pbkdf2(hash, rounds) => (hash.pbkdf2)(spelling, &self.salt, rounds, &mut key),
            Method::Pkcs12(hash, rounds) => {
                *key = (hash.pkcs12)(spelling, &self.salt, purpose, rounds as i32, length)
                    .map_err(|_| ImportError::Cipher)?;
            }
            Method::Scrypt(params) => {
                check_memory(params)?;
                scrypt::scrypt(spelling, &self.salt, &params, &mut key)
                    .map_err(|_| ImportError::Cipher)?;
            }
        }
        Ok(key)
    }
}

/// A count that is left out is one.
fn rounds(count: Option<Value<'_>>) -> Result<u32> {
    let rounds = count.map_or(Some(1), Value::decode);
    let affordable = rounds.filter(|rounds| (1..=MAX_ROUNDS).contains(rounds));
    affordable.ok_or(Error::KdfCost("at most 10 million rounds of hashing"))
}

fn scrypt_params(n: Value<'_>, r: Value<'_>, p: Value<'_>) -> Result<scrypt::Params> {
    const TOO_COSTLY: Error = Error::KdfCost("at most 1 GiB of scrypt");
    let (Some(n), Some(r), Some(p)) = (n.decode::<u64>(), r.decode::<u16>(), p.decode::<u16>())
    else {
        return Err(TOO_COSTLY);
    };
    if !n.is_power_of_two() {
        return Err(ImportError::Malformed("its scrypt cost is no power of two").into());
    }
    if n.saturating_mul(u64::from(r) * u64::from(p)) > MAX_SCRYPT_BLOCKS {
        return Err(TOO_COSTLY);
    }
    scrypt::Params::new(n.ilog2() as u8, r.into(), p.into())
        .map_err(|_| ImportError::Malformed("one of its scrypt parameters is zero").into())
}

/// The library aborts the process if it cannot allocate, and nothing is wiped then. So this asks
/// for as much memory first, and for a little more, which covers the allocator's own needs.
fn check_memory(params: scrypt::Params) -> Result<()> {
    let bytes = SCRYPT_BLOCK_LEN * u64::from(params.r()) * (params.n() + u64::from(params.p()) + 1);
    let mut trial = Vec::<u8>::new();
    let reserved = trial.try_reserve_exact(bytes as usize + (1 << 20));
    // The compiler may remove an allocation that nothing uses.
    black_box(&trial);
    reserved.map_err(|_| Error::KdfMemory((bytes >> 20).max(1) as u32))
}
