//! The functions that find, read, make, change and destroy objects.

use super::boundary::boundary;
use super::memory::{self, Buffer, Out};
use super::parameters;
use crate::error::{ensure, Result};
use crate::state::{self, Access, Place, Progress};
use crate::{change, create, derive, generate, keep, object, search};
use cryptoki_sys::*;

const SEARCH: Place<std::vec::IntoIter<CK_OBJECT_HANDLE>> = |session| &mut session.search;

#[no_mangle]
pub unsafe extern "C" fn C_FindObjectsInit(
    session: CK_SESSION_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        let template = unsafe { memory::template(template, count) }?;
        state::begin(session, SEARCH, search::find(&Access::of(session)?, &template)?.into_iter())
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_FindObjects(
    session: CK_SESSION_HANDLE,
    handles: *mut CK_OBJECT_HANDLE,
    mut capacity: CK_ULONG,
    count: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        ensure(!handles.is_null(), CKR_ARGUMENTS_BAD)?;
        let most = capacity as usize;
        // SAFETY: the contract.
        let (handles, count) = unsafe { (Buffer::new(handles, &mut capacity)?, Out::new(count)?) };
        state::resume(session, SEARCH, |remaining| {
            let next: Vec<_> = remaining.take(most).collect();
            count.set(next.len() as CK_ULONG);
            handles.deliver(&next).and(Ok(Progress::Active))
        })
    })
}

#[no_mangle]
pub extern "C" fn C_FindObjectsFinal(session: CK_SESSION_HANDLE) -> CK_RV {
    boundary(|| state::resume(session, SEARCH, |_| Ok(Progress::Finished)))
}

/// Fills in every attribute that it can, even after one that it cannot.
#[no_mangle]
pub unsafe extern "C" fn C_GetAttributeValue(
    session: CK_SESSION_HANDLE,
    object: CK_OBJECT_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
) -> CK_RV {
    boundary(|| {
        let access = Access::of(session)?;
        let object = access.object(object)?;
        let value_of = |kind| match object.attribute(kind) {
            Err(CKR_ATTRIBUTE_SENSITIVE) => {
                keep::unsealed(&access, &object)?.ok_or(CKR_ATTRIBUTE_SENSITIVE)
            }
            value => value,
        };
        // SAFETY: the contract.
        let count = unsafe { memory::slice(template, count) }?.len();
        let mut outcome: Result = Ok(());
        for i in 0..count {
            // SAFETY: the contract, and `slice` has checked the array.
            let attribute = unsafe { &mut *template.add(i) };
            // SAFETY: the contract.
            let out = unsafe { Buffer::new(attribute.pValue.cast(), &mut attribute.ulValueLen) }?;
            if let Err(error) = value_of(attribute.type_).and_then(|v| out.deliver(&v)) {
                attribute.ulValueLen = CK_UNAVAILABLE_INFORMATION;
                outcome = Err(error);
            }
        }
        outcome
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_GetObjectSize(
    session: CK_SESSION_HANDLE,
    object: CK_OBJECT_HANDLE,
    size: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        Access::of(session)?.object(object)?;
        // SAFETY: the contract.
        unsafe { Out::new(size) }.map(|size| size.set(CK_UNAVAILABLE_INFORMATION))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_CreateObject(
    session: CK_SESSION_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
    out: *mut CK_OBJECT_HANDLE,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        let (template, out) = unsafe { (memory::template(template, count)?, Out::new(out)?) };
        create::object(&Access::of(session)?, &template).map(|handle| out.set(handle))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_CopyObject(
    session: CK_SESSION_HANDLE,
    object: CK_OBJECT_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
    out: *mut CK_OBJECT_HANDLE,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        let (template, out) = unsafe { (memory::template(template, count)?, Out::new(out)?) };
        change::copy(&Access::of(session)?, object, &template).map(|handle| out.set(handle))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_SetAttributeValue(
    session: CK_SESSION_HANDLE,
    object: CK_OBJECT_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        let template = unsafe { memory::template(template, count) }?;
        change::set(&Access::of(session)?, object, &template)
    })
}

#[no_mangle]
pub extern "C" fn C_DestroyObject(session: CK_SESSION_HANDLE, object: CK_OBJECT_HANDLE) -> CK_RV {
    boundary(|| change::destroy(&Access::of(session)?, object))
}

#[no_mangle]
pub unsafe extern "C" fn C_GenerateKey(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
    out: *mut CK_OBJECT_HANDLE,
) -> CK_RV {
    boundary(|| {
        let access = Access::of(session)?;
        // SAFETY: the contract.
        let (mechanism, template, out) = unsafe {
            (parameters::read(mechanism)?.0, memory::template(template, count)?, Out::new(out)?)
        };
        generate::secret(&access, mechanism, &template).map(|handle| out.set(handle))
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_GenerateKeyPair(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    public_template: *mut CK_ATTRIBUTE,
    public_count: CK_ULONG,
    private_template: *mut CK_ATTRIBUTE,
    private_count: CK_ULONG,
    public_key: *mut CK_OBJECT_HANDLE,
    private_key: *mut CK_OBJECT_HANDLE,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        let (mechanism, public, private, public_key, private_key) = unsafe {
            (
                parameters::read(mechanism)?.0,
                memory::template(public_template, public_count)?,
                memory::template(private_template, private_count)?,
                Out::new(public_key)?,
                Out::new(private_key)?,
            )
        };
        let [private, public] =
            generate::key_pair(&Access::of(session)?, mechanism, &private, &public)?;
        private_key.set(private);
        public_key.set(public);
        Ok(())
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_DeriveKey(
    session: CK_SESSION_HANDLE,
    mechanism: *mut CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
    out: *mut CK_OBJECT_HANDLE,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        let ((mechanism, parameters), template, out) = unsafe {
            (parameters::read(mechanism)?, memory::template(template, count)?, Out::new(out)?)
        };
        let access = Access::of(session)?;
        let key = object::key_for(mechanism, CKF_DERIVE, access.object(key).ok())?;
        derive::secret(&access, &key, parameters, &template).map(|handle| out.set(handle))
    })
}
