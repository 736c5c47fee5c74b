//! Data under a passphrase: the schemes of PKCS#5 and PKCS#12, and PEM's old `DEK-Info`.

use super::ber::{Secret, Value};
use super::ciphers::{self, Cipher};
use super::hashes::{MD5, SHA1};
use super::kdf::Kdf;
use crate::{Error, ImportError, Result};
use der::Tag;
use md5::{Digest, Md5};
use pkcs12::kdf::Pkcs12KeyType;
use zeroize::Zeroizing;

/// The block length of DES and RC2, the only block ciphers whose IV is derived.
const DERIVED_IV_LEN: usize = 8;

/// A ciphertext whose scheme is known, and whose cost is within the limits.
pub struct Encrypted {
    pub kdf: Kdf,
    cipher: Cipher,
    iv: Iv,
    text: Secret,
}

enum Iv {
    /// PBES2 states it.
    Given(Secret),
    /// PBES1 derives it together with the key.
    AfterKey,
    /// PKCS#12 derives it in a run of its own.
    Derived,
}

impl Encrypted {
    /// Takes PKCS#8's EncryptedPrivateKeyInfo.
    pub fn from_pkcs8(info: Value<'_>) -> Result<Self> {
        let [scheme, text] = info.first().ok_or(ImportError::Cipher)?;
        Self::new(scheme, text)
    }

    /// Takes the AlgorithmIdentifier of a scheme, and the OCTET STRING that it encrypted.
    pub fn new(scheme: Value<'_>, text: Value<'_>) -> Result<Self> {
        let parts = || {
            let (oid, parameters) = scheme.identified()?;
            Some((oid.to_string(), parameters?.first()?, text.octets()?))
        };
        let (oid, [first, second], text) = parts().ok_or(ImportError::Cipher)?;
        let pbes1 = |hash, cipher| (Kdf::pbkdf1(hash, first, Some(second)), cipher, Iv::AfterKey);
        let pkcs12 = |cipher| (Kdf::pkcs12(&SHA1, first, Some(second)), cipher, Iv::Derived);
        let (kdf, cipher, iv) = match oid.as_str() {
            "1.2.840.113549.1.5.3" => pbes1(&MD5, ciphers::DES_CBC),
            "1.2.840.113549.1.5.6" => pbes1(&MD5, ciphers::RC2_64_CBC),
            "1.2.840.113549.1.5.10" => pbes1(&SHA1, ciphers::DES_CBC),
            "1.2.840.113549.1.5.11" => pbes1(&SHA1, ciphers::RC2_64_CBC),
            "1.2.840.113549.1.5.13" => {
                let (cipher, iv) = pbes2_cipher(second).ok_or(ImportError::Cipher)?;
                (Kdf::parse(first), cipher, Iv::Given(iv))
            }
            "1.2.840.113549.1.12.1.1" => pkcs12(ciphers::RC4_128),
            "1.2.840.113549.1.12.1.2" => pkcs12(ciphers::RC4_40),
            "1.2.840.113549.1.12.1.3" => pkcs12(ciphers::DES_EDE3_CBC),
            "1.2.840.113549.1.12.1.4" => pkcs12(ciphers::DES_EDE2_CBC),
            "1.2.840.113549.1.12.1.5" => pkcs12(ciphers::RC2_128_CBC),
            "1.2.840.113549.1.12.1.6" => pkcs12(ciphers::RC2_40_CBC),
            _ => return Err(ImportError::Cipher.into()),
        };
        Ok(Self { kdf: kdf?, cipher, iv, text })
    }

    /// The plaintext, which is an ASN.1 sequence.
    pub fn decrypt(&self, passphrase: &[u8]) -> Result<Secret> {
        let spellings = self.kdf.spellings(passphrase);
        let mut results = spellings.iter().map(|spelling| self.decrypt_with(spelling));
        let decisive = results.find(|result| !matches!(result, Err(Error::WrongPassphrase)));
        decisive.unwrap_or(Err(Error::WrongPassphrase))
    }

