//! OpenSSH's own form of private keys.

use crate::{curve, rsa, Error, ImportError, PrivateKey, Result};
use ssh_key::private::KeypairData;
use ssh_key::{Algorithm, Kdf};
use tinkey_core::curve::Curve;

/// A file must not keep the importer busy for ever. `ssh-keygen` takes 16 or 24 rounds by default.
const MAX_BCRYPT_ROUNDS: u32 = 4096;
const TOO_COSTLY: Error = Error::KdfCost("at most 4096 rounds of bcrypt");
const UNKNOWN_NAME: ImportError = ImportError::Form {
    form: "an OpenSSH key with this cipher or algorithm",
    fix: "ssh-keygen -p -Z aes256-ctr",
};
const MALFORMED: ImportError = ImportError::Malformed("it is not a valid OpenSSH key");

/// Reads the key from the contents of its PEM block, and decrypts it if it is encrypted.
pub fn parse(contents: &[u8], passphrase: Option<&[u8]>) -> Result<PrivateKey> {
    let mut key = match ssh_key::PrivateKey::from_bytes(contents) {
        Ok(key) => key,
        Err(ssh_key::Error::Encoding(ssh_key::encoding::Error::Label(_))) => {
            return Err(UNKNOWN_NAME.into())
        }
        // The parser has a far higher limit of its own on the rounds.
        Err(ssh_key::Error::Crypto) => return Err(TOO_COSTLY),
        Err(error) => return Err(explain(&error).unwrap_or(MALFORMED).into()),
    };
    let algorithm = key.algorithm();
    let name = algorithm.as_str();
    let curve = Curve::ALL.into_iter().find(|curve| curve.descriptor().ssh == Some(name));
    if curve.is_none() && !matches!(algorithm, Algorithm::Rsa { .. }) {
        return Err(ImportError::Algorithm(name.escape_debug().collect()).into());
    }
    if key.is_encrypted() {
        if matches!(key.kdf(), &Kdf::Bcrypt { rounds, .. } if rounds > MAX_BCRYPT_ROUNDS) {
            return Err(TOO_COSTLY);
        }
        let decrypted = key.decrypt(passphrase.ok_or(ImportError::PassphraseNeeded)?);
        key = decrypted
            .map_err(|error| explain(&error).map_or(Error::WrongPassphrase, Into::into))?;
    }
    match (key.key_data(), curve) {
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

fn explain(error: &ssh_key::Error) -> Option<ImportError> {
    (*error == ssh_key::Error::PublicKey)
        .then_some(ImportError::Inconsistent("it has two public keys"))
}
