//! The traits of the `signature` crate.

use crate::{Hsm, Key, PublicKey, Scheme};
use signature::hazmat::{PrehashSigner, PrehashVerifier};
use signature::{Error, Keypair, SignatureEncoding, Signer, Verifier};

/// A key, a scheme and the [`Hsm`] that signs with them. The source of a [`signature::Error`] from
/// here is this crate's [`Error`](crate::Error).
#[derive(Clone, Debug)]
pub struct SigningKey {
    hsm: Hsm,
    key: Key,
    scheme: Scheme,
}

impl SigningKey {
    /// Binds the three together.
    pub fn new(hsm: Hsm, key: Key, scheme: Scheme) -> Self {
        Self { hsm, key, scheme }
    }
}

impl Signer<Signature> for SigningKey {
    fn try_sign(&self, message: &[u8]) -> Result<Signature, Error> {
        self.hsm.sign(&self.key, self.scheme, message).map(Signature).map_err(Error::from_source)
    }
}

impl PrehashSigner<Signature> for SigningKey {
    fn sign_prehash(&self, digest: &[u8]) -> Result<Signature, Error> {
        let signature = self.hsm.sign_digest(&self.key, self.scheme, digest);
        signature.map(Signature).map_err(Error::from_source)
    }
}

impl Keypair for SigningKey {
    type VerifyingKey = VerifyingKey;

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new(self.key.public_key().clone(), self.scheme)
    }
}

/// A public key and a scheme.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyingKey {
    key: PublicKey,
    scheme: Scheme,
}

impl VerifyingKey {
    /// Binds the two together.
    pub fn new(key: PublicKey, scheme: Scheme) -> Self {
        Self { key, scheme }
    }
}

impl Verifier<Signature> for VerifyingKey {
    fn verify(&self, message: &[u8], signature: &Signature) -> Result<(), Error> {
        self.key.verify(self.scheme, message, &signature.0).map_err(Error::from_source)
    }
}

impl PrehashVerifier<Signature> for VerifyingKey {
    fn verify_prehash(&self, digest: &[u8], signature: &Signature) -> Result<(), Error> {
        self.key.verify_digest(self.scheme, digest, &signature.0).map_err(Error::from_source)
    }
}

/// A signature, in the form that OpenSSL's `dgst -sign` writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature(Vec<u8>);

impl SignatureEncoding for Signature {
    type Repr = Vec<u8>;
}

impl From<&[u8]> for Signature {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<Signature> for Vec<u8> {
    fn from(signature: Signature) -> Self {
        signature.0
    }
}

impl AsRef<[u8]> for Signature {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
