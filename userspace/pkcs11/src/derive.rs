//! Key agreement. The result is an object of the session, and lies in this process's memory.

use crate::error::{explain, Result};
use crate::mechanism::Parameters;
use crate::object::Object;
use crate::schema::Class;
use crate::state::Access;
use crate::template::Template;
use crate::{create, curve, keep, token};
use cryptoki_sys::*;

/// The length of an AES key whose template names none: the longest.
const AES_LEN: usize = 32;

pub fn secret(
    access: &Access,
    base: &Object,
    parameters: Parameters<'_>,
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    let (Parameters::Ecdh { peer }, Some(key)) = (parameters, base.key()) else {
        return Err(CKR_MECHANISM_INVALID);
    };
    let peer = curve::decode_point(key.public_key().key_type(), peer)
        .ok_or(CKR_MECHANISM_PARAM_INVALID)?;
    let given = template.choices(Class::Secret)?;
    access.check_choices(&given)?;
    let key_type = template.number(CKA_KEY_TYPE)?.unwrap_or(CKK_GENERIC_SECRET);

    let mut value = token::hsm(access.slot)?.derive(key, &peer).map_err(explain)?;
    let asked =
        template.number(CKA_VALUE_LEN)?.filter(|&length| length != 0).map(|length| length as usize);
    // PKCS#11 shortens a secret from its leading end.
    if let Some(length) = asked.or((key_type == CKK_AES).then_some(AES_LEN)) {
        let excess = value.len().checked_sub(length).ok_or(CKR_TEMPLATE_INCONSISTENT)?;
        value.drain(..excess);
    }
    let object =
        Object::new(create::secret(key_type, value).ok_or(CKR_TEMPLATE_INCONSISTENT)?, given);
    template.check_rest(&object, &[CKA_VALUE_LEN])?;
    keep::one(access, object)
}
