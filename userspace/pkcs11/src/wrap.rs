//! Wraps extractable keys, and unwraps secret and private keys. Either way the key's bytes pass through
//! this process's memory, so a protected key is never wrapped.

use crate::cipher::Cipher;
use crate::error::{ensure, of_ciphertext, Result};
use crate::mechanism::{Mechanism, Parameters};
use crate::new_secret::{self, Unasked};
use crate::object::{self, Material, Object};
use crate::schema::Class;
use crate::secret::{unwrap_in_ram, wrap_in_ram};
use crate::state::Access;
use crate::template::Template;
use crate::{create, family, keep, token};
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey::token::{Attributes, Wiped};
use tinkey::{KeyWrap, PrivateKey};
use tinkey_core::task::SEMIBLOCK;

/// A mechanism, and the key that it wraps or unwraps with.
pub struct Wrapper<'a> {
    access: &'a Access,
    key: Arc<Object>,
    mechanism: &'a Mechanism,
    parameters: Parameters<'a>,
}

impl<'a> Wrapper<'a> {
    /// `purpose` is `CKF_WRAP` or `CKF_UNWRAP`.
    pub fn new(
        access: &'a Access,
        (mechanism, parameters): (&'a Mechanism, Parameters<'a>),
        purpose: CK_FLAGS,
        key: CK_OBJECT_HANDLE,
    ) -> Result<Self> {
        let key = object::key_for(mechanism, purpose, access.object(key).ok());
        let key = key.map_err(|error| match (error, purpose) {
            (CKR_KEY_HANDLE_INVALID, CKF_WRAP) => CKR_WRAPPING_KEY_HANDLE_INVALID,
            (CKR_KEY_HANDLE_INVALID, _) => CKR_UNWRAPPING_KEY_HANDLE_INVALID,
            (CKR_KEY_TYPE_INCONSISTENT, CKF_WRAP) => CKR_WRAPPING_KEY_TYPE_INCONSISTENT,
            (CKR_KEY_TYPE_INCONSISTENT, _) => CKR_UNWRAPPING_KEY_TYPE_INCONSISTENT,
            _ => error,
        })?;
        Ok(Self { access, key, mechanism, parameters })
    }

    /// The bytes of the key `handle`, if it may be wrapped with this key, and the length of the result.
    pub fn admit(&self, handle: CK_OBJECT_HANDLE) -> Result<(Wiped, usize)> {
        let object = self.access.object(handle).or(Err(CKR_KEY_HANDLE_INVALID))?;
        let value = match &object.material {
            Material::Extractable(_, value) => Wiped::concat(&[value]),
            Material::Protected(_) => return Err(CKR_KEY_UNEXTRACTABLE),
            Material::Public(_) => return Err(CKR_KEY_NOT_WRAPPABLE),
            Material::Certificate | Material::Data { .. } => return Err(CKR_KEY_HANDLE_INVALID),
        };
        ensure(
            !object.is(CKA_WRAP_WITH_TRUSTED) || self.key.is(CKA_TRUSTED),
            CKR_KEY_NOT_WRAPPABLE,
        )?;
        let by_aes = |scheme: KeyWrap| scheme.wrapped_len(value.len()).or(Err(CKR_KEY_SIZE_RANGE));
        let len = if let Parameters::KeyWrap(scheme) = self.parameters {
            by_aes(scheme)?
        } else {
            self.rsa()?.block_len() + self.aes_len().map_or(Ok(0), |_| by_aes(KeyWrap::RFC_5649))?
        };
        Ok((value, len))
    }

    pub fn wrap(&self, value: &[u8]) -> Result<Vec<u8>> {
        let wrapped = if let Parameters::KeyWrap(scheme) = self.parameters {
            token::secret(self.access.slot, &self.key)?.wrap(scheme, value)
        } else if let Some(len) = self.aes_len() {
            let mut aes = Wiped::from(vec![0; len]);
            getrandom::fill(&mut aes).or(Err(CKR_FUNCTION_FAILED))?;
            Ok([self.rsa()?.encrypt(&aes)?, wrap_in_ram(&aes, KeyWrap::RFC_5649, value)?].concat())
        } else {
            self.rsa()?.encrypt(value)
        };
        wrapped
            .map_err(|error| if error == CKR_DATA_LEN_RANGE { CKR_KEY_SIZE_RANGE } else { error })
    }

