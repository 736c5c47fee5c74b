//! Turns the attributes that restrict a protected key's use into its policy, which the module enforces.

use crate::error::{ensure, Result};
use crate::mechanism;
use crate::object::allows;
use crate::permission::{self, Permission};
use crate::schema::{end_of_day, flag};
use cryptoki_sys::*;
use tinkey::token::Attributes;
use tinkey::{KeyType, Policy};

/// Takes those attributes out of `given`, and gives the policy of a new key.
pub fn take_policy(given: &mut Attributes, key_type: KeyType) -> Result<Policy> {
    narrow(given, &Attributes::new(), key_type, &Policy::new())
}

/// Takes them out of `changes`, and narrows `old` by them. A use that they do not mention stays. `kept`
/// is what the key was given before. What the policy cannot express is left in `changes`.
pub fn narrow(
    changes: &mut Attributes,
    kept: &Attributes,
    key_type: KeyType,
    old: &Policy,
) -> Result<Policy> {
    let merged: Attributes = kept.clone().into_iter().chain(changes.clone()).collect();
    let mut wanted: Vec<(&Permission, bool)> = Vec::new();
    for own in permission::all(key_type) {
        let was_allowed = old.allows(own.needs) && own.chosen(kept) != Some(false);
        let is_asked = changes.remove(&own.kind) == Some(flag(true));
        ensure(was_allowed || !is_asked, CKR_ATTRIBUTE_READ_ONLY)?;
        let is_listed = mechanism::taking(key_type)
            .any(|m| m.serves(own.purpose) && allows(changes.get(&CKA_ALLOWED_MECHANISMS), m));
        wanted.push((own, was_allowed && own.chosen(&merged).unwrap_or(is_listed)));
    }
    let mut uses: Vec<_> = wanted.iter().filter(|(_, is)| *is).map(|(own, _)| own.needs).collect();
    if uses.is_empty() {
        // A policy needs a use. A session's key is in no file, so there this library can withhold the last.
        let is_stored = merged.get(&CKA_TOKEN) == Some(&flag(true));
        ensure(key_type.is_secret() && !is_stored, CKR_TEMPLATE_INCONSISTENT)?;
        uses.extend(wanted.iter().map(|(own, _)| own.needs).rfind(|&own| old.allows(own)));
    }
    for &(own, is_wanted) in &wanted {
        let is_withheld = |&(other, is): &(&Permission, bool)| other.needs == own.needs && !is;
        // A permission that was given must not follow another one later.
        let was_given = permission::may_follow(own.kind) && merged.contains_key(&own.kind);
        if uses.contains(&own.needs) && (was_given || wanted.iter().any(is_withheld)) {
            changes.insert(own.kind, flag(is_wanted));
        }
    }
    let policy = old.clone().with_uses(uses);
    match (changes.remove(&CKA_END_DATE).map(|date| end_of_day(&date)), old.not_after()) {
        (None, _) | (Some(None), None) => Ok(policy),
        (Some(Some(end)), old) if old.is_none_or(|old| end <= old) => {
            Ok(policy.with_not_after(end))
        }
        (Some(_), _) => Err(CKR_ATTRIBUTE_READ_ONLY),
    }
}
