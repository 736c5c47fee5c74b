//! Finds the certificates in a file as users have it.

use super::ber::Value;
use super::blocks::{self, Block, Form};
use super::pfx::Pfx;
use crate::{Certificate, Error, ImportError, Result};
use der::oid::db::rfc5911::ID_SIGNED_DATA;
use der::Tag;

/// The PEM labels that certificates come under. Windows also puts PKCS#7 under the first.
pub const LABELS: [&str; 7] = [
    "CERTIFICATE",
    "X509 CERTIFICATE",
    "TRUSTED CERTIFICATE",
    "PKCS7",
    "PKCS #7 SIGNED DATA",
    "CMS",
    "PKCS12",
];
const INVALID: Error = Error::Certificate("it is not valid X.509");

impl Certificate {
    /// Reads all the certificates of a file, in their order. It may hold X.509, PKCS#7 or PKCS#12,
    /// as PEM or DER. A PKCS#12 file with a passphrase gives [`ImportError::PassphraseNeeded`].
    pub fn parse_all(file: &[u8]) -> Result<Vec<Self>> {
        from_file(file, None)
    }

    /// As [`Certificate::parse_all`], and also decrypts the certificates of a PKCS#12 file.
    pub fn parse_all_with_passphrase(file: &[u8], passphrase: &[u8]) -> Result<Vec<Self>> {
        from_file(file, Some(passphrase))
    }
}

fn from_file(file: &[u8], passphrase: Option<&[u8]>) -> Result<Vec<Certificate>> {
    if file.len() > Certificate::MAX_FILE_LEN {
        return Err(Error::Certificate("the file is larger than 1 MiB"));
    }
    let blocks = blocks::split(file, Error::Certificate)?;
    blocks::check_whole(file, &blocks, &LABELS).map_err(Error::Certificate)?;
    let all = from_blocks(&blocks, passphrase)?;
    if all.is_empty() {
        return Err(Error::Certificate("the file holds none, as PEM or DER"));
    }
    Ok(all)
}

/// The certificates in these blocks. Blocks of any other kind are passed over.
pub fn from_blocks<'a>(
    blocks: impl IntoIterator<Item = &'a Block>,
    passphrase: Option<&[u8]>,
) -> Result<Vec<Certificate>> {
    let (mut all, mut has_pfx) = (Vec::new(), false);
    let forms = [Form::Certificate, Form::Pkcs7, Form::Pkcs12];
    for block in
        blocks.into_iter().filter(|block| block.is(&forms, |label| LABELS.contains(&label)))
    {
        let (value, form) = block.value().ok_or(INVALID)?;
        if form == Form::Pkcs7 {
            all.extend(from_pkcs7(value)?);
        } else if form != Form::Pkcs12 {
            all.push(Certificate::from_der(value.encoding).map_err(|_| INVALID)?);
        } else if std::mem::replace(&mut has_pfx, true) {
            // Each would add the cost of its key derivations.
            return Err(Error::Certificate("the file holds several PKCS#12 files"));
        } else {
            let opened = crate::scrubbed(|| Pfx::open(value, passphrase).and_then(from_pfx));
            all.extend(opened.map_err(about_certificates)?);
        }
    }
    Ok(all)
}

/// The certificates of a PKCS#12 file, if none of them can have been missed.
pub fn from_pfx(pfx: Pfx) -> Result<Vec<Certificate>> {
    if let Some(error) = pfx.unopened {
        return Err(about_certificates(error));
    }
    pfx.certificates.iter().map(|der| Certificate::from_der(der).map_err(|_| INVALID)).collect()
}

/// The certificates of a SignedData. Its signatures, if it has any, are not checked.
fn from_pkcs7(info: Value<'_>) -> Result<Vec<Certificate>> {
    let members = || {
        let (_, data) = info.content().filter(|(kind, _)| *kind == ID_SIGNED_DATA)?;
        let set = data.fields()?.into_iter().find(|field| field.is_tagged(0));
        set.map_or(Some(Vec::new()), Value::fields)
    };
    let members = members().ok_or(Error::Certificate("it is not valid PKCS#7 signed data"))?;
    // The members with other tags are attribute certificates, which certify no key.
    let certificates = members.iter().filter(|member| member.tag == Tag::Sequence);
    certificates.map(|member| Certificate::from_der(member.encoding).map_err(|_| INVALID)).collect()
}

/// Rewords an error that speaks of a key.
#[expect(clippy::wildcard_enum_match_arm, reason = "any other error is passed on unchanged")]
fn about_certificates(error: Error) -> Error {
    match error {
        Error::Import(ImportError::Malformed(reason)) => Error::Certificate(reason),
        Error::Import(ImportError::Cipher | ImportError::Form { .. }) => Error::Certificate(
            "its cipher or MAC is not supported: extract it with `openssl pkcs12 -nokeys`",
        ),
        other => other,
    }
}
