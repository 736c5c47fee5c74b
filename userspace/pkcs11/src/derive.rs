//! Key agreement. The result is an object of the session, and lies in this process's memory.

use crate::error::{ensure, explain, Result};
use crate::mechanism::Parameters;
use crate::object::{Object, Pair, Secret};
use crate::template::Template;
use crate::{curve, token};
use cryptoki_sys::*;
use std::sync::Arc;

pub fn secret(pair: &Pair, parameters: Parameters<'_>, template: &Template<'_>) -> Result<Object> {
    let Parameters::Ecdh { peer } = parameters else { return Err(CKR_MECHANISM_INVALID) };
    let peer = curve::decode_point(pair.key_type(), peer).ok_or(CKR_MECHANISM_PARAM_INVALID)?;
    template.allows(CKA_CLASS, CKO_SECRET_KEY)?;
    ensure(template.flag(CKA_TOKEN)? != Some(true), CKR_TEMPLATE_INCONSISTENT)?;

    let mut value = token::hsm()?.derive(&pair.key, &peer).map_err(explain)?;
    // PKCS#11 shortens a secret from its leading end.
    if let Some(length) = template.number(CKA_VALUE_LEN)?.filter(|&length| length != 0) {
        let excess = value.len().checked_sub(length as usize).ok_or(CKR_TEMPLATE_INCONSISTENT)?;
        value.drain(..excess);
    }
    Ok(Object::Secret(Arc::new(Secret {
        label: template.bytes(CKA_LABEL).unwrap_or_default().into(),
        id: template.bytes(CKA_ID).unwrap_or_default().into(),
        kind: template.number(CKA_KEY_TYPE)?.unwrap_or(CKK_GENERIC_SECRET),
        value,
        sensitive: template.flag(CKA_SENSITIVE)?.unwrap_or(false),
        extractable: template.flag(CKA_EXTRACTABLE)?.unwrap_or(true),
    })))
}
