//! How the library, its slot, its token and a session describe themselves.

use crate::library::{Library, Session};
use cryptoki_sys::*;

/// The one slot.
pub const SLOT: CK_SLOT_ID = 0;
/// The version of PKCS#11 whose function list this library has.
pub const CRYPTOKI_VERSION: CK_VERSION = CK_VERSION { major: 2, minor: 40 };
const NAME: &str = "tinkey";

pub fn library() -> CK_INFO {
    CK_INFO {
        cryptokiVersion: CRYPTOKI_VERSION,
        manufacturerID: padded(NAME),
        flags: 0,
        libraryDescription: padded("tinkey software HSM"),
        libraryVersion: version(),
    }
}

pub fn slot() -> CK_SLOT_INFO {
    CK_SLOT_INFO {
        slotDescription: padded(NAME),
        manufacturerID: padded(NAME),
        flags: CKF_TOKEN_PRESENT,
        hardwareVersion: version(),
        firmwareVersion: version(),
    }
}

pub fn token(library: &Library) -> CK_TOKEN_INFO {
    let login = if library.settings.needs_pin() { CKF_LOGIN_REQUIRED } else { 0 };
    CK_TOKEN_INFO {
        label: padded(NAME),
        manufacturerID: padded(NAME),
        model: padded(if library.settings.unprotected { "unprotected" } else { NAME }),
        serialNumber: padded("1"),
        flags: CKF_TOKEN_INITIALIZED | CKF_USER_PIN_INITIALIZED | CKF_RNG | login,
        ulMaxSessionCount: CK_EFFECTIVELY_INFINITE,
        ulSessionCount: library.sessions().count() as CK_ULONG,
        ulMaxRwSessionCount: CK_EFFECTIVELY_INFINITE,
        ulRwSessionCount: library.sessions().filter(|s| s.writable).count() as CK_ULONG,
        ulMaxPinLen: 4096,
        ulMinPinLen: 0,
        ulTotalPublicMemory: CK_UNAVAILABLE_INFORMATION,
        ulFreePublicMemory: CK_UNAVAILABLE_INFORMATION,
        ulTotalPrivateMemory: CK_UNAVAILABLE_INFORMATION,
        ulFreePrivateMemory: CK_UNAVAILABLE_INFORMATION,
        hardwareVersion: version(),
        firmwareVersion: version(),
        utcTime: padded(""),
    }
}

pub fn session(session: &Session, logged_in: bool) -> CK_SESSION_INFO {
    CK_SESSION_INFO {
        slotID: SLOT,
        state: match (session.writable, logged_in) {
            (false, false) => CKS_RO_PUBLIC_SESSION,
            (false, true) => CKS_RO_USER_FUNCTIONS,
            (true, false) => CKS_RW_PUBLIC_SESSION,
            (true, true) => CKS_RW_USER_FUNCTIONS,
        },
        flags: CKF_SERIAL_SESSION | if session.writable { CKF_RW_SESSION } else { 0 },
        ulDeviceError: 0,
    }
}

fn version() -> CK_VERSION {
    let [major, minor] = [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR")]
        .map(|number| number.parse().unwrap_or(u8::MAX));
    CK_VERSION { major, minor }
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|i| *text.as_bytes().get(i).unwrap_or(&b' '))
}
