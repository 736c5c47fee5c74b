//! The functions on the library, its slots and its sessions.

use super::boundary::boundary;
use super::memory::{slice, Buffer, Out};
use crate::error::{ensure, Result};
use crate::library::Library;
use crate::settings::Settings;
use crate::state::Access;
use crate::{info, mechanism, state, token};
use cryptoki_sys::*;
use std::ffi::c_void;
use std::fs::File;
use std::io::Write;

fn with_slot<T>(slot: CK_SLOT_ID, look: impl FnOnce(&mut Library, &Settings) -> T) -> Result<T> {
    state::with(|library| {
        library
            .token(slot)
            .map(|token| token.settings.clone())
            .map(|settings| look(library, &settings))
    })
}

#[no_mangle]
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

#[no_mangle]
pub extern "C" fn C_Finalize(reserved: *mut c_void) -> CK_RV {
    boundary(|| {
        ensure(reserved.is_null(), CKR_ARGUMENTS_BAD)?;
        token::finalize()
    })
}

fn describe(out: Result<Out<CK_INFO>>, version: CK_VERSION) -> Result {
    out?.set(state::with(|_| Ok(info::library(version)))?);
    Ok(())
}

#[no_mangle]
pub unsafe extern "C" fn C_GetInfo(out: *mut CK_INFO) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| describe(unsafe { Out::new(out) }, info::VERSION_2))
}

/// `C_GetInfo` for the function list of version 3.0, which must name that version.
pub unsafe extern "C" fn get_info_3(out: *mut CK_INFO) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| describe(unsafe { Out::new(out) }, info::VERSION_3))
}

/// The same for version 3.2.
pub unsafe extern "C" fn get_info_3_2(out: *mut CK_INFO) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| describe(unsafe { Out::new(out) }, info::VERSION_3_2))
}

#[no_mangle]
pub unsafe extern "C" fn C_GetSlotList(
    _only_with_token: CK_BBOOL,
    slots: *mut CK_SLOT_ID,
    count: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        let all: Vec<_> = state::with(|library| Ok(library.tokens.keys().copied().collect()))?;
        // SAFETY: the contract.
        unsafe { Buffer::new(slots, count) }?.deliver(&all).map(drop)
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_GetSlotInfo(slot: CK_SLOT_ID, out: *mut CK_SLOT_INFO) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        unsafe { Out::new(out) }?.set(with_slot(slot, |_, settings| info::slot(settings))?);
        Ok(())
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_GetTokenInfo(slot: CK_SLOT_ID, out: *mut CK_TOKEN_INFO) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        unsafe { Out::new(out) }?
            .set(with_slot(slot, |library, settings| info::token(library, slot, settings))?);
        Ok(())
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_GetMechanismList(
    slot: CK_SLOT_ID,
    kinds: *mut CK_MECHANISM_TYPE,
    count: *mut CK_ULONG,
) -> CK_RV {
    boundary(|| {
        let all: Vec<_> = with_slot(slot, |_, _| mechanism::ALL.iter().map(|m| m.kind).collect())?;
        // SAFETY: the contract.
        unsafe { Buffer::new(kinds, count) }?.deliver(&all).map(drop)
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_GetMechanismInfo(
    slot: CK_SLOT_ID,
    kind: CK_MECHANISM_TYPE,
    out: *mut CK_MECHANISM_INFO,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        unsafe { Out::new(out) }?.set(with_slot(slot, |_, _| mechanism::find(kind))??.info());
        Ok(())
    })
}

#[no_mangle]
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
        let writable = flags & CKF_RW_SESSION != 0;
        state::with(|library| {
            ensure(
                library.token(slot)?.user != Some(CKU_SO) || writable,
                CKR_SESSION_READ_WRITE_SO_EXISTS,
            )?;
            out.set(library.open_session(slot, writable));
            Ok(())
        })
    })
}

#[no_mangle]
pub extern "C" fn C_CloseSession(session: CK_SESSION_HANDLE) -> CK_RV {
    boundary(|| state::with(|library| library.close_session(session)))
}

#[no_mangle]
pub extern "C" fn C_CloseAllSessions(slot: CK_SLOT_ID) -> CK_RV {
    boundary(|| with_slot(slot, |library, _| library.close_all_sessions(slot)))
}

#[no_mangle]
pub unsafe extern "C" fn C_GetSessionInfo(
    session: CK_SESSION_HANDLE,
    out: *mut CK_SESSION_INFO,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract.
        unsafe { Out::new(out) }?.set(info::session(&Access::of(session)?));
        Ok(())
    })
}

#[no_mangle]
pub unsafe extern "C" fn C_Login(
    session: CK_SESSION_HANDLE,
    user: CK_USER_TYPE,
    pin: *mut CK_UTF8CHAR,
    length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| token::log_in(&Access::of(session)?, user, unsafe { slice(pin, length) }?))
}

/// The token's users have no names.
#[no_mangle]
pub unsafe extern "C" fn C_LoginUser(
    session: CK_SESSION_HANDLE,
    user: CK_USER_TYPE,
    pin: *mut CK_UTF8CHAR,
    length: CK_ULONG,
    _name: *mut CK_UTF8CHAR,
    _name_length: CK_ULONG,
) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| token::log_in(&Access::of(session)?, user, unsafe { slice(pin, length) }?))
}

#[no_mangle]
pub extern "C" fn C_SessionCancel(session: CK_SESSION_HANDLE, flags: CK_FLAGS) -> CK_RV {
    fn end<T>(operation: &mut Option<T>, flag: CK_FLAGS) {
        operation.take_if(|_| flag != 0);
    }
    boundary(|| {
        state::with(|library| {
            let session = library.session(session)?;
            end(&mut session.search, flags & CKF_FIND_OBJECTS);
            end(&mut session.signing, flags & CKF_SIGN);
            end(&mut session.verification, flags & CKF_VERIFY);
            end(&mut session.encryption, flags & CKF_ENCRYPT);
            end(&mut session.decryption, flags & CKF_DECRYPT);
            end(&mut session.digesting, flags & CKF_DIGEST);
            Ok(())
        })
    })
}

#[no_mangle]
pub extern "C" fn C_Logout(session: CK_SESSION_HANDLE) -> CK_RV {
    boundary(|| {
        let access = Access::of(session)?;
        access.user.ok_or(CKR_USER_NOT_LOGGED_IN)?;
        state::with(|library| library.log_out(access.slot))
    })
}

/// The seed is mixed into the kernel's generator, which `C_GenerateRandom` reads.
#[no_mangle]
pub unsafe extern "C" fn C_SeedRandom(
    session: CK_SESSION_HANDLE,
    seed: *mut CK_BYTE,
    length: CK_ULONG,
) -> CK_RV {
    boundary(|| {
        Access::of(session)?;
        // SAFETY: the contract.
        let seed = unsafe { slice(seed, length) }?;
        let pool = File::options().write(true).open("/dev/urandom");
        pool.and_then(|mut pool| pool.write_all(seed)).or(Err(CKR_RANDOM_SEED_NOT_SUPPORTED))
    })
}

#[no_mangle]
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
