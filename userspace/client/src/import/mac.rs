//! The MAC over a PKCS#12 file's contents: that of RFC 7292, or PBMAC1 (RFC 9579).

use super::ber::{Secret, Value};
use super::hashes::Hash;
use super::kdf::Kdf;
use crate::{ImportError, Result};
use der::asn1::ObjectIdentifier;
use pkcs12::kdf::Pkcs12KeyType;
use std::ops::RangeInclusive;

const PBMAC1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.5.14");
/// A shorter key could be guessed, and a longer one would multiply the derivation's cost.
const PBMAC1_KEY_LEN: RangeInclusive<usize> = 20..=64;
const UNKNOWN: ImportError =
    ImportError::Form { form: "a PKCS#12 file with this kind of MAC", fix: "openssl pkcs12" };

/// A MAC whose kind is known, and whose cost is within the limits.
pub struct Mac {
    kdf: Kdf,
    key_len: usize,
    hash: &'static Hash,
    tag: Secret,
}

impl Mac {
    /// Takes a MacData.
    pub fn parse(data: Value<'_>) -> Result<Self> {
        let parts = || {
            let fields = data.fields()?;
            let [algorithm, tag] = fields.first()?.first()?;
            Some((algorithm.identified()?, tag.octets()?, *fields.get(1)?, fields.get(2).copied()))
        };
        let ((oid, parameters), tag, salt, rounds) =
            parts().ok_or(ImportError::Malformed("its MAC is not valid"))?;
        if oid != PBMAC1 {
            let hash = Hash::named(oid).ok_or(UNKNOWN)?;
            return Ok(Self {
                kdf: Kdf::pkcs12(hash, salt, rounds)?,
                key_len: (hash.len)(),
                hash,
                tag,
            });
        }
        let [kdf, hmac] = parameters.and_then(Value::first).ok_or(UNKNOWN)?;
        let hash = hmac.identified().and_then(|(oid, _)| Hash::named(oid)).ok_or(UNKNOWN)?;
        let kdf = Kdf::parse(kdf)?;
        let key_len = kdf.key_len.map(usize::from).filter(|length| PBMAC1_KEY_LEN.contains(length));
        Ok(Self { kdf, key_len: key_len.ok_or(UNKNOWN)?, hash, tag })
    }

    /// Whether this is the MAC of `contents` under `passphrase`.
    pub fn matches(&self, passphrase: &[u8], contents: &[u8]) -> Result<bool> {
        for spelling in self.kdf.spellings(passphrase) {
            let key = self.kdf.derive(&spelling, Pkcs12KeyType::Mac, self.key_len)?;
            if (self.hash.is_hmac)(&key, contents, &self.tag) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
