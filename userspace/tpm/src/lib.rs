//! A TPM 2.0 as the holder of a P-256 key. docs/unattended.md says what that is for.
//!
//! [`enrol`] has the TPM make a key, which never leaves it in the clear. [`Key::derive`] has it do
//! ECDH with that key, which it does only while the chosen PCRs have the values that they had at
//! enrolment, and only for the right PIN if there is one. Nothing stays in the TPM between calls.
//!
//! The TPM is `/dev/tpmrm0`, unless the variable `TINKEY_TCTI` names another, as in
//! `device:/dev/tpmrm1` or `swtpm:host=127.0.0.1,port=2321`.
//!
//! The TPM's C library logs to standard error, and only the variable `TSS2_LOG` silences it. If
//! that is unset, the first use of the TPM sets it. So a program in which other threads may be
//! calling C's `getenv` must set it beforehand.

#![forbid(unsafe_code)]

mod connection;
mod error;
mod key;
mod pcrs;
mod point;
mod stored;
mod templates;
mod tpm;

pub use error::Error;
pub use key::{enrol, Enrolment, Key};
pub use pcrs::Pcrs;
