//! The ways to sign and to decrypt.

use crate::{Error, Hash, KeyType, Result};
use tinkey_core::descriptor::Signing;
use tinkey_core::lattice::MU_LEN;

/// A signature scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// RSASSA-PKCS1-v1_5.
    Pkcs1v15(Hash),
    /// RSASSA-PSS, with MGF1 on the same hash. The salt is as long as the digest, or as long as a
    /// small key allows. Verification accepts a salt of any length.
    Pss(Hash),
    /// As [`Scheme::Pss`], with a salt of exactly this many bytes.
    PssWithSalt(Hash, usize),
    /// ECDSA, on a curve such as P-256. The signature is DER.
    Ecdsa(Hash),
    /// Ed25519, of a whole message of up to [`Scheme::MAX_ED25519_MESSAGE_LEN`] bytes.
    Ed25519,
    /// RSASSA-PKCS1-v1_5 for callers that hash for themselves: the message is the DigestInfo, of any
    /// hash, and is padded as it is.
    Pkcs1v15Raw,
    /// RSA for callers that pad for themselves: the message is as long as the modulus and below it.
    RsaRaw,
    /// ECDSA for callers that hash for themselves: the message is the digest, of any length. The
    /// signature is r and then s, each as wide as the curve's order.
    EcdsaRaw,
    /// ML-DSA, hedged, of a message with an empty context. Its digest is μ, which [`Mu`](crate::Mu)
    /// computes for any context.
    MlDsa,
}

impl Scheme {
    /// The length of the longest message that Ed25519 signs: 64 MiB.
    pub const MAX_ED25519_MESSAGE_LEN: usize = tinkey_abi::MAX_MESSAGE;

    /// The hash that the scheme applies to the message, unless it takes that as it is or, as ML-DSA
    /// does, hashes it together with the key.
    pub fn hash(self) -> Option<Hash> {
        match self {
            Self::Pkcs1v15(hash)
            | Self::Pss(hash)
            | Self::PssWithSalt(hash, _)
            | Self::Ecdsa(hash) => Some(hash),
            Self::Ed25519 | Self::Pkcs1v15Raw | Self::RsaRaw | Self::EcdsaRaw | Self::MlDsa => None,
        }
    }

    /// Fails if the scheme needs the whole message.
    pub(crate) fn check_takes_digest(self) -> Result<()> {
        match self {
            Self::Ed25519 => Err(KeyType::Ed25519.cannot("sign a digest in place of the message")),
            Self::Pkcs1v15(_) | Self::Pss(_) | Self::PssWithSalt(..) | Self::Ecdsa(_) => Ok(()),
            Self::Pkcs1v15Raw | Self::RsaRaw | Self::EcdsaRaw | Self::MlDsa => Ok(()),
        }
    }

    /// Checks all that can be said of a digest or a whole message without knowing the key.
    pub(crate) fn check_input(self, input: &[u8]) -> Result<()> {
        match self.hash() {
            Some(Hash::Sha1) => {
                Err(Error::Unsupported("SHA-1 is too weak for signatures: use SHA-2".into()))
            }
            Some(hash) => Error::check_length("digest", input, hash.len()),
            None if self == Self::Ed25519 => {
                Error::check_limit("Ed25519 message", input, Self::MAX_ED25519_MESSAGE_LEN)
            }
            None if self == Self::MlDsa => Error::check_length("digest", input, MU_LEN),
            None => Ok(()),
        }
    }
}

impl KeyType {
    /// The scheme that OpenSSL signs with by default, if such keys sign. Ed25519 and ML-DSA ignore
    /// `hash`.
    pub fn scheme(self, hash: Hash) -> Result<Scheme> {
        Ok(match self.descriptor().signing.ok_or(self.cannot("sign"))? {
            Signing::Rsa => Scheme::Pkcs1v15(hash),
            Signing::Ecdsa { .. } => Scheme::Ecdsa(hash),
            Signing::Ed25519 => Scheme::Ed25519,
            Signing::MlDsa => Scheme::MlDsa,
        })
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
    pub(crate) mask_hash: Hash,
    pub(crate) label: Vec<u8>,
}

impl Oaep {
    /// MGF1 on the same hash, and an empty label.
    pub fn new(hash: Hash) -> Self {
        Self { hash, mask_hash: hash, label: Vec::new() }
    }

    /// Sets another hash for MGF1, as Java does by default.
    pub fn with_mask_hash(self, mask_hash: Hash) -> Self {
        Self { mask_hash, ..self }
    }

    /// Sets the label that the ciphertext is bound to.
    pub fn with_label(self, label: impl Into<Vec<u8>>) -> Self {
        Self { label: label.into(), ..self }
    }
}
