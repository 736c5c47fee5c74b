//! An object, and its attributes.

use crate::error::{ensure, Result};
use crate::family::{self, Family};
use crate::mechanism::{self, Mechanism, Method};
use crate::schema::{date, end_of_day, flag, number, Class};
use crate::{curve, parameter_set, permission};
use cryptoki_sys::*;
use sha1::{Digest, Sha1};
use std::sync::Arc;
use std::time::SystemTime;
use tinkey::token::{Attributes, Entry};
use tinkey::{Key, KeyType, Mac, Origin, PublicKey, Zeroizing};
use tinkey_core::KeyKind;

#[derive(Clone)]
pub struct Object {
    pub material: Material,
    /// What callers have chosen.
    pub given: Attributes,
    /// What follows from the name of its key and from that key's certificate, unless it is given.
    pub implied: Attributes,
    /// Where it is stored, or `None` for a session object.
    pub place: Option<Place>,
}

#[derive(Clone, PartialEq)]
pub enum Material {
    /// A private or a secret key, wrapped under the master key.
    Protected(Key),
    Public(PublicKey),
    /// A secret key that lies in this process's memory.
    Extractable(CK_KEY_TYPE, Zeroizing<Vec<u8>>),
    Certificate,
    /// A private one that is stored has its value under seal, and not among its attributes.
    Data {
        sealed: Option<Vec<u8>>,
    },
}

/// One part of one entry of a store.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub entry: Entry,
    pub part: u64,
}

impl Object {
    /// A session object.
    pub fn new(material: Material, given: Attributes) -> Self {
        Self { material, given, implied: Attributes::new(), place: None }
    }

    pub fn class(&self) -> Class {
        match &self.material {
            Material::Protected(key) if key.key_type().is_secret() => Class::Secret,
            Material::Protected(_) => Class::Private,
            Material::Public(_) => Class::Public,
            Material::Extractable(..) => Class::Secret,
            Material::Certificate => Class::Certificate,
            Material::Data { .. } => Class::Data,
        }
    }

    pub fn key(&self) -> Option<&Key> {
        let Material::Protected(key) = &self.material else { return None };
        Some(key)
    }

    /// The public key of either half.
    pub fn public_key(&self) -> Option<&PublicKey> {
        self.identity().filter(|key| !key.key_type().is_secret())
    }

    /// What tells a stored key from another that takes its place.
    pub fn identity(&self) -> Option<&PublicKey> {
        let Material::Public(key) = &self.material else { return self.key().map(Key::public_key) };
        Some(key)
    }

    /// A type of key that has this object's mechanisms, if it has any.
    fn key_type(&self) -> Option<KeyType> {
        let Material::Extractable(key_type, _) = self.material else {
            return self.identity().map(PublicKey::key_type);
        };
        family::mechanisms_type(key_type)
    }

    /// Whether the mechanism works with keys of this object's `CKA_KEY_TYPE`.
    fn suits(&self, mechanism: &Mechanism) -> bool {
        let hash_suits = |hash| {
            let key_type = self.fixed(CKA_KEY_TYPE).and_then(|value| value.try_into().ok());
            key_type
                .map(CK_KEY_TYPE::from_ne_bytes)
                .and_then(family::hash_of)
                .is_none_or(|own| own == hash)
        };
        self.key_type().is_some_and(|key_type| mechanism.takes(key_type))
            && !matches!(mechanism.method, Method::Tag { mac: Mac::Hmac(hash), .. } if !hash_suits(hash))
    }

    /// Whether the end date of an extractable key has passed. That of a protected key is the module's to check.
    fn has_expired(&self) -> bool {
        let end = self.given.get(&CKA_END_DATE).and_then(|date| end_of_day(date));
        matches!(self.material, Material::Extractable(..))
            && end.is_some_and(|end| end < SystemTime::now())
    }

    /// Whether a flag is true.
    pub fn is(&self, kind: CK_ATTRIBUTE_TYPE) -> bool {
        self.attribute(kind).is_ok_and(|value| **value == [CK_TRUE])
    }

    pub fn attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Result<Zeroizing<Vec<u8>>> {
        ensure(!self.withholds(kind), CKR_ATTRIBUTE_SENSITIVE)?;
        let chosen = || self.given.get(&kind).or(self.implied.get(&kind)).cloned();
        let default =
            || self.key_default(kind).or_else(|| Some(self.class().rule(kind)?.default()));
        self.permission(kind)
            .or_else(|| self.fixed(kind))
            .or_else(chosen)
            .or_else(default)
            .map(Zeroizing::new)
            .ok_or(CKR_ATTRIBUTE_TYPE_INVALID)
    }

