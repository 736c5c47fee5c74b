//! OpenSSH's own form of private keys.

use crate::{curve, rsa, Error, ImportError, PrivateKey, Result};
use ssh_key::encoding::{self, Decode, Decoder};
use ssh_key::{private::KeypairData, public::KeyData};
use ssh_key::{Algorithm, Cipher, Kdf};
use tinkey_core::curve::Curve;
use zeroize::Zeroizing;

const MAGIC: &[u8] = b"openssh-key-v1\0";
/// A file must not keep the importer busy for ever. `ssh-keygen` takes 16 or 24 rounds by default.
const MAX_BCRYPT_ROUNDS: u32 = 4096;
const TOO_COSTLY: Error = Error::KdfCost("at most 4096 rounds of bcrypt");
const UNKNOWN_NAME: ImportError = ImportError::Form {
    form: "an OpenSSH key with this cipher or algorithm",
    fix: "ssh-keygen -p -Z aes256-ctr",
};
const MALFORMED: ImportError = ImportError::Malformed("it is not a valid OpenSSH key");

/// The outer layer of a key. The library's own reader refuses the padding that puttygen writes.
struct Envelope {
    cipher: Cipher,
    kdf: Kdf,
    public: KeyData,
    private: Zeroizing<Vec<u8>>,
    tag: Option<[u8; 16]>,
}

impl Envelope {
    fn parse(contents: &[u8]) -> ssh_key::Result<Self> {
        let contents = contents.strip_prefix(MAGIC).ok_or(ssh_key::Error::FormatEncoding)?;
        let reader = &mut Decoder::from_bytes(contents)?;
        let (cipher, kdf) = (Cipher::decode(reader)?, Kdf::decode(reader)?);
        if u32::decode(reader)? != 1 || cipher.is_some() != kdf.is_some() {
            return Err(ssh_key::Error::FormatEncoding);
        }
        let public = reader.read_prefixed(KeyData::decode)?;
        let private = Zeroizing::new(Vec::<u8>::decode(reader)?);
        let tag = cipher.has_tag().then(|| Decode::decode(reader)).transpose()?;
        reader.ensure_finished()?;
        Ok(Self { cipher, kdf, public, private, tag })
    }

    fn open(mut self, passphrase: Option<&[u8]>) -> Result<KeypairData> {
        if !self.private.len().is_multiple_of(self.cipher.block_size()) {
            return Err(MALFORMED.into());
        }
        if self.cipher.is_some() {
            if matches!(self.kdf, Kdf::Bcrypt { rounds, .. } if rounds > MAX_BCRYPT_ROUNDS) {
                return Err(TOO_COSTLY);
            }
            let passphrase = passphrase.ok_or(ImportError::PassphraseNeeded)?;
            let derived = self.kdf.derive_key_and_iv(self.cipher, passphrase);
            let (key, iv) = derived.map_err(|_| Error::WrongPassphrase)?;
            let decrypted =
                self.cipher.decrypt(&key, &iv, &mut self.private, self.tag.map(Into::into));
            decrypted.map_err(|_| Error::WrongPassphrase)?;
        }
        // The section starts with one random word twice, which shows that the passphrase is right.
        let (check, rest) = self.private.split_at_checked(8).ok_or(MALFORMED)?;
        if check[..4] != check[4..] {
            return Err(if self.cipher.is_some() {
                Error::WrongPassphrase
            } else {
                MALFORMED.into()
            });
        }
        // A comment and padding follow the pair.
        let mut reader = Decoder::from_bytes(rest).map_err(|_| MALFORMED)?;
        match KeypairData::decode(&mut reader) {
            Ok(pair) if KeyData::try_from(&pair).is_ok_and(|own| own == self.public) => Ok(pair),
            Ok(_) | Err(ssh_key::Error::PublicKey) => {
                Err(ImportError::Inconsistent("it has two public keys").into())
            }
            Err(_) => Err(MALFORMED.into()),
        }
    }
}

/// Reads the key from the contents of its PEM block, and decrypts it if it is encrypted.
pub fn parse(contents: &[u8], passphrase: Option<&[u8]>) -> Result<PrivateKey> {
    let envelope = match Envelope::parse(contents) {
        Ok(envelope) => envelope,
        Err(ssh_key::Error::Encoding(encoding::Error::Label(_))) => return Err(UNKNOWN_NAME.into()),
        // The parser has a far higher limit of its own on the rounds.
        Err(ssh_key::Error::Crypto) => return Err(TOO_COSTLY),
        Err(_) => return Err(MALFORMED.into()),
    };
    let algorithm = envelope.public.algorithm();
    let name = algorithm.as_str();
    let curve = Curve::ALL.into_iter().find(|curve| curve.descriptor().ssh == Some(name));
    if curve.is_none() && !matches!(algorithm, Algorithm::Rsa { .. }) {
        return Err(ImportError::Algorithm(name.escape_debug().collect()).into());
    }
    match (&envelope.open(passphrase)?, curve) {
        (KeypairData::Ecdsa(pair), Some(curve)) => {
            curve::private::new(curve, pair.private_key_bytes(), [pair.public_key_bytes()])
        }
        (KeypairData::Ed25519(pair), Some(curve)) => {
            curve::private::new(curve, pair.private.as_ref(), [&pair.public.0[..]])
        }
        (KeypairData::Rsa(pair), None) => {
            let (public, private) = (pair.public(), pair.private());
            let parts =
                [public.n(), public.e(), private.d(), private.p(), private.q(), private.iqmp()];
            Ok(rsa::private::from_parts(parts.map(|part| part.as_bytes()))?)
        }
        _ => Err(MALFORMED.into()),
    }
}
