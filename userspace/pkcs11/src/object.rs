//! The objects on the token, and their attributes.

use crate::curve;
use crate::error::{ensure, Result};
use crate::family::Family;
use crate::mechanism::{self, Mechanism};
use cryptoki_sys::*;
use der::DateTime;
use std::sync::Arc;
use std::time::SystemTime;
use tinkey::{Certificate, Key, KeyType, Origin, Use, Zeroizing};
use tinkey_core::KeyKind;

/// A key of the store or of a session. Its objects share the label and the ID.
#[derive(PartialEq)]
pub struct Pair {
    pub label: String,
    pub id: Vec<u8>,
    pub key: Key,
    pub certificate: Option<Certificate>,
    pub stored: bool,
}

/// The result of a key agreement.
pub struct Secret {
    pub label: Vec<u8>,
    pub id: Vec<u8>,
    pub kind: CK_KEY_TYPE,
    pub value: Zeroizing<Vec<u8>>,
    pub sensitive: bool,
    pub extractable: bool,
}

#[derive(Clone)]
pub enum Object {
    Private(Arc<Pair>),
    Public(Arc<Pair>),
    Certificate(Arc<Pair>),
    Secret(Arc<Secret>),
}

/// An attribute's value, or `None` if the object has no such attribute.
type Value = Option<Vec<u8>>;

impl Pair {
    pub fn key_type(&self) -> KeyType {
        self.key.public_key().key_type()
    }

    /// The private key, the public key, and the certificate if there is one.
    pub fn objects(self: &Arc<Self>) -> impl Iterator<Item = Object> + '_ {
        let kinds = [Object::Private, Object::Public, Object::Certificate];
        let count = if self.certificate.is_some() { 3 } else { 2 };
        kinds.into_iter().take(count).map(|object| object(self.clone()))
    }

    fn can(&self, wanted: Use) -> Value {
        flag(self.key.policy().allows(wanted))
    }

    fn is_generated(&self) -> bool {
        self.key.origin() == Origin::Generated
    }

    /// The mechanism that makes such keys, if this one was generated.
    fn generator(&self) -> Option<CK_MECHANISM_TYPE> {
        mechanism::generating(self.key_type()).filter(|_| self.is_generated())
    }

    fn private_attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Value {
        match kind {
            CKA_CLASS => number(CKO_PRIVATE_KEY),
            CKA_PRIVATE | CKA_SENSITIVE => flag(true),
            CKA_SIGN => self.can(Use::Sign),
            CKA_DECRYPT => self.can(Use::Decrypt),
            CKA_EXTRACTABLE | CKA_SIGN_RECOVER | CKA_UNWRAP => flag(false),
            CKA_WRAP_WITH_TRUSTED | CKA_ALWAYS_AUTHENTICATE => flag(false),
            CKA_ALWAYS_SENSITIVE | CKA_NEVER_EXTRACTABLE => flag(self.is_generated()),
            _ => self.key_attribute(kind),
        }
    }

    fn public_attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Value {
        match kind {
            CKA_CLASS => number(CKO_PUBLIC_KEY),
            CKA_VERIFY => flag(self.key_type().descriptor().signing.is_some()),
            CKA_PRIVATE | CKA_TRUSTED | CKA_ENCRYPT | CKA_VERIFY_RECOVER | CKA_WRAP => flag(false),
            _ => self.key_attribute(kind),
        }
    }

    fn key_attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Value {
        let (public, key_type) = (self.key.public_key(), self.key_type());
        match kind {
            CKA_KEY_TYPE => number(Family::of(key_type.kind()).number()),
            CKA_DERIVE => self.can(Use::Derive),
            CKA_LOCAL => flag(self.is_generated()),
            CKA_KEY_GEN_MECHANISM => number(self.generator().unwrap_or(CK_UNAVAILABLE_INFORMATION)),
            CKA_START_DATE => date(self.key.created()),
            CKA_END_DATE => date(self.key.policy().not_after()),
            CKA_ALLOWED_MECHANISMS => {
                Some(mechanism::taking(key_type).flat_map(|m| m.kind.to_ne_bytes()).collect())
            }
            CKA_MODULUS => public.modulus().map(Vec::from),
            CKA_PUBLIC_EXPONENT => public.exponent().map(Vec::from),
            CKA_MODULUS_BITS => match key_type.kind() {
                KeyKind::Rsa { bits } => number(bits as CK_ULONG),
                KeyKind::Curve(_) => None,
            },
            CKA_EC_PARAMS => curve::parameters(key_type.kind().curve()?),
            CKA_EC_POINT => curve::encode_point(public),
            _ => self.shared_attribute(kind),
        }
    }

    fn certificate_attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Value {
        let certificate = self.certificate.as_ref()?;
        match kind {
            CKA_CLASS => number(CKO_CERTIFICATE),
            CKA_CERTIFICATE_TYPE => number(CKC_X_509),
            CKA_CERTIFICATE_CATEGORY => number(CK_CERTIFICATE_CATEGORY_TOKEN_USER),
            CKA_PRIVATE | CKA_TRUSTED => flag(false),
            CKA_ISSUER => Some(certificate.issuer().into()),
            CKA_SERIAL_NUMBER => Some(certificate.serial_number().into()),
            CKA_VALUE => Some(certificate.as_der().into()),
            _ => self.shared_attribute(kind),
        }
    }

    fn shared_attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Value {
        match kind {
            CKA_LABEL => Some(self.label.clone().into()),
            CKA_ID => Some(self.id.clone()),
            CKA_SUBJECT => Some(self.certificate.as_ref().map_or(&[][..], |c| c.subject()).into()),
            CKA_PUBLIC_KEY_INFO => Some(self.key.public_key().to_der()),
            CKA_START_DATE | CKA_END_DATE => Some(Vec::new()),
            _ => None,
        }
    }
}

