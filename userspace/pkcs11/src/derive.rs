//! Derives a secret key, by ECDH or by encrypting data. Its bytes pass through this process's memory.

use crate::error::{ensure, explain, Result};
use crate::mechanism::Parameters;
use crate::new_secret::{self, Unasked};
use crate::object::Object;
use crate::schema::Class;
use crate::state::Access;
use crate::template::Template;
use crate::{curve, family, token};
use cryptoki_sys::*;
use tinkey_core::task::{Direction, BLOCK};

/// The length of an AES key whose template names none: the longest.
const AES_LEN: usize = 32;

pub fn secret(
    access: &Access,
    base: &Object,
    parameters: Parameters<'_>,
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    let given = template.choices(Class::Secret)?;
    access.check_choices(&given)?;
    let key_type = template.number(CKA_KEY_TYPE)?.unwrap_or(CKK_GENERIC_SECRET);
    let asked = template.value_len()?.or((key_type == CKK_AES).then_some(AES_LEN));
    let make = |value: Option<&[u8]>, unasked| {
        let value = value.filter(|value| family::has_length(key_type, value.len()));
        new_secret::from_bytes(
            access,
            key_type,
            value.ok_or(CKR_TEMPLATE_INCONSISTENT)?,
            given,
            unasked,
        )
    };
    let object = match (parameters, base.key()) {
        (Parameters::Ecdh { peer }, Some(key)) => {
            let peer =
                curve::decode_point(key.key_type(), peer).ok_or(CKR_MECHANISM_PARAM_INVALID)?;
            let shared = token::hsm(access.slot)?.derive(key, &peer).map_err(explain)?;
            // PKCS#11 shortens this secret from its leading end. Most callers go on to read it.
            let excess = asked.map_or(Some(0), |len| shared.len().checked_sub(len));
            make(excess.map(|excess| &shared[excess..]), Unasked::KeepInRam)
        }
        (Parameters::Data { mode, data }, _) => {
            let len = asked.unwrap_or(data.len());
            ensure(
                data.len().is_multiple_of(BLOCK) && len <= data.len(),
                CKR_MECHANISM_PARAM_INVALID,
            )?;
            let blocks =
                token::secret(access.slot, base)?.cipher(Direction::Forward, mode, data)?;
            make(blocks.get(..len), Unasked::Protect)
        }
        _ => Err(CKR_MECHANISM_INVALID),
    }?;
    new_secret::keep(access, template, object, CKA_VALUE_LEN)
}
