//! What can go wrong. Each message names the cause and, where there is one, the fix.

use tss_esapi::constants::response_code::{Tss2ResponseCode, Tss2ResponseCodeKind};

/// Why a call failed. No error holds or prints a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("there is no TPM 2.0 at {0}: check that the firmware has it switched on")]
    NoTpm(String),
    #[error("no permission to open the TPM at {0}: run this as root")]
    Permission(String),
    #[error("TINKEY_TCTI names no TPM: give one such as device:/dev/tpmrm0")]
    BadTcti,
    #[error("the TPM has an owner password, and tinkey can use only a TPM that has none")]
    OwnerPassword,
    #[error("the TPM's storage hierarchy is off: switch it on in the firmware's settings")]
    HierarchyOff,
    #[error(
        "the TPM's SHA-256 bank of PCRs is not active: switch it on in the firmware's settings"
    )]
    InactiveBank,
    #[error("PCRs are numbers from 0 to 23, in a list such as 0,2,7")]
    BadPcrs,

    #[error("the TPM has been cleared since this slot was added, or it is another machine's")]
    OtherTpm,
    #[error("the PCRs ({0}) have changed since this slot was added, as after a firmware update")]
    PcrsChanged(String),
    #[error("this slot needs its PIN")]
    PinNeeded,
    #[error("this slot has no PIN")]
    PinNotNeeded,
    #[error("the PIN is empty")]
    EmptyPin,
    #[error("wrong PIN")]
    WrongPin,
    #[error("the TPM is locked out after too many wrong PINs: wait, or unlock in another way")]
    Lockout,
    #[error("the challenge is not an uncompressed point on P-256")]
    BadPoint,

    #[error("the slot's TPM key is damaged: restore the vault from a backup")]
    Damaged,
    #[error("the slot's TPM key has format {0}, which needs a newer tinkey")]
    Version(u8),
    #[error("the TPM failed: {0}")]
    Failed(String),
}

/// The TPM's reason for a refusal. The library's own errors reuse its numbers, and give `None`.
pub(crate) fn reason(error: tss_esapi::Error) -> Option<Tss2ResponseCodeKind> {
    let tss_esapi::Error::Tss2Error(code) = error else { return None };
    code.kind().filter(|_| number(code) >> 16 == 0)
}

/// An error that has no cause which the user could know better by another name.
pub(crate) fn failed(error: tss_esapi::Error) -> Error {
    Error::Failed(match error {
        tss_esapi::Error::Tss2Error(code) if reason(error).is_some() => {
            format!("{code} (code {:#x})", number(code))
        }
        tss_esapi::Error::Tss2Error(code) => {
            format!("no valid answer came (code {:#x})", number(code))
        }
        tss_esapi::Error::WrapperError(kind) => kind.to_string(),
    })
}

fn number(code: Tss2ResponseCode) -> u32 {
    match code {
        Tss2ResponseCode::Success => 0,
        Tss2ResponseCode::FormatZero(code) => code.0,
        Tss2ResponseCode::FormatOne(code) => code.0,
    }
}
