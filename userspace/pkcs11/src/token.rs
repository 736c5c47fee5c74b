//! Starting and ending, logging in, and the way to the device or the unprotected engine.

use crate::error::{describe, ensure, explain, Result};
use crate::library::{Library, Token};
use crate::object::Object;
use crate::secret::Secret;
use crate::settings::{self, Settings};
use crate::state::Access;
use crate::{lock, process, state};
use cryptoki_sys::*;
use tinkey::Hsm;

pub fn initialize() -> Result {
    lock::watch_forks();
    if let Ok(initialized_by) = state::with(|library| Ok(library.pid)) {
        return initialize_again(initialized_by);
    }
    let start_all =
        |all: Vec<(_, _)>| all.into_iter().map(|(slot, own)| Ok((slot, start(own)?))).collect();
    let tokens = Settings::load().and_then(start_all).map_err(|message| {
        process::say(message);
        CKR_FUNCTION_FAILED
    })?;
    let mut current = lock::lock();
    ensure(current.is_none(), CKR_CRYPTOKI_ALREADY_INITIALIZED)?;
    *current = Some(Library::new(tokens));
    Ok(())
}

fn start(settings: Settings) -> std::result::Result<Token, String> {
    if !settings.unprotected {
        // Programs load every module that p11-kit lists, so a missing device is reported on use.
        let hsm = open_device(&settings).ok();
        return Ok(Token::new(settings, hsm));
    }
    process::say(
        "warning: the unprotected engine keeps the master key in RAM, and protects nothing",
    );
    let Some(path) = &settings.passphrase_file else { return Ok(Token::new(settings, None)) };
    let contents = settings::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let hsm = tinkey::passphrase_in_file(&contents).and_then(|text| open_engine(&settings, text));
    let hsm = hsm.map_err(|error| describe(&error))?;
    Ok(Token::new(settings, Some(hsm)))
}

/// In a child that did not finalize. It may have lost its environment and its privileges, so it
/// keeps the settings and the keys, and the parent's device if it cannot open its own.
fn initialize_again(initialized_by: u32) -> Result {
    let pid = std::process::id();
    ensure(pid != initialized_by, CKR_CRYPTOKI_ALREADY_INITIALIZED)?;
    let all: Vec<_> = state::with(|library| {
        Ok(library.tokens.iter().map(|(&slot, own)| (slot, own.settings.clone())).collect())
    })?;
    let open =
        |settings: &Settings| (!settings.unprotected).then(|| open_device(settings).ok()).flatten();
    let devices: Vec<_> = all.iter().map(|(slot, settings)| (*slot, open(settings))).collect();
    state::with(|library| {
        ensure(library.pid != pid, CKR_CRYPTOKI_ALREADY_INITIALIZED)?;
        library.pid = pid;
        for (slot, own) in devices {
            library.close_all_sessions(slot);
            if let Some(own) = own {
                // A daemon may have closed the inherited descriptor, and used its number again.
                std::mem::forget(library.token(slot)?.hsm.replace(own));
            }
        }
        Ok(())
    })
}

pub fn finalize() -> Result {
    let library = lock::lock().take();
    library.map(drop).ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)
}

/// Any PIN will do, unless it has to open the vault.
pub fn log_in(access: &Access, user: CK_USER_TYPE, pin: &[u8]) -> Result {
    let check = |library: &mut Library| match (user, library.token(access.slot)?.user) {
        // No key asks for this, but clients that cannot tell do it before each signature.
        (CKU_CONTEXT_SPECIFIC, _) => {
            let session = library.session(access.session)?;
            ensure(
                session.signing.is_some() || session.decryption.is_some(),
                CKR_OPERATION_NOT_INITIALIZED,
            )
        }
        (CKU_USER | CKU_SO, Some(own)) if own == user => Err(CKR_USER_ALREADY_LOGGED_IN),
        (CKU_USER | CKU_SO, Some(_)) => Err(CKR_USER_ANOTHER_ALREADY_LOGGED_IN),
        (CKU_SO, None) => ensure(
            library.sessions(access.slot).all(|own| own.writable),
            CKR_SESSION_READ_ONLY_EXISTS,
        ),
        (CKU_USER, None) => Ok(()),
        _ => Err(CKR_USER_TYPE_INVALID),
    };
    state::with(check)?;
    let engine = access.settings.needs_pin().then(|| open_engine(&access.settings, pin));
    let engine = engine.transpose().map_err(explain)?;
    state::with(|library| {
        check(library)?;
        let token = library.token(access.slot)?;
        if user != CKU_CONTEXT_SPECIFIC {
            (token.user, token.hsm) = (Some(user), engine.or(token.hsm.take()));
        }
        Ok(())
    })
}

/// What computes with the keys of a token.
pub fn hsm(slot: CK_SLOT_ID) -> Result<Hsm> {
    let open = state::with(|library| Ok(library.token(slot)?.hsm.clone()))?;
    open.map_or_else(|| open_device_late(slot), Ok)
}

/// A secret key of a token, ready to compute with.
pub fn secret(slot: CK_SLOT_ID, object: &Object) -> Result<Secret> {
    Secret::of(object, || hsm(slot))
}

fn open_device_late(slot: CK_SLOT_ID) -> Result<Hsm> {
    let settings = state::with(|library| Ok(library.token(slot)?.settings.clone()))?;
    ensure(!settings.unprotected, CKR_USER_NOT_LOGGED_IN)?;
    let hsm = open_device(&settings).map_err(explain)?;
    state::with(|library| Ok(library.token(slot)?.hsm.get_or_insert(hsm).clone()))
}

fn open_device(settings: &Settings) -> tinkey::Result<Hsm> {
    Hsm::device()?.with_backend(settings.backend)
}

fn open_engine(settings: &Settings, passphrase: &[u8]) -> tinkey::Result<Hsm> {
    Hsm::unprotected(&settings.store.vault()?.open(passphrase)?)?.with_backend(settings.backend)
}
