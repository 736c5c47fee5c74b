//! What a vault knows of the holder of a slot. All of it is public, and a rekey keeps it.

use super::exchange::{Ask, Point, Scalar};
use super::fields::{Fields, MALFORMED};
use super::recovery::RecoveryCode;
use crate::{scrubbed, Error, PublicKey, Result};
use std::fmt;

/// The name of the passphrase slot, which no holder may have.
pub(super) const PASSPHRASE: &str = "passphrase";

/// The owner of a P-256 key that opens a slot, with that slot's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    name: String,
    kind: HolderKind,
    pub(super) key: Point,
    data: Vec<u8>,
}

/// Where a holder's private key is. It prints as the kind of the slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HolderKind {
    /// `holder`: with anyone who can do ECDH.
    External = 1,
    /// `recovery`: it derives from a [`RecoveryCode`].
    Recovery = 2,
    /// `tpm`: in a TPM, which needs the holder's [data](Holder::data) to use it.
    Tpm = 3,
}

impl Holder {
    /// The most bytes that a slot's name has. It has at least one, and no control character.
    pub const MAX_NAME_LEN: usize = 64;
    /// The most bytes that [`Holder::data`] has.
    pub const MAX_DATA_LEN: usize = 4096;

    /// Whoever has the private half of `key`, which must be on P-256.
    pub fn external(name: &str, key: &PublicKey) -> Result<Self> {
        Self::new(name, HolderKind::External, Point::from_public_key(key)?, &[])
    }

    /// Whoever knows `code`.
    pub fn recovery(name: &str, code: &RecoveryCode) -> Result<Self> {
        // declassify: the public key.
        Self::new(name, HolderKind::Recovery, scrubbed(|| code.key().public()), &[])
    }

    /// The TPM that has the private half of `key`. The vault keeps `data`, but does not look into it.
    pub fn tpm(name: &str, key: &PublicKey, data: &[u8]) -> Result<Self> {
        Self::new(name, HolderKind::Tpm, Point::from_public_key(key)?, data)
    }

    fn new(name: &str, kind: HolderKind, key: Point, data: &[u8]) -> Result<Self> {
        check_name(name)?;
        Error::check_limit("slot's data", data, Self::MAX_DATA_LEN)?;
        Ok(Self { name: name.into(), kind, key, data: data.into() })
    }

    /// The name of the slot.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the private key is.
    pub fn kind(&self) -> HolderKind {
        self.kind
    }

    /// The public key.
    pub fn public_key(&self) -> PublicKey {
        self.key.to_public_key()
    }

    /// What a TPM needs in order to use the key. It is empty for the other kinds.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// Checks that `ask` answers with this holder's key, on a challenge that has no part in any vault.
    pub fn try_out(&self, ask: Ask<'_>) -> Result<()> {
        let trial = Scalar::draw()?;
        let answer = trial.public().times_key_of(ask)?;
        let is_right = answer.coordinates().x == trial.times(self.key).coordinates().x;
        is_right.then_some(()).ok_or(Error::WrongAnswer)
    }

    pub(super) fn parse(fields: &mut Fields<'_>) -> Result<Self> {
        let number = fields.byte()?;
        let kinds = [HolderKind::External, HolderKind::Recovery, HolderKind::Tpm];
        let kind = kinds.into_iter().find(|&kind| kind as u8 == number);
        let kind = kind.ok_or_else(|| Error::newer_format("vault"))?;
        let length = fields.byte()?;
        let name = str::from_utf8(fields.bytes(length.into())?).or(Err(MALFORMED))?;
        let key = Point::parse(&fields.array()?).ok_or(MALFORMED)?;
        let length = u16::from_le_bytes(fields.array()?);
        if length != 0 && kind != HolderKind::Tpm {
            return Err(MALFORMED);
        }
        Self::new(name, kind, key, fields.bytes(length.into())?).or(Err(MALFORMED))
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        // `new` has checked both lengths.
        let (name_len, data_len) = (self.name.len() as u8, self.data.len() as u16);
        let (name, key) = (self.name.as_bytes(), self.key.to_bytes());
        [&[self.kind as u8, name_len], name, &key, &data_len.to_le_bytes(), &self.data].concat()
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if !(1..=Holder::MAX_NAME_LEN).contains(&name.len()) || name.contains(char::is_control) {
        return Err(Error::SlotName(name.into()));
    }
    (name != PASSPHRASE).then_some(()).ok_or(Error::SlotNameReserved)
}

impl fmt::Display for HolderKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::External => "holder",
            Self::Recovery => "recovery",
            Self::Tpm => "tpm",
        })
    }
}
