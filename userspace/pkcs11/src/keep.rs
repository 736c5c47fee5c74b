//! Gives a new object its place, in its session or in the store, and a handle.

use crate::error::{explain, Result};
use crate::object::{Material, Object};
use crate::state::{self, Access};
use crate::stored::{self, ALONE};
use crate::{process, token};
use cryptoki_sys::*;
use tinkey::token::{Edit, Entry, Record};
use tinkey::{Error, Key, Zeroizing};

pub fn one(access: &Access, object: Object) -> Result<CK_OBJECT_HANDLE> {
    if !object.is(CKA_TOKEN) {
        return state::with(|library| library.add_session_object(access.session, object));
    }
    if matches!(object.material, Material::Extractable(..)) {
        process::say("an extractable key can only be a session object");
        return Err(CKR_TEMPLATE_INCONSISTENT);
    }
    if let Some(key) = object.key() {
        // Whoever wants the public key on the token writes that too, and must not then find two.
        return in_key_file(access, key, &object, None).map(|[private, _]| private);
    }
    let (edit, name) = (access.store().create_and_edit().map_err(explain)?, random_name()?);
    let record = Record::of(ALONE, stored::whole(&sealed(access, &edit, object.clone())?));
    edit.set_objects(&name, &record, object.is(CKA_PRIVATE)).map_err(explain)?;
    handles(access, &Entry::Objects(name), [ALONE]).map(|[handle]| handle)
}

/// The handles of a private key and its public key. Two that go to the store get there in one step.
pub fn pair(access: &Access, private: Object, public: Object) -> Result<[CK_OBJECT_HANDLE; 2]> {
    match (private.key(), private.is(CKA_TOKEN), public.is(CKA_TOKEN)) {
        (Some(key), true, true) => in_key_file(access, key, &private, Some(&public)),
        // The half for the store comes first, as only that can fail.
        (_, true, _) => Ok([one(access, private)?, one(access, public)?]),
        (_, false, _) => one(access, public).and_then(|public| Ok([one(access, private)?, public])),
    }
}

/// The key's name is its label, if that is a name and is free.
fn in_key_file(
    access: &Access,
    key: &Key,
    private: &Object,
    public: Option<&Object>,
) -> Result<[CK_OBJECT_HANDLE; 2]> {
    let (store, label) = (access.store(), private.given.get(&CKA_LABEL));
    let edit = store.create_and_edit().map_err(explain)?;
    let is_free = |name: &&str| {
        !matches!(
            store.check_insert(name, key.vault_id()),
            Err(Error::KeyName(_) | Error::KeyExists(_))
        )
    };
    let name = match label.and_then(|label| str::from_utf8(label).ok()).filter(is_free) {
        Some(name) => name.to_owned(),
        None => format!("{}-{}", key.public_key().key_type(), random_name()?),
    };
    let mut record = Record::default();
    record.lacks_public_half = public.is_none();
    for (part, half) in [(Record::PRIVATE, Some(private)), (Record::PUBLIC, public)] {
        let mut choices = half.map(stored::choices).unwrap_or_default();
        // Such a label goes on following the name.
        choices.retain(|&kind, value| kind != CKA_LABEL || *value != name.as_bytes());
        record.parts.extend((!choices.is_empty()).then_some((part, choices)));
    }
    edit.insert(&name, key, &record, &[]).map_err(explain)?;
    let second = if public.is_some() { Record::PUBLIC } else { Record::PRIVATE };
    handles(access, &Entry::Key(name), [Record::PRIVATE, second])
}

/// Reads an entry that has just been written, and gives the handles of some of its parts.
pub fn handles<const N: usize>(
    access: &Access,
    entry: &Entry,
    parts: [u64; N],
) -> Result<[CK_OBJECT_HANDLE; N]> {
    let objects = stored::load(access.store(), entry).map_err(explain)?;
    let known = state::with(|library| library.learn(access.slot, entry, objects))?;
    let handles: Option<Vec<_>> = parts.iter().map(|part| known.get(part).copied()).collect();
    handles.and_then(|handles| handles.try_into().ok()).ok_or(CKR_FUNCTION_FAILED)
}

/// Private data goes to the store only under seal.
pub fn sealed(access: &Access, edit: &Edit<'_>, mut object: Object) -> Result<Object> {
    if object.material == (Material::Data { sealed: None }) && object.is(CKA_PRIVATE) {
        let value = Zeroizing::new(object.given.remove(&CKA_VALUE).unwrap_or_default());
        let sealed = edit.seal(&token::hsm(access.slot)?, &value).map_err(explain)?;
        object.material = Material::Data { sealed: Some(sealed) };
    }
    Ok(object)
}

/// The value of private data that is under seal.
pub fn unsealed(access: &Access, object: &Object) -> Result<Option<Zeroizing<Vec<u8>>>> {
    let Material::Data { sealed: Some(sealed) } = &object.material else { return Ok(None) };
    access.store().unseal(&token::hsm(access.slot)?, sealed).map(Some).map_err(explain)
}

fn random_name() -> Result<String> {
    getrandom::u64().map(|number| format!("{number:016x}")).or(Err(CKR_FUNCTION_FAILED))
}
