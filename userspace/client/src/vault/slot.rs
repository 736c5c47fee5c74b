//! A holder's slot: the master key, encrypted to a P-256 key. [`tinkey_core::slot`] specifies how.

use super::exchange::{Ask, Point, Scalar};
use super::fields::{Fields, MALFORMED};
use super::holder::Holder;
use super::recovery::RecoveryCode;
use crate::{scrubbed, Error, MasterKey, Result, VaultId};
use sha2::{Digest, Sha512};

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub(super) holder: Holder,
    /// The public half of a key that was drawn for this slot, and then forgotten.
    point: Point,
    ciphertext: [u8; 32],
}

impl Slot {
    pub(super) fn new(holder: Holder, master_key: &MasterKey) -> Result<Self> {
        scrubbed(|| {
            let drawn = Scalar::draw()?;
            let (point, mut ciphertext) = (drawn.public(), *master_key.expose());
            add_wrapping_key(
                &mut ciphertext,
                drawn.times(holder.key),
                master_key.vault_id(),
                point,
            );
            // declassify: the point and the ciphertext.
            Ok(Self { holder, point, ciphertext })
        })
    }

    pub(super) fn open(&self, vault: VaultId, holder: Ask<'_>) -> Result<MasterKey> {
        self.decrypt(vault, || self.point.times_key_of(holder))?.ok_or(Error::WrongAnswer)
    }

    pub(super) fn recover(&self, vault: VaultId, code: &RecoveryCode) -> Result<MasterKey> {
        let master_key = self.decrypt(vault, || Ok(code.key().times(self.point)))?;
        master_key.ok_or_else(|| Error::WrongRecoveryCode(self.holder.name().into()))
    }

    /// Gives the master key of `vault`, if `shared` computes the right point.
    fn decrypt(
        &self,
        vault: VaultId,
        shared: impl FnOnce() -> Result<Point>,
    ) -> Result<Option<MasterKey>> {
        let master_key = MasterKey::fill(|bytes| {
            *bytes = self.ciphertext;
            shared().map(|shared| add_wrapping_key(bytes, shared, vault, self.point))
        })?;
        Ok((master_key.vault_id() == vault).then_some(master_key))
    }

    pub(super) fn for_device(&self, vault: VaultId) -> tinkey_abi::Slot {
        tinkey_abi::Slot {
            vault: vault.0,
            point: self.point.coordinates(),
            ciphertext: self.ciphertext,
        }
    }

    pub(super) fn parse(fields: &mut Fields<'_>) -> Result<Self> {
        Ok(Self {
            holder: Holder::parse(fields)?,
            point: Point::parse(&fields.array()?).ok_or(MALFORMED)?,
            ciphertext: fields.array()?,
        })
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        [&self.holder.to_bytes()[..], &self.point.to_bytes(), &self.ciphertext].concat()
    }
}

/// Encrypts or decrypts `text`. Leaves secrets on the stack: call it within [`scrubbed`].
fn add_wrapping_key(text: &mut [u8; 32], shared: Point, vault: VaultId, point: Point) {
    let mut secret = shared.coordinates().x;
    secret.reverse();
    let mut hash = Sha512::new_with_prefix(secret);
    for part in tinkey_core::slot::context(&vault.0, &point.coordinates()) {
        hash.update(part);
    }
    for (byte, key) in text.iter_mut().zip(hash.finalize()) {
        *byte ^= key;
    }
}
