//! Makes a secret key, and decides whether it is protected or lies in this process's memory.

use crate::error::{ensure, explain, Result};
use crate::object::{Material, Object};
use crate::schema::{flag, number};
use crate::state::Access;
use crate::template::Template;
use crate::{family, keep, process, rules, token};
use cryptoki_sys::*;
use tinkey::token::Attributes;
use tinkey::{Hsm, Key, KeyType, Policy, PrivateKey, Zeroizing};

/// What becomes of a key whose template asks neither for protection nor for its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Unasked {
    Protect,
    /// The caller has the bytes anyway, so a key that cannot be protected is not refused.
    ProtectIfPossible,
    KeepInRam,
}

/// A key with these bytes. If it is protected, its origin is "imported".
pub fn from_bytes(
    access: &Access,
    key_type: CK_KEY_TYPE,
    value: &[u8],
    given: Attributes,
    unasked: Unasked,
) -> Result<Object> {
    let can_be_protected = family::protected_type(key_type, value.len()).is_some();
    let is_protected = wants_protection(&given).unwrap_or(match unasked {
        Unasked::Protect => true,
        Unasked::ProtectIfPossible => can_be_protected,
        Unasked::KeepInRam => false,
    });
    if !is_protected {
        return Ok(Object::new(Material::Extractable(key_type, value.to_vec().into()), given));
    }
    let own = protected_type(key_type, value.len())?;
    protected(access, key_type, own, given, |hsm, policy| {
        hsm.import_with_policy(&PrivateKey::from_secret(own, value)?, policy)
    })
}

/// A random key of `len` bytes, which `mechanism` makes.
pub fn generate(
    access: &Access,
    mechanism: CK_MECHANISM_TYPE,
    key_type: CK_KEY_TYPE,
    len: usize,
    given: Attributes,
) -> Result<Object> {
    if wants_protection(&given) == Some(false) {
        let mut value = Zeroizing::new(vec![0; len]);
        getrandom::fill(&mut value).or(Err(CKR_FUNCTION_FAILED))?;
        let implied = [(CKA_LOCAL, flag(true)), (CKA_KEY_GEN_MECHANISM, number(mechanism))].into();
        return Ok(Object {
            implied,
            ..Object::new(Material::Extractable(key_type, value), given)
        });
    }
    let own = protected_type(key_type, len)?;
    protected(access, key_type, own, given, |hsm, policy| {
        if own == KeyType::Hmac {
            hsm.generate_hmac(len, policy)
        } else {
            hsm.generate_with_policy(own, policy, None)
        }
    })
}

/// Moves a key into the protection if it has just stopped being extractable.
pub fn protect_if_due(access: &Access, object: Object) -> Result<Object> {
    match &object.material {
        Material::Extractable(key_type, value) if !object.is(CKA_EXTRACTABLE) => {
            let mut given = object.given.clone();
            given.insert(CKA_SENSITIVE, flag(object.is(CKA_SENSITIVE)));
            from_bytes(access, *key_type, value, given, Unasked::Protect)
        }
        Material::Extractable(..) | Material::Protected(_) | Material::Public(_) => Ok(object),
        Material::Certificate | Material::Data { .. } => Ok(object),
    }
}

/// Checks the attributes of `template` that were not `used` to make the key, and gives it a handle.
pub fn keep(
    access: &Access,
    template: &Template<'_>,
    object: Object,
    used: CK_ATTRIBUTE_TYPE,
) -> Result<CK_OBJECT_HANDLE> {
    // An empty check value asks for none, and no secret key has one: that of AES would be a part of
    // GHASH's key.
    let declined = template.bytes(CKA_CHECK_VALUE).is_some_and(<[u8]>::is_empty);
    template.check_rest(&object, &[used, if declined { CKA_CHECK_VALUE } else { used }])?;
    keep::one(access, object)
}

/// Whether the attributes ask for a protected key, or for one whose value can be had.
fn wants_protection(given: &Attributes) -> Option<bool> {
    let is_set = |kind| given.get(&kind).map(|value| *value == flag(true));
    let stored = is_set(CKA_TOKEN).filter(|&is_stored| is_stored);
    is_set(CKA_EXTRACTABLE)
        .map(|is_extractable| !is_extractable)
        .or(stored)
        .or(is_set(CKA_SENSITIVE))
}

fn protected_type(key_type: CK_KEY_TYPE, len: usize) -> Result<KeyType> {
    let own = family::protected_type(key_type, len);
    if own.is_none() {
        let what =
            if key_type == CKK_AES { "an AES-192 key" } else { "a key of this type and length" };
        process::say(format_args!(
            "{what} cannot be protected: use AES-128, AES-256 or HMAC, or ask for an extractable session key"
        ));
    }
    ensure(family::mechanisms_type(key_type).is_some(), CKR_TEMPLATE_INCONSISTENT)?;
    own.ok_or(CKR_KEY_SIZE_RANGE)
}

fn protected(
    access: &Access,
    key_type: CK_KEY_TYPE,
    own: KeyType,
    mut given: Attributes,
    make: impl FnOnce(&Hsm, &Policy) -> tinkey::Result<Key>,
) -> Result<Object> {
    let policy = rules::take_policy(&mut given, own)?;
    given.remove(&CKA_EXTRACTABLE);
    if given.get(&CKA_SENSITIVE) == Some(&flag(false)) {
        given.insert(CKA_ALWAYS_SENSITIVE, flag(false));
    }
    if family::hash_of(key_type).is_some() {
        given.insert(CKA_KEY_TYPE, number(key_type));
    }
    let key = make(&token::hsm(access.slot)?, &policy).map_err(explain)?;
    Ok(Object::new(Material::Protected(key), given))
}
