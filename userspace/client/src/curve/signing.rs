//! The encodings of ECDSA signatures, and the verification of ECDSA and Ed25519. Nothing here is
//! secret.

use super::weierstrass::binding;
use super::Public;
use crate::{Error, Result};
use tinkey_core::curve::Curve;

/// How the two numbers of an ECDSA signature, r and s, are written.
#[derive(Clone, Copy)]
pub enum Encoding {
    /// As a DER sequence of two integers.
    Der,
    /// Side by side, each as wide as the curve's order. The backends return this.
    Fixed,
}

/// The digest as backends and libraries take it. Only as many of its leftmost bits count as the order
/// has. So a long one is cut to the order's bytes, and a short one gets no more zeros than fit those bits.
pub fn ecdsa_input(curve: Curve, digest: &[u8]) -> Result<Vec<u8>> {
    if digest.is_empty() {
        return Err(Error::Length { what: "digest", expected: curve.element_len(), actual: 0 });
    }
    let digest = &digest[..digest.len().min(curve.element_len())];
    Ok([&vec![0; (curve.order_bits() / 8).saturating_sub(digest.len())], digest].concat())
}

/// Writes a signature from a backend as `encoding` asks.
pub fn encode_ecdsa(curve: Curve, encoding: Encoding, fixed: Vec<u8>) -> Result<Vec<u8>> {
    match encoding {
        Encoding::Der => binding(curve).and_then(|own| (own.to_der)(&fixed)).ok_or(Error::Fault),
        Encoding::Fixed => Ok(fixed),
    }
}

pub fn verify_ecdsa(
    key: &Public,
    encoding: Encoding,
    digest: &[u8],
    signature: &[u8],
) -> Result<()> {
    let input = ecdsa_input(key.curve, digest)?;
    let verified = binding(key.curve).and_then(|own| match encoding {
        Encoding::Der => (own.verify)(&key.point, &input, &(own.from_der)(signature)?),
        Encoding::Fixed => (own.verify)(&key.point, &input, signature),
    });
    verified.ok_or(Error::BadSignature)
}

pub fn verify_ed25519(key: &Public, message: &[u8], signature: &[u8]) -> Result<()> {
    let verified = ed25519_dalek::VerifyingKey::try_from(&key.point[..])
        .and_then(|key| key.verify_strict(message, &signature.try_into()?));
    verified.or(Err(Error::BadSignature))
}
