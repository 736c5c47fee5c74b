//! Finds the TPM.

use crate::error::Error;
use std::env;
use std::fs::File;
use std::io::ErrorKind;
use tss_esapi::Context;

/// The kernel's resource manager, which frees a process's objects even if that is killed.
const DEFAULT_TCTI: &str = "device:/dev/tpmrm0";

/// Dropping the context flushes every object and session that was made through it.
pub fn connect() -> Result<Context, Error> {
    if env::var_os("TSS2_LOG").is_none() {
        env::set_var("TSS2_LOG", "all+none");
    }
    let tcti = env::var_os("TINKEY_TCTI").unwrap_or(DEFAULT_TCTI.into());
    let tcti = tcti.to_str().ok_or(Error::BadTcti)?;
    Context::new(tcti.parse().map_err(|_| Error::BadTcti)?).map_err(|_| why_not(tcti))
}

/// The library has one error for every reason why a device does not open.
fn why_not(tcti: &str) -> Error {
    let Some(path) = tcti.strip_prefix("device:") else { return Error::NoTpm(tcti.into()) };
    match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Error::Permission(path.into()),
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Error::Failed(format!("cannot open {path}: {error}"))
        }
        _ => Error::NoTpm(path.into()),
    }
}
