//! An RSA decryption that has been set up.

use crate::error::{explain, Result};
use crate::mechanism::{Mechanism, Method, Parameters};
use crate::object::Pair;
use crate::token;
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey::{Oaep, Padding, Zeroizing};

pub struct Decryption {
    pair: Arc<Pair>,
    padding: Padding,
}

impl Decryption {
    pub fn new(pair: Arc<Pair>, mechanism: &Mechanism, parameters: Parameters<'_>) -> Result<Self> {
        let padding = match (mechanism.method, parameters) {
            (Method::Pkcs1, _) => Padding::Pkcs1v15,
            (Method::RawRsa, _) => Padding::None,
            (Method::Oaep, Parameters::Oaep { hash, mask_hash, label }) => {
                Padding::Oaep(Oaep::new(hash).with_mask_hash(mask_hash).with_label(label))
            }
            _ => return Err(CKR_MECHANISM_INVALID),
        };
        Ok(Self { pair, padding })
    }

    pub fn max_plaintext_len(&self) -> usize {
        self.pair.key.public_key().modulus().map_or(0, <[u8]>::len)
    }

    pub fn decrypt(&self, ciphertext: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let plaintext = token::hsm()?.decrypt(&self.pair.key, &self.padding, ciphertext);
        plaintext.map_err(|error| match explain(error) {
            CKR_DATA_LEN_RANGE => CKR_ENCRYPTED_DATA_LEN_RANGE,
            CKR_DATA_INVALID => CKR_ENCRYPTED_DATA_INVALID,
            other => other,
        })
    }
}
