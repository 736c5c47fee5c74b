//! Lays out a private key on a curve as the import request wants it. The backend checks the
//! scalar's range, and that the public key is the scalar's.

use super::{identify, Public, EC};
use crate::{Error, ImportError, KeyType, PrivateKey, Result};
use pkcs8::der::asn1::{AnyRef, OctetStringRef};
use pkcs8::der::{Decode, Tag, Tagged};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};
use sec1::EcPrivateKey;
use tinkey_core::curve::{Curve, PRIVATE_LEN};
use tinkey_core::key::Algorithm;
use zeroize::Zeroizing;

/// Takes PKCS#8 of either version.
pub fn from_pkcs8(info: &PrivateKeyInfoRef<'_>) -> Result<PrivateKey> {
    let curve = identify(&info.algorithm).map_err(ImportError::Algorithm)?;
    let outer = info.public_key.map(|bits| bits.raw_bytes());
    if !curve.is_sec1() {
        let secret = <&OctetStringRef>::from_der(info.private_key.as_bytes())
            .map_err(|_| ImportError::Malformed("it is not a valid CurvePrivateKey"))?;
        return new(curve, secret.as_bytes(), outer);
    }
    let key = decode_sec1(info.private_key.as_bytes())?;
    if key.parameters.is_some() && named_curve(&key)? != curve {
        return Err(ImportError::Inconsistent("it names two curves").into());
    }
    new(curve, key.private_key, key.public_key.into_iter().chain(outer))
}

/// Takes SEC 1's ECPrivateKey.
pub fn from_sec1(der: &[u8]) -> Result<PrivateKey> {
    let key = decode_sec1(der)?;
    new(named_curve(&key)?, key.private_key, key.public_key)
}

fn decode_sec1(der: &[u8]) -> Result<EcPrivateKey<'_>, ImportError> {
    EcPrivateKey::from_der(der).map_err(|_| {
        let fields = Vec::<AnyRef<'_>>::from_der(der).unwrap_or_default();
        match fields.get(2).map(|field| AnyRef::from_der(field.value()).map(|any| any.tag())) {
            Some(Ok(Tag::Sequence)) => ImportError::Form {
                form: "an EC key with explicit parameters",
                fix: "openssl ec -param_enc named_curve",
            },
            _ => ImportError::Malformed("it is not a valid ECPrivateKey"),
        }
    })
}

fn named_curve(key: &EcPrivateKey<'_>) -> Result<Curve, ImportError> {
    let oid = key.parameters.and_then(|parameters| parameters.named_curve());
    let parameters = oid.as_ref().map(AnyRef::from);
    identify(&AlgorithmIdentifierRef { oid: EC, parameters }).map_err(ImportError::Algorithm)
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
    let mut private = Zeroizing::new(vec![0; PRIVATE_LEN]);
    private[..secret.len()].copy_from_slice(secret);
    if curve.is_sec1() {
        private[..secret.len()].reverse();
    }

    let mut points = Vec::new();
    for claim in claims {
        points.push(match Public::parse(curve, claim) {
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
    Ok(PrivateKey {
        key_type: KeyType::on(curve),
        public: [vec![Algorithm::from(curve) as u8], points.concat()].concat(),
        private,
    })
}
