//! The parts of RSA (RFC 8017) that need no private key, and the check of one that is imported.

pub mod encryption;
pub mod private;
pub mod signing;

use crate::Hash;
use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::BoxedUint;
use pkcs8::der::asn1::AnyRef;
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier};
use tinkey_core::algorithms::RSA;
use zeroize::Zeroizing;

/// How SubjectPublicKeyInfo and PKCS#8 name RSA.
pub const ALGORITHM: AlgorithmIdentifierRef<'static> = AlgorithmIdentifierRef {
    oid: ObjectIdentifier::new_unwrap(RSA.oid),
    parameters: Some(AnyRef::NULL),
};

/// A public key that [`tinkey_core`] accepted. The numbers are big-endian without leading zeros.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Public {
    pub modulus: Vec<u8>,
    pub exponent: Vec<u8>,
    pub bits: usize,
}

impl Public {
    pub fn new(key: tinkey_core::rsa::PublicKey<'_>) -> Self {
        Self { modulus: key.modulus().into(), exponent: key.exponent().into(), bits: key.bits() }
    }

    /// The length of a signature or a ciphertext.
    pub fn len(&self) -> usize {
        self.modulus.len()
    }

    /// Raises `input` to the public exponent, if it is as long as the modulus and below it.
    fn raise(&self, input: &[u8]) -> Option<Vec<u8>> {
        if input.len() != self.len() || input >= &self.modulus[..] {
            return None;
        }
        let [input, modulus, exponent] =
            [input, &self.modulus, &self.exponent].map(BoxedUint::from_be_slice_vartime);
        let params = BoxedMontyParams::new_vartime(modulus.to_odd().into_option()?);
        let power =
            BoxedMontyForm::new(input, &params).pow_bounded_exp(&exponent, exponent.bit_width());
        let bytes = power.retrieve().to_be_bytes();
        Some(bytes[bytes.len() - self.len()..].into())
    }
}

/// XORs `bytes` with the mask that MGF1 derives from `seed`.
fn mask(hash: Hash, seed: &[u8], bytes: &mut [u8]) {
    for (chunk, counter) in bytes.chunks_mut(hash.len()).zip(0u32..) {
        let mask = Zeroizing::new(hash.digest(&[seed, &counter.to_be_bytes()]));
        chunk.iter_mut().zip(mask.iter()).for_each(|(byte, mask)| *byte ^= mask);
    }
}
