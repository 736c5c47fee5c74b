//! Finds the private key in a file as users have it, and the certificates that come with it.

mod ber;
mod blocks;
mod certificates;
mod ciphers;
mod encrypted;
mod hashes;
mod kdf;
mod mac;
mod openssh;
mod pfx;
mod private_key_info;

use crate::{curve, rsa, Certificate, Error, ImportError, PrivateKey, Result};
use ber::Value;
use blocks::{Block, Form};
use encrypted::Encrypted;
use pfx::Pfx;

impl PrivateKey {
    /// The size of the largest file that is read, in bytes.
    pub const MAX_FILE_LEN: usize = 1 << 20;

    /// Reads a key of any [`KeyType`](crate::KeyType) from PKCS#8, PKCS#1 or SEC 1, as PEM or DER,
    /// from PKCS#12, or from OpenSSH's form. Text around a PEM key is passed over, and
    /// [`PrivateKey::certificates`] has the file's certificates. An encrypted key gives
    /// [`ImportError::PassphraseNeeded`].
    pub fn parse(file: &[u8]) -> Result<Self> {
        crate::scrubbed(|| from_file(file, None))
    }

    /// As [`PrivateKey::parse`], and also decrypts.
    pub fn parse_with_passphrase(file: &[u8], passphrase: &[u8]) -> Result<Self> {
        crate::scrubbed(|| from_file(file, Some(passphrase)))
    }
}

fn from_file(file: &[u8], passphrase: Option<&[u8]>) -> Result<PrivateKey> {
    if file.len() > PrivateKey::MAX_FILE_LEN {
        return Err(ImportError::TooLarge.into());
    }
    if file.trim_ascii().is_empty() {
        return Err(ImportError::Empty.into());
    }
    let blocks = blocks::split(file, |reason| ImportError::Malformed(reason).into())?;
    let forms = [Form::Pkcs8, Form::EncryptedPkcs8, Form::Pkcs1, Form::Sec1, Form::Pkcs12];
    let is_key = |label: &str| label.ends_with("PRIVATE KEY") || label == "PKCS12";
    let (keys, others): (Vec<_>, Vec<_>) =
        blocks.iter().partition(|block| block.is(&forms, is_key));
    let (mut key, inside) = match keys[..] {
        [block] => from_block(block, passphrase)?,
        [] => return Err(why_no_key(file, blocks.first()).into()),
        _ => return Err(ImportError::SeveralKeys(keys.len()).into()),
    };
    let beside = blocks::check_whole(file, &blocks, &certificates::LABELS)
        .map_err(Error::Certificate)
        .and_then(|()| certificates::from_blocks(others, None));
    key.certificates = inside.and_then(|inside| Ok([inside, beside?].concat())).map_err(why_unread);
    Ok(key)
}

/// A key, and the certificates that are in one container with it.
type Found = (PrivateKey, Result<Vec<Certificate>>);

fn from_block(block: &Block, passphrase: Option<&[u8]>) -> Result<Found> {
    let label = block.label.as_deref().unwrap_or_default();
    match (label.trim_end_matches("PRIVATE KEY").trim_end(), &block.cipher) {
        ("OPENSSH", _) => Ok((openssh::parse(&block.contents, passphrase)?, Ok(Vec::new()))),
        ("" | "RSA" | "RSA-PSS" | "EC" | "ENCRYPTED" | "PKCS12", cipher) => {
            let plain = cipher.as_ref();
            let plain = plain.map(|name| encrypted::decrypt_pem(name, &block.contents, passphrase));
            let plain = plain.transpose()?;
            let (mut key, inside) =
                from_der(plain.as_ref().unwrap_or(&block.contents), passphrase)?;
            // In OpenSSL's traditional form, only the label says so.
            key.is_for_pss |= label.starts_with("RSA-PSS");
            Ok((key, inside))
        }
        (other, _) => Err(ImportError::Algorithm(other.escape_debug().take(40).collect()).into()),
    }
}

