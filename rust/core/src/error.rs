//! Why a request failed, and how that crosses the ioctl boundary.

use crate::algorithms::{Curve, Lattice, Secret};
use crate::List;
use core::fmt;
use tinkey_abi::errno;

/// Declares [`Error`] from one list of names, error numbers and messages. A message is a format
/// string, which may name a constant or a unit structure.
macro_rules! errors {
    ($($name:ident = $errno:ident, $text:literal;)*) => {
        /// Why a request failed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Error {
            $(#[doc = $text] $name,)*
        }

        impl Error {
            /// The positive error number that the device reports this as.
            pub const fn errno(self) -> i32 {
                match self {
                    $(Self::$name => errno::$errno,)*
                }
            }

            /// The inverse of [`Error::errno`].
            pub const fn from_errno(number: i32) -> Option<Self> {
                match number {
                    $(errno::$errno => Some(Self::$name),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for Error {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$name => write!(f, $text),)*
                }
            }
        }
    };
}

errors! {
    Malformed = EINVAL, "the request is malformed";
    Unsupported = EOPNOTSUPP, "the operation, algorithm, key size or format version is not supported";
    OutputTooSmall = EOVERFLOW, "the output buffer is too small";
    InputOutOfRange = EDOM, "the input has the wrong length or is not below the modulus";
    InvalidPoint = ERANGE, "the public key is not a valid point of the key's curve";
    WrongKeyType = EMEDIUMTYPE, "this type of key cannot do that";
    DamagedKey = EBADMSG, "the wrapped key is damaged or was tampered with";
    InconsistentKey = EILSEQ, "the parts of the private key disagree";
    OtherVault = EKEYREJECTED, "the key belongs to another vault";
    Locked = ENOKEY, "the device is locked";
    MasterKeyLost = EKEYREVOKED, "the debug registers no longer hold the master key";
    Fault = EIO, "the result failed its check and was withheld";
    NmiStorm = EAGAIN, "non-maskable interrupts let the operation make no progress";
    Interrupted = EINTR, "a fatal signal ended the operation";
    ArenaNewKey = EROFS, "the tsx and copker backends cannot generate or import keys, or rekey: use the register backend";
    ArenaCurve = EPFNOSUPPORT, "the tsx and copker backends do not offer {OutsideArena}: use the register backend";
    ArenaMessage = EMSGSIZE, "the tsx and copker backends sign at most 4 KiB with Ed25519: use the register backend";
    Aborted = ECANCELED, "every transaction of the tsx backend aborted, so nothing was computed";
    WrongMasterKey = EACCES, "the master key that was given is not the unlocked one";
    UseDenied = EBADRQC, "the key's policy does not allow this use";
    UserDenied = EUSERS, "the key's policy names neither this user nor one of its groups";
    Expired = EKEYEXPIRED, "the key has expired: its policy's end date has passed";
    Revoked = EIDRM, "the key is revoked";
    NoSignature = ENOEXEC, "the input is no PKCS#1 v1.5 or PSS encoding, and the key's policy allows only signing";
    NoMessage = ENOMSG, "the result has no valid padding, and the key's policy allows only decrypting";
    Wider = EBADE, "a policy can be narrowed, but not widened";
    NoChallenge = ENODATA, "no challenge for this slot is waiting: each serves once, and a later challenge, unlock or lock ends it";
    LateAnswer = ETIME, "the challenge has expired";
    WrongAnswer = EREMOTEIO, "the answer does not open the slot: it is from another key, or to another challenge";
    NotAuthentic = EBADR, "the data fails its check: it was changed, or is for another key or other parameters";
    NoRandomness = ENOSR, "the CPU has no RDRAND instruction, or that gives no random numbers";
}

impl core::error::Error for Error {}

/// The errors that a rule causes, in the order of [`tinkey_abi::refusal`], with the rule's name.
pub const REFUSALS: [(Error, &str); 6] = [
    (Error::UseDenied, "use"),
    (Error::UserDenied, "user"),
    (Error::Expired, "expired"),
    (Error::Revoked, "revoked"),
    (Error::NoSignature, "encoding"),
    (Error::Wider, "wider"),
];

/// Prints the titles of the types of key that only the register backend offers.
struct OutsideArena;

impl fmt::Display for OutsideArena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let curves = Curve::ALL.iter().map(|curve| curve.descriptor());
        let lattices = Lattice::ALL.iter().map(|lattice| lattice.descriptor());
        let secrets = Secret::ALL.iter().map(|secret| secret.descriptor());
        let all = curves.chain(secrets).chain(lattices);
        let items = all.filter(|kind| !kind.in_arena).map(|kind| kind.title);
        List { items, conjunction: "or" }.fmt(f)
    }
}
