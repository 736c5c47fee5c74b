//! How PKCS#11 names curves and writes their points.

use cryptoki_sys::*;
use der::asn1::{ObjectIdentifier, OctetStringRef};
use der::{Decode, Encode};
use tinkey::{KeyType, PublicKey};
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Shape;

/// The `CKA_EC_PARAMS` that the token gives for a curve, which is its object identifier as DER.
pub fn parameters(curve: Curve) -> Option<Vec<u8>> {
    ObjectIdentifier::new(curve.descriptor().oid).ok()?.to_der().ok()
}

/// The curve that a caller's `CKA_EC_PARAMS` means.
pub fn spelled(given: &[u8]) -> Option<Curve> {
    let is_it = |&curve: &Curve| {
        names(curve).contains(&given) || parameters(curve).is_some_and(|own| own == given)
    };
    Curve::ALL.into_iter().find(is_it).or_else(|| KeyType::of_ec_parameters(given)?.kind().curve())
}

/// PKCS#11 also lets the 25519 curves go by a name, as a DER PrintableString. OpenSC 0.23 writes one
/// of those with a wrong length, so that spelling is taken too.
fn names(curve: Curve) -> &'static [&'static [u8]] {
    match curve.shape() {
        Shape::Weierstrass(_) | Shape::Koblitz163 => &[],
        Shape::Edwards25519 => &[b"\x13\x0cedwards25519"],
        Shape::Montgomery25519 => &[b"\x13\x0acurve25519", b"\x13\x0bcurve25519"],
    }
}

/// The flags by which a mechanism says that it takes this curve's field, name and form of points.
pub fn flags(curve: Curve) -> CK_FLAGS {
    match curve.shape() {
        Shape::Weierstrass(_) => CKF_EC_F_P | CKF_EC_OID | CKF_EC_UNCOMPRESS,
        Shape::Koblitz163 => CKF_EC_F_2M | CKF_EC_OID | CKF_EC_UNCOMPRESS,
        Shape::Edwards25519 | Shape::Montgomery25519 => 0,
    }
}

/// The value of `CKA_EC_POINT`, which is a DER OCTET STRING. Older clients need that wrapping for the
/// 25519 curves too.
pub fn encode_point(key: &PublicKey) -> Option<Vec<u8>> {
    OctetStringRef::new(key.point()?).ok()?.to_der().ok()
}

/// Reads a peer's point, which may be bare or in an OCTET STRING. The length tells which.
pub fn decode_point(key_type: KeyType, bytes: &[u8]) -> Option<PublicKey> {
    let parse = |point| PublicKey::from_point(key_type, point).ok();
    parse(bytes).or_else(|| parse(<&OctetStringRef>::from_der(bytes).ok()?.as_bytes()))
}
