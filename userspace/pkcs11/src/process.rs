//! What the library learns from the process that has loaded it, and how it speaks there.

#![allow(unsafe_code)]

use std::ffi::{c_void, CStr, OsString};
use std::fmt::Display;

/// Whether the environment comes from someone with fewer privileges, as in a set-user-ID program.
pub fn distrusts_environment() -> bool {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// An environment variable that is set, is not empty, and can be trusted.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty() && !distrusts_environment())
}

/// Writes a line to stderr. `eprintln!` would take a lock, which `fork` could leave taken.
pub fn say(message: impl Display) {
    let line = format!("tinkey: {message}\n");
    // SAFETY: the pointer and the length are those of `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// Whether libp11, or its engine for OpenSSL, is loaded in this process.
pub fn has_libp11() -> bool {
    unsafe extern "C" fn is_libp11(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> i32 {
        // SAFETY: the loader passes a valid structure, whose name is a string.
        let path = unsafe { CStr::from_ptr((*info).dlpi_name) }.to_string_lossy();
        let is_engine = path.contains("/engines-") && path.ends_with("pkcs11.so");
        (is_engine || path.contains("/libp11.so")).into()
    }
    // SAFETY: the callback does not unwind, and ignores the null pointer.
    unsafe { libc::dl_iterate_phdr(Some(is_libp11), std::ptr::null_mut()) != 0 }
}
