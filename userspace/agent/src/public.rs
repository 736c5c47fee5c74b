//! Public keys and certificates, in the encoding that SSH calls a blob.
//!
//! A certificate is kept and offered byte for byte, and only the fields that the agent uses are
//! interpreted. The library's own parser refuses one that is valid forever.

use crate::wire::{self, Fields};
use anyhow::{anyhow, bail, Context, Result};
use ssh_encoding::base64::{Base64, Base64Unpadded, Encoding};
use ssh_encoding::Decode;
use ssh_key::{public::KeyData, Signature};
use ssh_signature::Verifier;
use std::time::{SystemTime, UNIX_EPOCH};
use tinkey::Hash;
use wildmatch::WildMatch;

const CERTIFICATE_SUFFIX: &[u8] = b"-cert-v01@openssh.com";
const HOST_CERTIFICATE: u32 = 2;

/// Keys whose fields have the same layout.
#[derive(Clone, Copy)]
pub enum Family {
    Rsa,
    Ecdsa,
    Ed25519,
}

impl Family {
    pub fn of(name: &[u8]) -> Result<Self> {
        Ok(match name {
            b"ssh-rsa" => Self::Rsa,
            b"ssh-ed25519" => Self::Ed25519,
            _ if name.starts_with(b"ecdsa-sha2-") => Self::Ecdsa,
            _ => bail!("tinkey has no keys of the type {}", wire::printable(name)),
        })
    }

    /// How many fields follow the name in a public key.
    pub fn public_fields(self) -> usize {
        match self {
            Self::Rsa | Self::Ecdsa => 2,
            Self::Ed25519 => 1,
        }
    }
}

/// If `name` is a type of certificate, the type of the key in it.
pub fn certified_type(name: &[u8]) -> Option<&[u8]> {
    name.strip_suffix(CERTIFICATE_SUFFIX)
}

/// An OpenSSH certificate, whose signature has not been checked.
pub struct Certificate<'a> {
    /// The name and the fields of the certified key.
    pub key: Vec<&'a [u8]>,
    /// The blob of the authority's key.
    pub authority: &'a [u8],
    role: u32,
    principals: Fields<'a>,
    validity: std::ops::Range<u64>,
    critical_options: &'a [u8],
    signed: &'a [u8],
    signature: &'a [u8],
}

impl<'a> Certificate<'a> {
    /// Gives `None` for the blob of a plain key.
    pub fn parse(blob: &'a [u8]) -> Result<Option<Self>> {
        let mut fields = Fields(blob);
        let Some(name) = certified_type(fields.string()?) else { return Ok(None) };
        let _nonce = fields.string()?;
        let key = [vec![name], fields.strings(Family::of(name)?.public_fields())?].concat();
        let (_serial, role, _id) = (fields.u64()?, fields.u32()?, fields.string()?);
        let (principals, validity) = (fields.nested()?, fields.u64()?..fields.u64()?);
        let critical_options = fields.string()?;
        let (_extensions, _reserved) = (fields.string()?, fields.string()?);
        let authority = fields.string()?;
        let signed = &blob[..blob.len() - fields.0.len()];
        let signature = fields.string()?;
        fields.end()?;
        Ok(Some(Self {
            key,
            authority,
            role,
            principals,
            validity,
            critical_options,
            signed,
            signature,
        }))
    }

    pub fn check_signature(&self) -> Result<()> {
        verify(self.authority, self.signed, self.signature)
    }

    /// Whether it says that its key now belongs to `host`. With no principals, it is for any host.
    pub fn names_host(&self, host: &str) -> bool {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let named = |patterns: Vec<&str>| {
            patterns.is_empty() || patterns.iter().any(|name| WildMatch::new(name).matches(host))
        };
        self.role == HOST_CERTIFICATE
            && self.validity.contains(&now)
            // None is defined for hosts, and an unknown one must not be ignored.
            && self.critical_options.is_empty()
            && self.principals.repeated(Fields::name).is_ok_and(named)
    }
}

/// The blob of the key in a certificate. A plain key's blob stays as it is.
pub fn plain(blob: &[u8]) -> Result<Vec<u8>> {
    let certificate = Certificate::parse(blob).context("a key or certificate is not valid")?;
    Ok(certificate.map_or_else(|| blob.into(), |certificate| wire::strings(&certificate.key)))
}

/// The blob in a line of a `.pub` file.
pub fn from_line(line: &str) -> Result<Vec<u8>> {
    let blob = line.split_whitespace().nth(1).and_then(|text| Base64::decode_vec(text).ok());
    blob.context("it is not in OpenSSH's form")
}

/// The fingerprint that `ssh-add -l` shows.
pub fn fingerprint(blob: &[u8]) -> Result<String> {
    let digest = Hash::Sha256.digest_reader(&plain(blob)?[..])?;
    Ok(format!("SHA256:{}", Base64Unpadded::encode_string(&digest)))
}

/// Checks a signature by the key or certificate `blob`. One that uses SHA-1 fails.
pub fn verify(blob: &[u8], message: &[u8], signature: &[u8]) -> Result<()> {
    let key = KeyData::decode(&mut &plain(blob)?[..]).context("its key is not valid")?;
    let signature = Signature::try_from(signature).context("it is malformed, or uses SHA-1")?;
    key.verify(message, &signature).map_err(|_| anyhow!("it does not verify"))
}
