//! Changes, copies and destroys objects. One that is stored is read again under the store's lock first,
//! so that no other writer's change is lost.

use crate::error::{ensure, explain, Result};
use crate::object::{Material, Object, Place};
use crate::schema::flag;
use crate::state::{self, Access};
use crate::template::Template;
use crate::{keep, new_secret, permission, rules, stored, token};
use cryptoki_sys::*;
use tinkey::token::{Edit, Entry, Record};
use tinkey::{Error, KeyType};
use tinkey_core::rsa::TRIAL_BITS;

pub fn set(access: &Access, handle: CK_OBJECT_HANDLE, template: &Template<'_>) -> Result {
    let object = access.object(handle)?;
    let Some(place) = &object.place else {
        ensure(object.is(CKA_MODIFIABLE), CKR_ACTION_PROHIBITED)?;
        let new = changed(access, &object, template, false)?;
        return state::with(|library| library.replace(handle, new));
    };
    let (edit, old, _) = reread(access, &object, place)?;
    ensure(old.is(CKA_MODIFIABLE), CKR_ACTION_PROHIBITED)?;
    let new = keep::sealed(access, &edit, changed(access, &old, template, false)?)?;
    save(access, &edit, place, &old, &new).map_err(explain)?;
    keep::handles(access, &place.entry, []).map(drop)
}

fn save(
    access: &Access,
    edit: &Edit<'_>,
    place: &Place,
    old: &Object,
    new: &Object,
) -> tinkey::Result<()> {
    match &place.entry {
        Entry::Objects(name) => {
            let mut record = access.store().objects(name)?;
            record.parts.insert(place.part, stored::whole(new));
            edit.set_objects(name, &record, place.part == stored::ALONE && new.is(CKA_PRIVATE))
        }
        Entry::Key(name) => {
            let key = access.store().key(name)?;
            let mut record = access.store().key_record(name, &key)?;
            record.parts.insert(place.part, stored::choices(new));
            let write_record = || {
                if new.given == old.given {
                    Ok(())
                } else {
                    edit.set_key_record(name, &key, &record)
                }
            };
            match new.key().filter(|&narrow| *narrow != key) {
                Some(narrow) => {
                    edit.replace_key_and(name, |_| Ok(narrow.clone()), write_record).map(drop)
                }
                None => write_record(),
            }
        }
    }
}

pub fn copy(
    access: &Access,
    handle: CK_OBJECT_HANDLE,
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    let known = access.object(handle)?;
    // Another program may have narrowed it since.
    let object = match &known.place {
        Some(place) => load(access, &known, place)?.0,
        None => Object::clone(&known),
    };
    ensure(object.is(CKA_COPYABLE), CKR_ACTION_PROHIBITED)?;
    let mut copy = changed(access, &object, template, true)?;
    let given = std::mem::take(&mut copy.implied).into_iter().chain(copy.given).collect();
    let copy = Object::new(copy.material, given);
    access.check_place(&copy.given)?;
    let trial = KeyType::Rsa { bits: TRIAL_BITS };
    let is_trial = object.is(CKA_LOCAL)
        && object.key().is_some_and(|key| key.public_key().key_type() == trial);
    ensure(!(is_trial && copy.is(CKA_TOKEN)), CKR_TEMPLATE_INCONSISTENT)?;
    keep::one(access, copy)
}

/// `object` as `template` wants it. Nothing is written, and the value of private data is in the open.
fn changed(
    access: &Access,
    object: &Object,
    template: &Template<'_>,
    is_copy: bool,
) -> Result<Object> {
    let (mut new, class) = (object.clone(), object.class());
    if let Some(value) = keep::unsealed(access, object)? {
        new.material = Material::Data { sealed: None };
        new.given.insert(CKA_VALUE, value.to_vec());
    }
    for &(kind, value) in template.0.iter().filter(|(kind, _)| class.rule(*kind).is_none()) {
        ensure(
            object.attribute(kind).err() != Some(CKR_ATTRIBUTE_TYPE_INVALID),
            CKR_ATTRIBUTE_TYPE_INVALID,
        )?;
        ensure(object.has(kind, value), CKR_ATTRIBUTE_READ_ONLY)?;
    }
    let mut changes = template.choices(class)?;
    // An ID that a caller has given no longer follows the key's name, nor a permission another.
    changes.retain(|&kind, value| {
        kind == CKA_ID || permission::may_follow(kind) || !new.has(kind, value)
    });
    for (&kind, value) in &changes {
        class.rule(kind).ok_or(CKR_ATTRIBUTE_TYPE_INVALID)?.check_change(value, is_copy)?;
    }
    access.check_trust(&changes)?;
    // A copy must not be open to more than its original is.
    ensure(changes.get(&CKA_PRIVATE) != Some(&flag(false)), CKR_TEMPLATE_INCONSISTENT)?;

    if let Some(key) = object.key() {
        let policy = rules::narrow(&mut changes, &object.given, key.key_type(), key.policy())?;
        if policy != *key.policy() {
            new.material = Material::Protected(
                token::hsm(access.slot)?.restrict(key, &policy).map_err(explain)?,
            );
        }
    }
    new.given.extend(changes);
    new_secret::protect_if_due(access, new)
}

