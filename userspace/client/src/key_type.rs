//! Key types by name, and what each can do.

use crate::{error, Error, Hash, Result, Scheme};
use std::{fmt, str::FromStr};
use tinkey_core::curve::Curve;

/// The algorithm and size of a key. Prints as its name, such as `rsa2048`, and parses from the
/// names of [`KeyType::GENERATED`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyType {
    /// RSA.
    Rsa {
        /// The size of the modulus.
        bits: usize,
    },
    /// NIST P-256, for ECDSA and ECDH.
    P256,
    /// NIST P-384, for ECDSA and ECDH.
    P384,
    /// Ed25519, for signatures.
    Ed25519,
    /// X25519, for key agreement.
    X25519,
    /// NIST K-163 (sect163k1), for ECDH. At 80 bits of security, it is too small for new keys.
    K163,
}

impl KeyType {
    /// The types that this release can generate.
    pub const GENERATED: &'static [Self] = &[
        Self::Rsa { bits: 2048 },
        Self::Rsa { bits: 3072 },
        Self::Rsa { bits: 4096 },
        Self::P256,
        Self::P384,
        Self::Ed25519,
        Self::X25519,
        Self::K163,
    ];

    /// The scheme that OpenSSL signs with by default, if such keys sign. Ed25519 ignores `hash`.
    pub fn scheme(self, hash: Hash) -> Result<Scheme> {
        match self {
            Self::Rsa { .. } => Ok(Scheme::Pkcs1v15(hash)),
            Self::P256 | Self::P384 => Ok(Scheme::Ecdsa(hash)),
            Self::Ed25519 => Ok(Scheme::Ed25519),
            Self::X25519 | Self::K163 => Err(self.cannot("sign")),
        }
    }

    /// Whether such keys work with [`Hsm::derive`](crate::Hsm::derive).
    pub fn derives(self) -> bool {
        matches!(self, Self::P256 | Self::P384 | Self::X25519 | Self::K163)
    }

    pub(crate) fn on(curve: Curve) -> Self {
        match curve {
            Curve::P256 => Self::P256,
            Curve::P384 => Self::P384,
            Curve::Ed25519 => Self::Ed25519,
            Curve::X25519 => Self::X25519,
            Curve::K163 => Self::K163,
        }
    }

    pub(crate) fn curve(self) -> Option<Curve> {
        Curve::ALL.into_iter().find(|&curve| Self::on(curve) == self)
    }

    pub(crate) fn cannot(self, action: &'static str) -> Error {
        Error::WrongKeyType { key_type: self, action }
    }
}

impl fmt::Display for KeyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rsa { bits } => f.pad(&format!("rsa{bits}")),
            Self::P256 => f.pad("p256"),
            Self::P384 => f.pad("p384"),
            Self::Ed25519 => f.pad("ed25519"),
            Self::X25519 => f.pad("x25519"),
            Self::K163 => f.pad("k163"),
        }
    }
}

impl FromStr for KeyType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        error::by_name("key type", Self::GENERATED, name)
    }
}
