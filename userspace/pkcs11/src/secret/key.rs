//! One way to use a secret key, be it protected or extractable.

use super::ram::{self, Tagger};
use crate::error::{explain, Result};
use crate::object::{Material, Object};
use cryptoki_sys::*;
use tinkey::token::Wiped;
use tinkey::{Hsm, Key, KeyWrap, Mac, MacStream, Mode, Zeroizing};
use tinkey_core::task::Direction;

/// A secret key, with what computes with it.
pub enum Secret {
    Protected(Hsm, Key),
    InRam(Zeroizing<Vec<u8>>),
}

/// A message whose tag is being computed.
pub enum Message {
    Protected(Box<MacStream>),
    InRam(Box<dyn Tagger>),
}

impl Secret {
    /// Only a protected key needs the `hsm`.
    pub fn of(object: &Object, hsm: impl FnOnce() -> Result<Hsm>) -> Result<Self> {
        match &object.material {
            Material::Protected(key) => Ok(Self::Protected(hsm()?, key.clone())),
            Material::Extractable(_, value) => Ok(Self::InRam(value.clone())),
            Material::Public(_) | Material::Certificate | Material::Data { .. } => {
                Err(CKR_KEY_TYPE_INCONSISTENT)
            }
        }
    }

    /// Encrypts or decrypts.
    pub fn cipher(&self, direction: Direction, mode: Mode<'_>, text: &[u8]) -> Result<Wiped> {
        match (self, direction) {
            (Self::Protected(hsm, key), Direction::Forward) => {
                hsm.encrypt_aes(key, mode, text).map(Wiped::from).map_err(explain)
            }
            (Self::Protected(hsm, key), Direction::Back) => {
                hsm.decrypt_aes(key, mode, text).map(Wiped::from).map_err(explain)
            }
            (Self::InRam(key), _) => ram::cipher(key, direction, mode, text),
        }
    }

    pub fn wrap(&self, scheme: KeyWrap, bytes: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Protected(hsm, key) => hsm.wrap_key(key, scheme, bytes).map_err(explain),
            Self::InRam(key) => ram::wrap(key, scheme, bytes),
        }
    }

    pub fn unwrap(&self, scheme: KeyWrap, wrapped: &[u8]) -> Result<Wiped> {
        match self {
            Self::Protected(hsm, key) => {
                hsm.unwrap_key(key, scheme, wrapped).map(Wiped::from).map_err(explain)
            }
            Self::InRam(key) => ram::unwrap(key, scheme, wrapped),
        }
    }

    /// The tag of a whole message.
    pub fn mac(&self, mac: Mac, data: &[u8]) -> Result<Vec<u8>> {
        if let Self::Protected(hsm, key) = self {
            return hsm.mac(key, mac, data).map_err(explain);
        }
        let mut message = self.begin_mac(mac)?;
        message.update(data)?;
        message.finish()
    }

    pub fn begin_mac(&self, mac: Mac) -> Result<Message> {
        Ok(match self {
            Self::Protected(hsm, key) => {
                Message::Protected(hsm.begin_mac(key, mac).map_err(explain)?.into())
            }
            Self::InRam(key) => Message::InRam(ram::tagger(key, mac)?),
        })
    }
}

impl Message {
    pub fn update(&mut self, data: &[u8]) -> Result {
        match self {
            Self::Protected(stream) => stream.update(data).map_err(explain)?,
            Self::InRam(tagger) => tagger.absorb(data),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Protected(stream) => stream.finish().map_err(explain),
            Self::InRam(tagger) => Ok(tagger.tag()),
        }
    }
}
