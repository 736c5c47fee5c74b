//! PKCS#11's key types. Each is a family of tinkey's own: all Weierstrass curves are `CKK_EC`.

use cryptoki_sys::*;
use tinkey_core::descriptor::Shape;
use tinkey_core::KeyKind;

/// A value of `CKA_KEY_TYPE` that the token's protected keys can have.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Rsa,
    Ec,
    Edwards,
    Montgomery,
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
            Self::Aes => CKK_AES,
            Self::Generic => CKK_GENERIC_SECRET,
        }
    }
}
