//! Wrapped keys and their files.

use crate::{armour, policy, Error, KeyType, Origin, Policy, PublicKey, Result, VaultId};
use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;
use tinkey_core::key::WrappedKey;
use tinkey_core::policy::Origin as Stored;

pub(crate) const LABEL: &str = "TINKEY WRAPPED KEY";

/// A private key with its public key, or a secret key, wrapped under a vault's master key.
///
/// What it says of itself is proven only when it is used, or by [`Hsm::check`](crate::Hsm::check).
#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    wrapped: Vec<u8>,
    vault: VaultId,
    public: PublicKey,
    policy: Policy,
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
            policy: Policy::of_key(key.policy(), key.public.encoding().0.descriptor().uses()),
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

    /// The algorithm and size.
    pub fn key_type(&self) -> KeyType {
        self.public.key_type()
    }

    /// The public key. For a [secret key](KeyType::is_secret) this is a stand-in that can do nothing.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// The public key, or [`Error::NoPublicKey`] if this is a secret key.
    pub fn try_public_key(&self) -> Result<&PublicKey> {
        let key_type = self.key_type();
        (!key_type.is_secret()).then_some(&self.public).ok_or(Error::NoPublicKey(key_type))
    }

    /// The length in bytes of a secret key, or `None` for a private key.
    pub fn secret_len(&self) -> Option<usize> {
        self.parsed().public.secret().ok().map(|description| description.key_len())
    }

    /// Its name in the list of revoked keys and in audit records.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(tinkey_engine::fingerprint(&self.parsed().public))
    }

    /// The version of its format: 1 or 2.
    pub fn format(&self) -> u8 {
        1 + u8::from(self.parsed().terms.is_some())
    }

    /// Its rules. A key of format 1 has every use of its type, and no other rule.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// How it came to be wrapped.
    pub fn origin(&self) -> Origin {
        match self.parsed().terms.map(|terms| terms.origin) {
            None | Some(Stored::Unknown) => Origin::Unknown,
            Some(Stored::Generated | Stored::GeneratedUnprotected) => Origin::Generated,
            Some(Stored::Imported) => Origin::Imported,
        }
    }

    /// Whether the unprotected engine generated it, and so not the module.
    pub fn was_generated_unprotected(&self) -> bool {
        self.parsed().terms.is_some_and(|terms| terms.origin == Stored::GeneratedUnprotected)
    }

    /// When it was generated or imported, unless its origin is unknown.
    pub fn created(&self) -> Option<SystemTime> {
        let terms = self.parsed().terms.filter(|terms| terms.origin != Stored::Unknown)?;
        Some(policy::time(terms.created))
    }

    pub(crate) fn parsed(&self) -> WrappedKey<'_> {
        WrappedKey::parse(&self.wrapped).expect("these bytes have parsed before")
    }
}

/// Identifies a key by its public key, or by a hash if it is a secret key. So all its copies have the
/// same one, whatever their policy and their vault. It is public, and parses from and prints as
/// hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(pub(crate) tinkey_core::key::Fingerprint);

impl Fingerprint {
    /// The fingerprint as the device takes it.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl FromStr for Fingerprint {
    type Err = Error;

    fn from_str(digits: &str) -> Result<Self> {
        let bytes =
            base16ct::mixed::decode_vec(digits).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or(Error::Fingerprint)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Leaves out the wrapped key: with access to the device, that is enough to use it.
impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key_type = self.public.key_type();
        f.debug_struct("Key").field("type", &key_type).field("vault", &self.vault).finish()
    }
}
