//! The vault: the master key under a passphrase. docs/formats.md has the layout.

use crate::{armour, random, scrubbed, Error, MasterKey, Result, VaultId};
use aes_gcm_siv::{AeadInOut, Aes256GcmSiv, KeyInit};
use argon2::{Algorithm, Argon2, Block, Params, Version};
use std::path::PathBuf;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

const LABEL: &str = "TINKEY VAULT";
const VERSION: u8 = 1;
const MALFORMED: Error = Error::DamagedVault("its fields are malformed");

/// A master key, encrypted with AES-256-GCM-SIV under Argon2id of a passphrase.
#[derive(Clone, Debug, Eq)]
pub struct Vault {
    id: VaultId,
    cost: KdfCost,
    salt: [u8; 16],
    nonce: [u8; 12],
    ciphertext: [u8; 32],
    tag: [u8; 16],
    /// The list of revoked keys in the store that it was read from.
    revocations: Option<PathBuf>,
}

/// Where a vault was read from makes no difference.
impl PartialEq for Vault {
    fn eq(&self, other: &Self) -> bool {
        (self.header(), self.ciphertext, self.tag) == (other.header(), other.ciphertext, other.tag)
    }
}

impl Vault {
    /// Encrypts `master_key` under `passphrase`, which must not be empty.
    pub fn new(master_key: &MasterKey, passphrase: &[u8], cost: KdfCost) -> Result<Self> {
        let mut salt = [0; 16];
        random::fill(&mut salt)?;
        Self::with_salt(master_key, passphrase, cost, salt)
    }

    /// A vault with a new master key, to follow this one, whose master key is `current`.
    pub(crate) fn successor(&self, current: &MasterKey, passphrase: &[u8]) -> Result<Self> {
        let new = MasterKey::generate()?;
        Self::with_salt(&new, passphrase, self.cost, current.salt_of_successor(new.vault_id()))
    }

    /// Whether [`Vault::successor`] made this vault, given `current`.
    pub(crate) fn succeeds(&self, current: &MasterKey) -> bool {
        self.salt.ct_eq(&current.salt_of_successor(self.id)).into()
    }

    fn with_salt(
        master_key: &MasterKey,
        passphrase: &[u8],
        cost: KdfCost,
        salt: [u8; 16],
    ) -> Result<Self> {
        let (id, mut nonce) = (master_key.vault_id(), [0; 12]);
        random::fill(&mut nonce)?;
        let header =
            Self { id, cost, salt, nonce, ciphertext: [0; 32], tag: [0; 16], revocations: None };
        scrubbed(|| {
            let cipher = header.cipher(passphrase)?;
            let mut ciphertext = *master_key.expose();
            let tag = cipher
                .encrypt_inout_detached(
                    &nonce.into(),
                    &header.header(),
                    (&mut ciphertext[..]).into(),
                )
                .expect("32 bytes are below the cipher's limit");
            // declassify: the ciphertext and the tag.
            Ok(Self { ciphertext, tag: tag.into(), ..header })
        })
    }

    pub(crate) fn with_revocations(self, list: PathBuf) -> Self {
        Self { revocations: Some(list), ..self }
    }

    /// Decrypts the master key, or fails with [`Error::WrongPassphrase`].
    ///
    /// If the vault came from a [`Store`](crate::Store), then whatever is given this master key gets the
    /// store's list of revoked keys too.
    pub fn open(&self, passphrase: &[u8]) -> Result<MasterKey> {
        let mut master_key = MasterKey::fill(|bytes| {
            *bytes = self.ciphertext;
            let (nonce, tag) = (self.nonce.into(), self.tag.into());
            self.cipher(passphrase)?
                .decrypt_inout_detached(&nonce, &self.header(), (&mut bytes[..]).into(), &tag)
                .map_err(|_| Error::WrongPassphrase)
        })?;
        if master_key.vault_id() != self.id {
            return Err(Error::DamagedVault("its identifier is not its master key's"));
        }
        master_key.revocations.clone_from(&self.revocations);
        Ok(master_key)
    }

    /// The identifier, which key files and the device name this vault by.
    pub fn id(&self) -> VaultId {
        self.id
    }

    /// What one guess at the passphrase costs.
    pub fn cost(&self) -> KdfCost {
        self.cost
    }

    /// Reads a vault file. A cost beyond the limits is refused here, before any work is done.
    pub fn from_pem(text: impl AsRef<[u8]>) -> Result<Self> {
        let bytes = armour::decode(LABEL, text.as_ref(), Error::DamagedVault)?;
        let rest = &mut &bytes[..];
        if take(rest)? != [VERSION] {
            return Err(Error::newer_format("vault"));
        }
        let id = VaultId(take(rest)?);
        let mut number = || take(rest).map(u32::from_le_bytes);
        let cost = KdfCost::new(number()?, number()?, number()?)?;
        let (salt, nonce, ciphertext, tag) = (take(rest)?, take(rest)?, take(rest)?, take(rest)?);
        let vault = Self { id, cost, salt, nonce, ciphertext, tag, revocations: None };
        rest.is_empty().then_some(vault).ok_or(MALFORMED)
    }

    /// The text of the vault file.
    pub fn to_pem(&self) -> String {
        armour::encode(LABEL, &[&self.header()[..], &self.ciphertext, &self.tag].concat())
    }

    /// All that precedes the ciphertext, and is authenticated with it.
    fn header(&self) -> Vec<u8> {
        let cost = [self.cost.memory_mib, self.cost.passes, self.cost.lanes].map(u32::to_le_bytes);
        [&[VERSION], &self.id.0[..], cost.as_flattened(), &self.salt, &self.nonce].concat()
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

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (field, rest) = bytes.split_first_chunk().ok_or(MALFORMED)?;
    *bytes = rest;
    Ok(*field)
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
