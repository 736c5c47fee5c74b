//! How objects lie in a store.
//!
//! A key's entry has the private key, the public key unless that was destroyed, and a certificate for
//! each one in its chain. That of a secret key has only the key, in the private key's place. The record
//! holds only what callers have chosen for them. Every other object lies whole in the record
//! of an entry that has no key.

use crate::error::describe;
use crate::object::{history, Material, Object, Place};
use crate::process;
use crate::schema::{flag, number, Class};
use cryptoki_sys::*;
use sha2::{Digest, Sha256};
use std::io::ErrorKind;
use tinkey::token::{Attributes, Entry, Record};
use tinkey::{Certificate, Error, PublicKey, Store};

/// The part that an object gets when it is stored on its own.
pub const ALONE: u64 = 3;
/// Where a record keeps the sealed value of private data.
const SEALED_VALUE: CK_ATTRIBUTE_TYPE = CKA_VENDOR_DEFINED | CKA_VALUE;

/// Reads the objects of an entry.
pub fn load(store: &Store, entry: &Entry) -> tinkey::Result<Vec<Object>> {
    let objects = match entry {
        Entry::Key(name) => of_key(store, name)?,
        Entry::Objects(name) => {
            let restored = store
                .objects(name)?
                .parts
                .into_iter()
                .map(|(part, attributes)| Some((part, restore(attributes)?)));
            restored
                .collect::<Option<_>>()
                .ok_or(Error::DamagedRecord("it has an unknown kind of object"))?
        }
    };
    let placed = |(part, mut object): (u64, Object)| {
        object.given.insert(CKA_TOKEN, flag(true));
        Object { place: Some(Place { entry: entry.clone(), part }), ..object }
    };
    Ok(objects.into_iter().map(placed).collect())
}

fn of_key(store: &Store, name: &str) -> tinkey::Result<Vec<(u64, Object)>> {
    let key = store.key(name)?;
    let mut record = store.key_record(name, &key)?;
    // A bad certificate does not hide its key.
    let chain =
        store.certificates(name).inspect_err(|error| complain(name, error)).unwrap_or_default();
    let own = chain.iter().find(|certificate| certificate.is_for(key.public_key()));
    let mut implied =
        Attributes::from([(CKA_LABEL, name.into()), (CKA_ID, store.default_id(name)?)]);
    // The key's own certificate goes by whatever the private key goes by.
    let chosen = |kind| record.parts.get(&Record::PRIVATE).and_then(|part| part.get(&kind));
    let mut of_own: Attributes = implied
        .iter()
        .map(|(&kind, value)| (kind, chosen(kind).unwrap_or(value).clone()))
        .collect();
    of_own.insert(CKA_CERTIFICATE_CATEGORY, number(CK_CERTIFICATE_CATEGORY_TOKEN_USER));
    of_own.insert(CKA_PUBLIC_KEY_INFO, key.public_key().to_der());
    implied.extend(own.map(|own| (CKA_SUBJECT, own.subject().into())));

    let mut parts = vec![(Record::PRIVATE, Material::Protected(key.clone()), implied.clone())];
    if !record.lacks_public_half && !key.key_type().is_secret() {
        implied.extend(history(&key));
        parts.push((Record::PUBLIC, Material::Public(key.public_key().clone()), implied));
    }
    for certificate in &chain {
        // An issuer's has neither label nor ID, so that no program takes it for an entry of its own.
        let of_issuer =
            || [(CKA_CERTIFICATE_CATEGORY, number(CK_CERTIFICATE_CATEGORY_AUTHORITY))].into();
        let mut implied: Attributes =
            if Some(certificate) == own { of_own.clone() } else { of_issuer() };
        implied.extend(fields_of(certificate));
        let part = part_of(certificate, key.public_key());
        if parts.iter().all(|(other, ..)| *other != part) {
            parts.push((part, Material::Certificate, implied));
        }
    }
    let object = |(part, material, implied)| {
        (
            part,
            Object {
                implied,
                ..Object::new(material, record.parts.remove(&part).unwrap_or_default())
            },
        )
    };
    Ok(parts.into_iter().map(object).collect())
}

/// The number of a certificate in a key's chain. It is no other part's, and the key's own comes first.
pub fn part_of(certificate: &Certificate, key: &PublicKey) -> u64 {
    let start = if certificate.is_for(key) { 1 } else { 2 };
    Sha256::digest(certificate.as_der())
        .iter()
        .take(7)
        .fold(start, |part, &byte| part << 8 | u64::from(byte))
}

/// The attributes that a certificate holds within itself.
pub fn fields_of(certificate: &Certificate) -> Attributes {
    let fields = [
        (CKA_VALUE, certificate.as_der()),
        (CKA_SUBJECT, certificate.subject()),
        (CKA_ISSUER, certificate.issuer()),
        (CKA_SERIAL_NUMBER, certificate.serial_number()),
    ];
    fields.map(|(kind, value)| (kind, value.into())).into()
}

/// What a key's record holds of one of its objects.
pub fn choices(object: &Object) -> Attributes {
    let mut given = object.given.clone();
    given.remove(&CKA_TOKEN);
    given
}

/// All that a record needs to hold an object without its key.
pub fn whole(object: &Object) -> Attributes {
    let mut all: Attributes = object.implied.clone().into_iter().chain(choices(object)).collect();
    all.insert(CKA_CLASS, number(object.class().number()));
    all.extend(object.public_key().map(|key| (CKA_PUBLIC_KEY_INFO, key.to_der())));
    if let Material::Data { sealed: Some(sealed) } = &object.material {
        all.insert(SEALED_VALUE, sealed.clone());
    }
    all
}

/// The inverse of [`whole`].
fn restore(mut all: Attributes) -> Option<Object> {
    let material =
        match Class::of(CK_ULONG::from_ne_bytes(all.remove(&CKA_CLASS)?.try_into().ok()?))? {
            Class::Public => {
                Material::Public(PublicKey::parse(&all.remove(&CKA_PUBLIC_KEY_INFO)?).ok()?)
            }
            Class::Certificate => Material::Certificate,
            Class::Data => Material::Data { sealed: all.remove(&SEALED_VALUE) },
            Class::Private | Class::Secret => return None,
        };
    Some(Object::new(material, all))
}

/// Tells of a file that cannot be read, unless it is only missing or not this user's.
pub fn complain(name: &str, error: &Error) {
    if !is_denied(error) && !matches!(error, Error::KeyMissing { .. } | Error::KeyName(_)) {
        process::say(format_args!("{name:?}: {}", describe(error)));
    }
}

/// File permissions decide who may use a key, so this is no fault.
pub fn is_denied(error: &Error) -> bool {
    io_kind(error) == Some(ErrorKind::PermissionDenied)
}

pub fn io_kind(error: &Error) -> Option<ErrorKind> {
    let Error::Io { source, .. } = error else { return None };
    Some(source.kind())
}
