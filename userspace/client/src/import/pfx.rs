//! PKCS#12 files (RFC 7292). A file has sections, each plain or encrypted. A section has bags, and a
//! bag holds a key, a certificate or something that tinkey has no use for.

use super::ber::{Secret, Value};
use super::encrypted::Encrypted;
use super::mac::Mac;
use crate::{Error, ImportError, Result};
use der::oid::db::rfc5911::{ID_DATA, ID_ENCRYPTED_DATA};
use pkcs12::{PKCS_12_CERT_BAG_OID, PKCS_12_KEY_BAG_OID, PKCS_12_PKCS8_KEY_BAG_OID};
use pkcs12::{PKCS_12_SAFE_CONTENTS_BAG_OID, PKCS_12_X509_CERT_OID};
use zeroize::Zeroizing;

const MALFORMED: ImportError = ImportError::Malformed("it is not valid PKCS#12");
const CIPHER: ImportError =
    ImportError::Form { form: "a PKCS#12 file with this cipher", fix: "openssl pkcs12" };
/// How deep bags may lie in other bags.
const MAX_DEPTH: usize = 8;

/// The bags of a file whose MAC is right.
#[derive(Default)]
pub struct Pfx {
    keys: Vec<KeyBag>,
    /// Each is DER, but has not been looked at.
    pub certificates: Vec<Secret>,
    /// Why a section stayed closed, if one did. The bags of the others are of use without it.
    pub unopened: Option<Error>,
}

enum KeyBag {
    Plain(Secret),
    Shrouded(Result<Encrypted>),
}

impl Pfx {
    /// Checks the MAC and opens the sections. Without a passphrase, it tries the empty one.
    pub fn open(file: Value<'_>, passphrase: Option<&[u8]>) -> Result<Self> {
        let fields = file.fields().ok_or(MALFORMED)?;
        let (kind, contents) = fields.get(1).and_then(|safe| safe.content()).ok_or(MALFORMED)?;
        let contents = contents.octets().filter(|_| kind == ID_DATA).ok_or(MALFORMED)?;
        let mac = fields.get(2).copied().map(Mac::parse).transpose()?;

        let (mut pfx, mut sections) = (Self::default(), Vec::new());
        for section in Value::parse(&contents).and_then(Value::fields).ok_or(MALFORMED)? {
            sections.push(Section::parse(section).ok_or(MALFORMED)?);
        }
        if sections.iter().flatten().map(Section::cost).sum::<f64>() > 1.0 {
            return Err(Error::KdfCost("at most 10 million rounds for all sections together"));
        }
        let tried = passphrase.unwrap_or_default();
        if !mac.map_or(Ok(true), |mac| mac.matches(tried, &contents))? {
            return Err(blame(&sections, passphrase));
        }
        for section in sections {
            let bags = section.and_then(|section| match section {
                Section::Plain(bags) => Ok(bags),
                Section::Encrypted(bags) => decrypt(&bags, passphrase),
            });
            match bags {
                Ok(bags) => pfx.add(&bags, MAX_DEPTH).ok_or(MALFORMED)?,
                Err(error) => pfx.unopened = pfx.unopened.or(Some(error)),
            }
        }
        Ok(pfx)
    }

    /// Takes out the PrivateKeyInfo of the file's one key.
    pub fn take_key(&mut self, passphrase: Option<&[u8]>) -> Result<Secret> {
        if self.keys.len() > 1 {
            return Err(ImportError::SeveralKeys(self.keys.len()).into());
        }
        let no_key = ImportError::NotPrivate("certificates or other PKCS#12 data");
        match self.keys.pop() {
            Some(KeyBag::Plain(key)) => Ok(key),
            Some(KeyBag::Shrouded(Err(Error::Import(ImportError::Cipher)))) => Err(CIPHER.into()),
            Some(KeyBag::Shrouded(key)) => decrypt(&key?, passphrase),
            None => Err(self.unopened.take().unwrap_or(no_key.into())),
        }
    }

    /// Sorts the bags of a SafeContents.
    fn add(&mut self, bags: &[u8], depth: usize) -> Option<()> {
        for bag in Value::parse(bags)?.fields()? {
            match bag.content()? {
                (PKCS_12_KEY_BAG_OID, key) => {
                    self.keys.push(KeyBag::Plain(Zeroizing::new(key.encoding.into())))
                }
                (PKCS_12_PKCS8_KEY_BAG_OID, key) => {
                    self.keys.push(KeyBag::Shrouded(Encrypted::from_pkcs8(key)))
                }
                (PKCS_12_CERT_BAG_OID, bag) => {
                    if let (PKCS_12_X509_CERT_OID, certificate) = bag.content()? {
                        self.certificates.push(certificate.octets()?);
                    }
                }
                (PKCS_12_SAFE_CONTENTS_BAG_OID, inner) => {
                    self.add(inner.encoding, depth.checked_sub(1)?)?
                }
                _ => {}
            }
        }
        Some(())
    }
}

enum Section {
    Plain(Secret),
    Encrypted(Encrypted),
}

impl Section {
    /// Gives `None` for a damaged section, and an error for one that tinkey cannot open.
    fn parse(section: Value<'_>) -> Option<Result<Self>> {
        Some(match section.content()? {
            (ID_DATA, bags) => Ok(Self::Plain(bags.octets()?)),
            (ID_ENCRYPTED_DATA, data) => {
                let [_version, info] = data.first()?;
                let [_kind, scheme, text] = info.first()?;
                Encrypted::new(scheme, text).map(Self::Encrypted)
            }
            _ => Err(ImportError::Cipher.into()),
        })
    }

    fn cost(&self) -> f64 {
        match self {
            Self::Plain(_) => 0.0,
            Self::Encrypted(bags) => bags.kdf.cost(),
        }
    }
}

/// Finds the cause of a wrong MAC. If the passphrase opens the key, it is not to blame.
fn blame(sections: &[Result<Section>], passphrase: Option<&[u8]>) -> Error {
    let mut visible = Pfx::default();
    for section in sections {
        if let Ok(Section::Plain(bags)) = section {
            visible.add(bags, MAX_DEPTH);
        }
    }
    let is_shrouded = matches!(visible.keys[..], [KeyBag::Shrouded(_)]);
    match visible.take_key(passphrase) {
        Ok(_) if is_shrouded => ImportError::Malformed("its MAC is wrong").into(),
        Err(error @ (Error::KdfCost(_) | Error::KdfMemory(_))) => error,
        _ => mismatch(passphrase),
    }
}

fn decrypt(encrypted: &Encrypted, passphrase: Option<&[u8]>) -> Result<Secret> {
    match encrypted.decrypt(passphrase.unwrap_or_default()) {
        Err(Error::WrongPassphrase) => Err(mismatch(passphrase)),
        other => other,
    }
}

fn mismatch(passphrase: Option<&[u8]>) -> Error {
    passphrase.map_or(ImportError::PassphraseNeeded.into(), |_| Error::WrongPassphrase)
}
