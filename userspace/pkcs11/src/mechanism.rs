//! The mechanisms that the token offers, and the keys that each takes.

use crate::curve;
use crate::error::Result;
use crate::family::Family;
use crate::prehash::PreHash;
use cryptoki_sys::*;
use tinkey::Hash::{self, *};
use tinkey::{KeyType, KeyWrap, Mac, Mode};
use tinkey_core::descriptor::Signing;
use tinkey_core::secret::Secret;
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
    MlDsa,
    /// HashML-DSA. The token hashes with this mechanism's function or, if there is none, the caller does.
    HashMlDsa(Option<CK_MECHANISM_TYPE>),
    Ecdh,
    MlKem,
    Digest,
    Generate(Family),
    Aes(Chaining),
    /// A *general* one takes the length that its tag is cut to.
    Tag {
        mac: Mac,
        full_len: usize,
        is_general: bool,
    },
    AesWrap {
        is_padded: bool,
    },
    /// OAEP wraps a temporary AES key, and that wraps the key.
    RsaAes,
    /// These two derive a key by encrypting the caller's data.
    EcbData,
    CbcData,
}

/// A mode of AES, without its parameters.
#[derive(Clone, Copy, PartialEq)]
pub enum Chaining {
    Ecb,
    Cbc,
    CbcPad,
    Ctr,
    Gcm,
}

