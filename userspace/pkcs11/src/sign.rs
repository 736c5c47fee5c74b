//! A signature that is being made or checked.

use crate::digest::hasher;
use crate::error::{ensure, explain, Result};
use crate::mechanism::{Mechanism, Method, Parameters};
use crate::object::Object;
use cryptoki_sys::*;
use sha2::digest::DynDigest;
use std::sync::Arc;
use tinkey::{Hash, Hsm, Scheme};

pub struct Signing {
    key: Arc<Object>,
    scheme: Scheme,
    signature_len: usize,
    /// If the mechanism hashes, the data goes into this as it arrives. Otherwise it gathers in `data`.
    hasher: Option<Box<dyn DynDigest + Send>>,
    data: Vec<u8>,
}

impl Signing {
    pub fn new(
        key: Arc<Object>,
        mechanism: &Mechanism,
        parameters: Parameters<'_>,
    ) -> Result<Self> {
        let scheme = match mechanism.method {
            Method::Pkcs1 => mechanism.hash.map_or(Scheme::Pkcs1v15Raw, Scheme::Pkcs1v15),
            Method::Pss => {
                let Parameters::Pss { hash, salt_len } = parameters else {
                    return Err(CKR_MECHANISM_INVALID);
                };
                let agrees = mechanism.hash.is_none_or(|own| own == hash);
                ensure(agrees && hash != Hash::Sha1, CKR_MECHANISM_PARAM_INVALID)?;
                Scheme::PssWithSalt(hash, salt_len)
            }
            Method::RawRsa => Scheme::RsaRaw,
            Method::Ecdsa => Scheme::EcdsaRaw,
            Method::Eddsa => Scheme::Ed25519,
            Method::Oaep
            | Method::Ecdh
            | Method::Digest
            | Method::Generate(_)
            | Method::Aes(_)
            | Method::Tag { .. }
            | Method::AesWrap { .. }
            | Method::RsaAes
            | Method::EcbData
            | Method::CbcData => return Err(CKR_MECHANISM_INVALID),
        };
        let signature_len = key.public_key().and_then(|key| key.key_type().kind().signature_len());
        let signature_len = signature_len.ok_or(CKR_KEY_TYPE_INCONSISTENT)?;
        let hasher = mechanism.hash.map(hasher).transpose()?;
        Ok(Self { key, scheme, signature_len, hasher, data: Vec::new() })
    }

    pub fn signature_len(&self) -> usize {
        self.signature_len
    }

    pub fn update(&mut self, data: &[u8]) -> Result {
        if let Some(hasher) = &mut self.hasher {
            hasher.update(data);
            return Ok(());
        }
        let room = Scheme::MAX_ED25519_MESSAGE_LEN - self.data.len();
        ensure(data.len() <= room, CKR_DATA_LEN_RANGE)?;
        self.data.try_reserve(data.len()).or(Err(CKR_HOST_MEMORY))?;
        self.data.extend(data);
        Ok(())
    }

    pub fn sign(&mut self, hsm: &Hsm) -> Result<Vec<u8>> {
        let (input, key) = (self.input(), self.key.key().ok_or(CKR_GENERAL_ERROR)?);
        match self.scheme.hash() {
            Some(_) => hsm.sign_digest(key, self.scheme, &input),
            None => hsm.sign(key, self.scheme, &input),
        }
        .map_err(explain)
    }

    pub fn verify(&mut self, signature: &[u8]) -> Result {
        ensure(signature.len() == self.signature_len(), CKR_SIGNATURE_LEN_RANGE)?;
        let (input, key) = (self.input(), self.key.public_key().ok_or(CKR_GENERAL_ERROR)?);
        match self.scheme.hash() {
            Some(_) => key.verify_digest(self.scheme, &input, signature),
            None => key.verify(self.scheme, &input, signature),
        }
        .map_err(explain)
    }

    fn input(&mut self) -> Vec<u8> {
        let data = std::mem::take(&mut self.data);
        match self.hasher.take() {
            Some(hasher) => hasher.finalize().into(),
            // Raw RSA's data is a number, and a caller may leave out its leading zeros.
            None if self.scheme == Scheme::RsaRaw => {
                [vec![0; self.signature_len().saturating_sub(data.len())], data].concat()
            }
            None => data,
        }
    }
}
