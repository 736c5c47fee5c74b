//! `cert`: a key's certificates, and the request for one (RFC 2986).

use crate::args::{Cert, Output};
use crate::passphrase::{explain, Source};
use crate::session::Session;
use crate::{files, process};
use anyhow::{ensure, Context, Result};
use std::path::Path;
use tinkey::{Certificate, Error, Hash, ImportError, KeyType, Scheme, Zeroizing};
use tinkey_core::descriptor::{Sha2, Signing};
use x509_cert::der::asn1::{Any, BitString, OctetString};
use x509_cert::der::oid::db::{rfc5912, rfc8410};
use x509_cert::der::{oid::AssociatedOid, pem::LineEnding, Decode, Encode, EncodePem};
use x509_cert::ext::pkix::{name::GeneralName, SubjectAltName};
use x509_cert::request::{CertReq, CertReqInfo, ExtensionReq, Version};
use x509_cert::{attr::Attributes, ext::Extension, name::Name};
use x509_cert::{AlgorithmIdentifier, SubjectPublicKeyInfo};

/// How the first word of an OpenSSH certificate ends.
const SSH_TYPE: &[u8] = b"-cert-v01@openssh.com";

pub fn cert(session: &Session, command: Cert) -> Result<()> {
    match command {
        Cert::Request { name, subject, alt_names, output } => {
            request(session, &name, subject, alt_names, &output)
        }
        Cert::Attach { name, file, key_passphrase_file } => {
            attach(session, &name, &file, key_passphrase_file.as_deref())
        }
        Cert::Show { name, output } => show(session, &name, &output),
    }
}

fn attach(session: &Session, name: &str, path: &Path, key_file: Option<&Path>) -> Result<()> {
    let key = session.key(name)?;
    key.try_public_key()?;
    process::avoid_swap();
    let file = files::read(path, Certificate::MAX_FILE_LEN)?;
    if file.windows(SSH_TYPE.len()).take(100).any(|text| text == SSH_TYPE) {
        tinkey_agent::check_certificate(&file, key.public_key())
            .with_context(|| files::name(path))?;
        session.store()?.set_ssh_certificate(name, &file)?;
        files::note(format_args!("Attached an SSH certificate to the key {name:?}."));
        return Ok(());
    }
    let chain = Certificate::chain(&parse(file, path, key_file)?, key.public_key());
    let chain = chain.ok_or_else(|| Error::OtherCertificate(name.into()))?;
    session.store()?.set_certificates(name, &chain)?;
    note_attached(name, &chain);
    Ok(())
}

/// The file may also hold a private key, which is wiped before the store can make us wait.
fn parse(
    file: Zeroizing<Vec<u8>>,
    path: &Path,
    key_file: Option<&Path>,
) -> Result<Vec<Certificate>> {
    let certificates = match process::undisturbed(|| Certificate::parse_all(&file)) {
        Err(Error::Import(ImportError::PassphraseNeeded)) => {
            let source = Source { file: key_file, option: "--key-passphrase-file" };
            source.read("Passphrase of the PKCS#12 file: ").and_then(|passphrase| {
                source.warn_of_page_cache();
                process::undisturbed(|| Certificate::parse_all_with_passphrase(&file, &passphrase))
                    .map_err(|error| explain(error, &passphrase))
            })
        }
        certificates => certificates.map_err(Into::into),
    };
    certificates.with_context(|| files::name(path))
}

pub fn note_attached(name: &str, chain: &[Certificate]) {
    let (count, plural) = (chain.len(), if chain.len() == 1 { "" } else { "s" });
    files::note(format_args!("Attached {count} certificate{plural} to the key {name:?}."));
}

fn show(session: &Session, name: &str, output: &Output) -> Result<()> {
    session.key(name)?.try_public_key()?;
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
    let (scheme, algorithm) = signature_algorithm(key.try_public_key()?.key_type())?;
    let mut attributes = Attributes::new();
    if !alt_names.is_empty() {
        let extn_value = OctetString::new(SubjectAltName(alt_names).to_der()?)?;
        let extension = Extension { extn_id: SubjectAltName::OID, critical: false, extn_value };
        attributes.insert(ExtensionReq(vec![extension]).try_into()?)?;
    }
    let public_key = SubjectPublicKeyInfo::from_der(&key.public_key().to_der())?;
    let info = CertReqInfo { version: Version::V1, subject, public_key, attributes };
    let signature = session.hsm()?.sign(&key, scheme, &info.to_der()?)?;
    let signature = BitString::from_bytes(&signature)?;
    let request = CertReq { info, algorithm, signature };
    files::write(&output.path, request.to_pem(LineEnding::LF)?.as_bytes(), 0o666)
}

/// The scheme that a key signs a request with, and the identifier that X.509 has for that scheme.
fn signature_algorithm(key_type: KeyType) -> Result<(Scheme, AlgorithmIdentifier)> {
    let signing = key_type.descriptor().signing;
    let signing = signing.with_context(|| format!("{key_type} keys cannot sign a request"))?;
    let (scheme, oid, parameters) = match signing {
        Signing::Rsa => {
            let oid = rfc5912::SHA_256_WITH_RSA_ENCRYPTION;
            (Scheme::Pkcs1v15(Hash::Sha256), oid, Some(Any::null()))
        }
        Signing::Ecdsa { hash, .. } => {
            let oid = match hash {
                Sha2::Sha256 => rfc5912::ECDSA_WITH_SHA_256,
                Sha2::Sha384 => rfc5912::ECDSA_WITH_SHA_384,
                Sha2::Sha512 => rfc5912::ECDSA_WITH_SHA_512,
            };
            (Scheme::Ecdsa(hash.into()), oid, None)
        }
        Signing::Ed25519 => (Scheme::Ed25519, rfc8410::ID_ED_25519, None),
        // RFC 9881 gives the key and its signatures one identifier.
        Signing::MlDsa => (Scheme::MlDsa, key_type.descriptor().oid.parse()?, None),
    };
    Ok((scheme, AlgorithmIdentifier { oid, parameters }))
}
