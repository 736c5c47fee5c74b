//! Finding objects. Each search reads the store afresh, and only as much of it as it must.

use crate::error::{describe, Result};
use crate::object::Object;
use crate::schema::{flag, Class};
use crate::state::{self, Access};
use crate::template::Template;
use crate::{keep, process, stored};
use cryptoki_sys::*;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use tinkey::token::Entry;

pub fn find(access: &Access, template: &Template<'_>) -> Result<Vec<CK_OBJECT_HANDLE>> {
    let mut handles = state::with(|library| Ok(library.session_objects(access.slot)))?;
    for entry in candidates(access, template)? {
        let (Entry::Key(name) | Entry::Objects(name)) = &entry;
        let loaded =
            stored::load(access.store(), &entry).inspect_err(|error| stored::complain(name, error));
        let parts = state::with(|library| match loaded {
            Ok(objects) => library.learn(access.slot, &entry, objects),
            // A server's worker goes on with what it read before it gave up its privileges.
            Err(error) if stored::is_denied(&error) => library.known(access.slot, &entry),
            Err(_) => Ok(Default::default()),
        })?;
        handles.extend(parts.into_values());
    }
    handles.retain(|&handle| {
        access.object(handle).is_ok_and(|object| is_wanted(access, template, &object))
    });
    Ok(handles)
}

fn is_wanted(access: &Access, template: &Template<'_>, object: &Object) -> bool {
    let is_listing =
        [CKA_LABEL, CKA_ID, CKA_KEY_TYPE].iter().all(|&kind| template.bytes(kind).is_none());
    let has_type = |kind: CK_KEY_TYPE| object.has(CKA_KEY_TYPE, &kind.to_ne_bytes());
    if is_listing
        && access.settings.unlists_new_types
        && [CKK_EC_EDWARDS, CKK_EC_MONTGOMERY, CKK_ML_DSA, CKK_ML_KEM].into_iter().any(has_type)
    {
        return false;
    }
    let has_sealed = |wanted: &[u8]| {
        keep::unsealed(access, object)
            .is_ok_and(|value| value.is_some_and(|value| **value == *wanted))
    };
    template
        .0
        .iter()
        .all(|&(kind, wanted)| object.has(kind, wanted) || kind == CKA_VALUE && has_sealed(wanted))
}

/// The entries that could have a match.
fn candidates(access: &Access, template: &Template<'_>) -> Result<BTreeSet<Entry>> {
    let extensions: &[_] = match template.number(CKA_CLASS).map(|class| class.map(Class::of)) {
        _ if template.bytes(CKA_TOKEN) == Some(&flag(false)) => return Ok(BTreeSet::new()),
        Err(_) | Ok(Some(None)) => return Ok(BTreeSet::new()),
        Ok(Some(Some(Class::Private | Class::Secret))) => &["key"],
        Ok(Some(Some(Class::Certificate))) => &["crt", "obj"],
        Ok(Some(Some(Class::Data))) => &["obj"],
        Ok(Some(Some(Class::Public)) | None) => &["key", "obj"],
    };
    // An ID is more likely than a label to be one key's alone.
    let tag = [CKA_ID, CKA_LABEL]
        .into_iter()
        .find_map(|kind| template.bytes(kind).filter(|tag| !tag.is_empty()));
    let entries = match (&access.settings.keys, tag) {
        (Some(keys), _) => Ok(keys.iter().cloned().map(Entry::Key).collect()),
        (None, Some(tag)) => access.store().entries_tagged(tag),
        (None, None) => access.store().entries(extensions),
    };
    entries.or_else(|error| {
        let known = state::with(|library| library.known_entries(access.slot))?;
        // A user who has no store has no keys.
        if known.is_empty() && stored::io_kind(&error) != Some(ErrorKind::NotFound) {
            process::say(describe(&error));
        }
        Ok(known)
    })
}
