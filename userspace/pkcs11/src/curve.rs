//! How PKCS#11 names curves and writes their points.

use cryptoki_sys::*;
use der::asn1::OctetStringRef;
use der::{Decode, Encode};
use tinkey::{KeyType, PublicKey};

pub struct Curve {
    pub key_type: KeyType,
    pub kind: CK_KEY_TYPE,
    /// Each `CKA_EC_PARAMS` that means this curve. The token gives the first, its standard OID.
    pub spellings: &'static [&'static [u8]],
}

/// The 25519 curves also go by a name. OpenSC 0.23 gives one of those a wrong length.
const ALL: [Curve; 5] = [
    Curve {
        key_type: KeyType::P256,
        kind: CKK_EC,
        spellings: &[b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07"],
    },
    Curve { key_type: KeyType::P384, kind: CKK_EC, spellings: &[b"\x06\x05\x2b\x81\x04\x00\x22"] },
    Curve { key_type: KeyType::K163, kind: CKK_EC, spellings: &[b"\x06\x05\x2b\x81\x04\x00\x01"] },
    Curve {
        key_type: KeyType::Ed25519,
        kind: CKK_EC_EDWARDS,
        spellings: &[b"\x06\x03\x2b\x65\x70", b"\x13\x0cedwards25519"],
    },
    Curve {
        key_type: KeyType::X25519,
        kind: CKK_EC_MONTGOMERY,
        spellings: &[b"\x06\x03\x2b\x65\x6e", b"\x13\x0acurve25519", b"\x13\x0bcurve25519"],
    },
];

pub fn of(key_type: KeyType) -> Option<&'static Curve> {
    ALL.iter().find(|curve| curve.key_type == key_type)
}

pub fn spelled(parameters: &[u8]) -> Option<&'static Curve> {
    ALL.iter().find(|curve| curve.spellings.contains(&parameters))
}

/// `CKA_EC_POINT`: a DER OCTET STRING. Older clients need that for the 25519 curves too.
pub fn encode_point(key: &PublicKey) -> Option<Vec<u8>> {
    OctetStringRef::new(key.point()?).ok()?.to_der().ok()
}

/// A peer's point, bare or in an OCTET STRING. The length tells which.
pub fn decode_point(key_type: KeyType, bytes: &[u8]) -> Option<PublicKey> {
    let parse = |point| PublicKey::from_point(key_type, point).ok();
    parse(bytes).or_else(|| parse(<&OctetStringRef>::from_der(bytes).ok()?.as_bytes()))
}
