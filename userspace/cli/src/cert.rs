//! `cert`: a key's certificates.

use crate::args::{Cert, Output};
use crate::passphrase::{explain, Source};
use crate::session::Session;
use crate::{files, process, x509};
use anyhow::{ensure, Context, Result};
use std::path::Path;
use tinkey::{Certificate, Error, ImportError, Zeroizing};

/// How the first word of an OpenSSH certificate ends.
const SSH_TYPE: &[u8] = b"-cert-v01@openssh.com";

pub fn cert(session: &Session, command: Cert) -> Result<()> {
    match command {
        Cert::Request(subject) => x509::request(session, subject),
        Cert::SelfSign { subject, days, ca } => x509::self_sign(session, subject, days, ca),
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
