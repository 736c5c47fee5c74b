//! The public names of the entries in the table of algorithms.

use std::fmt;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Descriptor;
use tinkey_core::lattice::Lattice;
use tinkey_core::rsa::GENERATED_BITS;
use tinkey_core::secret::Secret;
use tinkey_core::{for_every_curve, KeyKind};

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
    /// NIST P-521, for ECDSA and ECDH.
    P521,
    /// secp256k1, for ECDSA and ECDH. Its signatures always have the lower of the two valid values of s.
    Secp256k1,
    /// AES with a key of 128 bits.
    Aes128,
    /// AES with a key of 256 bits.
    Aes256,
    /// HMAC with SHA-256, SHA-384 or SHA-512. Such keys have 1 to 1024 bytes.
    Hmac,
    /// ML-DSA-44 (FIPS 204), for post-quantum signatures.
    MlDsa44,
    /// ML-DSA-65.
    MlDsa65,
    /// ML-DSA-87.
    MlDsa87,
    /// ML-KEM-768 (FIPS 203), for post-quantum key encapsulation.
    MlKem768,
    /// ML-KEM-1024.
    MlKem1024,
}

/// These serve tinkey's own command, agent and PKCS#11 library. They are no part of the stable API,
/// because the types of `tinkey_core` gain variants from one release to the next.
#[doc(hidden)]
impl KeyType {
    /// The type of the keys on `curve`.
    pub const fn on(curve: Curve) -> Self {
        match curve {
            Curve::P256 => Self::P256,
            Curve::P384 => Self::P384,
            Curve::Ed25519 => Self::Ed25519,
            Curve::X25519 => Self::X25519,
            Curve::K163 => Self::K163,
            Curve::P521 => Self::P521,
            Curve::Secp256k1 => Self::Secp256k1,
        }
    }

    /// The type of these secret keys.
    pub const fn of_secret(secret: Secret) -> Self {
        match secret {
            Secret::Aes128 => Self::Aes128,
            Secret::Aes256 => Self::Aes256,
            Secret::Hmac => Self::Hmac,
        }
    }

    /// The type of the keys of this parameter set.
    pub const fn of_lattice(lattice: Lattice) -> Self {
        match lattice {
            Lattice::MlDsa44 => Self::MlDsa44,
            Lattice::MlDsa65 => Self::MlDsa65,
            Lattice::MlDsa87 => Self::MlDsa87,
            Lattice::MlKem768 => Self::MlKem768,
            Lattice::MlKem1024 => Self::MlKem1024,
        }
    }

    /// The inverse of [`KeyType::of_secret`].
    pub const fn secret(self) -> Option<Secret> {
        match self.kind() {
            KeyKind::Rsa { .. } | KeyKind::Curve(_) | KeyKind::Lattice(_) => None,
            KeyKind::Secret(secret) => Some(secret),
        }
    }

    /// The same type, in a form that another crate can match on without a catch-all.
    pub const fn kind(self) -> KeyKind {
        match self {
            Self::Rsa { bits } => KeyKind::Rsa { bits },
            Self::P256 => KeyKind::Curve(Curve::P256),
            Self::P384 => KeyKind::Curve(Curve::P384),
            Self::Ed25519 => KeyKind::Curve(Curve::Ed25519),
            Self::X25519 => KeyKind::Curve(Curve::X25519),
            Self::K163 => KeyKind::Curve(Curve::K163),
            Self::P521 => KeyKind::Curve(Curve::P521),
            Self::Secp256k1 => KeyKind::Curve(Curve::Secp256k1),
            Self::Aes128 => KeyKind::Secret(Secret::Aes128),
            Self::Aes256 => KeyKind::Secret(Secret::Aes256),
            Self::Hmac => KeyKind::Secret(Secret::Hmac),
            Self::MlDsa44 => KeyKind::Lattice(Lattice::MlDsa44),
            Self::MlDsa65 => KeyKind::Lattice(Lattice::MlDsa65),
            Self::MlDsa87 => KeyKind::Lattice(Lattice::MlDsa87),
            Self::MlKem768 => KeyKind::Lattice(Lattice::MlKem768),
            Self::MlKem1024 => KeyKind::Lattice(Lattice::MlKem1024),
        }
    }

    /// What such keys are called, and what they can do.
    pub const fn descriptor(self) -> &'static Descriptor {
        self.kind().descriptor()
    }
}

for_every_curve!(|curve| assert!(
    matches!(KeyType::on(curve).kind(), KeyKind::Curve(same) if same as u8 == curve as u8),
    "`KeyType::on` and `KeyType::kind` disagree"
));

impl KeyType {
    /// The types that this release can generate.
    pub const GENERATED: &'static [Self] = &{
        const CURVES: usize = GENERATED_BITS.len();
        const SECRETS: usize = CURVES + Curve::ALL.len();
        const LATTICES: usize = SECRETS + Secret::ALL.len();
        let mut types = [Self::Rsa { bits: 0 }; LATTICES + Lattice::ALL.len()];
        let mut index = 0;
        while index < types.len() {
            types[index] = match index {
                0..CURVES => Self::Rsa { bits: GENERATED_BITS[index] },
                CURVES..SECRETS => Self::on(Curve::ALL[index - CURVES]),
                SECRETS..LATTICES => Self::of_secret(Secret::ALL[index - SECRETS]),
                LATTICES.. => Self::of_lattice(Lattice::ALL[index - LATTICES]),
            };
            index += 1;
        }
        types
    };

    /// Whether these are *secret keys*, which have no public key: those of AES and of HMAC.
    pub fn is_secret(self) -> bool {
        self.secret().is_some()
    }

    /// Whether such keys work with [`Hsm::derive`](crate::Hsm::derive).
    pub fn derives(self) -> bool {
        self.descriptor().derives
    }

    /// Whether such keys work with [`Hsm::decapsulate`](crate::Hsm::decapsulate).
    pub fn decapsulates(self) -> bool {
        self.kind().lattice().and_then(Lattice::kem).is_some()
    }
}

impl fmt::Display for KeyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.descriptor().name;
        match self.kind() {
            KeyKind::Rsa { bits } => f.pad(&format!("{name}{bits}")),
            KeyKind::Curve(_) | KeyKind::Secret(_) | KeyKind::Lattice(_) => f.pad(name),
        }
    }
}
