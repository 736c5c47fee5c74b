//! The parts of ML-DSA and ML-KEM that need no private key, and the layout of one that is imported.

mod library;
mod mu;
pub mod private;

pub use mu::{digest_len, Mu};

use crate::{Error, Result};
use library::{binding, Encapsulation};
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier};
use tinkey_core::lattice::{Lattice, PublicKey, MU_LEN};
use zeroize::Zeroizing;

/// How SubjectPublicKeyInfo, PKCS#8 and certificates name the parameter set (RFC 9881 and RFC 9935).
pub fn algorithm(lattice: Lattice) -> AlgorithmIdentifierRef<'static> {
    const OIDS: [ObjectIdentifier; Lattice::ALL.len()] = {
        let (mut oids, mut index) = ([ObjectIdentifier::new_unwrap("1.2.3"); _], 0);
        while index < Lattice::ALL.len() {
            let lattice = Lattice::ALL[index];
            oids[lattice as usize] = ObjectIdentifier::new_unwrap(lattice.descriptor().oid);
            index += 1;
        }
        oids
    };
    AlgorithmIdentifierRef { oid: OIDS[lattice as usize], parameters: None }
}

/// The inverse of [`algorithm`]. It takes NULL for no parameters.
pub fn identify(identifier: &AlgorithmIdentifierRef<'_>) -> Option<Lattice> {
    let is_bare = identifier.parameters.is_none_or(|parameters| parameters.is_null());
    Lattice::ALL.into_iter().find(|&lattice| is_bare && algorithm(lattice).oid == identifier.oid)
}

/// A public key of the right length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Public {
    pub lattice: Lattice,
    pub encoded: Vec<u8>,
    /// For ML-DSA, the hash of the key that every μ starts from.
    hash: Option<[u8; MU_LEN]>,
}

impl Public {
    pub fn new(key: PublicKey<'_>) -> Self {
        let (lattice, encoded) = (key.lattice(), key.as_bytes());
        Self { lattice, encoded: encoded.into(), hash: lattice.dsa().map(|_| mu::hash(encoded)) }
    }

    /// Checks all that the standards ask of a public key.
    pub fn parse(lattice: Lattice, bytes: &[u8]) -> Result<Self> {
        Error::check_length("public key", bytes, lattice.public_len())?;
        if !(binding(lattice).is_valid)(bytes) {
            return Err(OUT_OF_RANGE);
        }
        PublicKey::parse(lattice, bytes).map(Self::new).map_err(Error::from_backend)
    }

    /// The start of μ, if the key is of ML-DSA.
    pub fn begin_mu(&self, is_prehashed: bool, context: &[u8]) -> Option<Result<Mu>> {
        self.hash.as_ref().map(|hash| Mu::begin(hash, is_prehashed, context))
    }

    pub fn verify(&self, mu: &[u8], signature: &[u8]) -> Result<()> {
        let verify = binding(self.lattice).verify;
        let is_valid = verify.and_then(|verify| verify(&self.encoded, mu, signature));
        (is_valid == Some(true)).then_some(()).ok_or(Error::BadSignature)
    }

    /// A ciphertext and its secret, if the key is of ML-KEM.
    pub fn encapsulate(&self) -> Option<Result<Encapsulation>> {
        let encapsulate = binding(self.lattice).encapsulate?;
        let mut message = Zeroizing::new([0; 32]);
        let drawn = crate::random::fill(&mut *message);
        Some(drawn.and_then(|()| encapsulate(&self.encoded, &message).ok_or(OUT_OF_RANGE)))
    }
}

const OUT_OF_RANGE: Error = Error::PublicKey("it has a number that is not below ML-KEM's modulus");
