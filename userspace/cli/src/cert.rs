//! `cert`: a key's certificates, and the request for one (RFC 2986).

use crate::args::{Cert, Output};
use crate::files;
use crate::session::Session;
use anyhow::{ensure, Context, Result};
use std::net::IpAddr;
use std::path::Path;
use tinkey::{Certificate, Error, Hash, KeyType};
use x509_cert::der::asn1::{Any, BitString, Ia5String, OctetString};
use x509_cert::der::oid::db::{rfc5912, rfc8410};
use x509_cert::der::{oid::AssociatedOid, pem::LineEnding, Decode, Encode, EncodePem};
use x509_cert::ext::pkix::{name::GeneralName, SubjectAltName};
use x509_cert::request::{CertReq, CertReqInfo, ExtensionReq, Version};
use x509_cert::{attr::Attributes, ext::Extension, name::Name};
use x509_cert::{AlgorithmIdentifier, SubjectPublicKeyInfo};

pub fn cert(session: &Session, command: Cert) -> Result<()> {
    match command {
        Cert::Request { name, subject, alt_names, output } => {
            request(session, &name, subject, alt_names, &output)
        }
        Cert::Attach { name, file } => attach(session, &name, &file),
        Cert::Show { name, output } => show(session, &name, &output),
    }
}

fn attach(session: &Session, name: &str, path: &Path) -> Result<()> {
    session.key(name)?;
    let file = files::read(path, Certificate::MAX_FILE_LEN)?;
    let chain = Certificate::parse_all(&file).with_context(|| files::name(path))?;
    session.store()?.set_certificates(name, &chain)?;
    let (count, plural) = (chain.len(), if chain.len() == 1 { "" } else { "s" });
    files::note(format_args!("Attached {count} certificate{plural} to the key {name:?}."));
    Ok(())
}

fn show(session: &Session, name: &str, output: &Output) -> Result<()> {
    session.key(name)?;
    let chain = session.store()?.certificates(name)?;
    ensure!(!chain.is_empty(), Error::CertificateMissing(name.into()));
    let text: String = chain.iter().map(Certificate::to_pem).collect();
    files::write(&output.path, text.as_bytes(), 0o666)
}

fn request(
    session: &Session,
    name: &str,
    subject: Name,
    alt_names: Vec<GeneralName>,
    output: &Output,
) -> Result<()> {
    let key = session.key(name)?;
    let key_type = key.public_key().key_type();
    let (hash, oid, parameters) = match key_type {
        KeyType::Rsa { .. } => {
            (Hash::Sha256, rfc5912::SHA_256_WITH_RSA_ENCRYPTION, Some(Any::null()))
        }
        KeyType::P256 => (Hash::Sha256, rfc5912::ECDSA_WITH_SHA_256, None),
        KeyType::P384 => (Hash::Sha384, rfc5912::ECDSA_WITH_SHA_384, None),
        KeyType::Ed25519 => (Hash::Sha512, rfc8410::ID_ED_25519, None),
        _ => anyhow::bail!("{key_type} keys cannot sign a request"),
    };
    let mut attributes = Attributes::new();
    if !alt_names.is_empty() {
        let extn_value = OctetString::new(SubjectAltName(alt_names).to_der()?)?;
        let extension = Extension { extn_id: SubjectAltName::OID, critical: false, extn_value };
        attributes.insert(ExtensionReq(vec![extension]).try_into()?)?;
    }
    let public_key = SubjectPublicKeyInfo::from_der(&key.public_key().to_der())?;
    let info = CertReqInfo { version: Version::V1, subject, public_key, attributes };
    let signature = session.hsm()?.sign(&key, key_type.scheme(hash)?, &info.to_der()?)?;
    let signature = BitString::from_bytes(&signature)?;
    let request = CertReq { info, algorithm: AlgorithmIdentifier { oid, parameters }, signature };
    files::write(&output.path, request.to_pem(LineEnding::LF)?.as_bytes(), 0o666)
}

/// Parses `--subject`.
pub fn subject(text: &str) -> Result<Name> {
    let name = text.parse::<Name>().ok().filter(|name| !name.is_empty());
    name.context("write it as in RFC 4514, such as 'CN=example.org,O=Example\\, Inc.,C=US'")
}

/// Parses `--alt-name`.
pub fn alt_name(text: &str) -> Result<GeneralName> {
    if let Ok(address) = text.parse::<IpAddr>() {
        return Ok(address.into());
    }
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.*".contains(&byte);
    ensure!(
        !text.is_empty() && text.bytes().all(allowed),
        "give one IP address or DNS name, in its xn-- form if it is not ASCII"
    );
    Ok(GeneralName::DnsName(Ia5String::new(text)?))
}
