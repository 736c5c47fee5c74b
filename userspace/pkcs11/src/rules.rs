//! Turns the attributes that restrict a private key's use into its policy, which the module enforces.

use crate::error::{ensure, Result};
use crate::mechanism;
use crate::object::{allows, USES};
use crate::schema::{end_of_day, flag};
use cryptoki_sys::*;
use tinkey::token::Attributes;
use tinkey::{KeyType, Policy};

/// Takes those attributes out of `given`, and narrows `old` by them. A use that they do not mention stays.
pub fn take_policy(given: &mut Attributes, key_type: KeyType, old: &Policy) -> Result<Policy> {
    let mut uses = Vec::new();
    for (kind, purpose, own) in USES.into_iter().filter(|own| mechanism::serves(key_type, own.1)) {
        let asked = given.remove(&kind).map(|value| value == flag(true));
        let is_listed = mechanism::taking(key_type)
            .any(|m| m.serves(purpose) && allows(given.get(&CKA_ALLOWED_MECHANISMS), m));
        ensure(asked != Some(true) || old.allows(own), CKR_ATTRIBUTE_READ_ONLY)?;
        uses.extend((asked.unwrap_or(is_listed) && old.allows(own)).then_some(own));
    }
    ensure(!uses.is_empty(), CKR_TEMPLATE_INCONSISTENT)?;
    let policy = old.clone().with_uses(uses);
    match (given.remove(&CKA_END_DATE).map(|date| end_of_day(&date)), old.not_after()) {
        (None, _) | (Some(None), None) => Ok(policy),
        (Some(Some(end)), old) if old.is_none_or(|old| end <= old) => {
            Ok(policy.with_not_after(end))
        }
        (Some(_), _) => Err(CKR_ATTRIBUTE_READ_ONLY),
    }
}
