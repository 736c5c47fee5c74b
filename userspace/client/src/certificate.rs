//! X.509 certificates, as the store keeps them beside keys.

use crate::{armour, PublicKey};
use der::{asn1::AnyRef, Decode, Reader, Tag};
use std::collections::{HashMap, HashSet, VecDeque};

const LABEL: &str = "CERTIFICATE";

/// An X.509 certificate. Only its serial number, names and key are read, so neither its signature
/// nor its dates are checked. The `import` module finds certificates in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    der: Vec<u8>,
    subject: Vec<u8>,
    issuer: Vec<u8>,
    serial_number: Vec<u8>,
    public_key: Vec<u8>,
}

impl Certificate {
    /// The size of the largest file that is read, in bytes.
    pub const MAX_FILE_LEN: usize = 1 << 20;

    /// Finds the fields that tinkey uses. Real certificates break the rules in the others.
    pub(crate) fn from_der(der: &[u8]) -> der::Result<Self> {
        let [signed, _algorithm, _signature] = Vec::<AnyRef<'_>>::from_der(der)?[..] else {
            return Err(Tag::Sequence.value_error().into());
        };
        signed.sequence(|reader| {
            // The first version of X.509 has no field for the version.
            if Tag::peek(reader)?.is_context_specific() {
                reader.tlv_bytes()?;
            }
            let mut next = |tag| -> der::Result<Vec<u8>> {
                Tag::peek(reader)?.assert_eq(tag)?;
                Ok(reader.tlv_bytes()?.into())
            };
            let serial_number = next(Tag::Integer)?;
            let _algorithm = next(Tag::Sequence)?;
            let issuer = next(Tag::Sequence)?;
            let _validity = next(Tag::Sequence)?;
            let subject = next(Tag::Sequence)?;
            let public_key = next(Tag::Sequence)?;
            reader.drain(reader.remaining_len())?;
            Ok(Self { der: der.into(), subject, issuer, serial_number, public_key })
        })
    }

    /// Puts certificates in the order that TLS wants: that of `key`, its issuer's, and so on. Those
    /// that are not on this path follow in their own order, and repeats are left out. It is `None`
    /// if no certificate is for `key`.
    pub fn chain(certificates: &[Self], key: &PublicKey) -> Option<Vec<Self>> {
        let mut last = certificates.iter().find(|certificate| certificate.is_for(key))?;
        let mut by_subject = HashMap::<_, VecDeque<_>>::new();
        for other in certificates.iter().filter(|other| *other != last) {
            by_subject.entry(&other.subject).or_default().push_back(other);
        }
        let mut path = vec![last];
        while last.issuer != last.subject {
            let Some(issuer) = by_subject.get_mut(&last.issuer).and_then(VecDeque::pop_front)
            else {
                break;
            };
            path.push(issuer);
            last = issuer;
        }
        let mut seen = HashSet::new();
        let all = path.into_iter().chain(certificates);
        Some(all.filter(|certificate| seen.insert(&certificate.der)).cloned().collect())
    }

    /// Whether this is a certificate of `key`.
    pub fn is_for(&self, key: &PublicKey) -> bool {
        PublicKey::parse(&self.public_key).is_ok_and(|own| own == *key)
    }

    /// The whole certificate, as DER.
    pub fn as_der(&self) -> &[u8] {
        &self.der
    }

    /// The whole certificate, as PEM.
    pub fn to_pem(&self) -> String {
        armour::pem(LABEL, self.der.clone())
    }

    /// The subject's name, as DER.
    pub fn subject(&self) -> &[u8] {
        &self.subject
    }

    /// The issuer's name, as DER.
    pub fn issuer(&self) -> &[u8] {
        &self.issuer
    }

    /// The serial number, as DER.
    pub fn serial_number(&self) -> &[u8] {
        &self.serial_number
    }
}
