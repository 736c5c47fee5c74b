//! How the library, a slot, a token and a session describe themselves.

use crate::library::Library;
use crate::settings::Settings;
use crate::state::Access;
use cryptoki_sys::*;
use sha2::{Digest, Sha256};

/// The versions of PKCS#11 whose function lists this library has.
pub const VERSION_2: CK_VERSION = CK_VERSION { major: 2, minor: 40 };
pub const VERSION_3: CK_VERSION = CK_VERSION { major: 3, minor: 0 };
pub const VERSION_3_2: CK_VERSION = CK_VERSION { major: 3, minor: 2 };
const NAME: &str = "tinkey";

pub fn library(cryptoki_version: CK_VERSION) -> CK_INFO {
    CK_INFO {
        cryptokiVersion: cryptoki_version,
        manufacturerID: padded(NAME),
        flags: 0,
        libraryDescription: padded("tinkey software HSM"),
        libraryVersion: version(),
    }
}

pub fn slot(settings: &Settings) -> CK_SLOT_INFO {
    CK_SLOT_INFO {
        slotDescription: padded(&settings.label),
        manufacturerID: padded(NAME),
        flags: CKF_TOKEN_PRESENT,
        hardwareVersion: version(),
        firmwareVersion: version(),
    }
}

pub fn token(library: &Library, slot: CK_SLOT_ID, settings: &Settings) -> CK_TOKEN_INFO {
    // The others' follow from their labels, so that they stay when the settings are put in another order.
    let of_label =
        || Sha256::digest(&settings.label).iter().map(|byte| format!("{byte:02x}")).collect();
    let serial_number: String = if slot == 0 { "1".into() } else { of_label() };
    // Some clients log in though they need not, as pkcs11-provider does to copy a key. The second
    // flag keeps them from asking for a PIN.
    let login =
        if settings.needs_pin() { CKF_LOGIN_REQUIRED } else { CKF_PROTECTED_AUTHENTICATION_PATH };
    CK_TOKEN_INFO {
        label: padded(&settings.label),
        manufacturerID: padded(NAME),
        model: padded(if settings.unprotected { "unprotected" } else { NAME }),
        serialNumber: padded(&serial_number),
        flags: CKF_TOKEN_INITIALIZED | CKF_USER_PIN_INITIALIZED | CKF_RNG | login,
        ulMaxSessionCount: CK_EFFECTIVELY_INFINITE,
        ulSessionCount: library.sessions(slot).count() as CK_ULONG,
        ulMaxRwSessionCount: CK_EFFECTIVELY_INFINITE,
        ulRwSessionCount: library.sessions(slot).filter(|s| s.writable).count() as CK_ULONG,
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

pub fn session(session: &Access) -> CK_SESSION_INFO {
    CK_SESSION_INFO {
        slotID: session.slot,
        state: match (session.writable, session.user) {
            (_, Some(CKU_SO)) => CKS_RW_SO_FUNCTIONS,
            (false, None) => CKS_RO_PUBLIC_SESSION,
            (false, Some(_)) => CKS_RO_USER_FUNCTIONS,
            (true, None) => CKS_RW_PUBLIC_SESSION,
            (true, Some(_)) => CKS_RW_USER_FUNCTIONS,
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
