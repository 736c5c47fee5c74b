//! The mechanisms that the token offers, and the keys that each takes.

use crate::error::{ensure, Result};
use crate::object::{Object, Pair};
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey::Hash::{self, *};
use tinkey::KeyType;
use Method::*;

pub struct Mechanism {
    pub kind: CK_MECHANISM_TYPE,
    pub method: Method,
    /// The hash that the token applies to the data first.
    pub hash: Option<Hash>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Pkcs1,
    Pss,
    Oaep,
    RawRsa,
    Ecdsa,
    Eddsa,
    Ecdh,
    Generate(CK_KEY_TYPE),
}

pub enum Parameters<'a> {
    None,
    Pss { hash: Hash, salt_len: usize },
    Oaep { hash: Hash, mask_hash: Hash, label: &'a [u8] },
    Ecdh { peer: &'a [u8] },
}

pub const ALL: &[Mechanism] = &[
    plain(CKM_RSA_PKCS, Pkcs1),
    hashed(CKM_SHA224_RSA_PKCS, Pkcs1, Sha224),
    hashed(CKM_SHA256_RSA_PKCS, Pkcs1, Sha256),
    hashed(CKM_SHA384_RSA_PKCS, Pkcs1, Sha384),
    hashed(CKM_SHA512_RSA_PKCS, Pkcs1, Sha512),
    plain(CKM_RSA_PKCS_PSS, Pss),
    hashed(CKM_SHA224_RSA_PKCS_PSS, Pss, Sha224),
    hashed(CKM_SHA256_RSA_PKCS_PSS, Pss, Sha256),
    hashed(CKM_SHA384_RSA_PKCS_PSS, Pss, Sha384),
    hashed(CKM_SHA512_RSA_PKCS_PSS, Pss, Sha512),
    plain(CKM_RSA_PKCS_OAEP, Oaep),
    plain(CKM_RSA_X_509, RawRsa),
    plain(CKM_ECDSA, Ecdsa),
    hashed(CKM_ECDSA_SHA224, Ecdsa, Sha224),
    hashed(CKM_ECDSA_SHA256, Ecdsa, Sha256),
    hashed(CKM_ECDSA_SHA384, Ecdsa, Sha384),
    hashed(CKM_ECDSA_SHA512, Ecdsa, Sha512),
    plain(CKM_EDDSA, Eddsa),
    plain(CKM_ECDH1_DERIVE, Ecdh),
    plain(CKM_RSA_PKCS_KEY_PAIR_GEN, Generate(CKK_RSA)),
    plain(CKM_EC_KEY_PAIR_GEN, Generate(CKK_EC)),
    plain(CKM_EC_EDWARDS_KEY_PAIR_GEN, Generate(CKK_EC_EDWARDS)),
    plain(CKM_EC_MONTGOMERY_KEY_PAIR_GEN, Generate(CKK_EC_MONTGOMERY)),
];

const fn plain(kind: CK_MECHANISM_TYPE, method: Method) -> Mechanism {
    Mechanism { kind, method, hash: None }
}

const fn hashed(kind: CK_MECHANISM_TYPE, method: Method, hash: Hash) -> Mechanism {
    Mechanism { kind, method, hash: Some(hash) }
}

pub fn find(kind: CK_MECHANISM_TYPE) -> Result<&'static Mechanism> {
    ALL.iter().find(|mechanism| mechanism.kind == kind).ok_or(CKR_MECHANISM_INVALID)
}

/// The mechanisms that work with a type of key. There is at least one.
pub fn taking(key: KeyType) -> impl Iterator<Item = &'static Mechanism> {
    ALL.iter().filter(move |mechanism| mechanism.takes(key))
}

const HASHES: [(CK_MECHANISM_TYPE, CK_RSA_PKCS_MGF_TYPE, Hash); 5] = [
    (CKM_SHA_1, CKG_MGF1_SHA1, Sha1),
    (CKM_SHA224, CKG_MGF1_SHA224, Sha224),
    (CKM_SHA256, CKG_MGF1_SHA256, Sha256),
    (CKM_SHA384, CKG_MGF1_SHA384, Sha384),
    (CKM_SHA512, CKG_MGF1_SHA512, Sha512),
];

/// The hash of PSS or OAEP, and that of its MGF1.
pub fn hashes(digest: CK_MECHANISM_TYPE, mask: CK_RSA_PKCS_MGF_TYPE) -> Result<(Hash, Hash)> {
    let digest = HASHES.iter().find(|row| row.0 == digest).map(|row| row.2);
    let mask = HASHES.iter().find(|row| row.1 == mask).map(|row| row.2);
    digest.zip(mask).ok_or(CKR_MECHANISM_PARAM_INVALID)
}

impl Mechanism {
    pub fn serves(&self, purpose: CK_FLAGS) -> bool {
        self.info().flags & purpose != 0
    }

    /// The key in `object`, if this mechanism can use it for `purpose`.
    pub fn key_for(&self, purpose: CK_FLAGS, object: Option<Object>) -> Result<Arc<Pair>> {
        ensure(self.serves(purpose), CKR_MECHANISM_INVALID)?;
        let pair = match (object.ok_or(CKR_KEY_HANDLE_INVALID)?, purpose == CKF_VERIFY) {
            (Object::Private(pair), false) | (Object::Public(pair), true) => pair,
            _ => return Err(CKR_KEY_FUNCTION_NOT_PERMITTED),
        };
        self.takes(pair.key_type()).then_some(pair).ok_or(CKR_KEY_TYPE_INCONSISTENT)
    }

    pub fn info(&self) -> CK_MECHANISM_INFO {
        const SIGNATURES: CK_FLAGS = CKF_SIGN | CKF_VERIFY;
        const PRIME: CK_FLAGS = CKF_EC_F_P | CKF_EC_OID | CKF_EC_UNCOMPRESS;
        let (min, max, flags) = match self.method {
            Pkcs1 | RawRsa if self.hash.is_none() => (1024, 4096, SIGNATURES | CKF_DECRYPT),
            Pkcs1 | RawRsa | Pss => (1024, 4096, SIGNATURES),
            Oaep => (1024, 4096, CKF_DECRYPT),
            Ecdsa => (256, 384, SIGNATURES | PRIME),
            Eddsa => (255, 255, SIGNATURES),
            Ecdh => (163, 384, CKF_DERIVE | PRIME | CKF_EC_F_2M),
            Generate(CKK_RSA) => (2048, 4096, CKF_GENERATE_KEY_PAIR),
            Generate(CKK_EC) => (163, 384, CKF_GENERATE_KEY_PAIR | PRIME | CKF_EC_F_2M),
            Generate(_) => (255, 255, CKF_GENERATE_KEY_PAIR),
        };
        CK_MECHANISM_INFO { ulMinKeySize: min, ulMaxKeySize: max, flags }
    }

    fn takes(&self, key: KeyType) -> bool {
        match self.method {
            Pkcs1 | Pss | Oaep | RawRsa => matches!(key, KeyType::Rsa { .. }),
            Ecdsa => matches!(key, KeyType::P256 | KeyType::P384),
            Eddsa => key == KeyType::Ed25519,
            Ecdh => key.derives(),
            Generate(_) => false,
        }
    }
}