impl Secret {
    fn attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Value {
        match kind {
            CKA_CLASS => number(CKO_SECRET_KEY),
            CKA_KEY_TYPE => number(self.kind),
            CKA_LABEL => Some(self.label.clone()),
            CKA_ID => Some(self.id.clone()),
            CKA_VALUE => Some(self.value.to_vec()),
            CKA_VALUE_LEN => number(self.value.len() as CK_ULONG),
            CKA_SENSITIVE => flag(self.sensitive),
            CKA_EXTRACTABLE => flag(self.extractable),
            CKA_PRIVATE | CKA_LOCAL | CKA_ALWAYS_SENSITIVE | CKA_NEVER_EXTRACTABLE => flag(false),
            CKA_ENCRYPT | CKA_DECRYPT | CKA_SIGN | CKA_VERIFY => flag(false),
            CKA_WRAP | CKA_UNWRAP | CKA_DERIVE => flag(false),
            _ => None,
        }
    }
}

impl Object {
    pub fn is_stored(&self) -> bool {
        match self {
            Self::Private(pair) | Self::Public(pair) | Self::Certificate(pair) => pair.stored,
            Self::Secret(_) => false,
        }
    }

    pub fn attribute(&self, kind: CK_ATTRIBUTE_TYPE) -> Result<Zeroizing<Vec<u8>>> {
        let value = match (self, kind) {
            _ if self.withholds(kind) => return Err(CKR_ATTRIBUTE_SENSITIVE),
            (_, CKA_TOKEN) => flag(self.is_stored()),
            (_, CKA_DESTROYABLE) => flag(!self.is_stored()),
            (_, CKA_MODIFIABLE | CKA_COPYABLE) => flag(false),
            (Self::Private(pair), _) => pair.private_attribute(kind),
            (Self::Public(pair), _) => pair.public_attribute(kind),
            (Self::Certificate(pair), _) => pair.certificate_attribute(kind),
            (Self::Secret(secret), _) => secret.attribute(kind),
        };
        value.map(Zeroizing::new).ok_or(CKR_ATTRIBUTE_TYPE_INVALID)
    }

    /// Whether a search for this value of an attribute finds the object.
    pub fn has(&self, kind: CK_ATTRIBUTE_TYPE, wanted: &[u8]) -> bool {
        let curve = (kind == CKA_EC_PARAMS).then(|| curve::spelled(wanted)).flatten();
        // A curve has several spellings, and the object has the token's own.
        let respelled = curve.and_then(curve::parameters);
        let wanted = respelled.as_deref().unwrap_or(wanted);
        self.attribute(kind).is_ok_and(|value| **value == *wanted)
    }

    fn withholds(&self, kind: CK_ATTRIBUTE_TYPE) -> bool {
        match self {
            Self::Private(_) => matches!(kind, CKA_VALUE | CKA_PRIVATE_EXPONENT..=CKA_COEFFICIENT),
            Self::Secret(secret) => kind == CKA_VALUE && (secret.sensitive || !secret.extractable),
            Self::Public(_) | Self::Certificate(_) => false,
        }
    }
}

/// The key in `object`, if `mechanism` can use it for `purpose`.
pub fn key_for(
    mechanism: &Mechanism,
    purpose: CK_FLAGS,
    object: Option<Object>,
) -> Result<Arc<Pair>> {
    ensure(mechanism.serves(purpose), CKR_MECHANISM_INVALID)?;
    let pair = match object.ok_or(CKR_KEY_HANDLE_INVALID)? {
        Object::Private(pair) if purpose != CKF_VERIFY => pair,
        Object::Public(pair) if purpose == CKF_VERIFY => pair,
        Object::Private(_) | Object::Public(_) | Object::Certificate(_) | Object::Secret(_) => {
            return Err(CKR_KEY_FUNCTION_NOT_PERMITTED)
        }
    };
    ensure(mechanism.takes(pair.key_type()), CKR_KEY_TYPE_INCONSISTENT)?;
    // The module would refuse too, but callers expect to hear of it when they start an operation.
    let uses = [(CKF_SIGN, Use::Sign), (CKF_DECRYPT, Use::Decrypt), (CKF_DERIVE, Use::Derive)];
    let is_allowed =
        uses.into_iter().all(|(own, needed)| own != purpose || pair.key.policy().allows(needed));
    is_allowed.then_some(pair).ok_or(CKR_KEY_FUNCTION_NOT_PERMITTED)
}

fn flag(value: bool) -> Value {
    Some(vec![value.into()])
}

/// A `CK_DATE` in UTC, or the empty value that stands for no date.
fn date(time: Option<SystemTime>) -> Value {
    let day = time.and_then(|time| DateTime::from_system_time(time).ok());
    Some(day.map_or(Vec::new(), |day| {
        format!("{:04}{:02}{:02}", day.year(), day.month(), day.day()).into()
    }))
}

fn number(value: CK_ULONG) -> Value {
    Some(value.to_ne_bytes().into())
}
