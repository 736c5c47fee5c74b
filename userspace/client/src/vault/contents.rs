//! A vault's list of slots: its two formats, how it is authenticated, and how it may change.

use super::fields::{Fields, MALFORMED};
use super::holder::{self, Holder};
use super::passphrase::{self, KdfCost, PassphraseSlot};
use super::slot::Slot;
use super::way_in::WayIn;
use crate::{armour, Error, MasterKey, Result, VaultId};
use std::path::{Path, PathBuf};
use subtle::ConstantTimeEq;

const LABEL: &str = "TINKEY VAULT";
/// The version of a vault in which any slot has a holder.
const VERSION: u8 = 2;

/// A master key, encrypted once in each *slot*: under a passphrase, or to the key of a [`Holder`].
///
/// The list of slots is authenticated under the master key. So what a vault says about them is checked only
/// when it is opened.
#[derive(Clone, Debug)]
pub struct Vault {
    id: VaultId,
    passphrase: Option<PassphraseSlot>,
    slots: Vec<Slot>,
    /// Shows which vault a rekey made this one from, where there is no passphrase slot whose salt does.
    mark: [u8; 16],
    /// Authenticates all of the above, if there is any holder.
    tag: [u8; 32],
    /// The list of revoked keys in the store that it was read from.
    revocations: Option<PathBuf>,
}

/// Where a vault was read from makes no difference.
impl PartialEq for Vault {
    fn eq(&self, other: &Self) -> bool {
        self.to_bytes() == other.to_bytes()
    }
}

impl Eq for Vault {}

impl Vault {
    /// The name of the passphrase slot.
    pub const PASSPHRASE_SLOT: &'static str = holder::PASSPHRASE;
    /// The most slots that a vault has, beside the passphrase slot.
    pub const MAX_HOLDERS: usize = 32;

    /// Encrypts `master_key` under `passphrase`, which must not be empty.
    pub fn new(master_key: &MasterKey, passphrase: &[u8], cost: KdfCost) -> Result<Self> {
        let passphrase = Some(PassphraseSlot::new(master_key, passphrase, cost)?);
        Ok(Self { passphrase, ..Self::empty(master_key.vault_id()) })
    }

    fn empty(id: VaultId) -> Self {
        Self { id, passphrase: None, slots: vec![], mark: [0; 16], tag: [0; 32], revocations: None }
    }

    /// The identifier, which key files and the device name this vault by.
    pub fn id(&self) -> VaultId {
        self.id
    }

    /// Whether there is a passphrase slot.
    pub fn has_passphrase(&self) -> bool {
        self.passphrase.is_some()
    }

    /// What one guess at the passphrase costs, or the default if there is no passphrase slot.
    pub fn cost(&self) -> KdfCost {
        self.passphrase.as_ref().map(|slot| slot.cost).unwrap_or_default()
    }

    /// The holders of the other slots, in the order in which they were added.
    pub fn holders(&self) -> impl ExactSizeIterator<Item = &Holder> {
        self.slots.iter().map(|slot| &slot.holder)
    }

    /// The holder of the slot `name`.
    pub fn holder(&self, name: &str) -> Result<&Holder> {
        self.slot(name).map(|slot| &slot.holder)
    }

    fn slot(&self, name: &str) -> Result<&Slot> {
        if name == Self::PASSPHRASE_SLOT {
            return Err(Error::NoHolder);
        }
        let slot = self.slots.iter().find(|slot| slot.holder.name() == name);
        slot.ok_or_else(|| Error::SlotMissing(name.into()))
    }

    pub(crate) fn slot_for_device(&self, name: &str) -> Result<tinkey_abi::Slot> {
        Ok(self.slot(name)?.for_device(self.id))
    }

    pub(crate) fn with_revocations(self, list: PathBuf) -> Self {
        Self { revocations: Some(list), ..self }
    }

    pub(crate) fn revocations(&self) -> Option<&Path> {
        self.revocations.as_deref()
    }
}

/// Opening.
impl Vault {
    /// Decrypts the master key, or fails with [`Error::WrongPassphrase`].
    ///
    /// If the vault came from a [`Store`](crate::Store), then whatever is given this master key gets the
    /// store's list of revoked keys too.
    pub fn open(&self, passphrase: &[u8]) -> Result<MasterKey> {
        self.open_by(WayIn::Passphrase(passphrase))
    }

