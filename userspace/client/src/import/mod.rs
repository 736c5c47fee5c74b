//! Finds the private key in a file as users have it.

mod encrypted;
mod openssh;
mod pfx;

use crate::{armour, curve, rsa, ImportError, PrivateKey, Result};
use pkcs8::der::{asn1::AnyRef, Decode, Tag, Tagged};
use pkcs8::PrivateKeyInfoRef;
use zeroize::Zeroizing;

impl PrivateKey {
    /// The size of the largest file that is read, in bytes.
    pub const MAX_FILE_LEN: usize = 1 << 20;

    /// Reads a key of any [`KeyType`](crate::KeyType) from PKCS#8, PKCS#1 or SEC 1, as PEM or DER,
    /// from PKCS#12, or from OpenSSH's form. Text and certificates around a PEM key are passed
    /// over. An encrypted key gives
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
    if AnyRef::from_der(file).is_ok() {
        return from_der(file, passphrase);
    }
    armour::refuse_utf16(file)?;
    from_pem(file, passphrase)
}

fn from_pem(file: &[u8], passphrase: Option<&[u8]>) -> Result<PrivateKey> {
    let blocks = armour::blocks(file).map_err(ImportError::Malformed)?;
    let (mut keys, others): (Vec<_>, Vec<_>) = blocks
        .into_iter()
        .map(|block| {
            let cipher = block.headers().get("DEK-Info").map(String::from);
            (block.tag().to_owned(), cipher, Zeroizing::new(block.into_contents()))
        })
        .partition(|(label, ..)| label.ends_with("PRIVATE KEY"));
    if keys.len() > 1 {
        return Err(ImportError::SeveralKeys(keys.len()).into());
    }
    let Some((label, cipher, contents)) = keys.pop() else {
        return Err(why_no_key(file, others.first().map(|(label, ..)| label.as_str())).into());
    };
    match (label.trim_end_matches("PRIVATE KEY").trim_end(), cipher) {
        ("OPENSSH", _) => openssh::parse(&contents, passphrase),
        ("" | "RSA" | "EC" | "ENCRYPTED", None) => from_der(&contents, passphrase),
        ("" | "RSA" | "EC", Some(cipher)) => {
            from_der(&encrypted::decrypt_pem(&cipher, &contents, passphrase)?, None)
        }
        (other, _) => Err(ImportError::Algorithm(other.escape_debug().take(40).collect()).into()),
    }
}

fn why_no_key(file: &[u8], first_label: Option<&str>) -> ImportError {
    let has = |text: &[u8]| file.windows(text.len()).any(|part| part == text);
    match first_label {
        _ if has(b"PRIVATE KEY") => {
            ImportError::Malformed("a BEGIN or END line is missing or wrong")
        }
        Some("CERTIFICATE") => ImportError::NotPrivate("a certificate"),
        Some("CERTIFICATE REQUEST") => ImportError::NotPrivate("a certificate request"),
        Some("PUBLIC KEY" | "RSA PUBLIC KEY") => ImportError::NotPrivate("a public key"),
        Some(crate::key::LABEL) => ImportError::NotPrivate("a key that tinkey has wrapped"),
        _ if file.starts_with(b"ssh-") || file.starts_with(b"ecdsa-sha2-") => {
            ImportError::NotPrivate("a public key")
        }
        _ if file.starts_with(b"PuTTY-User-Key-File") => {
            ImportError::Form { form: "a PuTTY key", fix: "puttygen -O private-openssh-new" }
        }
        _ if file.starts_with(&[0x30, 0x80]) => {
            ImportError::Form { form: "a PKCS#12 file in BER", fix: "openssl pkcs12 -nocerts" }
        }
        _ if matches!(file, [0x30, 0x81 | 0x82, ..] | [0x30, _, 2, 1, ..]) => {
            ImportError::Malformed("its DER length is wrong")
        }
        _ => ImportError::NotAKey,
    }
}

/// Tells the forms apart by the types of their first fields.
fn from_der(der: &[u8], passphrase: Option<&[u8]>) -> Result<PrivateKey> {
    let fields = Vec::<AnyRef<'_>>::from_der(der)
        .map_err(|_| ImportError::Malformed("it is not valid DER"))?;
    let refusal = match fields.iter().map(Tagged::tag).collect::<Vec<_>>()[..] {
        [Tag::Integer, Tag::Sequence, Tag::OctetString, ..] => return from_pkcs8(der),
        [Tag::Integer, Tag::Integer, Tag::Integer, ..] => return Ok(rsa::private::parse(der)?),
        [Tag::Sequence, Tag::OctetString] => {
            return from_pkcs8(&encrypted::decrypt_pkcs8(der, passphrase)?)
        }
        [Tag::Integer, Tag::OctetString, ..] => return curve::private::from_sec1(der),
        [Tag::Integer, Tag::Sequence, ..] => {
            return from_pkcs8(&pfx::private_key(der, passphrase)?)
        }
        [Tag::Sequence, Tag::Sequence, Tag::BitString] => ImportError::NotPrivate("a certificate"),
        [Tag::Integer, Tag::Integer] | [Tag::Sequence, Tag::BitString] => {
            ImportError::NotPrivate("a public key")
        }
        _ => ImportError::NotAKey,
    };
    Err(refusal.into())
}

fn from_pkcs8(der: &[u8]) -> Result<PrivateKey> {
    let info = PrivateKeyInfoRef::from_der(der)
        .map_err(|_| ImportError::Malformed("it is not valid PKCS#8"))?;
    if info.algorithm.oid == rsa::ALGORITHM.oid {
        return Ok(rsa::private::parse(info.private_key.as_bytes())?);
    }
    curve::private::from_pkcs8(&info)
}
