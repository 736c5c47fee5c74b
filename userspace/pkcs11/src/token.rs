//! Starting and ending, and the way to the device or the unprotected engine.

use crate::error::{describe, ensure, explain, Result};
use crate::library::Library;
use crate::settings::{self, Settings};
use crate::{lock, process, state};
use cryptoki_sys::*;
use tinkey::Hsm;

pub fn initialize() -> Result {
    lock::watch_forks();
    if let Ok(inherited) = state::with(|library| Ok((library.pid, library.settings.clone()))) {
        return initialize_again(inherited.0, &inherited.1);
    }
    let library = Settings::load().and_then(start).map_err(|message| {
        process::say(message);
        CKR_FUNCTION_FAILED
    })?;
    let mut current = lock::lock();
    ensure(current.is_none(), CKR_CRYPTOKI_ALREADY_INITIALIZED)?;
    *current = Some(library);
    Ok(())
}

fn start(settings: Settings) -> std::result::Result<Library, String> {
    if !settings.unprotected {
        // Programs load every module that p11-kit lists, so a missing device is reported on use.
        let hsm = open_device(&settings).ok();
        return Ok(Library::new(settings, hsm));
    }
    process::say(
        "warning: the unprotected engine keeps the master key in RAM, and protects nothing",
    );
    let Some(path) = &settings.passphrase_file else { return Ok(Library::new(settings, None)) };
    let contents = settings::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let hsm = tinkey::passphrase_in_file(&contents).and_then(|text| open_engine(&settings, text));
    let hsm = hsm.map_err(|error| describe(&error))?;
    Ok(Library::new(settings, Some(hsm)))
}

/// In a child that did not finalize. It may have lost its environment and its privileges, so it
/// keeps the settings and the keys, and the parent's device if it cannot open its own.
fn initialize_again(initialized_by: u32, settings: &Settings) -> Result {
    let pid = std::process::id();
    ensure(pid != initialized_by, CKR_CRYPTOKI_ALREADY_INITIALIZED)?;
    let own = (!settings.unprotected).then(|| open_device(settings).ok()).flatten();
    state::with(|library| {
        ensure(library.pid != pid, CKR_CRYPTOKI_ALREADY_INITIALIZED)?;
        library.pid = pid;
        library.close_all_sessions();
        if let Some(own) = own {
            // A daemon may have closed the inherited descriptor, and used its number again.
            std::mem::forget(library.hsm.replace(own));
        }
        Ok(())
    })
}

pub fn finalize() -> Result {
    let library = lock::lock().take();
    library.map(drop).ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)
}

/// Any PIN will do, unless it has to open the vault.
pub fn log_in(session: CK_SESSION_HANDLE, user: CK_USER_TYPE, pin: &[u8]) -> Result {
    let (settings, logged_in) = state::with(|library| {
        library.session(session)?;
        Ok((library.settings.clone(), library.logged_in))
    })?;
    ensure(matches!(user, CKU_USER | CKU_CONTEXT_SPECIFIC), CKR_USER_TYPE_INVALID)?;
    ensure(!(settings.needs_pin() && logged_in), CKR_USER_ALREADY_LOGGED_IN)?;
    let engine = settings.needs_pin().then(|| open_engine(&settings, pin));
    let engine = engine.transpose().map_err(explain)?;
    state::with(|library| {
        library.logged_in = true;
        library.hsm = engine.or(library.hsm.take());
        Ok(())
    })
}

/// What computes with the keys.
pub fn hsm() -> Result<Hsm> {
    let open = state::with(|library| Ok(library.hsm.clone()))?;
    open.map_or_else(open_device_late, Ok)
}

fn open_device_late() -> Result<Hsm> {
    let settings = state::settings()?;
    ensure(!settings.unprotected, CKR_USER_NOT_LOGGED_IN)?;
    let hsm = open_device(&settings).map_err(explain)?;
    state::with(|library| Ok(library.hsm.get_or_insert(hsm).clone()))
}

fn open_device(settings: &Settings) -> tinkey::Result<Hsm> {
    Hsm::device()?.with_backend(settings.backend)
}

fn open_engine(settings: &Settings, passphrase: &[u8]) -> tinkey::Result<Hsm> {
    Hsm::unprotected(&settings.store.vault()?.open(passphrase)?)?.with_backend(settings.backend)
}
