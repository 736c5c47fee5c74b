//! Finding objects. Each search reads the store afresh, and only as much of it as it must.

use crate::error::{describe, Result};
use crate::object::{Object, Pair};
use crate::settings::Settings;
use crate::template::Template;
use crate::{process, state};
use cryptoki_sys::*;
use std::io::ErrorKind;
use tinkey::Error;

pub fn find(template: &Template<'_>) -> Result<Vec<CK_OBJECT_HANDLE>> {
    let settings = state::settings()?;
    let is_listing = [CKA_LABEL, CKA_ID, CKA_KEY_TYPE].iter().all(|&a| template.bytes(a).is_none());
    let unlisted = |object: &Object| {
        let has_type = |kind: CK_KEY_TYPE| object.has(CKA_KEY_TYPE, &kind.to_ne_bytes());
        is_listing
            && settings.unlists_25519
            && (has_type(CKK_EC_EDWARDS) || has_type(CKK_EC_MONTGOMERY))
    };
    let wanted = |object: &Object| template.matches(object) && !unlisted(object);

    let mut found = state::with(|library| {
        let mut handles = library.session_objects();
        handles.retain(|&handle| library.object(handle).is_some_and(wanted));
        Ok(handles)
    })?;
    for name in candidates(&settings, template)? {
        let pair = read(&settings, &name);
        state::with(|library| {
            let handles = match pair {
                Ok(pair) => library.add_stored(pair),
                // A server's worker goes on with what it read before it gave up its privileges.
                Err(error) if is_denied(&error) => library.stored_handles(&name),
                Err(_) => Vec::new(),
            };
            let matches = |&handle: &_| library.object(handle).is_some_and(wanted);
            found.extend(handles.into_iter().filter(matches));
            Ok(())
        })?;
    }
    Ok(found)
}

/// The names of the keys that could match.
fn candidates(settings: &Settings, template: &Template<'_>) -> Result<Vec<String>> {
    let classes = [CKO_PRIVATE_KEY, CKO_PUBLIC_KEY, CKO_CERTIFICATE].map(CK_ULONG::to_ne_bytes);
    if template.bytes(CKA_CLASS).is_some_and(|class| classes.iter().all(|own| own != class)) {
        return Ok(Vec::new());
    }
    let mut names = match (template.bytes(CKA_LABEL), template.bytes(CKA_ID)) {
        (Some(label), _) => String::from_utf8(label.into()).into_iter().collect(),
        (None, Some(id)) => with_id(settings, id)?,
        (None, None) => all_names(settings)?,
    };
    names.retain(|name| settings.shows(name));
    Ok(names)
}

/// The names of the keys that could have `id`. Most keys have their name for an ID.
pub fn with_id(settings: &Settings, id: &[u8]) -> Result<Vec<String>> {
    let has_id = |name: &str| match settings.store.pkcs11_id(name) {
        Ok(own) => own == id,
        Err(error) => is_denied(&error),
    };
    match str::from_utf8(id) {
        Ok(name) if settings.store.key(name).is_ok() && has_id(name) => Ok(vec![name.into()]),
        _ => Ok(all_names(settings)?.into_iter().filter(|name| has_id(name)).collect()),
    }
}

fn all_names(settings: &Settings) -> Result<Vec<String>> {
    let listed = settings.keys.as_ref().map(|keys| Ok(keys.iter().cloned().collect()));
    listed.unwrap_or_else(|| settings.store.names()).or_else(|error| {
        let known = state::with(|library| Ok(library.stored_names()))?;
        // A user who has no store has no keys.
        if known.is_empty() && io_kind(&error) != Some(ErrorKind::NotFound) {
            process::say(describe(&error));
        }
        Ok(known)
    })
}

/// Reads a key's files, and tells of damage. A bad certificate does not hide its key.
fn read(settings: &Settings, name: &str) -> tinkey::Result<Pair> {
    let complain = |error: &Error| {
        if !is_denied(error) && !matches!(error, Error::KeyMissing { .. } | Error::KeyName(_)) {
            process::say(format_args!("{name:?}: {}", describe(error)));
        }
    };
    let key = settings.store.key(name).inspect_err(complain)?;
    let id = settings.store.pkcs11_id(name).inspect_err(complain)?;
    let chain = settings.store.certificates(name).inspect_err(complain).unwrap_or_default();
    let certificate = chain.into_iter().find(|certificate| certificate.is_for(key.public_key()));
    Ok(Pair { label: name.into(), id, key, certificate, stored: true })
}

/// File permissions decide who may use a key, so this is no fault.
fn is_denied(error: &Error) -> bool {
    io_kind(error) == Some(ErrorKind::PermissionDenied)
}

fn io_kind(error: &Error) -> Option<ErrorKind> {
    let Error::Io { source, .. } = error else { return None };
    Some(source.kind())
}
