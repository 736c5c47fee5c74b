//! A tag of HMAC or CMAC that is being made or checked.

use super::key::{Message, Secret};
use crate::error::{ensure, Result};
use cryptoki_sys::*;
use subtle::ConstantTimeEq;
use tinkey::Mac;

pub struct Tagging {
    key: Secret,
    mac: Mac,
    /// How many of the tag's first bytes count.
    pub tag_len: usize,
    /// The parts so far, if there were any.
    message: Option<Message>,
}

impl Tagging {
    pub fn new(key: Secret, mac: Mac, tag_len: usize) -> Self {
        Self { key, mac, tag_len, message: None }
    }

    pub fn update(&mut self, data: &[u8]) -> Result {
        let message = self.message.take().map_or_else(|| self.key.begin_mac(self.mac), Ok)?;
        self.message.insert(message).update(data)
    }

    /// The tag of the parts or, if there were none, of `whole`.
    pub fn finish(&mut self, whole: &[u8]) -> Result<Vec<u8>> {
        let mut tag = match self.message.take() {
            Some(message) => message.finish(),
            None => self.key.mac(self.mac, whole),
        }?;
        tag.truncate(self.tag_len);
        Ok(tag)
    }

    pub fn verify(&mut self, whole: &[u8], tag: &[u8]) -> Result {
        ensure(tag.len() == self.tag_len, CKR_SIGNATURE_LEN_RANGE)?;
        ensure(self.finish(whole)?.ct_eq(tag).into(), CKR_SIGNATURE_INVALID)
    }
}
