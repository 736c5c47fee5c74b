//! The passphrase slot: the master key under AES-256-GCM-SIV, with a key from Argon2id.

use super::fields::Fields;
use crate::{random, scrubbed, Error, MasterKey, Result, VaultId};
use aes_gcm_siv::{AeadInOut, Aes256GcmSiv, KeyInit};
use argon2::{Algorithm, Argon2, Block, Params, Version};
use zeroize::Zeroizing;

/// The version of a vault that has no other slot. In either format, the associated data starts with it.
pub(super) const VERSION: u8 = 1;

#[derive(Clone, Debug)]
pub(super) struct PassphraseSlot {
    pub(super) cost: KdfCost,
    pub(super) salt: [u8; 16],
    nonce: [u8; 12],
    ciphertext: [u8; 32],
    tag: [u8; 16],
}

impl PassphraseSlot {
    pub(super) fn new(master_key: &MasterKey, passphrase: &[u8], cost: KdfCost) -> Result<Self> {
        let mut salt = [0; 16];
        random::fill(&mut salt)?;
        Self::with_salt(master_key, passphrase, cost, salt)
    }

    pub(super) fn with_salt(
        master_key: &MasterKey,
        passphrase: &[u8],
        cost: KdfCost,
        salt: [u8; 16],
    ) -> Result<Self> {
        let mut nonce = [0; 12];
        random::fill(&mut nonce)?;
        let empty = Self { cost, salt, nonce, ciphertext: [0; 32], tag: [0; 16] };
        let associated = empty.associated_data(master_key.vault_id());
        scrubbed(|| {
            let cipher = empty.cipher(passphrase)?;
            let mut ciphertext = *master_key.expose();
            let tag = cipher
                .encrypt_inout_detached(&nonce.into(), &associated, (&mut ciphertext[..]).into())
                .expect("32 bytes are below the cipher's limit");
            // declassify: the ciphertext and the tag.
            Ok(Self { ciphertext, tag: tag.into(), ..empty })
        })
    }

    pub(super) fn open(&self, vault: VaultId, passphrase: &[u8]) -> Result<MasterKey> {
        let associated = self.associated_data(vault);
        let master_key = MasterKey::fill(|bytes| {
            *bytes = self.ciphertext;
            let (nonce, tag) = (self.nonce.into(), self.tag.into());
            self.cipher(passphrase)?
                .decrypt_inout_detached(&nonce, &associated, (&mut bytes[..]).into(), &tag)
                .map_err(|_| Error::WrongPassphrase)
        })?;
        if master_key.vault_id() != vault {
            return Err(Error::DamagedVault("its identifier is not its master key's"));
        }
        Ok(master_key)
    }

    pub(super) fn parse(fields: &mut Fields<'_>) -> Result<Self> {
        let mut number = || fields.array().map(u32::from_le_bytes);
        Ok(Self {
            cost: KdfCost::new(number()?, number()?, number()?)?,
            salt: fields.array()?,
            nonce: fields.array()?,
            ciphertext: fields.array()?,
            tag: fields.array()?,
        })
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        [&self.parameters()[..], &self.ciphertext, &self.tag].concat()
    }

    fn parameters(&self) -> Vec<u8> {
        let cost = [self.cost.memory_mib, self.cost.passes, self.cost.lanes].map(u32::to_le_bytes);
        [cost.as_flattened(), &self.salt, &self.nonce].concat()
    }

    fn associated_data(&self, vault: VaultId) -> Vec<u8> {
        [&[VERSION], &vault.0[..], &self.parameters()].concat()
    }

    /// Leaves secrets on the stack: call it within [`scrubbed`].
    fn cipher(&self, passphrase: &[u8]) -> Result<Aes256GcmSiv> {
        if passphrase.is_empty() {
            return Err(Error::EmptyPassphrase);
        }
        let KdfCost { memory_mib, passes, lanes } = self.cost;
        let refused = |_| Error::KdfCost("Argon2 refuses it");
        let params = Params::new(memory_mib << 10, passes, lanes, None).map_err(refused)?;
        let mut memory = Zeroizing::new(Vec::new());
        memory.try_reserve_exact(params.block_count()).map_err(|_| Error::KdfMemory(memory_mib))?;
        memory.resize(params.block_count(), Block::new());
        let mut key = Zeroizing::new([0; 32]);
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into_with_memory(passphrase, &self.salt, &mut *key, &mut memory[..])
            .map_err(refused)?;
        Ok(Aes256GcmSiv::new((&*key).into()))
    }
}

/// The cost of Argon2id. The default is RFC 9106's second choice: 64 MiB, 3 passes, 4 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KdfCost {
    memory_mib: u32,
    passes: u32,
    lanes: u32,
}

impl KdfCost {
    /// The default passes and lanes over 1 to 4096 MiB.
    pub fn with_memory(mib: u32) -> Result<Self> {
        let Self { passes, lanes, .. } = Self::default();
        Self::new(mib, passes, lanes)
    }

    /// The memory, in MiB.
    pub fn memory_mib(&self) -> u32 {
        self.memory_mib
    }

    fn new(memory_mib: u32, passes: u32, lanes: u32) -> Result<Self> {
        if !(1..=4096).contains(&memory_mib) {
            return Err(Error::KdfCost("the memory must be 1 to 4096 MiB"));
        }
        if !(1..=10).contains(&passes) || !(1..=16).contains(&lanes) {
            return Err(Error::KdfCost("there must be 1 to 10 passes and 1 to 16 lanes"));
        }
        Ok(Self { memory_mib, passes, lanes })
    }
}

impl Default for KdfCost {
    fn default() -> Self {
        Self { memory_mib: 64, passes: 3, lanes: 4 }
    }
}

/// The passphrase in a file's contents. A byte order mark and the last line end are no part of it.
pub fn passphrase_in_file(contents: &[u8]) -> Result<&[u8]> {
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = contents {
        return Err(Error::Utf16);
    }
    let text = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(contents);
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    Ok(text.strip_suffix(b"\r").unwrap_or(text))
}