    fn decrypt_with(&self, spelling: &[u8]) -> Result<Secret> {
        let key_len = self.cipher.key_len;
        let key = |length| self.kdf.derive(spelling, Pkcs12KeyType::EncryptionKey, length);
        match &self.iv {
            Iv::Given(iv) => self.cipher.decrypt(&key(key_len)?, iv, &self.text),
            Iv::AfterKey => {
                let both = key(key_len + DERIVED_IV_LEN)?;
                self.cipher.decrypt(&both[..key_len], &both[key_len..], &self.text)
            }
            Iv::Derived => {
                let iv = self.kdf.derive(spelling, Pkcs12KeyType::Iv, DERIVED_IV_LEN)?;
                self.cipher.decrypt(&key(key_len)?, &iv, &self.text)
            }
        }
    }
}

/// The cipher and the IV that an AlgorithmIdentifier of PBES2 names.
fn pbes2_cipher(identifier: Value<'_>) -> Option<(Cipher, Secret)> {
    let (oid, parameters) = identifier.identified()?;
    let cipher = match oid.to_string().as_str() {
        "1.2.840.113549.3.2" => return pbes2_rc2(parameters?),
        "1.2.840.113549.3.7" => ciphers::DES_EDE3_CBC,
        "1.3.14.3.2.7" => ciphers::DES_CBC,
        "2.16.840.1.101.3.4.1.2" => ciphers::AES_128_CBC,
        "2.16.840.1.101.3.4.1.6" => ciphers::AES_128_GCM,
        "2.16.840.1.101.3.4.1.22" => ciphers::AES_192_CBC,
        "2.16.840.1.101.3.4.1.42" => ciphers::AES_256_CBC,
        "2.16.840.1.101.3.4.1.46" => ciphers::AES_256_GCM,
        _ => return None,
    };
    // GCM's nonce is the first field of a sequence.
    let parameters = parameters?;
    let [iv] = if parameters.tag == Tag::Sequence { parameters.first()? } else { [parameters] };
    Some((cipher, iv.octets()?))
}

/// RC2's parameters give the length of its key as a code (RFC 8018, appendix B.2.3).
fn pbes2_rc2(parameters: Value<'_>) -> Option<(Cipher, Secret)> {
    let [code, iv] = parameters.first()?;
    let cipher = match code.decode::<u8>()? {
        160 => ciphers::RC2_40_CBC,
        120 => ciphers::RC2_64_CBC,
        58 => ciphers::RC2_128_CBC,
        _ => return None,
    };
    Some((cipher, iv.octets()?))
}

/// The contents of a PEM block whose `DEK-Info` header is `CIPHER,IV`.
pub fn decrypt_pem(header: &str, contents: &[u8], passphrase: Option<&[u8]>) -> Result<Secret> {
    let malformed = ImportError::Malformed("its DEK-Info line is wrong");
    let (cipher, iv) = header.trim().split_once(',').ok_or(malformed.clone())?;
    let cipher = match cipher.to_ascii_uppercase().as_str() {
        "AES-128-CBC" => ciphers::AES_128_CBC,
        "AES-192-CBC" => ciphers::AES_192_CBC,
        "AES-256-CBC" => ciphers::AES_256_CBC,
        "DES-CBC" => ciphers::DES_CBC,
        "DES-EDE3-CBC" => ciphers::DES_EDE3_CBC,
        _ => return Err(ImportError::Cipher.into()),
    };
    let iv = base16ct::mixed::decode_vec(iv.trim()).unwrap_or_default();
    let salt = iv.get(..8).ok_or(malformed)?;
    let passphrase = passphrase.ok_or(ImportError::PassphraseNeeded)?;

    // OpenSSL's EVP_BytesToKey, with MD5 and one round.
    let block = |last: &[u8]| {
        Md5::new_with_prefix(last).chain_update(passphrase).chain_update(salt).finalize()
    };
    let first = block(&[]);
    let key = Zeroizing::new([first, block(&first)].concat());
    cipher.decrypt(&key[..cipher.key_len], &iv, contents)
}
