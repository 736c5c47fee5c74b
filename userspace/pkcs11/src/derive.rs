//! Derives a secret key, by ECDH, by ML-KEM or by encrypting data. Its bytes pass through this
//! process's memory.

use crate::error::{ensure, explain, Result};
use crate::mechanism::Parameters;
use crate::new_secret::{self, Unasked};
use crate::object::Object;
use crate::schema::Class;
use crate::state::Access;
use crate::template::Template;
use crate::{curve, family, token};
use cryptoki_sys::*;
use tinkey::token::Attributes;
use tinkey_core::task::{Direction, BLOCK};

/// The length of an AES key whose template names none: the longest.
const AES_LEN: usize = 32;

pub fn secret(
    access: &Access,
    base: &Object,
    parameters: Parameters<'_>,
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    let wanted = Wanted::new(access, template)?;
    match (parameters, base.key()) {
        (Parameters::Ecdh { peer }, Some(key)) => {
            let peer =
                curve::decode_point(key.key_type(), peer).ok_or(CKR_MECHANISM_PARAM_INVALID)?;
            wanted.keep_shared(&token::hsm(access.slot)?.derive(key, &peer).map_err(explain)?)
        }
        (Parameters::Data { mode, data }, _) => {
            let len = wanted.len.unwrap_or(data.len());
            ensure(
                data.len().is_multiple_of(BLOCK) && len <= data.len(),
                CKR_MECHANISM_PARAM_INVALID,
            )?;
            let blocks =
                token::secret(access.slot, base)?.cipher(Direction::Forward, mode, data)?;
            wanted.keep(blocks.get(..len), Unasked::Protect)
        }
        _ => Err(CKR_MECHANISM_INVALID),
    }
}

/// The length of the ciphertexts of either half of an ML-KEM key.
pub fn ciphertext_len(key: &Object) -> Result<usize> {
    let kem = key.public_key().and_then(|key| key.key_type().kind().lattice()?.kem());
    kem.map(|kem| kem.ciphertext_len()).ok_or(CKR_KEY_TYPE_INCONSISTENT)
}

/// A new ciphertext, and the key that it stands for.
pub fn encapsulate(
    access: &Access,
    public: &Object,
    template: &Template<'_>,
) -> Result<(Vec<u8>, CK_OBJECT_HANDLE)> {
    let wanted = Wanted::new(access, template)?;
    let key = public.public_key().ok_or(CKR_GENERAL_ERROR)?;
    let (ciphertext, shared) = key.encapsulate().map_err(explain)?;
    Ok((ciphertext, wanted.keep_shared(&shared)?))
}

/// Any ciphertext of the right length gives a key. That of a changed one is unrelated to the sender's.
pub fn decapsulate(
    access: &Access,
    private: &Object,
    ciphertext: &[u8],
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    let wanted = Wanted::new(access, template)?;
    ensure(ciphertext.len() == ciphertext_len(private)?, CKR_WRAPPED_KEY_LEN_RANGE)?;
    let key = private.key().ok_or(CKR_GENERAL_ERROR)?;
    wanted.keep_shared(&token::hsm(access.slot)?.decapsulate(key, ciphertext).map_err(explain)?)
}

/// The key that a template asks for, which lacks only its bytes.
struct Wanted<'a> {
    access: &'a Access,
    template: &'a Template<'a>,
    given: Attributes,
    key_type: CK_KEY_TYPE,
    len: Option<usize>,
}

impl<'a> Wanted<'a> {
    fn new(access: &'a Access, template: &'a Template<'a>) -> Result<Self> {
        let given = template.choices(Class::Secret)?;
        access.check_choices(&given)?;
        let key_type = template.number(CKA_KEY_TYPE)?.unwrap_or(CKK_GENERIC_SECRET);
        let len = template.value_len()?.or((key_type == CKK_AES).then_some(AES_LEN));
        Ok(Self { access, template, given, key_type, len })
    }

    /// Makes it from a secret that two parties share. Most callers go on to read that.
    fn keep_shared(self, shared: &[u8]) -> Result<CK_OBJECT_HANDLE> {
        // PKCS#11 shortens ECDH's secret from its leading end, and has no rule of its own for ML-KEM's.
        let excess = self.len.map_or(Some(0), |len| shared.len().checked_sub(len));
        self.keep(excess.map(|excess| &shared[excess..]), Unasked::KeepInRam)
    }

    fn keep(self, value: Option<&[u8]>, unasked: Unasked) -> Result<CK_OBJECT_HANDLE> {
        let value = value.filter(|value| family::has_length(self.key_type, value.len()));
        let value = value.ok_or(CKR_TEMPLATE_INCONSISTENT)?;
        let object =
            new_secret::from_bytes(self.access, self.key_type, value, self.given, unasked)?;
        new_secret::keep(self.access, self.template, object, CKA_VALUE_LEN)
    }
}
