//! The attributes that a caller searches for, or wants in a new object.

use crate::error::{ensure, Result};
use crate::object::Object;
use cryptoki_sys::*;

pub struct Template<'a>(pub Vec<(CK_ATTRIBUTE_TYPE, &'a [u8])>);

impl<'a> Template<'a> {
    pub fn bytes(&self, kind: CK_ATTRIBUTE_TYPE) -> Option<&'a [u8]> {
        self.0.iter().find(|(other, _)| *other == kind).map(|(_, value)| *value)
    }

    pub fn number(&self, kind: CK_ATTRIBUTE_TYPE) -> Result<Option<CK_ULONG>> {
        Ok(self.array(kind)?.map(CK_ULONG::from_ne_bytes))
    }

    pub fn flag(&self, kind: CK_ATTRIBUTE_TYPE) -> Result<Option<bool>> {
        Ok(self.array(kind)?.map(|[byte]| byte != CK_FALSE))
    }

    /// Fails if the template gives the attribute another value than `number`.
    pub fn allows(&self, kind: CK_ATTRIBUTE_TYPE, number: CK_ULONG) -> Result {
        ensure(self.number(kind)?.is_none_or(|given| given == number), CKR_TEMPLATE_INCONSISTENT)
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.0.iter().all(|&(kind, wanted)| object.has(kind, wanted))
    }

    fn array<const N: usize>(&self, kind: CK_ATTRIBUTE_TYPE) -> Result<Option<[u8; N]>> {
        self.bytes(kind).map(<[u8; N]>::try_from).transpose().or(Err(CKR_ATTRIBUTE_VALUE_INVALID))
    }
}
