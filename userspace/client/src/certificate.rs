//! X.509 certificates, as the store keeps them beside keys.

use crate::{armour, Error, PublicKey, Result};
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::{self, Decode, Encode};

const LABEL: &str = "CERTIFICATE";

/// An X.509 certificate. Neither its signature nor its dates are checked.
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

    /// Reads the one certificate of a DER file, or all those of a PEM file, in their order.
    pub fn parse_all(file: &[u8]) -> Result<Vec<Self>> {
        if file.len() > Self::MAX_FILE_LEN {
            return Err(Error::Certificate("the file is larger than 1 MiB"));
        }
        if let Ok(certificate) = Self::from_der(file) {
            return Ok(vec![certificate]);
        }
        armour::refuse_utf16(file)?;
        let mut blocks = armour::blocks(file).map_err(Error::Certificate)?;
        blocks.retain(|block| block.tag() == LABEL);
        if blocks.is_empty() {
            return Err(Error::Certificate("the file holds none, as PEM or DER"));
        }
        if file.windows(17).filter(|text| text == b"BEGIN CERTIFICATE").count() > blocks.len() {
            return Err(Error::Certificate("the file is truncated, or also holds a request"));
        }
        let all = blocks.iter().map(|block| Self::from_der(block.contents()));
        all.collect::<der::Result<_>>().map_err(|_| Error::Certificate("it is not valid X.509"))
    }

    fn from_der(der: &[u8]) -> der::Result<Self> {
        let certificate = CertificateInner::<Raw>::from_der(der)?;
        let fields = certificate.tbs_certificate();
        Ok(Self {
            der: der.into(),
            subject: fields.subject().to_der()?,
            issuer: fields.issuer().to_der()?,
            serial_number: fields.serial_number().to_der()?,
            public_key: fields.subject_public_key_info().to_der()?,
        })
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
