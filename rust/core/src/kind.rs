//! A key as its user sees it: with its size, and without the layout of its private part.

use crate::algorithms::{Curve, Lattice, Secret, RSA};
use crate::descriptor::{Descriptor, Signing};

/// The algorithm and the size of a key.
///
/// The client's public `KeyType` says the same, but it is `non_exhaustive`, so other crates could
/// match on it only with a catch-all. They match on this instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    /// An RSA key.
    Rsa {
        /// The size of the modulus.
        bits: usize,
    },
    /// A key on a curve.
    Curve(Curve),
    /// A secret key.
    Secret(Secret),
    /// A key of ML-DSA or ML-KEM.
    Lattice(Lattice),
}

impl KeyKind {
    /// What such keys are called, and what they can do.
    pub const fn descriptor(self) -> &'static Descriptor {
        match self {
            Self::Rsa { .. } => &RSA,
            Self::Curve(curve) => curve.descriptor(),
            Self::Secret(secret) => secret.descriptor(),
            Self::Lattice(lattice) => lattice.descriptor(),
        }
    }

    /// The curve, if the key is on one.
    pub const fn curve(self) -> Option<Curve> {
        match self {
            Self::Rsa { .. } | Self::Secret(_) | Self::Lattice(_) => None,
            Self::Curve(curve) => Some(curve),
        }
    }

    /// The parameter set, if the key is of ML-DSA or ML-KEM.
    pub const fn lattice(self) -> Option<Lattice> {
        match self {
            Self::Rsa { .. } | Self::Curve(_) | Self::Secret(_) => None,
            Self::Lattice(lattice) => Some(lattice),
        }
    }

    /// The size in bits of the modulus, of the curve's field, of a secret key of the usual length, or of
    /// a public key of ML-DSA or ML-KEM.
    pub const fn bits(self) -> usize {
        match self {
            Self::Rsa { bits } => bits,
            Self::Curve(curve) => curve.field_bits(),
            Self::Secret(secret) => 8 * secret.usual_len(),
            Self::Lattice(lattice) => 8 * lattice.public_len(),
        }
    }

    /// The length in bytes of a signature as a backend returns it, if such keys sign. For ECDSA
    /// that is r and s side by side, without DER.
    pub fn signature_len(self) -> Option<usize> {
        match self.descriptor().signing? {
            Signing::Rsa => Some(self.bits().div_ceil(8)),
            Signing::Ecdsa { .. } | Signing::Ed25519 => Some(2 * self.curve()?.element_len()),
            Signing::MlDsa => Some(self.lattice()?.dsa()?.signature_len()),
        }
    }
}
