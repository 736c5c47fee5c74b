//! The functions that find, read, make and destroy objects.

use super::boundary::boundary;
use super::memory::{self, Buffer, Out};
use super::parameters;
use crate::error::{ensure, Result};
use crate::state::{self, Place, Progress};
use crate::{derive, generate, object, search};
use cryptoki_sys::*;

const SEARCH: Place<std::vec::IntoIter<CK_OBJECT_HANDLE>> = |session| &mut session.search;

pub unsafe extern "C" fn C_FindObjectsInit(
    session: CK_SESSION_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        let template = unsafe { memory::template(template, count) }?;
        state::begin(session, SEARCH, search::find(&template)?.into_iter())
    })
}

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

pub extern "C" fn C_FindObjectsFinal(session: CK_SESSION_HANDLE) -> CK_RV {
    boundary(|| state::resume(session, SEARCH, |_| Ok(Progress::Finished)))
}

/// Fills in every attribute that it can, even after one that it cannot.
pub unsafe extern "C" fn C_GetAttributeValue(
    session: CK_SESSION_HANDLE,
    object: CK_OBJECT_HANDLE,
    template: *mut CK_ATTRIBUTE,
    count: CK_ULONG,
) -> CK_RV {
    boundary(|| {
        let object = state::object(session, object)?.ok_or(CKR_OBJECT_HANDLE_INVALID)?;
        // SAFETY: the contract.
        let count = unsafe { memory::slice(template, count) }?.len();
        let mut outcome: Result = Ok(());
        for i in 0..count {
            // SAFETY: the contract, and `slice` has checked the array.
            let attribute = unsafe { &mut *template.add(i) };
            // SAFETY: the contract.
            let out = unsafe { Buffer::new(attribute.pValue.cast(), &mut attribute.ulValueLen) }?;
            if let Err(error) = object.attribute(attribute.type_).and_then(|v| out.deliver(&v)) {
                attribute.ulValueLen = CK_UNAVAILABLE_INFORMATION;
                outcome = Err(error);
            }
        }
        outcome
    })
}

pub extern "C" fn C_DestroyObject(session: CK_SESSION_HANDLE, object: CK_OBJECT_HANDLE) -> CK_RV {
    boundary(|| {
        state::with(|library| {
            library.session(session)?;
            library.destroy_object(object)
        })
    })
}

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
        let [private, public] = generate::key_pair(session, mechanism, &private, &public)?;
        private_key.set(private);
        public_key.set(public);
        Ok(())
    })
}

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
        let key = object::key_for(mechanism, CKF_DERIVE, state::object(session, key)?)?;
        let secret = derive::secret(&key, parameters, &template)?;
        out.set(state::with(|library| library.add_session_object(session, secret))?);
        Ok(())
    })
}
