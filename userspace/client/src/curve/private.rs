//! Lays out a private key on a curve as the import request wants it. The backend checks the
//! scalar's range, and that the public key is the scalar's.

use super::{identify, Public, EC};
use crate::{Error, ImportError, KeyType, PrivateKey, Result};
use der::asn1::{AnyRef, BitStringRef, OctetStringRef};
use der::{Decode, Tag, TagNumber, Tagged};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};
use tinkey_core::curve::{Curve, UNCOMPRESSED};
use tinkey_core::key::Algorithm;
use zeroize::Zeroizing;

/// Takes PKCS#8 of either version.
pub fn from_pkcs8(info: &PrivateKeyInfoRef<'_>) -> Result<PrivateKey> {
    let curve = identify(&info.algorithm).map_err(ImportError::Algorithm)?;
    let outer = info.public_key.map(|bits| bits.raw_bytes());
    if !curve.is_sec1() {
        // Java 11 leaves out the inner OCTET STRING.
        if info.private_key.as_bytes().len() == curve.element_len() {
            return new(curve, info.private_key.as_bytes(), outer);
        }
        let secret = <&OctetStringRef>::from_der(info.private_key.as_bytes())
            .map_err(|_| ImportError::Malformed("it is not a valid CurvePrivateKey"))?;
        return new(curve, secret.as_bytes(), outer);
    }
    let key = decode_sec1(info.private_key.as_bytes())?;
    if key.parameters.is_some() && curve_of(&key)? != curve {
        return Err(ImportError::Inconsistent("it names two curves").into());
    }
    new(curve, key.private_key, key.public_key.into_iter().chain(outer))
}

/// Takes SEC 1's ECPrivateKey.
pub fn from_sec1(der: &[u8]) -> Result<PrivateKey> {
    let key = decode_sec1(der)?;
    new(curve_of(&key)?, key.private_key, key.public_key)
}

/// SEC 1's ECPrivateKey. The library's type for it has no room for explicit parameters.
struct EcPrivateKey<'a> {
    private_key: &'a [u8],
    parameters: Option<AnyRef<'a>>,
    public_key: Option<&'a [u8]>,
}

fn decode_sec1(der: &[u8]) -> Result<EcPrivateKey<'_>, ImportError> {
    let decode = || {
        let fields = Vec::<AnyRef<'_>>::from_der(der).ok()?;
        let [version, secret, optional @ ..] = &fields[..] else { return None };
        version.decode_as::<u8>().ok().filter(|&version| version == 1)?;
        let private_key = secret.decode_as::<&OctetStringRef>().ok()?.as_bytes();
        let mut key = EcPrivateKey { private_key, parameters: None, public_key: None };
        let tagged = |number| Tag::ContextSpecific { constructed: true, number: TagNumber(number) };
        for field in optional {
            if field.tag() == tagged(0) && key.parameters.is_none() {
                key.parameters = Some(AnyRef::from_der(field.value()).ok()?);
            } else if field.tag() == tagged(1) && key.public_key.is_none() {
                key.public_key = Some(BitStringRef::from_der(field.value()).ok()?.as_bytes()?);
            } else {
                return None;
            }
        }
        Some(key)
    };
    decode().ok_or(ImportError::Malformed("it is not a valid ECPrivateKey"))
}

fn curve_of(key: &EcPrivateKey<'_>) -> Result<Curve, ImportError> {
    let identifier = AlgorithmIdentifierRef { oid: EC, parameters: key.parameters };
    identify(&identifier).map_err(ImportError::Algorithm)
}

/// `secret` is a big-endian scalar of any width, or the 32 bytes of a 25519 key. `claims` are all
/// the copies of the public key that came with it.
pub fn new<'a>(
    curve: Curve,
    secret: &[u8],
    claims: impl IntoIterator<Item = &'a [u8]>,
) -> Result<PrivateKey> {
    let (excess, secret) = secret.split_at(secret.len().saturating_sub(curve.element_len()));
    let fits = if curve.is_sec1() {
        excess.iter().all(|&byte| byte == 0)
    } else {
        excess.is_empty() && secret.len() == curve.element_len()
    };
    if !fits {
        return Err(ImportError::Malformed("its private part has the wrong length").into());
    }
    let mut private = Zeroizing::new(vec![0; curve.private_len()]);
    private[..secret.len()].copy_from_slice(secret);
    if curve.is_sec1() {
        private[..secret.len()].reverse();
    }

    let mut points = Vec::new();
    for claim in claims {
        points.push(match Public::parse(curve, &without_hint(curve, claim)) {
            Err(Error::InvalidPoint) => {
                return Err(ImportError::Inconsistent("its public key is no point").into())
            }
            parsed => parsed?.point,
        });
    }
    points.dedup();
    if points.len() > 1 {
        return Err(ImportError::Inconsistent("it has two public keys").into());
    }
    let public = [vec![Algorithm::from(curve) as u8], points.concat()].concat();
    Ok(PrivateKey::new(KeyType::on(curve), public, private))
}

/// X9.62's hybrid form of a point is the uncompressed one, with a hint at y in its first byte.
fn without_hint(curve: Curve, point: &[u8]) -> Vec<u8> {
    match point {
        [6 | 7, coordinates @ ..] if curve.is_sec1() => [&[UNCOMPRESSED], coordinates].concat(),
        _ => point.into(),
    }
}