    /// As [`Vault::open`], by any slot. Both fail with [`Error::ForgedSlots`] if the list of slots was
    /// changed by someone who did not have the master key.
    pub fn open_by(&self, way: WayIn<'_>) -> Result<MasterKey> {
        let mut master_key = self.open_unverified(way)?;
        self.verify(&master_key)?;
        master_key.revocations.clone_from(&self.revocations);
        Ok(master_key)
    }

    fn open_unverified(&self, way: WayIn<'_>) -> Result<MasterKey> {
        match way {
            WayIn::Passphrase(passphrase) => {
                self.passphrase.as_ref().ok_or(Error::NoPassphrase)?.open(self.id, passphrase)
            }
            WayIn::Recovery(name, code) => self.slot(name)?.recover(self.id, code),
            WayIn::Holder(name, ask) => self.slot(name)?.open(self.id, ask),
        }
    }

    fn verify(&self, master_key: &MasterKey) -> Result<()> {
        if master_key.vault_id() != self.id {
            return Err(Error::VaultReplaced);
        }
        let is_authentic =
            self.slots.is_empty() || master_key.tag_of_slots(&self.list()).ct_eq(&self.tag).into();
        is_authentic.then_some(()).ok_or(Error::ForgedSlots)
    }
}

/// Changes. Each gives a new vault.
impl Vault {
    /// Fails as [`Store::add_slot`](crate::Store::add_slot) would for a slot of this name.
    pub fn check_add(&self, name: &str) -> Result<()> {
        holder::check_name(name)?;
        if self.slot(name).is_ok() {
            return Err(Error::SlotExists(name.into()));
        }
        let has_room = self.slots.len() < Self::MAX_HOLDERS;
        has_room.then_some(()).ok_or(Error::SlotsFull(Self::MAX_HOLDERS))
    }

    /// Fails as [`Store::remove_slot`](crate::Store::remove_slot) would.
    pub fn check_remove(&self, name: &str) -> Result<()> {
        if self.slot(name).is_err() && !(name == Self::PASSPHRASE_SLOT && self.has_passphrase()) {
            return Err(Error::SlotMissing(name.into()));
        }
        let count = self.slots.len() + usize::from(self.has_passphrase());
        (count > 1).then_some(()).ok_or_else(|| Error::LastSlot(name.into()))
    }

    pub(crate) fn with_slot(&self, master_key: &MasterKey, holder: Holder) -> Result<Self> {
        self.changed(master_key, |vault| {
            vault.check_add(holder.name())?;
            vault.slots.push(Slot::new(holder, master_key)?);
            Ok(())
        })
    }

    pub(crate) fn without_slot(&self, master_key: &MasterKey, name: &str) -> Result<Self> {
        self.changed(master_key, |vault| {
            vault.check_remove(name)?;
            vault.passphrase.take_if(|_| name == Self::PASSPHRASE_SLOT);
            vault.slots.retain(|slot| slot.holder.name() != name);
            Ok(())
        })
    }

    pub(crate) fn with_passphrase(
        &self,
        master_key: &MasterKey,
        passphrase: &[u8],
        cost: Option<KdfCost>,
    ) -> Result<Self> {
        self.changed(master_key, |vault| {
            let cost = cost.unwrap_or(vault.cost());
            vault.passphrase = Some(PassphraseSlot::new(master_key, passphrase, cost)?);
            Ok(())
        })
    }

    /// Keeps nothing that a forger could have chosen. That rules out even the slot that `way` opens, if
    /// it is a holder's: the public key beside it could be another's.
    pub(crate) fn reset(&self, way: WayIn<'_>, new_passphrase: Option<&[u8]>) -> Result<Self> {
        let master_key = self.open_unverified(way)?;
        match (way, new_passphrase) {
            (WayIn::Passphrase(_), None) => {
                Ok(Self { passphrase: self.passphrase.clone(), ..Self::empty(self.id) })
            }
            (_, new) => Self::new(&master_key, new.unwrap_or_default(), KdfCost::default()),
        }
    }

