//! The mechanisms that the token offers, and the keys that each takes.

use crate::curve;
use crate::error::Result;
use crate::family::Family;
use cryptoki_sys::*;
use tinkey::Hash::{self, *};
use tinkey::KeyType;
use tinkey_core::descriptor::Signing;
use tinkey_core::{rsa, KeyKind};
use Method::*;

/// A *mechanism* is PKCS#11's name for one way to use or to make a key.
pub struct Mechanism {
    pub kind: CK_MECHANISM_TYPE,
    pub method: Method,
    /// The hash that the token applies to the data first.
    pub hash: Option<Hash>,
}

/// What a mechanism does, apart from any hashing that comes first.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Pkcs1,
    Pss,
    Oaep,
    RawRsa,
    Ecdsa,
    Eddsa,
    Ecdh,
    Digest,
    Generate(Family),
}

/// What a caller gives with a mechanism, once it has been checked.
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
    hashed(CKM_SHA_1, Digest, Sha1),
    hashed(CKM_SHA224, Digest, Sha224),
    hashed(CKM_SHA256, Digest, Sha256),
    hashed(CKM_SHA384, Digest, Sha384),
    hashed(CKM_SHA512, Digest, Sha512),
    hashed(CKM_SHA512_224, Digest, Sha512_224),
    hashed(CKM_SHA512_256, Digest, Sha512_256),
    plain(CKM_RSA_PKCS_KEY_PAIR_GEN, Generate(Family::Rsa)),
    plain(CKM_EC_KEY_PAIR_GEN, Generate(Family::Ec)),
    plain(CKM_EC_EDWARDS_KEY_PAIR_GEN, Generate(Family::Edwards)),
    plain(CKM_EC_MONTGOMERY_KEY_PAIR_GEN, Generate(Family::Montgomery)),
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

/// The mechanisms that work with an existing key of this type.
pub fn taking(key: KeyType) -> impl Iterator<Item = &'static Mechanism> {
    ALL.iter().filter(move |mechanism| mechanism.takes(key))
}

/// Whether some mechanism does `purpose` with keys of this type.
pub fn serves(key: KeyType, purpose: CK_FLAGS) -> bool {
    taking(key).any(|mechanism| mechanism.serves(purpose))
}

/// The mechanism that makes keys of this type.
pub fn generating(key: KeyType) -> Option<CK_MECHANISM_TYPE> {
    let makes = |mechanism: &&Mechanism| {
        mechanism.serves(CKF_GENERATE_KEY_PAIR) && mechanism.covers(key.kind())
    };
    ALL.iter().find(makes).map(|mechanism| mechanism.kind)
}

const HASHES: [(CK_MECHANISM_TYPE, CK_RSA_PKCS_MGF_TYPE, Hash); 5] = [
    (CKM_SHA_1, CKG_MGF1_SHA1, Sha1),
    (CKM_SHA224, CKG_MGF1_SHA224, Sha224),
    (CKM_SHA256, CKG_MGF1_SHA256, Sha256),
    (CKM_SHA384, CKG_MGF1_SHA384, Sha384),
    (CKM_SHA512, CKG_MGF1_SHA512, Sha512),
];

/// Looks up the hash of PSS or OAEP, and the hash of its mask generation function, MGF1.
pub fn hashes(digest: CK_MECHANISM_TYPE, mask: CK_RSA_PKCS_MGF_TYPE) -> Result<(Hash, Hash)> {
    let digest = HASHES.iter().find(|row| row.0 == digest).map(|row| row.2);
    let mask = HASHES.iter().find(|row| row.1 == mask).map(|row| row.2);
    digest.zip(mask).ok_or(CKR_MECHANISM_PARAM_INVALID)
}

impl Mechanism {
    /// Whether the mechanism does what the flag `purpose`, such as `CKF_SIGN`, stands for.
    pub fn serves(&self, purpose: CK_FLAGS) -> bool {
        self.purposes() & purpose != 0
    }

    /// Whether the mechanism works with an existing key of this type.
    pub fn takes(&self, key: KeyType) -> bool {
        !self.serves(CKF_GENERATE_KEY_PAIR) && self.covers(key.kind())
    }

    /// The range of sizes and the flags for curves follow from the keys that the mechanism covers.
    pub fn info(&self) -> CK_MECHANISM_INFO {
        let mut keys: Vec<_> = KeyType::GENERATED.iter().map(|key| key.kind()).collect();
        if !self.serves(CKF_GENERATE_KEY_PAIR) {
            // An imported RSA key may have a size that is never generated.
            keys.extend([*rsa::BITS.start(), *rsa::BITS.end()].map(|bits| KeyKind::Rsa { bits }));
        }
        keys.retain(|&key| self.covers(key));
        let sizes = || keys.iter().map(|key| key.bits() as CK_ULONG);
        let curves = keys.iter().filter_map(|key| key.curve());
        CK_MECHANISM_INFO {
            ulMinKeySize: sizes().min().unwrap_or(0),
            ulMaxKeySize: sizes().max().unwrap_or(0),
            flags: curves.fold(self.purposes(), |flags, own| flags | curve::flags(own)),
        }
    }

    fn purposes(&self) -> CK_FLAGS {
        match self.method {
            Pkcs1 | RawRsa if self.hash.is_none() => {
                CKF_SIGN | CKF_VERIFY | CKF_ENCRYPT | CKF_DECRYPT
            }
            Pkcs1 | RawRsa | Pss | Ecdsa | Eddsa => CKF_SIGN | CKF_VERIFY,
            Oaep => CKF_ENCRYPT | CKF_DECRYPT,
            Digest => CKF_DIGEST,
            Ecdh => CKF_DERIVE,
            Generate(_) => CKF_GENERATE_KEY_PAIR,
        }
    }

    /// Whether the mechanism uses or makes such keys.
    fn covers(&self, key: KeyKind) -> bool {
        let descriptor = key.descriptor();
        match self.method {
            Pkcs1 | Pss | Oaep | RawRsa => Family::of(key) == Family::Rsa,
            Ecdsa => matches!(descriptor.signing, Some(Signing::Ecdsa { .. })),
            Eddsa => descriptor.signing == Some(Signing::Ed25519),
            Ecdh => descriptor.derives,
            Digest => false,
            Generate(family) => Family::of(key) == family,
        }
    }
}