    /// Whether the attribute has this value.
    pub fn has(&self, kind: CK_ATTRIBUTE_TYPE, wanted: &[u8]) -> bool {
        // These have several spellings, and the object has the token's own.
        let respelled = match kind {
            CKA_EC_PARAMS => curve::spelled(wanted).and_then(curve::parameters),
            CKA_EC_POINT => self
                .public_key()
                .and_then(|own| curve::encode_point(&curve::decode_point(own.key_type(), wanted)?)),
            CKA_MODULUS | CKA_PUBLIC_EXPONENT => {
                Some(wanted.iter().copied().skip_while(|&byte| byte == 0).collect())
            }
            _ => None,
        };
        self.attribute(kind).is_ok_and(|value| **value == *respelled.as_deref().unwrap_or(wanted))
    }

    fn withholds(&self, kind: CK_ATTRIBUTE_TYPE) -> bool {
        match &self.material {
            Material::Protected(key) if key.key_type().is_secret() => kind == CKA_VALUE,
            Material::Protected(key) => {
                matches!(kind, CKA_VALUE | CKA_PRIVATE_EXPONENT..=CKA_COEFFICIENT)
                    || kind == CKA_SEED && key.key_type().kind().lattice().is_some()
            }
            Material::Extractable(..) => {
                kind == CKA_VALUE && (self.is(CKA_SENSITIVE) || !self.is(CKA_EXTRACTABLE))
            }
            Material::Data { sealed } => kind == CKA_VALUE && sealed.is_some(),
            Material::Public(_) | Material::Certificate => false,
        }
    }

    /// An attribute that allows a private or a secret key some use.
    fn permission(&self, kind: CK_ATTRIBUTE_TYPE) -> Option<Vec<u8>> {
        let own =
            permission::find(self.key_type().filter(|_| self.class() != Class::Public)?, kind)?;
        let is_in_policy = self.key().is_none_or(|key| key.policy().allows(own.needs));
        Some(flag(is_in_policy && own.chosen(&self.given) != Some(false)))
    }

    /// An attribute that follows from the object's material.
    fn fixed(&self, kind: CK_ATTRIBUTE_TYPE) -> Option<Vec<u8>> {
        match (&self.material, kind) {
            (_, CKA_CLASS) => Some(number(self.class().number())),
            (Material::Protected(key), _) if key.key_type().is_secret() => {
                secret_attribute(key, &self.given, kind)
            }
            (Material::Protected(key), _) => private_attribute(key, kind),
            (Material::Public(key), CKA_VALUE) => key.encoded().map(Vec::from),
            (Material::Public(key), _) => public_attribute(key, kind),
            (Material::Extractable(key_type, _), CKA_KEY_TYPE) => Some(number(*key_type)),
            (Material::Extractable(_, value), CKA_VALUE) => Some(value.to_vec()),
            (Material::Extractable(_, value), CKA_VALUE_LEN) => {
                Some(number(value.len() as CK_ULONG))
            }
            (Material::Extractable(..), CKA_ALWAYS_SENSITIVE | CKA_NEVER_EXTRACTABLE) => {
                Some(flag(false))
            }
            (Material::Certificate, CKA_CERTIFICATE_TYPE) => Some(number(CKC_X_509)),
            (Material::Certificate, CKA_CHECK_VALUE) => {
                Some(Sha1::digest(self.attribute(CKA_VALUE).ok()?)[..3].into())
            }
            (Material::Extractable(..) | Material::Certificate | Material::Data { .. }, _) => None,
        }
    }

    /// The default of a key's attribute, where that depends on the key.
    fn key_default(&self, kind: CK_ATTRIBUTE_TYPE) -> Option<Vec<u8>> {
        match kind {
            _ if matches!(self.class(), Class::Certificate | Class::Data) => return None,
            CKA_LOCAL => return Some(flag(false)),
            CKA_KEY_GEN_MECHANISM => return Some(number(CK_UNAVAILABLE_INFORMATION)),
            _ => {}
        }
        let key_type = self.key_type()?;
        match (self.key(), kind) {
            (_, CKA_ALLOWED_MECHANISMS) => {
                let suitable = mechanism::ALL.iter().filter(|own| self.suits(own));
                Some(suitable.flat_map(|own| own.kind.to_ne_bytes()).collect())
            }
            (Some(key), CKA_START_DATE) => Some(date(key.created())),
            (Some(_), CKA_SENSITIVE) => Some(flag(true)),
            _ if key_type.is_secret() => None,
            (None, CKA_VERIFY) => Some(flag(key_type.descriptor().signing.is_some())),
            (None, CKA_ENCRYPT | CKA_WRAP) => Some(flag(key_type.descriptor().decrypts)),
            (None, CKA_DERIVE) => Some(flag(key_type.derives())),
            (None, CKA_ENCAPSULATE) => Some(flag(key_type.decapsulates())),
            _ => None,
        }
    }
}

