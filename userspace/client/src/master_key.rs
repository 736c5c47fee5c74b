//! The master key in RAM, and the public identifier that derives from it.

use crate::{scrubbed, Result};
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use std::fmt;
use tinkey_core::subkey;
use zeroize::Zeroizing;

/// The 256 bits that open every key of a vault. They stay in one place, and are wiped on drop.
pub struct MasterKey {
    bytes: Box<Zeroizing<[u8; 32]>>,
    vault: VaultId,
}

impl MasterKey {
    /// Draws a master key from the system's random generator.
    pub fn generate() -> Result<Self> {
        Self::fill(|bytes| crate::fill_random(bytes))
    }

    /// Has `fill` write the key where it will stay.
    pub(crate) fn fill(fill: impl FnOnce(&mut [u8; 32]) -> Result<()>) -> Result<Self> {
        scrubbed(|| {
            let mut bytes = Box::new(Zeroizing::new([0; 32]));
            fill(&mut bytes)?;
            let mut block = subkey::block(subkey::VAULT_ID).into();
            aes::Aes256::new((&**bytes).into()).encrypt_block(&mut block);
            // declassify: the vault's identifier.
            Ok(Self { bytes, vault: VaultId(block.into()) })
        })
    }

    /// The identifier of this key's vault.
    pub fn vault_id(&self) -> VaultId {
        self.vault
    }

    pub(crate) fn expose(&self) -> &[u8; 32] {
        &self.bytes
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MasterKey").field("vault", &self.vault).finish_non_exhaustive()
    }
}

/// Identifies a vault by its master key. It is public, and prints in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct VaultId(pub(crate) tinkey_core::VaultId);

impl VaultId {
    /// The identifier as key files and the device have it.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Display for VaultId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for VaultId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
