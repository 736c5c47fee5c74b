//! An RSA encryption or decryption that has been set up.

use crate::error::{explain, Result};
use crate::mechanism::{Mechanism, Method, Parameters};
use crate::object::Object;
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey::{Hsm, Oaep, Padding, Zeroizing};

pub struct Cipher {
    pub slot: CK_SLOT_ID,
    key: Arc<Object>,
    padding: Padding,
}

impl Cipher {
    pub fn new(
        slot: CK_SLOT_ID,
        key: Arc<Object>,
        mechanism: &Mechanism,
        parameters: Parameters<'_>,
    ) -> Result<Self> {
        let padding = match mechanism.method {
            Method::Pkcs1 => Padding::Pkcs1v15,
            Method::RawRsa => Padding::None,
            Method::Oaep => {
                let Parameters::Oaep { hash, mask_hash, label } = parameters else {
                    return Err(CKR_MECHANISM_INVALID);
                };
                Padding::Oaep(Oaep::new(hash).with_mask_hash(mask_hash).with_label(label))
            }
            Method::Pss
            | Method::Ecdsa
            | Method::Eddsa
            | Method::Ecdh
            | Method::Digest
            | Method::Generate(_) => return Err(CKR_MECHANISM_INVALID),
        };
        Ok(Self { slot, key, padding })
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
        let plaintext =
            hsm.decrypt(self.key.key().ok_or(CKR_GENERAL_ERROR)?, &self.padding, ciphertext);
        plaintext.map_err(|error| match explain(error) {
            CKR_DATA_LEN_RANGE => CKR_ENCRYPTED_DATA_LEN_RANGE,
            CKR_DATA_INVALID => CKR_ENCRYPTED_DATA_INVALID,
            other => other,
        })
    }
}
