//! The classes of object, and the attributes that a caller can choose for each.
//!
//! All other attributes follow from an object's key or value. A template may repeat them, but only
//! with the values that they have anyway.

use crate::error::{ensure, Result};
use cryptoki_sys::*;
use der::DateTime;
use Change::*;
use Form::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Private,
    Public,
    Secret,
    Certificate,
    Data,
}

impl Class {
    pub fn of(number: CK_OBJECT_CLASS) -> Option<Self> {
        [Self::Private, Self::Public, Self::Secret, Self::Certificate, Self::Data]
            .into_iter()
            .find(|class| class.number() == number)
    }

    pub fn number(self) -> CK_OBJECT_CLASS {
        match self {
            Self::Private => CKO_PRIVATE_KEY,
            Self::Public => CKO_PUBLIC_KEY,
            Self::Secret => CKO_SECRET_KEY,
            Self::Certificate => CKO_CERTIFICATE,
            Self::Data => CKO_DATA,
        }
    }

    /// The rule for an attribute, if a caller can choose it for such objects.
    pub fn rule(self, kind: CK_ATTRIBUTE_TYPE) -> Option<Rule> {
        let (is_key, is_half) = match self {
            Self::Private | Self::Public => (true, true),
            Self::Secret => (true, false),
            Self::Certificate | Self::Data => (false, false),
        };
        let (form, change) = match (self, kind) {
            (_, CKA_TOKEN) => (Flag(false), InCopy),
            (_, CKA_PRIVATE) => (Flag(matches!(self, Self::Private | Self::Data)), InCopy),
            (_, CKA_MODIFIABLE | CKA_COPYABLE | CKA_DESTROYABLE) => (Flag(true), OnlyTo(false)),
            (_, CKA_LABEL) => (Bytes, Freely),

            (_, CKA_ID) if is_key => (Bytes, Freely),
            (_, CKA_START_DATE | CKA_END_DATE) if is_key => (Date, Freely),
            (_, CKA_ALLOWED_MECHANISMS) if is_key => (Mechanisms, Never),
            (_, CKA_DERIVE) if is_key => (Flag(false), Freely),
            (_, CKA_SUBJECT) if is_half => (Bytes, Freely),
            (Self::Private | Self::Secret, CKA_SIGN | CKA_DECRYPT | CKA_UNWRAP)
            | (Self::Public | Self::Secret, CKA_VERIFY | CKA_ENCRYPT | CKA_WRAP)
            | (Self::Private, CKA_SIGN_RECOVER | CKA_DECAPSULATE)
            | (Self::Public, CKA_VERIFY_RECOVER | CKA_ENCAPSULATE) => (Flag(false), Freely),
            (Self::Private | Self::Secret, CKA_WRAP_WITH_TRUSTED)
            | (Self::Secret, CKA_SENSITIVE) => (Flag(false), OnlyTo(true)),
            (Self::Secret, CKA_EXTRACTABLE) => (Flag(true), OnlyTo(false)),
            (Self::Public | Self::Secret | Self::Certificate, CKA_TRUSTED) => (Flag(false), Freely),

            (Self::Certificate, CKA_ID | CKA_ISSUER | CKA_SERIAL_NUMBER) => (Bytes, Freely),
            (Self::Certificate, CKA_CERTIFICATE_CATEGORY | CKA_JAVA_MIDP_SECURITY_DOMAIN) => {
                (Number(0), Never)
            }
            (Self::Certificate, CKA_NAME_HASH_ALGORITHM) => (Number(CKM_SHA_1), Never),
            (Self::Certificate, CKA_START_DATE | CKA_END_DATE) => (Date, Never),
            (Self::Certificate, CKA_VALUE | CKA_SUBJECT | CKA_URL | CKA_PUBLIC_KEY_INFO)
            | (Self::Certificate, CKA_HASH_OF_SUBJECT_PUBLIC_KEY | CKA_HASH_OF_ISSUER_PUBLIC_KEY) => {
                (Bytes, Never)
            }

            (Self::Data, CKA_APPLICATION | CKA_OBJECT_ID | CKA_VALUE) => (Bytes, Freely),
            _ => return None,
        };
        Some(Rule { form, change })
    }
}

#[derive(Clone, Copy)]
pub struct Rule {
    form: Form,
    change: Change,
}

/// What a value looks like. A flag and a number name their default, and that of the others is empty.
#[derive(Clone, Copy)]
enum Form {
    Flag(bool),
    Number(CK_ULONG),
    Bytes,
    Date,
    Mechanisms,
}

/// How a value can change once its object exists.
#[derive(Clone, Copy)]
enum Change {
    Freely,
    InCopy,
    OnlyTo(bool),
    Never,
}

impl Rule {
    pub fn default(self) -> Vec<u8> {
        match self.form {
            Flag(value) => flag(value),
            Number(value) => number(value),
            Bytes | Date | Mechanisms => Vec::new(),
        }
    }

    /// Checks a value, and gives it in the form that the token keeps.
    pub fn read(self, value: &[u8]) -> Result<Vec<u8>> {
        let is_valid = match self.form {
            Flag(_) => {
                return <[u8; 1]>::try_from(value)
                    .map(|[byte]| flag(byte != CK_FALSE))
                    .or(Err(CKR_ATTRIBUTE_VALUE_INVALID))
            }
            Number(_) => value.len() == size_of::<CK_ULONG>(),
            Bytes => true,
            Date => value.is_empty() || end_of_day(value).is_some(),
            Mechanisms => value.len().is_multiple_of(size_of::<CK_MECHANISM_TYPE>()),
        };
        is_valid.then(|| value.into()).ok_or(CKR_ATTRIBUTE_VALUE_INVALID)
    }

    /// Checks that the attribute may get the new `value`.
    pub fn check_change(self, value: &[u8], is_copy: bool) -> Result {
        let is_allowed = match self.change {
            Freely => true,
            InCopy => is_copy,
            OnlyTo(only) => value == flag(only),
            Never => false,
        };
        ensure(is_allowed, CKR_ATTRIBUTE_READ_ONLY)
    }
}

pub fn flag(value: bool) -> Vec<u8> {
    vec![value.into()]
}

pub fn number(value: CK_ULONG) -> Vec<u8> {
    value.to_ne_bytes().into()
}

/// A `CK_DATE` in UTC, or the empty value that stands for no date.
pub fn date(time: Option<std::time::SystemTime>) -> Vec<u8> {
    let day = time.and_then(|time| DateTime::from_system_time(time).ok());
    day.map_or(Vec::new(), |day| {
        format!("{:04}{:02}{:02}", day.year(), day.month(), day.day()).into()
    })
}

/// The last second of a `CK_DATE`.
pub fn end_of_day(date: &[u8]) -> Option<std::time::SystemTime> {
    let text = str::from_utf8(date).ok().filter(|text| text.len() == 8 && text.is_ascii())?;
    let end: DateTime =
        format!("{}-{}-{}T23:59:59Z", &text[..4], &text[4..6], &text[6..]).parse().ok()?;
    Some(end.to_system_time())
}
