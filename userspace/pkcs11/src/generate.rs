//! New key pairs, for the store or for a session.

use crate::error::{ensure, explain, Result};
use crate::family::Family;
use crate::mechanism::{Mechanism, Method};
use crate::object::{Object, Pair};
use crate::template::Template;
use crate::{curve, process, search, state, token};
use cryptoki_sys::*;
use std::sync::Arc;
use tinkey::KeyType;
use tinkey_core::rsa::GENERATED_EXPONENT;

const MAX_ID_LEN: usize = 255;

/// The handles of the new private and public key.
pub fn key_pair(
    session: CK_SESSION_HANDLE,
    mechanism: &Mechanism,
    private: &Template<'_>,
    public: &Template<'_>,
) -> Result<[CK_OBJECT_HANDLE; 2]> {
    let writable = state::with(|library| Ok(library.session(session)?.writable))?;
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
        let handles = state::with(|library| Ok(library.add_stored(pair)))?;
        return handles.first_chunk().copied().ok_or(CKR_GENERAL_ERROR);
    }
    let key = token::hsm()?.generate(key_type).map_err(explain)?;
    let pair = Arc::new(Pair { label, id, key, certificate: None, stored: false });
    state::with(|library| {
        let private = library.add_session_object(session, Object::Private(pair.clone()))?;
        Ok([private, library.add_session_object(session, Object::Public(pair))?])
    })
}

/// The type of key that the mechanism and the template ask for.
fn key_type(mechanism: &Mechanism, template: &Template<'_>) -> Result<KeyType> {
    let Method::Generate(family) = mechanism.method else { return Err(CKR_MECHANISM_INVALID) };
    template.allows(CKA_KEY_TYPE, family.number())?;
    match family {
        Family::Rsa => rsa_type(template),
        Family::Ec | Family::Edwards | Family::Montgomery => {
            let parameters = template.bytes(CKA_EC_PARAMS).ok_or(CKR_TEMPLATE_INCOMPLETE)?;
            let key_type = curve::spelled(parameters).map(KeyType::on);
            key_type.filter(|key| Family::of(key.kind()) == family).ok_or(CKR_CURVE_NOT_SUPPORTED)
        }
    }
}

fn rsa_type(template: &Template<'_>) -> Result<KeyType> {
    if let Some(exponent) = template.bytes(CKA_PUBLIC_EXPONENT) {
        let shift_in = |number: u32, &byte| Some(number.checked_mul(256)? | u32::from(byte));
        let exponent = exponent.iter().try_fold(0, shift_in);
        ensure(exponent == Some(GENERATED_EXPONENT), CKR_ATTRIBUTE_VALUE_INVALID)?;
    }
    let bits = template.number(CKA_MODULUS_BITS)?.ok_or(CKR_TEMPLATE_INCOMPLETE)? as usize;
    let key_type = KeyType::Rsa { bits };
    KeyType::GENERATED.contains(&key_type).then_some(key_type).ok_or(CKR_KEY_SIZE_RANGE)
}

/// The label is the key's name. An empty label or ID is filled in.
fn generate_in_store(key_type: KeyType, label: String, id: Vec<u8>) -> Result<Pair> {
    let (settings, hsm) = (state::settings()?, token::hsm()?);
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
