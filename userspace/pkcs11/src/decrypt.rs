//! An RSA decryption that has been set up.

use crate::error::{explain, Result};
use crate::mechanism::{Mechanism, Method, Parameters};
use crate::object::Pair;
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey::{Hsm, Oaep, Padding, Zeroizing};

pub struct Decryption {
    pair: Arc<Pair>,
    padding: Padding,
}

impl Decryption {
    pub fn new(pair: Arc<Pair>, mechanism: &Mechanism, parameters: Parameters<'_>) -> Result<Self> {
        let padding = match mechanism.method {
            Method::Pkcs1 => Padding::Pkcs1v15,
            Method::RawRsa => Padding::None,
            Method::Oaep => {
                let Parameters::Oaep { hash, mask_hash, label } = parameters else {
                    return Err(CKR_MECHANISM_INVALID);
                };
                Padding::Oaep(Oaep::new(hash).with_mask_hash(mask_hash).with_label(label))
            }
            Method::Pss | Method::Ecdsa | Method::Eddsa | Method::Ecdh | Method::Generate(_) => {
                return Err(CKR_MECHANISM_INVALID)
            }
        };
        Ok(Self { pair, padding })
    }

    pub fn max_plaintext_len(&self) -> usize {
        self.pair.key.public_key().modulus().map_or(0, <[u8]>::len)
    }

    pub fn decrypt(&self, hsm: &Hsm, ciphertext: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let plaintext = hsm.decrypt(&self.pair.key, &self.padding, ciphertext);
        plaintext.map_err(|error| match explain(error) {
            CKR_DATA_LEN_RANGE => CKR_ENCRYPTED_DATA_LEN_RANGE,
            CKR_DATA_INVALID => CKR_ENCRYPTED_DATA_INVALID,
            other => other,
        })
    }
}
