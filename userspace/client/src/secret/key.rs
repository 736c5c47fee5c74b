//! A secret key from its raw bytes.

use crate::{ImportError, KeyType, PrivateKey, Result};
use sha2::{Digest, Sha512};
use tinkey_core::key::Algorithm;
use tinkey_core::secret::{private_len, Description, Identifier, Secret, IDENTIFIER_LABEL};
use zeroize::Zeroizing;

impl PrivateKey {
    /// A [secret key](KeyType::is_secret), from its raw bytes: 16 or 32 for AES, and 1 to 1024 for
    /// HMAC. Any other length is [`ImportError::SecretLength`].
    pub fn from_secret(key_type: KeyType, bytes: &[u8]) -> Result<Self> {
        let secret = key_type.secret().ok_or(key_type.cannot("be made from raw bytes"))?;
        if !secret.lengths().contains(&bytes.len()) {
            return Err(ImportError::SecretLength { key_type, actual: bytes.len() }.into());
        }
        Ok(crate::scrubbed(|| {
            // The backend works this out too, so it notices a key that changed on its way there.
            let description = Description::encode(bytes.len(), &identifier(secret, bytes));
            let public = [&[Algorithm::from(secret) as u8][..], &description].concat();
            Self::new(key_type, public, Zeroizing::new(bytes.to_vec()))
        }))
    }
}

fn identifier(secret: Secret, key: &[u8]) -> Identifier {
    let digest = Sha512::new()
        .chain_update(key)
        .chain_update(vec![0; private_len(key.len()) - key.len()])
        .chain_update(IDENTIFIER_LABEL)
        .chain_update(secret.identifier_suffix(key.len()))
        .finalize();
    std::array::from_fn(|index| digest[index])
}