    /// A vault with a new master key and the same slots, to follow this one, whose master key is `current`.
    pub(crate) fn successor(&self, current: &MasterKey, way: WayIn<'_>) -> Result<Self> {
        self.verify(current)?;
        let new = MasterKey::generate()?;
        let mark = current.salt_of_successor(new.vault_id());
        let passphrase = match (&self.passphrase, way) {
            (None, _) => None,
            (Some(slot), WayIn::Passphrase(passphrase)) => {
                Some(PassphraseSlot::with_salt(&new, passphrase, slot.cost, mark)?)
            }
            (Some(_), _) => return Err(Error::RekeyNeedsPassphrase),
        };
        let slots = self.holders().map(|holder| Slot::new(holder.clone(), &new));
        let slots = slots.collect::<Result<_>>()?;
        Ok(Self { passphrase, slots, mark, ..Self::empty(new.vault_id()) }.authenticated(&new))
    }

    /// Whether [`Vault::successor`] made this vault, given `current`.
    pub(crate) fn succeeds(&self, current: &MasterKey) -> bool {
        let mark = self.passphrase.as_ref().map_or(self.mark, |slot| slot.salt);
        mark.ct_eq(&current.salt_of_successor(self.id)).into()
    }

    pub(crate) fn has_slots_of(&self, other: &Self) -> bool {
        self.has_passphrase() == other.has_passphrase() && self.holders().eq(other.holders())
    }

    /// Verifies the list first, so that no change makes a forged one authentic.
    fn changed(
        &self,
        master_key: &MasterKey,
        change: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        self.verify(master_key)?;
        let mut vault = self.clone();
        change(&mut vault)?;
        Ok(vault.authenticated(master_key))
    }

    fn authenticated(self, master_key: &MasterKey) -> Self {
        Self { tag: master_key.tag_of_slots(&self.list()), ..self }
    }
}

/// The file.
impl Vault {
    /// Reads a vault file. A cost beyond the limits is refused here, before any work is done.
    pub fn from_pem(text: impl AsRef<[u8]>) -> Result<Self> {
        let bytes = armour::decode(LABEL, text.as_ref(), Error::DamagedVault)?;
        let mut fields = Fields(&bytes);
        let vault = match fields.byte()? {
            passphrase::VERSION => {
                let empty = Self::empty(VaultId(fields.array()?));
                Self { passphrase: Some(PassphraseSlot::parse(&mut fields)?), ..empty }
            }
            VERSION => Self::parse_list(&mut fields)?,
            _ => return Err(Error::newer_format("vault")),
        };
        fields.end().map(|()| vault)
    }

    fn parse_list(fields: &mut Fields<'_>) -> Result<Self> {
        let mut vault = Self::empty(VaultId(fields.array()?));
        vault.mark = fields.array()?;
        let [passphrases @ 0..=1, holders @ 1..=u8::MAX] = fields.array()? else {
            return Err(MALFORMED);
        };
        vault.passphrase = (passphrases == 1).then(|| PassphraseSlot::parse(fields)).transpose()?;
        for _ in 0..holders {
            let slot = Slot::parse(fields)?;
            vault.check_add(slot.holder.name()).or(Err(MALFORMED))?;
            vault.slots.push(slot);
        }
        Ok(Self { tag: fields.array()?, ..vault })
    }

    /// The text of the vault file. It is in format 1 unless a slot has a holder.
    pub fn to_pem(&self) -> String {
        armour::encode(LABEL, &self.to_bytes())
    }

    fn to_bytes(&self) -> Vec<u8> {
        match &self.passphrase {
            Some(slot) if self.slots.is_empty() => {
                [&[passphrase::VERSION], &self.id.0[..], &slot.to_bytes()].concat()
            }
            _ => [&self.list()[..], &self.tag].concat(),
        }
    }

    /// All that precedes the tag in format 2.
    fn list(&self) -> Vec<u8> {
        let counts = [self.has_passphrase().into(), self.slots.len() as u8];
        let mut bytes = [&[VERSION], &self.id.0[..], &self.mark, &counts].concat();
        bytes.extend(self.passphrase.iter().flat_map(PassphraseSlot::to_bytes));
        bytes.extend(self.slots.iter().flat_map(Slot::to_bytes));
        bytes
    }
}
