//! An RSA encryption or decryption that has been set up.

use crate::error::{explain, Result};
use crate::mechanism::{Mechanism, Method, Parameters};
use crate::object::Object;
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey::{Hsm, Padding, Zeroizing};

pub struct Cipher {
    key: Arc<Object>,
    padding: Padding,
}

impl Cipher {
    pub fn new(
        key: Arc<Object>,
        mechanism: &Mechanism,
        parameters: &Parameters<'_>,
    ) -> Result<Self> {
        let padding = match (mechanism.method, parameters) {
            (Method::Pkcs1, _) => Padding::Pkcs1v15,
            (Method::RawRsa, _) => Padding::None,
            (_, Parameters::Oaep(oaep) | Parameters::RsaAes { oaep, .. }) => {
                Padding::Oaep(oaep.clone())
            }
            _ => return Err(CKR_MECHANISM_INVALID),
        };
        Ok(Self { key, padding })
    }

    /// The length of a ciphertext, which no plaintext exceeds.
    pub fn block_len(&self) -> usize {
        self.key.public_key().and_then(|key| key.modulus()).map_or(0, <[u8]>::len)
    }

    pub fn encrypt(&self, plaintext: &[u8]) -> Result<Vec<u8>> {
        self.key
            .public_key()
            .ok_or(CKR_GENERAL_ERROR)?
            .encrypt(&self.padding, plaintext)
            .map_err(explain)
    }

    pub fn decrypt(&self, hsm: &Hsm, ciphertext: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let key = self.key.key().ok_or(CKR_GENERAL_ERROR)?;
        hsm.decrypt(key, &self.padding, ciphertext).map_err(explain)
    }
}
