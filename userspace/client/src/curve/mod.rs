//! The parts of the elliptic-curve schemes that need no private key, and the layout of one that is
//! imported.

mod explicit;
pub mod private;
pub mod signing;
mod weierstrass;

use crate::{Error, KeyType, Result};
use pkcs8::der::oid::db::rfc5912;
use pkcs8::der::{asn1::AnyRef, Tag, Tagged};
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier};
use tinkey_core::curve::{Curve, Point, UNCOMPRESSED};

/// The one identifier that all keys with SEC 1 points share. Its parameter names the curve.
pub const EC: ObjectIdentifier = rfc5912::ID_EC_PUBLIC_KEY;

/// The curve's object identifier. The table's dotted forms are parsed at compile time, so one that
/// is malformed does not build.
fn oid(curve: Curve) -> &'static ObjectIdentifier {
    static OIDS: [ObjectIdentifier; Curve::ALL.len()] = {
        let (mut oids, mut index) = ([EC; _], 0);
        while index < Curve::ALL.len() {
            let curve = Curve::ALL[index];
            oids[curve as usize] = ObjectIdentifier::new_unwrap(curve.descriptor().oid);
            index += 1;
        }
        oids
    };
    &OIDS[curve as usize]
}

/// How SubjectPublicKeyInfo and PKCS#8 name the curve (RFC 5480 and RFC 8410).
pub fn algorithm(curve: Curve) -> AlgorithmIdentifierRef<'static> {
    if curve.is_sec1() {
        AlgorithmIdentifierRef { oid: EC, parameters: Some(AnyRef::from(oid(curve))) }
    } else {
        AlgorithmIdentifierRef { oid: *oid(curve), parameters: None }
    }
}

/// The inverse of [`algorithm`]. It also knows a curve by its explicit parameters, and takes NULL
/// for none. The error says what else the identifier names.
pub fn identify(identifier: &AlgorithmIdentifierRef<'_>) -> Result<Curve, String> {
    let parameters = identifier.parameters.filter(|parameters| !parameters.is_null());
    if let Some(given) = parameters.filter(|own| identifier.oid == EC && own.tag() == Tag::Sequence)
    {
        let known = Curve::ALL.into_iter().find(|&curve| explicit::describe(given, curve));
        return known.ok_or_else(|| "EC with the explicit parameters of an unknown curve".into());
    }
    let identifier = AlgorithmIdentifierRef { parameters, ..*identifier };
    let known = Curve::ALL.into_iter().find(|&curve| algorithm(curve) == identifier);
    known.ok_or_else(|| match identifier.parameters_oid() {
        Ok(curve) if identifier.oid == EC => format!("EC on the curve {}", name(curve)),
        Err(_) if identifier.oid == EC => "EC on a curve that the key does not name".into(),
        _ => name(identifier.oid),
    })
}

/// What to call an algorithm that tinkey lacks. One that is not listed goes by its identifier.
fn name(oid: ObjectIdentifier) -> String {
    let oid = oid.to_string();
    let name = match oid.as_str() {
        "1.2.840.113549.1.3.1" => "DH",
        "1.2.840.10040.4.1" => "DSA",
        "1.3.101.111" => "X448",
        "1.3.101.113" => "Ed448",
        "1.3.132.0.33" => "P-224",
        "1.3.36.3.3.2.8.1.1.7" => "brainpoolP256r1",
        "1.3.36.3.3.2.8.1.1.11" => "brainpoolP384r1",
        "1.3.36.3.3.2.8.1.1.13" => "brainpoolP512r1",
        "2.16.840.1.101.3.4.4.1" => "ML-KEM-512",
        "2.16.840.1.101.3.4.3.32" | "2.16.840.1.101.3.4.3.33" | "2.16.840.1.101.3.4.3.34" => {
            "HashML-DSA"
        }
        other if (20..32).any(|set| other == format!("2.16.840.1.101.3.4.3.{set}")) => "SLH-DSA",
        other => other,
    };
    name.into()
}

/// A well-formed point, in the encoding of [`Point`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Public {
    pub curve: Curve,
    pub point: Vec<u8>,
}

impl Public {
    pub fn new(point: Point<'_>) -> Self {
        Self { curve: point.curve(), point: point.as_bytes().into() }
    }

    /// Checks the encoding of a point. On a Weierstrass curve it also takes SEC 1's compressed form.
    pub fn parse(curve: Curve, bytes: &[u8]) -> Result<Self> {
        let point = match (is_compressed(curve, bytes), weierstrass::binding(curve)) {
            (false, _) => bytes.to_vec(),
            (true, Some(binding)) => (binding.decompress)(bytes).ok_or(Error::InvalidPoint)?,
            (true, None) => {
                return Err(Error::Unsupported(format!(
                    "compressed {} points are not supported: convert the key with \
                     `openssl ec -conv_form uncompressed`",
                    KeyType::on(curve)
                )))
            }
        };
        Point::parse(curve, &point).map(Self::new).map_err(Error::from_backend)
    }
}

fn is_compressed(curve: Curve, bytes: &[u8]) -> bool {
    curve.is_sec1() && bytes.len() == 1 + curve.element_len() && matches!(bytes[0], 2..UNCOMPRESSED)
}
