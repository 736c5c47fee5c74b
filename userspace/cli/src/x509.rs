//! What a key signs about itself: a request for a certificate (RFC 2986), or a certificate (RFC 5280).

use crate::args::Subject;
use crate::files;
use crate::session::Session;
use anyhow::{Context, Result};
use std::time::Duration;
use tinkey::{Hash, KeyType, Scheme};
use tinkey_core::descriptor::{Sha2, Signing};
use x509_cert::certificate::{self, Rfc5280};
use x509_cert::der::asn1::{Any, BitString, ContextSpecific, OctetString};
use x509_cert::der::oid::db::{rfc5912, rfc8410};
use x509_cert::der::{oid::AssociatedOid, pem::LineEnding, Decode, Encode, EncodePem};
use x509_cert::der::{Tag, TagMode, TagNumber};
use x509_cert::ext::pkix::{name::GeneralName, BasicConstraints, SubjectAltName};
use x509_cert::ext::pkix::{KeyUsage, KeyUsages, SubjectKeyIdentifier};
use x509_cert::request::{CertReq, CertReqInfo, ExtensionReq, Version};
use x509_cert::{attr::Attributes, ext::Extension, time::Validity};
use x509_cert::{AlgorithmIdentifier, Certificate, SubjectPublicKeyInfo};

pub fn request(
    session: &Session,
    Subject { name, subject, alt_names, output }: Subject,
) -> Result<()> {
    let key = session.key(&name)?;
    let (scheme, algorithm) = signature_algorithm(key.try_public_key()?.key_type(), "request")?;
    let mut attributes = Attributes::new();
    if let Some(extension) = hosts(alt_names)? {
        attributes.insert(ExtensionReq(vec![extension]).try_into()?)?;
    }
    let public_key = SubjectPublicKeyInfo::from_der(&key.public_key().to_der())?;
    let info = CertReqInfo { version: Version::V1, subject, public_key, attributes };
    let signature = session.hsm()?.sign(&key, scheme, &info.to_der()?)?;
    let signature = BitString::from_bytes(&signature)?;
    let request = CertReq { info, algorithm, signature };
    files::write(&output.path, request.to_pem(LineEnding::LF)?.as_bytes(), 0o666)
}

pub fn self_sign(session: &Session, args: Subject, days: u16, ca: bool) -> Result<()> {
    let key = session.key(&args.name)?;
    let (scheme, algorithm) = signature_algorithm(key.try_public_key()?.key_type(), "certificate")?;
    let mut usage = KeyUsage(KeyUsages::DigitalSignature.into());
    if ca {
        usage.0 |= KeyUsages::KeyCertSign | KeyUsages::CRLSign;
    }
    let identifier = SubjectKeyIdentifier(OctetString::new(&key.fingerprint().as_bytes()[..])?);
    let mut extensions = vec![
        extension(true, BasicConstraints { ca, path_len_constraint: None })?,
        extension(true, usage)?,
        extension(false, identifier)?,
    ];
    extensions.extend(hosts(args.alt_names)?);
    let mut serial = [0; 16];
    getrandom::fill(&mut serial).context("the system's random generator failed")?;
    let validity = Validity::<Rfc5280>::from_now(Duration::from_hours(24) * days.into())?;
    let (algorithm, name) = (algorithm.to_der()?, args.subject.to_der()?);
    // The library's own builder cannot take a key whose type is known only at run time.
    let body = sequence(&[
        &tagged(0, certificate::Version::V3).to_der()?,
        &(u128::from_be_bytes(serial) | 1).to_der()?,
        &algorithm,
        &name,
        &validity.to_der()?,
        &name,
        &key.public_key().to_der(),
        &tagged(3, extensions).to_der()?,
    ])?;
    let signature = BitString::from_bytes(&session.hsm()?.sign(&key, scheme, &body)?)?;
    let certificate =
        Certificate::from_der(&sequence(&[&body, &algorithm, &signature.to_der()?])?)?;
    files::write(&args.output.path, certificate.to_pem(LineEnding::LF)?.as_bytes(), 0o666)
}

fn sequence(fields: &[&[u8]]) -> Result<Vec<u8>> {
    Ok(Any::new(Tag::Sequence, fields.concat())?.to_der()?)
}

fn tagged<T>(number: u32, value: T) -> ContextSpecific<T> {
    ContextSpecific { tag_number: TagNumber(number), tag_mode: TagMode::Explicit, value }
}

fn extension<T: AssociatedOid + Encode>(critical: bool, value: T) -> Result<Extension> {
    Ok(Extension { extn_id: T::OID, critical, extn_value: OctetString::new(value.to_der()?)? })
}

/// The extension that names the hosts, if there are any.
fn hosts(names: Vec<GeneralName>) -> Result<Option<Extension>> {
    (!names.is_empty()).then(|| extension(false, SubjectAltName(names))).transpose()
}

/// The scheme that a key signs with, and the identifier that X.509 has for that scheme.
fn signature_algorithm(key_type: KeyType, what: &str) -> Result<(Scheme, AlgorithmIdentifier)> {
    let signing = key_type.descriptor().signing;
    let signing = signing.with_context(|| format!("{key_type} keys cannot sign a {what}"))?;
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
