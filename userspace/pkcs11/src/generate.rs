//! New key pairs, for the store or for a session.

use crate::error::{ensure, explain, Result};
use crate::mechanism::{Mechanism, Method};
use crate::object::{Object, Pair};
use crate::template::Template;
use crate::{curve, library, process, search, token};
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey::KeyType;

const EXPONENT: [u8; 3] = [1, 0, 1];
const MAX_ID_LEN: usize = 255;

/// The handles of the new private and public key.
pub fn key_pair(
    session: CK_SESSION_HANDLE,
    mechanism: &Mechanism,
    private: &Template<'_>,
    public: &Template<'_>,
) -> Result<[CK_OBJECT_HANDLE; 2]> {
    let writable = library::with(|library| Ok(library.session(session)?.writable))?;
    private.allows(CKA_CLASS, CKO_PRIVATE_KEY)?;
    public.allows(CKA_CLASS, CKO_PUBLIC_KEY)?;
    let exposed =
        private.flag(CKA_SENSITIVE)? == Some(false) || private.flag(CKA_EXTRACTABLE)? == Some(true);
    ensure(!exposed, CKR_TEMPLATE_INCONSISTENT)?;

    let both = Template([&private.0[..], &public.0].concat());
    let key_type = key_type(mechanism, &both)?;
    let label = String::from_utf8(both.bytes(CKA_LABEL).unwrap_or_default().into());
    let label = label.or(Err(CKR_ATTRIBUTE_VALUE_INVALID))?;
    let id = both.bytes(CKA_ID).unwrap_or_default().to_vec();
    ensure(id.len() <= MAX_ID_LEN, CKR_ATTRIBUTE_VALUE_INVALID)?;

    if both.flag(CKA_TOKEN)? == Some(true) {
        ensure(writable, CKR_SESSION_READ_ONLY)?;
        let pair = generate_in_store(key_type, label, id)?;
        let handles = library::with(|library| Ok(library.add_stored(pair)))?;
        return handles.first_chunk().copied().ok_or(CKR_GENERAL_ERROR);
    }
    let key = token::hsm()?.generate(key_type).map_err(explain)?;
    let pair = Arc::new(Pair { label, id, key, certificate: None, stored: false });
    library::with(|library| {
        let private = library.add_session_object(session, Object::Private(pair.clone()))?;
        Ok([private, library.add_session_object(session, Object::Public(pair))?])
    })
}

fn key_type(mechanism: &Mechanism, template: &Template<'_>) -> Result<KeyType> {
    let Method::Generate(kind) = mechanism.method else { return Err(CKR_MECHANISM_INVALID) };
    template.allows(CKA_KEY_TYPE, kind)?;
    if kind != CKK_RSA {
        let parameters = template.bytes(CKA_EC_PARAMS).ok_or(CKR_TEMPLATE_INCOMPLETE)?;
        let curve = curve::spelled(parameters).filter(|curve| curve.kind == kind);
        return curve.map(|curve| curve.key_type).ok_or(CKR_CURVE_NOT_SUPPORTED);
    }
    let exponent = template.bytes(CKA_PUBLIC_EXPONENT).unwrap_or(&EXPONENT);
    let digits = exponent.iter().skip_while(|&&byte| byte == 0);
    ensure(digits.eq(&EXPONENT), CKR_ATTRIBUTE_VALUE_INVALID)?;
    let bits = template.number(CKA_MODULUS_BITS)?.ok_or(CKR_TEMPLATE_INCOMPLETE)? as usize;
    let key_type = KeyType::Rsa { bits };
    KeyType::GENERATED.contains(&key_type).then_some(key_type).ok_or(CKR_KEY_SIZE_RANGE)
}

/// The label is the key's name. An empty label or ID is filled in.
fn generate_in_store(key_type: KeyType, label: String, id: Vec<u8>) -> Result<Pair> {
    let (settings, hsm) = (library::settings()?, token::hsm()?);
    let random_name = || getrandom::u64().map(|number| format!("{key_type}-{number:016x}"));
    let label = if label.is_empty() { random_name().or(Err(CKR_FUNCTION_FAILED))? } else { label };
    let id = if id.is_empty() { label.clone().into() } else { id };
    settings.store.check_insert(&label, hsm.vault_id().map_err(explain)?).map_err(explain)?;
    if let Some(other) = search::with_id(&settings, &id)?.first() {
        process::say(format_args!("the key {other:?} already has this ID: choose another"));
        return Err(CKR_ATTRIBUTE_VALUE_INVALID);
    }

    let key = hsm.generate(key_type).map_err(explain)?;
    settings.store.insert(&label, &key).map_err(explain)?;
    if id != label.as_bytes() {
        settings.store.set_pkcs11_id(&label, &id).map_err(explain)?;
    }
    Ok(Pair { label, id, key, certificate: None, stored: true })
}
