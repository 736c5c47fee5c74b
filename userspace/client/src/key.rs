//! Wrapped keys and their files.

use crate::{armour, Error, PublicKey, Result, VaultId};
use std::fmt;
use tinkey_core::key::WrappedKey;

pub(crate) const LABEL: &str = "TINKEY WRAPPED KEY";

/// A private key, wrapped under a vault's master key, with its public key.
#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    wrapped: Vec<u8>,
    vault: VaultId,
    public: PublicKey,
}

impl Key {
    /// Reads a key file. Its checksum shows damage at once. Deliberate tampering shows only when
    /// the key is used, as that takes the master key.
    pub fn from_pem(text: impl AsRef<[u8]>) -> Result<Self> {
        Self::from_bytes(&armour::decode(LABEL, text.as_ref(), Error::DamagedKey)?)
    }

    /// The text of the key file.
    pub fn to_pem(&self) -> String {
        armour::encode(LABEL, &self.wrapped)
    }

    /// Reads a wrapped key as the device takes it: without armour and checksum.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let key = match WrappedKey::parse(bytes) {
            Ok(key) => key,
            Err(tinkey_core::Error::Unsupported) => return Err(Error::newer_format("key")),
            Err(_) => return Err(Error::DamagedKey("its fields are malformed")),
        };
        Ok(Self {
            wrapped: bytes.into(),
            vault: VaultId(*key.vault),
            public: PublicKey::new(key.public),
        })
    }

    /// The inverse of [`Key::from_bytes`].
    pub fn as_bytes(&self) -> &[u8] {
        &self.wrapped
    }

    /// The vault that the key belongs to.
    pub fn vault_id(&self) -> VaultId {
        self.vault
    }

    /// The public key.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }
}

/// Leaves out the wrapped key: with access to the device, that is enough to use it.
impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key_type = self.public.key_type();
        f.debug_struct("Key").field("type", &key_type).field("vault", &self.vault).finish()
    }
}
