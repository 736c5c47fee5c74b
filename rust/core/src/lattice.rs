//! Keys of ML-DSA (FIPS 204) and of ML-KEM (FIPS 203).
//!
//! The public part is the standard's encoding of the public key. The private part is the *seed* that
//! the standard's key generation starts from, and then zeros up to [`PRIVATE_LEN`] bytes. The seed is ξ
//! for ML-DSA, and d followed by z for ML-KEM.

use crate::Error;
use tinkey_abi::MAX_MLDSA_SIGNATURE;

pub use crate::algorithms::Lattice;

/// The length of a private part.
pub const PRIVATE_LEN: usize = 64;
/// The length of the longest public part.
pub const MAX_PUBLIC_LEN: usize = Lattice::MlDsa87.public_len();
/// The length of μ, the hash that ML-DSA signs.
pub const MU_LEN: usize = 64;
/// The length of the secret that ML-KEM's two parties come to share.
pub const SHARED_SECRET_LEN: usize = 32;

/// The length of ρ, from which either scheme expands its public matrix.
pub const RHO_LEN: usize = 32;
/// ML-DSA's modulus.
const DSA_Q: usize = 8_380_417;

/// The bytes that a polynomial takes, with so many bits for each of its 256 coefficients.
const fn packed_len(bits: usize) -> usize {
    256 * bits / 8
}

/// What the keys of a parameter set are for, and its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Signatures.
    Dsa(&'static Dsa),
    /// Key encapsulation.
    Kem(&'static Kem),
}

/// The parameters of ML-DSA, from table 1 of FIPS 204.
#[derive(Debug, PartialEq, Eq)]
pub struct Dsa {
    /// k, the rows of the matrix.
    pub rows: usize,
    /// ℓ, its columns.
    pub columns: usize,
    /// η, the bound on the secret vectors' coefficients.
    pub eta: usize,
    /// τ, how many coefficients of the challenge are not zero.
    pub tau: usize,
    /// The binary logarithm of γ₁, the bound on the mask's coefficients.
    pub gamma1_bits: usize,
    /// γ₂, the range of the low part in rounding.
    pub gamma2: usize,
    /// ω, the most ones that a hint may have.
    pub omega: usize,
    /// λ / 4, the bytes of the commitment's hash.
    pub commitment_len: usize,
}

impl Dsa {
    /// β, the bound on the product of the challenge and a secret polynomial.
    pub const fn beta(&self) -> usize {
        self.tau * self.eta
    }

    /// The length of a signature: the commitment's hash, the response and the hint.
    pub const fn signature_len(&self) -> usize {
        let response = self.columns * packed_len(self.gamma1_bits + 1);
        self.commitment_len + response + self.omega + self.rows
    }
}

/// The parameters of ML-KEM, from table 2 of FIPS 203. Both η₁ and η₂ are 2 in each set here.
#[derive(Debug, PartialEq, Eq)]
pub struct Kem {
    /// k, the rows and the columns of the matrix.
    pub rank: usize,
    /// The bits of each coefficient of a ciphertext's vector u.
    pub du: usize,
    /// The bits of each coefficient of its polynomial v.
    pub dv: usize,
}

impl Kem {
    /// The length of a ciphertext.
    pub const fn ciphertext_len(&self) -> usize {
        self.rank * packed_len(self.du) + packed_len(self.dv)
    }
}

const DSA_44: Dsa = Dsa {
    rows: 4,
    columns: 4,
    eta: 2,
    tau: 39,
    gamma1_bits: 17,
    gamma2: (DSA_Q - 1) / 88,
    omega: 80,
    commitment_len: 32,
};
const DSA_65: Dsa = Dsa {
    rows: 6,
    columns: 5,
    eta: 4,
    tau: 49,
    gamma1_bits: 19,
    gamma2: (DSA_Q - 1) / 32,
    omega: 55,
    commitment_len: 48,
};
const DSA_87: Dsa = Dsa {
    rows: 8,
    columns: 7,
    eta: 2,
    tau: 60,
    gamma1_bits: 19,
    gamma2: (DSA_Q - 1) / 32,
    omega: 75,
    commitment_len: 64,
};
const _: () = assert!(DSA_87.signature_len() == MAX_MLDSA_SIGNATURE);

impl Lattice {
    /// The scheme and its parameters.
    pub const fn scheme(self) -> Scheme {
        match self {
            Self::MlDsa44 => Scheme::Dsa(&DSA_44),
            Self::MlDsa65 => Scheme::Dsa(&DSA_65),
            Self::MlDsa87 => Scheme::Dsa(&DSA_87),
            Self::MlKem768 => Scheme::Kem(&Kem { rank: 3, du: 10, dv: 4 }),
            Self::MlKem1024 => Scheme::Kem(&Kem { rank: 4, du: 11, dv: 5 }),
        }
    }

    /// The parameters, if the scheme is ML-DSA.
    pub const fn dsa(self) -> Option<&'static Dsa> {
        match self.scheme() {
            Scheme::Dsa(dsa) => Some(dsa),
            Scheme::Kem(_) => None,
        }
    }

    /// The parameters, if the scheme is ML-KEM.
    pub const fn kem(self) -> Option<&'static Kem> {
        match self.scheme() {
            Scheme::Dsa(_) => None,
            Scheme::Kem(kem) => Some(kem),
        }
    }

    /// The length of the seed.
    pub const fn seed_len(self) -> usize {
        match self.scheme() {
            Scheme::Dsa(_) => 32,
            Scheme::Kem(_) => 64,
        }
    }

    /// The length of the public key.
    pub const fn public_len(self) -> usize {
        match self.scheme() {
            Scheme::Dsa(dsa) => RHO_LEN + dsa.rows * packed_len(10),
            Scheme::Kem(kem) => kem.rank * packed_len(12) + RHO_LEN,
        }
    }
}

/// A public part of the right length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey<'a> {
    lattice: Lattice,
    bytes: &'a [u8],
}

impl<'a> PublicKey<'a> {
    /// Checks the length of a public part. A backend wraps only one that it has worked out itself.
    pub const fn parse(lattice: Lattice, bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.len() != lattice.public_len() {
            return Err(Error::Malformed);
        }
        Ok(Self { lattice, bytes })
    }

    /// The parameter set.
    pub const fn lattice(&self) -> Lattice {
        self.lattice
    }

    /// The encoding.
    pub const fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }
}
