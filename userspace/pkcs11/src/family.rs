//! PKCS#11's key types. Each is a family of tinkey's own: all Weierstrass curves are `CKK_EC`.

use cryptoki_sys::*;
use tinkey::{Hash, KeyType};
use tinkey_core::descriptor::Shape;
use tinkey_core::lattice::Scheme;
use tinkey_core::secret::Secret;
use tinkey_core::KeyKind;

/// A value of `CKA_KEY_TYPE` that the token's protected keys can have.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Rsa,
    Ec,
    Edwards,
    Montgomery,
    MlDsa,
    MlKem,
    Aes,
    /// The keys of HMAC.
    Generic,
}

impl Family {
    pub fn of(key: KeyKind) -> Self {
        match key {
            KeyKind::Rsa { .. } => Self::Rsa,
            KeyKind::Curve(curve) => match curve.shape() {
                Shape::Weierstrass(_) | Shape::Koblitz163 => Self::Ec,
                Shape::Edwards25519 => Self::Edwards,
                Shape::Montgomery25519 => Self::Montgomery,
            },
            KeyKind::Lattice(lattice) => match lattice.scheme() {
                Scheme::Dsa(_) => Self::MlDsa,
                Scheme::Kem(_) => Self::MlKem,
            },
            KeyKind::Secret(secret) if secret.is_aes() => Self::Aes,
            KeyKind::Secret(_) => Self::Generic,
        }
    }

    /// The value of `CKA_KEY_TYPE`.
    pub fn number(self) -> CK_KEY_TYPE {
        match self {
            Self::Rsa => CKK_RSA,
            Self::Ec => CKK_EC,
            Self::Edwards => CKK_EC_EDWARDS,
            Self::Montgomery => CKK_EC_MONTGOMERY,
            Self::MlDsa => CKK_ML_DSA,
            Self::MlKem => CKK_ML_KEM,
            Self::Aes => CKK_AES,
            Self::Generic => CKK_GENERIC_SECRET,
        }
    }
}

/// Whether a secret key of this `CKA_KEY_TYPE` can have `len` bytes.
pub fn has_length(key_type: CK_KEY_TYPE, len: usize) -> bool {
    match key_type {
        CKK_AES => [16, 24, 32].contains(&len),
        CKK_DES => len == 8,
        CKK_DES2 => len == 16,
        CKK_DES3 => len == 24,
        CKK_CHACHA20 => len == 32,
        CKK_GENERIC_SECRET | CKK_SHA_1_HMAC | CKK_SHA256_HMAC..=CKK_SHA224_HMAC => len != 0,
        _ => false,
    }
}

/// The only hash that HMAC may use with a key of this `CKA_KEY_TYPE`, if it names one that the token has.
pub fn hash_of(key_type: CK_KEY_TYPE) -> Option<Hash> {
    match key_type {
        CKK_SHA256_HMAC => Some(Hash::Sha256),
        CKK_SHA384_HMAC => Some(Hash::Sha384),
        CKK_SHA512_HMAC => Some(Hash::Sha512),
        _ => None,
    }
}

/// A type of tinkey's that has the same mechanisms as secret keys of this `CKA_KEY_TYPE`, if any do.
pub fn mechanisms_type(key_type: CK_KEY_TYPE) -> Option<KeyType> {
    match key_type {
        CKK_AES => Some(KeyType::Aes256),
        CKK_GENERIC_SECRET => Some(KeyType::Hmac),
        _ => hash_of(key_type).map(|_| KeyType::Hmac),
    }
}

/// The type that such a secret key has as a protected key, if it can be one.
pub fn protected_type(key_type: CK_KEY_TYPE, len: usize) -> Option<KeyType> {
    let family = Family::of(mechanisms_type(key_type)?.kind());
    let fits = |secret: &Secret| {
        Family::of(KeyKind::Secret(*secret)) == family && secret.lengths().contains(&len)
    };
    Secret::ALL.into_iter().find(fits).map(KeyType::of_secret)
}
