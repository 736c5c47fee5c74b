//! Return values. They say little, so a cause that the user can mend also goes to stderr.

use crate::process;
use cryptoki_sys::*;
use std::error::Error as _;
use std::io::ErrorKind;
use tinkey::{Error, Refusal};

pub type Result<T = ()> = std::result::Result<T, CK_RV>;

pub fn ensure(condition: bool, otherwise: CK_RV) -> Result {
    condition.then_some(()).ok_or(otherwise)
}

/// An error with its source.
pub fn describe(error: &Error) -> String {
    error.source().map_or_else(|| error.to_string(), |source| format!("{error}: {source}"))
}

/// The return value that stands for `error` where the input is a ciphertext.
pub fn of_ciphertext(error: CK_RV) -> CK_RV {
    match error {
        CKR_DATA_LEN_RANGE => CKR_ENCRYPTED_DATA_LEN_RANGE,
        CKR_DATA_INVALID => CKR_ENCRYPTED_DATA_INVALID,
        other => other,
    }
}

/// The return value for an error of the client crate. A peer can cause those of the first group at
/// will, so they print nothing.
#[expect(clippy::wildcard_enum_match_arm, reason = "every arm is an error")]
pub fn explain(error: Error) -> CK_RV {
    let value = match error {
        Error::TooLong { what: "object", .. } => CKR_DEVICE_MEMORY,
        Error::Length { .. } | Error::LengthRule { .. } | Error::TooLong { .. } => {
            return CKR_DATA_LEN_RANGE
        }
        Error::InputOutOfRange => return CKR_DATA_INVALID,
        Error::InvalidPoint => return CKR_MECHANISM_PARAM_INVALID,
        Error::BadSignature => return CKR_SIGNATURE_INVALID,
        Error::Decryption | Error::NotAuthentic | Error::Refused { rule: Refusal::Padding, .. } => {
            return CKR_ENCRYPTED_DATA_INVALID
        }

        Error::WrongPassphrase | Error::EmptyPassphrase => CKR_PIN_INCORRECT,
        Error::KeyName(_) | Error::KeyExists(_) => CKR_ATTRIBUTE_VALUE_INVALID,
        Error::Refused { .. } => CKR_KEY_FUNCTION_NOT_PERMITTED,
        Error::Io { ref source, .. } => match source.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => CKR_DEVICE_MEMORY,
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                CKR_TOKEN_WRITE_PROTECTED
            }
            _ => CKR_DEVICE_ERROR,
        },
        Error::Interrupted => CKR_FUNCTION_CANCELED,
        Error::OtherVault => {
            process::say(format_args!(
                "{error}, or finish `tinkey rekey` and restart this program"
            ));
            return CKR_FUNCTION_FAILED;
        }
        Error::Unsupported(_) | Error::DamagedKey(_) => CKR_FUNCTION_FAILED,
        _ => CKR_DEVICE_ERROR,
    };
    process::say(describe(&error));
    value
}
