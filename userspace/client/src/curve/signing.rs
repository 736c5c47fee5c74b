//! The encodings of ECDSA signatures, and the verification of those and of Ed25519's. All is public.

use super::Public;
use crate::{Error, Result, Scheme};
use signature::hazmat::PrehashVerifier;
use tinkey_core::curve::Curve;

/// Runs `$body` with `$ecdsa` naming the ECDSA module of the curve's crate.
macro_rules! with_ecdsa {
    ($curve:expr, $ecdsa:ident => $body:expr) => {
        match $curve {
            Curve::P256 => {
                use p256::ecdsa as $ecdsa;
                $body
            }
            Curve::P384 => {
                use p384::ecdsa as $ecdsa;
                $body
            }
            _ => None,
        }
    };
}

/// The number that ECDSA signs, as wide as the order: a longer digest gives its leftmost bits.
pub fn ecdsa_input(curve: Curve, digest: &[u8]) -> Result<Vec<u8>> {
    if digest.is_empty() {
        return Err(Error::Length { what: "digest", expected: curve.element_len(), actual: 0 });
    }
    let digest = &digest[..digest.len().min(curve.element_len())];
    Ok([&vec![0; curve.element_len() - digest.len()], digest].concat())
}

/// r and s, from side by side to minimal DER.
pub fn ecdsa_der(curve: Curve, fixed: &[u8]) -> Result<Vec<u8>> {
    let der = with_ecdsa!(curve, ecdsa => {
        ecdsa::Signature::from_slice(fixed).ok().map(|both| both.to_der().as_bytes().into())
    });
    der.ok_or(Error::Fault)
}

/// `input` is the digest for ECDSA, and the message for Ed25519.
pub fn verify(key: &Public, scheme: Scheme, input: &[u8], signature: &[u8]) -> Result<()> {
    let verified = match scheme {
        Scheme::Ed25519 => verify_ed25519(&key.point, input, signature),
        _ => verify_ecdsa(key, scheme, &ecdsa_input(key.curve, input)?, signature),
    };
    verified.ok_or(Error::BadSignature)
}

fn verify_ecdsa(key: &Public, scheme: Scheme, input: &[u8], signature: &[u8]) -> Option<()> {
    with_ecdsa!(key.curve, ecdsa => {
        let signature = match scheme {
            Scheme::EcdsaRaw => ecdsa::Signature::from_slice(signature),
            _ => ecdsa::Signature::from_der(signature),
        };
        let key = ecdsa::VerifyingKey::from_sec1_bytes(&key.point).ok()?;
        key.verify_prehash(input, &signature.ok()?).ok()
    })
}

fn verify_ed25519(point: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    let key = ed25519_dalek::VerifyingKey::try_from(point).ok()?;
    key.verify_strict(message, &ed25519_dalek::Signature::from_slice(signature).ok()?).ok()
}