/// Whether `list`, which is a value of `CKA_ALLOWED_MECHANISMS`, allows a mechanism. An empty one allows all.
pub fn allows(list: Option<&Vec<u8>>, mechanism: &Mechanism) -> bool {
    list.is_none_or(|list| {
        list.is_empty() || list.as_chunks().0.contains(&mechanism.kind.to_ne_bytes())
    })
}

/// `CKA_LOCAL` and `CKA_KEY_GEN_MECHANISM`, which both halves of a key have.
pub fn history(key: &Key) -> Attributes {
    let is_generated = key.origin() == Origin::Generated;
    let generator = mechanism::generating(key.public_key().key_type()).filter(|_| is_generated);
    [
        (CKA_LOCAL, flag(is_generated)),
        (CKA_KEY_GEN_MECHANISM, number(generator.unwrap_or(CK_UNAVAILABLE_INFORMATION))),
    ]
    .into()
}

/// What private keys and protected secret keys have in common.
fn protected_attribute(key: &Key, kind: CK_ATTRIBUTE_TYPE) -> Option<Vec<u8>> {
    match kind {
        CKA_EXTRACTABLE => Some(flag(false)),
        CKA_ALWAYS_SENSITIVE | CKA_NEVER_EXTRACTABLE => {
            Some(flag(key.origin() == Origin::Generated))
        }
        CKA_LOCAL | CKA_KEY_GEN_MECHANISM => history(key).remove(&kind),
        CKA_END_DATE => Some(date(key.policy().not_after())),
        _ => None,
    }
}

fn private_attribute(key: &Key, kind: CK_ATTRIBUTE_TYPE) -> Option<Vec<u8>> {
    match kind {
        CKA_SENSITIVE => Some(flag(true)),
        // The token has no PIN of its own, so it could only pretend to ask for one again.
        CKA_ALWAYS_AUTHENTICATE => Some(flag(false)),
        _ => protected_attribute(key, kind).or_else(|| public_attribute(key.public_key(), kind)),
    }
}

fn secret_attribute(key: &Key, given: &Attributes, kind: CK_ATTRIBUTE_TYPE) -> Option<Vec<u8>> {
    match (kind, given.get(&kind)) {
        // The key's file does not say these, so they are noted when they differ from the usual.
        (CKA_KEY_TYPE | CKA_ALWAYS_SENSITIVE, Some(noted)) => Some(noted.clone()),
        (CKA_KEY_TYPE, None) => Some(number(Family::of(key.key_type().kind()).number())),
        (CKA_VALUE_LEN, _) => key.secret_len().map(|len| number(len as CK_ULONG)),
        _ => protected_attribute(key, kind),
    }
}

fn public_attribute(key: &PublicKey, kind: CK_ATTRIBUTE_TYPE) -> Option<Vec<u8>> {
    match (kind, key.key_type().kind()) {
        (CKA_KEY_TYPE, own) => Some(number(Family::of(own).number())),
        (CKA_PUBLIC_KEY_INFO, _) => Some(key.to_der()),
        (CKA_MODULUS, _) => key.modulus().map(Vec::from),
        (CKA_PUBLIC_EXPONENT, _) => key.exponent().map(Vec::from),
        (CKA_MODULUS_BITS, KeyKind::Rsa { bits }) => Some(number(bits as CK_ULONG)),
        (CKA_EC_PARAMS, KeyKind::Curve(own)) => curve::parameters(own),
        (CKA_EC_POINT, _) => curve::encode_point(key),
        (CKA_PARAMETER_SET, KeyKind::Lattice(own)) => Some(number(parameter_set::number(own))),
        _ => None,
    }
}

/// Checks that `mechanism` can use `object` for `purpose`.
pub fn key_for(
    mechanism: &Mechanism,
    purpose: CK_FLAGS,
    object: Option<Arc<Object>>,
) -> Result<Arc<Object>> {
    ensure(mechanism.serves(purpose), CKR_MECHANISM_INVALID)?;
    let object = object.ok_or(CKR_KEY_HANDLE_INVALID)?;
    let is_public = purpose & (CKF_VERIFY | CKF_ENCRYPT | CKF_WRAP | CKF_ENCAPSULATE) != 0;
    let half = if is_public { Class::Public } else { Class::Private };
    ensure([half, Class::Secret].contains(&object.class()), CKR_KEY_FUNCTION_NOT_PERMITTED)?;
    ensure(object.suits(mechanism), CKR_KEY_TYPE_INCONSISTENT)?;
    let permission = permission::attribute_for(purpose).ok_or(CKR_GENERAL_ERROR)?;
    // The module would refuse too, but callers expect to hear of it when they start an operation.
    ensure(object.is(permission) && !object.has_expired(), CKR_KEY_FUNCTION_NOT_PERMITTED)?;
    ensure(allows(object.given.get(&CKA_ALLOWED_MECHANISMS), mechanism), CKR_MECHANISM_INVALID)?;
    Ok(object)
}
