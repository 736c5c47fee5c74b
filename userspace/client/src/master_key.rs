//! The master key in RAM, and the public identifier that derives from it.

use crate::{random, scrubbed, Result};
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use std::fmt;
use std::path::PathBuf;
use tinkey_core::subkey;
use zeroize::Zeroizing;

/// The 256 bits that open every key of a vault. They stay in one place, and are wiped on drop.
pub struct MasterKey {
    bytes: Box<Zeroizing<[u8; 32]>>,
    vault: VaultId,
    /// The list of revoked keys that goes wherever this key does: that of the store that it came from.
    pub(crate) revocations: Option<PathBuf>,
}

impl MasterKey {
    /// Draws a master key from the system's random generator.
    pub fn generate() -> Result<Self> {
        Self::fill(|bytes| random::fill(bytes))
    }

    /// Has `fill` write the key where it will stay.
    pub(crate) fn fill(fill: impl FnOnce(&mut [u8; 32]) -> Result<()>) -> Result<Self> {
        scrubbed(|| {
            let mut bytes = Box::new(Zeroizing::new([0; 32]));
            fill(&mut bytes)?;
            // declassify: the vault's identifier.
            let vault = VaultId(encrypt(&bytes, subkey::block(subkey::VAULT_ID)));
            Ok(Self { bytes, vault, revocations: None })
        })
    }

    /// The identifier of this key's vault.
    pub fn vault_id(&self) -> VaultId {
        self.vault
    }

    pub(crate) fn expose(&self) -> &[u8; 32] {
        &self.bytes
    }

    /// The salt that marks the vault `successor` as made by a holder of this key.
    pub(crate) fn salt_of_successor(&self, successor: VaultId) -> [u8; 16] {
        let mut block = subkey::block(subkey::SUCCESSOR);
        block[1..].copy_from_slice(&successor.0[..15]);
        // declassify: the salt.
        scrubbed(|| encrypt(&self.bytes, block))
    }

    /// The tag that shows a list of slots to be from someone who had this key.
    pub(crate) fn tag_of_slots(&self, list: &[u8]) -> [u8; 32] {
        scrubbed(|| {
            let labels = [subkey::SLOTS, subkey::SLOTS + 1];
            let key = labels.map(|label| encrypt(&self.bytes, subkey::block(label)));
            let mac = Hmac::<Sha256>::new_from_slice(key.as_flattened());
            let mac = mac.expect("HMAC takes a key of any length").chain_update(list);
            // declassify: the tag.
            mac.finalize().into_bytes().into()
        })
    }
}

/// Leaves round keys on the stack: call it within [`scrubbed`].
fn encrypt(key: &[u8; 32], block: [u8; 16]) -> [u8; 16] {
    let mut block = block.into();
    aes::Aes256::new(key.into()).encrypt_block(&mut block);
    block.into()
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
