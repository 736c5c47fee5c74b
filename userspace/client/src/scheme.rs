//! The ways to sign and to decrypt.

use crate::Hash;

/// A signature scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// RSASSA-PKCS1-v1_5.
    Pkcs1v15(Hash),
    /// RSASSA-PSS, with MGF1 on the same hash. The salt is as long as the digest, or as long as a
    /// small key allows. Verification accepts a salt of any length.
    Pss(Hash),
}

impl Scheme {
    pub(crate) fn digest(self, message: &[u8]) -> Vec<u8> {
        let (Self::Pkcs1v15(hash) | Self::Pss(hash)) = self;
        hash.digest(&[message])
    }
}

/// The padding of an RSA ciphertext.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// RSAES-OAEP.
    Oaep(Oaep),
    /// RSAES-PKCS1-v1_5. Whoever may learn which of their ciphertexts decrypt can, with many tries,
    /// decrypt and sign with the key (Bleichenbacher's attack). Never let a peer see the outcome.
    Pkcs1v15,
    /// None: the plaintext is the whole block, leading zeros included.
    None,
}

/// The parameters of OAEP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Oaep {
    pub(crate) hash: Hash,
    pub(crate) label: Vec<u8>,
}

impl Oaep {
    /// MGF1 on the same hash, and an empty label.
    pub fn new(hash: Hash) -> Self {
        Self { hash, label: Vec::new() }
    }

    /// Sets the label that the ciphertext is bound to.
    pub fn with_label(self, label: impl Into<Vec<u8>>) -> Self {
        Self { label: label.into(), ..self }
    }
}
