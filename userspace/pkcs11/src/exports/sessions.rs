//! The functions on the library, its slot and its sessions.

use super::boundary::boundary;
use super::memory::{slice, Buffer, Out};
use crate::error::{ensure, Result};
use crate::library::Library;
use crate::{info, mechanism, state, token};
use cryptoki_sys::*;
use std::ffi::c_void;

fn with_slot<T>(slot: CK_SLOT_ID, look: impl FnOnce(&mut Library) -> T) -> Result<T> {
    state::with(|library| ensure(slot == info::SLOT, CKR_SLOT_ID_INVALID).map(|()| look(library)))
}

pub unsafe extern "C" fn C_Initialize(arguments: *mut c_void) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        if let Some(given) = unsafe { arguments.cast::<CK_C_INITIALIZE_ARGS>().as_ref() } {
            let others = [given.DestroyMutex, given.LockMutex, given.UnlockMutex];
            let own_locks = given.CreateMutex.is_some();
            let all_or_none = others.iter().all(|function| function.is_some() == own_locks);
            ensure(all_or_none && given.pReserved.is_null(), CKR_ARGUMENTS_BAD)?;
            ensure(!own_locks || given.flags & CKF_OS_LOCKING_OK != 0, CKR_CANT_LOCK)?;
        }
        token::initialize()
    })
}

pub extern "C" fn C_Finalize(reserved: *mut c_void) -> CK_RV {
    boundary(|| {
        ensure(reserved.is_null(), CKR_ARGUMENTS_BAD)?;
        token::finalize()
    })
}

pub unsafe extern "C" fn C_GetInfo(out: *mut CK_INFO) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        unsafe { Out::new(out) }?.set(state::with(|_| Ok(info::library()))?);
        Ok(())
    })
}

pub unsafe extern "C" fn C_GetSlotList(
    _only_with_token: CK_BBOOL,
    slots: *mut CK_SLOT_ID,
    count: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        state::with(|_| Ok(()))?;
        // SAFETY: the contract.
        unsafe { Buffer::new(slots, count) }?.deliver(&[info::SLOT]).map(drop)
    })
}

pub unsafe extern "C" fn C_GetSlotInfo(slot: CK_SLOT_ID, out: *mut CK_SLOT_INFO) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        unsafe { Out::new(out) }?.set(with_slot(slot, |_| info::slot())?);
        Ok(())
    })
}

pub unsafe extern "C" fn C_GetTokenInfo(slot: CK_SLOT_ID, out: *mut CK_TOKEN_INFO) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        unsafe { Out::new(out) }?.set(with_slot(slot, |library| info::token(library))?);
        Ok(())
    })
}

pub unsafe extern "C" fn C_GetMechanismList(
    slot: CK_SLOT_ID,
    kinds: *mut CK_MECHANISM_TYPE,
    count: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        let all: Vec<_> = with_slot(slot, |_| mechanism::ALL.iter().map(|m| m.kind).collect())?;
        // SAFETY: the contract.
        unsafe { Buffer::new(kinds, count) }?.deliver(&all).map(drop)
    })
}

pub unsafe extern "C" fn C_GetMechanismInfo(
    slot: CK_SLOT_ID,
    kind: CK_MECHANISM_TYPE,
    out: *mut CK_MECHANISM_INFO,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        unsafe { Out::new(out) }?.set(with_slot(slot, |_| mechanism::find(kind))??.info());
        Ok(())
    })
}

pub unsafe extern "C" fn C_OpenSession(
    slot: CK_SLOT_ID,
    flags: CK_FLAGS,
    _application: *mut c_void,
    _notify: CK_NOTIFY,
    out: *mut CK_SESSION_HANDLE,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        let out = unsafe { Out::new(out) }?;
        ensure(flags & CKF_SERIAL_SESSION != 0, CKR_SESSION_PARALLEL_NOT_SUPPORTED)?;
        out.set(with_slot(slot, |library| library.open_session(flags & CKF_RW_SESSION != 0))?);
        Ok(())
    })
}

pub extern "C" fn C_CloseSession(session: CK_SESSION_HANDLE) -> CK_RV {
    boundary(|| state::with(|library| library.close_session(session)))
}

pub extern "C" fn C_CloseAllSessions(slot: CK_SLOT_ID) -> CK_RV {
    boundary(|| with_slot(slot, Library::close_all_sessions))
}

pub unsafe extern "C" fn C_GetSessionInfo(
    session: CK_SESSION_HANDLE,
    out: *mut CK_SESSION_INFO,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        unsafe { Out::new(out) }?.set(state::with(|library| {
            let logged_in = library.logged_in;
            Ok(info::session(library.session(session)?, logged_in))
        })?);
        Ok(())
    })
}

pub unsafe extern "C" fn C_Login(
    session: CK_SESSION_HANDLE,
    user: CK_USER_TYPE,
    pin: *mut CK_UTF8CHAR,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| token::log_in(session, user, unsafe { slice(pin, length) }?))
}

pub extern "C" fn C_Logout(session: CK_SESSION_HANDLE) -> CK_RV {
    boundary(|| {
        state::with(|library| {
            library.session(session)?;
            ensure(library.logged_in, CKR_USER_NOT_LOGGED_IN)?;
            library.log_out();
            Ok(())
        })
    })
}

pub unsafe extern "C" fn C_GenerateRandom(
    session: CK_SESSION_HANDLE,
    out: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    boundary(|| {
        state::with(|library| library.session(session).map(drop))?;
        if length == 0 {
            return Ok(());
        }
        ensure(!out.is_null() && isize::try_from(length).is_ok(), CKR_ARGUMENTS_BAD)?;
        // SAFETY: the contract. These items need not be initialized.
        let out = unsafe { std::slice::from_raw_parts_mut(out.cast(), length as usize) };
        getrandom::fill_uninit(out).map(drop).or(Err(CKR_FUNCTION_FAILED))
    })
}
