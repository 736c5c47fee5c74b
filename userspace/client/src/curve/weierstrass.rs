//! Binds each Weierstrass curve to the RustCrypto crate that computes with its public keys.

use p256::elliptic_curve::{self, sec1::ToSec1Point};
use signature::hazmat::PrehashVerifier;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Shape;
use tinkey_core::for_every_curve;

/// What the client needs of a curve's crate. Each function gives `None` if its input is invalid.
pub struct Binding {
    /// Turns a point in any form of SEC 1 into the uncompressed form.
    pub decompress: fn(point: &[u8]) -> Option<Vec<u8>>,
    /// Turns an ECDSA signature from r and s side by side into minimal DER.
    pub to_der: fn(fixed: &[u8]) -> Option<Vec<u8>>,
    /// The inverse of `to_der`.
    pub from_der: fn(der: &[u8]) -> Option<Vec<u8>>,
    /// Checks an ECDSA signature that is given as r and s side by side.
    pub verify: Verify,
    low_word_of_order: u64,
}

type Verify = fn(point: &[u8], digest: &[u8], fixed: &[u8]) -> Option<()>;

/// Makes the [`Binding`] of a crate, given that crate's type for the curve.
macro_rules! bind {
    ($library:ident::$curve:ident) => {{
        use $library::ecdsa::{Signature, VerifyingKey};
        use $library::{$curve, PublicKey};
        Binding {
            decompress: |point| {
                Some(PublicKey::from_sec1_bytes(point).ok()?.to_sec1_point(false).as_bytes().into())
            },
            to_der: |fixed| Some(Signature::from_slice(fixed).ok()?.to_der().as_bytes().into()),
            from_der: |der| Some(Signature::from_der(der).ok()?.to_bytes().to_vec()),
            verify: |point, digest, fixed| {
                let key = VerifyingKey::from_sec1_bytes(point).ok()?;
                // Both s and its negative are valid, but a library may insist on the smaller.
                key.verify_prehash(digest, &Signature::from_slice(fixed).ok()?.normalize_s()).ok()
            },
            low_word_of_order: <$curve as elliptic_curve::Curve>::ORDER.as_ref().as_words()[0],
        }
    }};
}

/// The binding of `curve`, if that is a Weierstrass curve.
pub const fn binding(curve: Curve) -> Option<Binding> {
    match curve {
        Curve::P256 => Some(bind!(p256::NistP256)),
        Curve::P384 => Some(bind!(p384::NistP384)),
        Curve::P521 => Some(bind!(p521::NistP521)),
        Curve::Secp256k1 => Some(bind!(k256::Secp256k1)),
        Curve::Ed25519 | Curve::X25519 | Curve::K163 => None,
    }
}

for_every_curve!(|curve| match binding(curve) {
    Some(Binding { low_word_of_order, .. }) => {
        assert!(low_word_of_order == curve.low_word_of_order(), "a curve has another's crate")
    }
    None => {
        assert!(!matches!(curve.shape(), Shape::Weierstrass(_)), "a Weierstrass curve has no crate")
    }
});