fn from_der(der: &[u8], passphrase: Option<&[u8]>) -> Result<Found> {
    const INVALID: ImportError = ImportError::Malformed("it is not valid DER");
    let (value, _) =
        Value::split(der).filter(|(_, rest)| blocks::is_filler(rest)).ok_or(INVALID)?;
    let key = match Form::of(value).ok_or(INVALID)? {
        Form::Pkcs8 => private_key_info::parse(value.encoding)?,
        Form::Pkcs1 => rsa::private::parse(value.encoding)?,
        Form::Sec1 => curve::private::from_sec1(value.encoding)?,
        Form::EncryptedPkcs8 => {
            let encrypted = Encrypted::from_pkcs8(value)?;
            let passphrase = passphrase.ok_or(ImportError::PassphraseNeeded)?;
            private_key_info::parse(&encrypted.decrypt(passphrase)?)?
        }
        Form::Pkcs12 => {
            let mut pfx = Pfx::open(value, passphrase)?;
            let key = private_key_info::parse(&pfx.take_key(passphrase)?)?;
            return Ok((key, certificates::from_pfx(pfx)));
        }
        form @ (Form::Pkcs7 | Form::Certificate | Form::PublicKey | Form::Unknown) => {
            return Err(not_private(form).into())
        }
    };
    Ok((key, Ok(Vec::new())))
}

/// A fault in the certificates does not keep the key from being imported.
#[expect(clippy::wildcard_enum_match_arm, reason = "only the limits on cost are left")]
fn why_unread(error: Error) -> &'static str {
    match error {
        Error::Certificate(reason) => reason,
        Error::WrongPassphrase | Error::Import(ImportError::PassphraseNeeded) => {
            "it is encrypted, and not under the key's passphrase"
        }
        _ => "its key derivation costs too much time or memory",
    }
}

fn not_private(form: Form) -> ImportError {
    match form {
        Form::Certificate => ImportError::NotPrivate("a certificate"),
        Form::Pkcs7 => ImportError::NotPrivate("certificates or other PKCS#7 data"),
        Form::PublicKey => ImportError::NotPrivate("a public key"),
        Form::Pkcs8
        | Form::EncryptedPkcs8
        | Form::Pkcs1
        | Form::Sec1
        | Form::Pkcs12
        | Form::Unknown => ImportError::NotAKey,
    }
}

fn why_no_key(file: &[u8], first: Option<&Block>) -> ImportError {
    if let Some(block @ Block { label: None, .. }) = first {
        return block.value().map_or(ImportError::NotAKey, |(_, form)| not_private(form));
    }
    let has = |text: &[u8]| file.windows(text.len()).any(|part| part == text);
    match first.and_then(|block| block.label.as_deref()) {
        _ if has(b"PRIVATE KEY") => {
            ImportError::Malformed("a BEGIN or END line is missing or wrong")
        }
        Some("CERTIFICATE") => ImportError::NotPrivate("a certificate"),
        Some("CERTIFICATE REQUEST") => ImportError::NotPrivate("a certificate request"),
        Some("PKCS7" | "CMS") => not_private(Form::Pkcs7),
        Some("PUBLIC KEY" | "RSA PUBLIC KEY") => ImportError::NotPrivate("a public key"),
        Some(crate::key::LABEL) => ImportError::NotPrivate("a key that tinkey has wrapped"),
        _ if file.starts_with(b"ssh-") || file.starts_with(b"ecdsa-sha2-") => {
            ImportError::NotPrivate("a public key")
        }
        _ if file.starts_with(b"PuTTY-User-Key-File") => {
            ImportError::Form { form: "a PuTTY key", fix: "puttygen -O private-openssh-new" }
        }
        // The magic numbers of JKS and JCEKS.
        _ if matches!(file, [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..]) => {
            let fix = "keytool -importkeystore -deststoretype pkcs12";
            ImportError::Form { form: "a Java key store", fix }
        }
        _ if matches!(file, [0x30, 0x80..=0x83, ..] | [0x30, _, 2, 1, ..]) => {
            ImportError::Malformed("its DER length is wrong")
        }
        _ => ImportError::NotAKey,
    }
}
