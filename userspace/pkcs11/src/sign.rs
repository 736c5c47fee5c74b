//! A signature that is being made or checked.

use crate::digest::hasher;
use crate::error::{ensure, explain, Result};
use crate::mechanism::{Mechanism, Method, Parameters};
use crate::ml_dsa::Message;
use crate::object::Object;
use crate::process;
use cryptoki_sys::*;
use sha2::digest::DynDigest;
use std::sync::Arc;
use tinkey::{Hash, Hsm, Scheme};

pub struct Signing {
    key: Arc<Object>,
    scheme: Scheme,
    signature_len: usize,
    input: Input,
}

/// Where the data goes as it arrives.
enum Input {
    Gathered(Vec<u8>),
    Hashed(Box<dyn DynDigest + Send>),
    MlDsa(Message),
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
            Method::MlDsa | Method::HashMlDsa(_) => Scheme::MlDsa,
            Method::Oaep
            | Method::MlKem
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
        let public = key.public_key().ok_or(CKR_KEY_TYPE_INCONSISTENT)?;
        let signature_len =
            public.key_type().kind().signature_len().ok_or(CKR_KEY_TYPE_INCONSISTENT)?;
        let input = match (parameters, mechanism.hash) {
            (Parameters::MlDsa { signed, context, may_hedge }, _) => {
                // To a verifier it makes no difference.
                if !may_hedge && key.key().is_some() {
                    process::say("tinkey makes only hedged signatures with ML-DSA");
                    return Err(CKR_MECHANISM_PARAM_INVALID);
                }
                Input::MlDsa(Message::new(public, signed, context)?)
            }
            (_, Some(hash)) => Input::Hashed(hasher(hash)?),
            (_, None) => Input::Gathered(Vec::new()),
        };
        Ok(Self { key, scheme, signature_len, input })
    }

    pub fn signature_len(&self) -> usize {
        self.signature_len
    }

    pub fn update(&mut self, data: &[u8]) -> Result {
        match &mut self.input {
            Input::Gathered(all) => {
                ensure(
                    data.len() <= Scheme::MAX_ED25519_MESSAGE_LEN - all.len(),
                    CKR_DATA_LEN_RANGE,
                )?;
                all.try_reserve(data.len()).or(Err(CKR_HOST_MEMORY))?;
                all.extend(data);
            }
            Input::Hashed(hasher) => hasher.update(data),
            Input::MlDsa(message) => message.update(data)?,
        }
        Ok(())
    }

    pub fn sign(&mut self, hsm: &Hsm) -> Result<Vec<u8>> {
        let (input, key) = (self.take_input()?, self.key.key().ok_or(CKR_GENERAL_ERROR)?);
        if self.takes_digest() {
            hsm.sign_digest(key, self.scheme, &input)
        } else {
            hsm.sign(key, self.scheme, &input)
        }
        .map_err(explain)
    }

    pub fn verify(&mut self, signature: &[u8]) -> Result {
        ensure(signature.len() == self.signature_len(), CKR_SIGNATURE_LEN_RANGE)?;
        let (input, key) = (self.take_input()?, self.key.public_key().ok_or(CKR_GENERAL_ERROR)?);
        if self.takes_digest() {
            key.verify_digest(self.scheme, &input, signature)
        } else {
            key.verify(self.scheme, &input, signature)
        }
        .map_err(explain)
    }

    /// Whether the input is a digest by the time it is signed. That of ML-DSA is μ.
    fn takes_digest(&self) -> bool {
        self.scheme.hash().is_some() || self.scheme == Scheme::MlDsa
    }

    fn take_input(&mut self) -> Result<Vec<u8>> {
        Ok(match std::mem::replace(&mut self.input, Input::Gathered(Vec::new())) {
            // Raw RSA's data is a number, and a caller may leave out its leading zeros.
            Input::Gathered(data) if self.scheme == Scheme::RsaRaw => {
                [vec![0; self.signature_len().saturating_sub(data.len())], data].concat()
            }
            Input::Gathered(data) => data,
            Input::Hashed(hasher) => hasher.finalize().into(),
            Input::MlDsa(message) => {
                message.finish(self.key.public_key().ok_or(CKR_GENERAL_ERROR)?)?.into()
            }
        })
    }
}
