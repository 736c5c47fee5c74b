//! Public keys: their encodings, and verification.

use crate::{armour, rsa, KeyType, Result, Scheme};
use base64ct::{Base64, Encoding};
use pkcs1::der::{self, asn1::BitStringRef, Encode};
use pkcs1::{RsaPublicKey, UintRef};
use pkcs8::SubjectPublicKeyInfoRef;
use tinkey_core::key::Public;

/// The public half of a [`Key`](crate::Key). Using it needs neither device nor vault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(rsa::Public);

impl PublicKey {
    pub(crate) fn new(public: Public<'_>) -> Result<Self> {
        Ok(Self(rsa::Public::new(public.rsa().map_err(crate::Error::from_backend)?)))
    }

    pub(crate) fn rsa(&self) -> &rsa::Public {
        &self.0
    }

    /// The algorithm and size.
    pub fn key_type(&self) -> KeyType {
        KeyType::Rsa { bits: self.0.bits }
    }

    /// Checks the signature of a message. A wrong one is
    /// [`Error::BadSignature`](crate::Error::BadSignature).
    pub fn verify(&self, scheme: Scheme, message: &[u8], signature: &[u8]) -> Result<()> {
        self.verify_digest(scheme, &scheme.digest(message), signature)
    }

    /// As [`PublicKey::verify`], given the message's digest.
    pub fn verify_digest(&self, scheme: Scheme, digest: &[u8], signature: &[u8]) -> Result<()> {
        rsa::signing::verify(&self.0, scheme, digest, signature)
    }

    /// The SubjectPublicKeyInfo, as DER.
    pub fn to_der(&self) -> Vec<u8> {
        let encode = || -> der::Result<_> {
            let modulus = UintRef::new(&self.0.modulus)?;
            let public_exponent = UintRef::new(&self.0.exponent)?;
            let key = RsaPublicKey { modulus, public_exponent }.to_der()?;
            let subject_public_key = BitStringRef::from_bytes(&key)?;
            SubjectPublicKeyInfoRef { algorithm: pkcs1::ALGORITHM_ID, subject_public_key }.to_der()
        };
        encode().expect("a key of 4096 bits is far below DER's limit on lengths")
    }

    /// The SubjectPublicKeyInfo, as PEM.
    pub fn to_pem(&self) -> String {
        armour::pem("PUBLIC KEY", self.to_der())
    }

    /// The key as in `authorized_keys`, without a comment or a line end.
    pub fn to_openssh(&self) -> Result<String> {
        let mut blob = Vec::new();
        for field in [b"ssh-rsa", &self.0.exponent[..], &self.0.modulus] {
            // SSH's integers are signed.
            let sign: &[u8] = if field[0] < 0x80 { &[] } else { &[0] };
            let length = (sign.len() + field.len()) as u32;
            blob.extend([&length.to_be_bytes(), sign, field].concat());
        }
        Ok(format!("ssh-rsa {}", Base64::encode_string(&blob)))
    }
}
