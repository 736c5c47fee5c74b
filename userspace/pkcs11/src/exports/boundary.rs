//! The boundary between C's calls and Rust's results.

use crate::error::Result;
use cryptoki_sys::*;
use std::panic::{catch_unwind, AssertUnwindSafe};

/// Runs the body of an exported function, and gives its return value. A panic would abort the
/// calling program, so it is caught here and becomes an error.
pub fn boundary(body: impl FnOnce() -> Result) -> CK_RV {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(CKR_GENERAL_ERROR)).err().unwrap_or(CKR_OK)
}