    /// Makes the key that `template` describes from its `wrapped` bytes.
    pub fn unwrap(&self, wrapped: &[u8], template: &Template<'_>) -> Result<CK_OBJECT_HANDLE> {
        let class = Class::of(template.number(CKA_CLASS)?.ok_or(CKR_TEMPLATE_INCOMPLETE)?);
        let class = class.filter(|class| [Class::Private, Class::Secret].contains(class));
        let class = class.ok_or(CKR_ATTRIBUTE_VALUE_INVALID)?;
        let given = template.choices(class)?;
        self.access.check_choices(&given)?;
        tinkey::scrubbed(|| {
            let bytes = self.open(wrapped).map_err(|error| match of_ciphertext(error) {
                CKR_ENCRYPTED_DATA_LEN_RANGE => CKR_WRAPPED_KEY_LEN_RANGE,
                CKR_ENCRYPTED_DATA_INVALID => CKR_WRAPPED_KEY_INVALID,
                other => other,
            })?;
            if class == Class::Secret {
                return self.keep_secret(&bytes, template, given);
            }
            let private = PrivateKey::parse(&bytes).or(Err(CKR_WRAPPED_KEY_INVALID))?;
            let object = create::private_key(self.access, &private, given)?;
            template.check_rest(&object, &[])?;
            keep::one(self.access, object)
        })
    }

    fn open(&self, wrapped: &[u8]) -> Result<Wiped> {
        if let Parameters::KeyWrap(scheme) = self.parameters {
            return token::secret(self.access.slot, &self.key)?.unwrap(scheme, wrapped);
        }
        let (rsa, hsm) = (self.rsa()?, token::hsm(self.access.slot)?);
        let Some(len) = self.aes_len() else { return rsa.decrypt(&hsm, wrapped).map(Wiped::from) };
        let (block, rest) = wrapped.split_at_checked(rsa.block_len()).ok_or(CKR_DATA_LEN_RANGE)?;
        let aes = rsa.decrypt(&hsm, block)?;
        ensure(aes.len() == len, CKR_WRAPPED_KEY_INVALID)?;
        unwrap_in_ram(&aes, KeyWrap::RFC_5649, rest)
    }

    fn keep_secret(
        &self,
        bytes: &[u8],
        template: &Template<'_>,
        given: Attributes,
    ) -> Result<CK_OBJECT_HANDLE> {
        let key_type = template.number(CKA_KEY_TYPE)?.ok_or(CKR_TEMPLATE_INCOMPLETE)?;
        let len = template.value_len()?.unwrap_or(bytes.len());
        // Other tokens fill a key with zeros to a length that RFC 3394 takes.
        let (value, filler) = bytes.split_at_checked(len).ok_or(CKR_TEMPLATE_INCONSISTENT)?;
        let may_be_filled = matches!(self.parameters, Parameters::KeyWrap(KeyWrap::Plain(_)));
        let is_filler =
            may_be_filled && filler.len() < SEMIBLOCK && filler.iter().all(|&byte| byte == 0);
        ensure(filler.is_empty() || is_filler, CKR_TEMPLATE_INCONSISTENT)?;
        ensure(family::has_length(key_type, len), CKR_TEMPLATE_INCONSISTENT)?;
        let object = new_secret::from_bytes(self.access, key_type, value, given, Unasked::Protect)?;
        new_secret::keep(self.access, template, object, CKA_VALUE_LEN)
    }

    fn rsa(&self) -> Result<Cipher> {
        Cipher::new(self.key.clone(), self.mechanism, &self.parameters)
    }

    /// The length of the temporary AES key, if RSA only wraps that, and that wraps the key.
    fn aes_len(&self) -> Option<usize> {
        let Parameters::RsaAes { aes_len, .. } = self.parameters else { return None };
        Some(aes_len)
    }
}
