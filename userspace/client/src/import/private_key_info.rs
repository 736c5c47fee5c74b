//! PKCS#8's PrivateKeyInfo, of either version (RFC 5958).

use super::ber::Value;
use crate::{curve, lattice, rsa, ImportError, PrivateKey, Result};
use der::asn1::{BitStringRef, OctetStringRef};
use der::{oid::db::rfc5912::ID_RSASSA_PSS, Tag};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};

const INVALID: ImportError = ImportError::Malformed("it is not valid PKCS#8");

/// Reads the key. Its attributes are passed over.
pub fn parse(der: &[u8]) -> Result<PrivateKey> {
    let fields = Value::parse(der).and_then(Value::fields).ok_or(INVALID)?;
    let [version, algorithm, secret, optional @ ..] = &fields[..] else {
        return Err(INVALID.into());
    };
    let is_known = matches!(version.decode::<u8>(), Some(0 | 1))
        && optional.iter().all(|field| field.tag.is_context_specific());
    let algorithm: AlgorithmIdentifierRef<'_> =
        algorithm.decode().filter(|_| is_known).ok_or(INVALID)?;
    let secret = secret.octets().ok_or(INVALID)?;
    let is_for_pss = algorithm.oid == ID_RSASSA_PSS;
    if is_for_pss || algorithm.oid == rsa::ALGORITHM.oid {
        return Ok(PrivateKey { is_for_pss, ..rsa::private::parse(&secret)? });
    }
    let public_key = optional.iter().find(|field| field.is_tagged(1));
    let public_key = public_key.map(|field| bits(*field).ok_or(INVALID)).transpose()?;
    if let Some(set) = lattice::identify(&algorithm) {
        return lattice::private::from_pkcs8(set, &secret, public_key.map(|bits| bits.raw_bytes()));
    }
    curve::private::from_pkcs8(&PrivateKeyInfoRef {
        algorithm,
        private_key: OctetStringRef::new(&secret).map_err(|_| INVALID)?,
        public_key,
    })
}

/// The tag `[1]` stands in place of the BIT STRING's own, but ring before 0.17 put it around that.
fn bits(field: Value<'_>) -> Option<BitStringRef<'_>> {
    let string = match field.fields().as_deref() {
        Some(&[inner]) if inner.tag == Tag::BitString => inner,
        Some(_) => return None,
        None => field,
    };
    BitStringRef::from_bytes(string.contents.strip_prefix(&[0])?).ok()
}
