//! The attributes that a caller searches for, or wants in an object.

use crate::error::{ensure, Result};
use crate::object::Object;
use crate::schema::Class;
use cryptoki_sys::*;
use tinkey::token::Attributes;

pub struct Template<'a>(pub Vec<(CK_ATTRIBUTE_TYPE, &'a [u8])>);

impl<'a> Template<'a> {
    pub fn bytes(&self, kind: CK_ATTRIBUTE_TYPE) -> Option<&'a [u8]> {
        self.0.iter().find(|(other, _)| *other == kind).map(|(_, value)| *value)
    }

    pub fn required(&self, kind: CK_ATTRIBUTE_TYPE) -> Result<&'a [u8]> {
        self.bytes(kind).ok_or(CKR_TEMPLATE_INCOMPLETE)
    }

    pub fn number(&self, kind: CK_ATTRIBUTE_TYPE) -> Result<Option<CK_ULONG>> {
        let array = self.bytes(kind).map(TryInto::try_into).transpose();
        Ok(array.or(Err(CKR_ATTRIBUTE_VALUE_INVALID))?.map(CK_ULONG::from_ne_bytes))
    }

    /// `CKA_VALUE_LEN`, for which some callers give zero in place of none.
    pub fn value_len(&self) -> Result<Option<usize>> {
        Ok(self.number(CKA_VALUE_LEN)?.filter(|&len| len != 0).map(|len| len as usize))
    }

    /// The attributes that a caller can choose for an object of `class`, checked.
    pub fn choices(&self, class: Class) -> Result<Attributes> {
        ensure(
            self.0.iter().all(|&(kind, value)| self.bytes(kind) == Some(value)),
            CKR_TEMPLATE_INCONSISTENT,
        )?;
        let choice =
            |&(kind, value)| Some(class.rule(kind)?.read(value).map(|value| (kind, value)));
        self.0.iter().filter_map(choice).collect()
    }

    /// Checks that a new object honours each attribute that was neither a choice nor `used` to make it.
    pub fn check_rest(&self, object: &Object, used: &[CK_ATTRIBUTE_TYPE]) -> Result {
        let mut rest = self
            .0
            .iter()
            .filter(|(kind, _)| object.class().rule(*kind).is_none() && !used.contains(kind));
        rest.try_for_each(|&(kind, value)| match object.attribute(kind) {
            Err(CKR_ATTRIBUTE_TYPE_INVALID) => Err(CKR_ATTRIBUTE_TYPE_INVALID),
            _ => ensure(object.has(kind, value), CKR_TEMPLATE_INCONSISTENT),
        })
    }
}