/// What ML-DSA makes of the caller's data.
#[derive(Clone, Copy)]
pub enum Signed {
    Message,
    HashOfMessage(&'static PreHash),
    Digest(&'static PreHash),
}

/// What a caller gives with a mechanism, once it has been checked.
pub enum Parameters<'a> {
    None,
    Pss { hash: Hash, salt_len: usize },
    Oaep(tinkey::Oaep),
    MlDsa { signed: Signed, context: &'a [u8], may_hedge: bool },
    Ecdh { peer: &'a [u8] },
    Aes(Mode<'a>),
    Mac { mac: Mac, tag_len: usize },
    KeyWrap(KeyWrap),
    RsaAes { aes_len: usize, oaep: tinkey::Oaep },
    Data { mode: Mode<'a>, data: &'a [u8] },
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
    plain(CKM_AES_KEY_GEN, Generate(Family::Aes)),
    plain(CKM_GENERIC_SECRET_KEY_GEN, Generate(Family::Generic)),
    plain(CKM_AES_ECB, Aes(Chaining::Ecb)),
    plain(CKM_AES_CBC, Aes(Chaining::Cbc)),
    plain(CKM_AES_CBC_PAD, Aes(Chaining::CbcPad)),
    plain(CKM_AES_CTR, Aes(Chaining::Ctr)),
    plain(CKM_AES_GCM, Aes(Chaining::Gcm)),
    tag(CKM_AES_CMAC, Mac::Cmac, 16, false),
    tag(CKM_AES_CMAC_GENERAL, Mac::Cmac, 16, true),
    tag(CKM_SHA256_HMAC, Mac::Hmac(Sha256), 32, false),
    tag(CKM_SHA256_HMAC_GENERAL, Mac::Hmac(Sha256), 32, true),
    tag(CKM_SHA384_HMAC, Mac::Hmac(Sha384), 48, false),
    tag(CKM_SHA384_HMAC_GENERAL, Mac::Hmac(Sha384), 48, true),
    tag(CKM_SHA512_HMAC, Mac::Hmac(Sha512), 64, false),
    tag(CKM_SHA512_HMAC_GENERAL, Mac::Hmac(Sha512), 64, true),
    plain(CKM_AES_KEY_WRAP, AesWrap { is_padded: false }),
    // PKCS#11 leaves this one's padding unclear. SoftHSM2 and its clients mean RFC 5649.
    plain(CKM_AES_KEY_WRAP_PAD, AesWrap { is_padded: true }),
    plain(CKM_AES_KEY_WRAP_KWP, AesWrap { is_padded: true }),
    plain(CKM_RSA_AES_KEY_WRAP, RsaAes),
    plain(CKM_AES_ECB_ENCRYPT_DATA, EcbData),
    plain(CKM_AES_CBC_ENCRYPT_DATA, CbcData),
    plain(CKM_ML_DSA_KEY_PAIR_GEN, Generate(Family::MlDsa)),
    plain(CKM_ML_DSA, MlDsa),
    plain(CKM_HASH_ML_DSA, HashMlDsa(None)),
    plain(CKM_HASH_ML_DSA_SHA224, HashMlDsa(Some(CKM_SHA224))),
    plain(CKM_HASH_ML_DSA_SHA256, HashMlDsa(Some(CKM_SHA256))),
    plain(CKM_HASH_ML_DSA_SHA384, HashMlDsa(Some(CKM_SHA384))),
    plain(CKM_HASH_ML_DSA_SHA512, HashMlDsa(Some(CKM_SHA512))),
    plain(CKM_HASH_ML_DSA_SHA3_224, HashMlDsa(Some(CKM_SHA3_224))),
    plain(CKM_HASH_ML_DSA_SHA3_256, HashMlDsa(Some(CKM_SHA3_256))),
    plain(CKM_HASH_ML_DSA_SHA3_384, HashMlDsa(Some(CKM_SHA3_384))),
    plain(CKM_HASH_ML_DSA_SHA3_512, HashMlDsa(Some(CKM_SHA3_512))),
    plain(CKM_HASH_ML_DSA_SHAKE128, HashMlDsa(Some(CKM_SHAKE_128_KEY_DERIVATION))),
    plain(CKM_HASH_ML_DSA_SHAKE256, HashMlDsa(Some(CKM_SHAKE_256_KEY_DERIVATION))),
    plain(CKM_ML_KEM_KEY_PAIR_GEN, Generate(Family::MlKem)),
    plain(CKM_ML_KEM, MlKem),
];

const fn plain(kind: CK_MECHANISM_TYPE, method: Method) -> Mechanism {
    Mechanism { kind, method, hash: None }
}

const fn hashed(kind: CK_MECHANISM_TYPE, method: Method, hash: Hash) -> Mechanism {
    Mechanism { kind, method, hash: Some(hash) }
}

const fn tag(kind: CK_MECHANISM_TYPE, mac: Mac, full_len: usize, is_general: bool) -> Mechanism {
    plain(kind, Tag { mac, full_len, is_general })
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
    ALL.iter().find(|mechanism| mechanism.makes(key)).map(|mechanism| mechanism.kind)
}

/// The flags of the mechanisms that make keys.
const MAKES: CK_FLAGS = CKF_GENERATE | CKF_GENERATE_KEY_PAIR;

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
        !self.serves(MAKES) && self.covers(key.kind())
    }

    /// Whether the mechanism generates keys of this type.
    pub fn makes(&self, key: KeyType) -> bool {
        self.serves(MAKES) && self.covers(key.kind())
    }

    /// The range of sizes and the flags for curves follow from the keys that the mechanism covers.
    pub fn info(&self) -> CK_MECHANISM_INFO {
        let mut keys: Vec<_> = KeyType::GENERATED.iter().map(|key| key.kind()).collect();
        if !self.serves(CKF_GENERATE_KEY_PAIR) {
            // An imported RSA key may have a size that is never generated.
            keys.extend([*rsa::BITS.start(), *rsa::BITS.end()].map(|bits| KeyKind::Rsa { bits }));
        }
        keys.retain(|&key| self.covers(key));
        let sizes = || keys.iter().flat_map(|&key| self.sizes(key)).map(|size| size as CK_ULONG);
        let curves = keys.iter().filter_map(|key| key.curve());
        CK_MECHANISM_INFO {
            ulMinKeySize: sizes().min().unwrap_or(0),
            ulMaxKeySize: sizes().max().unwrap_or(0),
            flags: curves.fold(self.purposes(), |flags, own| flags | curve::flags(own)),
        }
    }

    /// The least and the greatest size of such keys. PKCS#11 counts those of secret keys in bytes,
    /// except where it generates generic ones. For ML-DSA and ML-KEM, it counts the public key's bytes.
    fn sizes(&self, key: KeyKind) -> [usize; 2] {
        let secret = match key {
            KeyKind::Rsa { .. } | KeyKind::Curve(_) => return [key.bits(); 2],
            KeyKind::Lattice(lattice) => return [lattice.public_len(); 2],
            KeyKind::Secret(secret) => secret,
        };
        let unit = if self.method == Generate(Family::Generic) { 8 } else { 1 };
        <[_; 2]>::from(secret.lengths().into_inner()).map(|len| unit * len)
    }

    fn purposes(&self) -> CK_FLAGS {
        let (signs, encrypts) = (CKF_SIGN | CKF_VERIFY, CKF_ENCRYPT | CKF_DECRYPT);
        let wraps = CKF_WRAP | CKF_UNWRAP;
        match self.method {
            Pkcs1 if self.hash.is_none() => signs | encrypts | wraps,
            RawRsa => signs | encrypts,
            Pkcs1 | Pss | Ecdsa | Eddsa | MlDsa | HashMlDsa(_) | Tag { .. } => signs,
            Oaep => encrypts | wraps,
            Aes(_) => encrypts,
            AesWrap { .. } | RsaAes => wraps,
            Digest => CKF_DIGEST,
            Ecdh | EcbData | CbcData => CKF_DERIVE,
            MlKem => CKF_ENCAPSULATE | CKF_DECAPSULATE,
            Generate(Family::Aes | Family::Generic) => CKF_GENERATE,
            Generate(_) => CKF_GENERATE_KEY_PAIR,
        }
    }

    /// Whether the mechanism uses or makes such keys.
    fn covers(&self, key: KeyKind) -> bool {
        let descriptor = key.descriptor();
        match self.method {
            Pkcs1 | Pss | Oaep | RawRsa | RsaAes => Family::of(key) == Family::Rsa,
            Aes(_) | AesWrap { .. } | EcbData | CbcData | Tag { mac: Mac::Cmac, .. } => {
                Family::of(key) == Family::Aes
            }
            Tag { .. } => key == KeyKind::Secret(Secret::Hmac),
            Ecdsa => matches!(descriptor.signing, Some(Signing::Ecdsa { .. })),
            Eddsa => descriptor.signing == Some(Signing::Ed25519),
            MlDsa | HashMlDsa(_) => Family::of(key) == Family::MlDsa,
            Ecdh => descriptor.derives,
            MlKem => Family::of(key) == Family::MlKem,
            Digest => false,
            Generate(family) => Family::of(key) == family,
        }
    }
}