pub fn destroy(access: &Access, handle: CK_OBJECT_HANDLE) -> Result {
    let object = access.object(handle)?;
    let Some(place) = &object.place else {
        ensure(object.is(CKA_DESTROYABLE), CKR_ACTION_PROHIBITED)?;
        return state::with(|library| library.forget(handle));
    };
    let (edit, current, others) = reread(access, &object, place)?;
    ensure(current.is(CKA_DESTROYABLE), CKR_ACTION_PROHIBITED)?;
    let moved = remove(access, &edit, place, &others).map_err(explain)?;
    state::with(|library| {
        moved
            .iter()
            .for_each(|(heir, parts)| library.move_parts(access.slot, &place.entry, heir, parts));
        library.forget(handle)
    })
}

/// Takes an object out of the store. If some of the `others` in its entry cannot stay without it, they move
/// to a new entry, which is returned with their parts.
fn remove(
    access: &Access,
    edit: &Edit<'_>,
    place: &Place,
    others: &[Object],
) -> tinkey::Result<Option<(Entry, Vec<u64>)>> {
    let store = access.store();
    let name = match &place.entry {
        Entry::Key(name) => name,
        Entry::Objects(name) => {
            let mut record = store.objects(name)?;
            record.parts.remove(&place.part);
            return edit.set_objects(name, &record, false).map(|()| None);
        }
    };
    let bequeath = |takes: fn(&Object) -> bool,
                    remove: &dyn Fn(&Record) -> tinkey::Result<Entry>| {
        let mut heirs = Record::default();
        heirs.parts = others
            .iter()
            .filter(|own| takes(own))
            .filter_map(|own| Some((own.place.as_ref()?.part, stored::whole(own))))
            .collect();
        Ok(Some((remove(&heirs)?, heirs.parts.into_keys().collect())))
    };
    let key = store.key(name)?;
    match place.part {
        Record::PRIVATE => bequeath(|_| true, &|heirs| edit.remove_key(name, heirs)),
        Record::PUBLIC => {
            let mut record = store.key_record(name, &key)?;
            record.parts.remove(&Record::PUBLIC);
            record.lacks_public_half = true;
            edit.set_key_record(name, &key, &record).map(|()| None)
        }
        part => {
            let mut chain = store.certificates(name)?;
            chain.retain(|certificate| stored::part_of(certificate, key.public_key()) != part);
            if chain.iter().any(|certificate| certificate.is_for(key.public_key())) {
                return edit.set_chain(name, &key, &chain).map(|()| None);
            }
            bequeath(|own| own.material == Material::Certificate, &|heirs| {
                edit.remove_chain(name, heirs)
            })
        }
    }
}

/// Takes the store's lock, and gives the object as it now is, and the others in its entry.
fn reread<'a>(
    access: &'a Access,
    object: &Object,
    place: &Place,
) -> Result<(Edit<'a>, Object, Vec<Object>)> {
    ensure(access.writable, CKR_SESSION_READ_ONLY)?;
    let edit = access.store().edit().map_err(explain)?;
    load(access, object, place).map(|(current, others)| (edit, current, others))
}

fn load(access: &Access, object: &Object, place: &Place) -> Result<(Object, Vec<Object>)> {
    let mut all = match stored::load(access.store(), &place.entry) {
        Err(Error::KeyMissing { .. }) => Vec::new(),
        loaded => loaded.map_err(explain)?,
    };
    // Another key may have taken the name.
    let index =
        all.iter().position(|own| own.place == object.place && own.identity() == object.identity());
    let current = all.remove(index.ok_or(CKR_OBJECT_HANDLE_INVALID)?);
    Ok((current, all))
}
