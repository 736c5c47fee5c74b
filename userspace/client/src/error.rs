//! What can go wrong. Each message names the cause and, where there is one, the fix.

use crate::{KeyType, Policy, Refusal, Use};
use pkcs8::der::DateTime;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use tinkey_core::List;

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. No error holds or prints a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("/dev/tinkey is missing: load the module with `modprobe tinkey`")]
    DeviceMissing,
    #[error("no permission to open /dev/tinkey: join the group `tinkey`")]
    DeviceDenied,
    #[error("the request to /dev/tinkey failed")]
    Device(#[source] io::Error),
    #[error("the module speaks another ABI version: install module and client of one release")]
    AbiVersion,
    #[error("unlocking and locking need CAP_SYS_ADMIN: run this as root")]
    NotAdministrator,
    #[error("a debugger or perf holds a hardware breakpoint: end it, then unlock again")]
    BreakpointInUse,
    #[error("a protection that the master key needs is not in force: see `tinkey status`")]
    ProtectionMissing,
    #[error("the device is locked: run `tinkey unlock`")]
    Locked,
    #[error("the debug registers no longer hold the master key: run `tinkey unlock`")]
    MasterKeyLost,
    #[error("the result failed its check and was withheld: if this recurs, suspect the hardware")]
    Fault,
    #[error("endless NMIs let the operation make no progress: stop their source, such as perf")]
    NmiStorm,
    #[error("a signal interrupted the operation")]
    Interrupted,
    #[error("this CPU lacks {0}, which tinkey needs")]
    CpuFeature(&'static str),
    /// An algorithm, size, name or format version that this release or machine does not offer.
    #[error("{0}")]
    Unsupported(String),

    #[error("the key belongs to another vault: unlock the vault that it was made with")]
    OtherVault,
    #[error("the key file is damaged ({0}): restore it from a backup")]
    DamagedKey(&'static str),
    #[error("the vault is damaged ({0}): restore it from a backup")]
    DamagedVault(&'static str),
    #[error("the file of PKCS#11 objects is damaged ({0}): restore it from a backup")]
    DamagedRecord(&'static str),
    #[error("the file is UTF-16 text: save it as UTF-8")]
    Utf16,
    #[error("wrong passphrase")]
    WrongPassphrase,
    #[error("the passphrase is empty")]
    EmptyPassphrase,
    #[error("the key derivation's cost is out of range: {0}")]
    KdfCost(&'static str),
    #[error("not enough free memory for the key derivation, which needs {0} MiB")]
    KdfMemory(u32),
    #[error(transparent)]
    Import(#[from] ImportError),

    #[error("{0:?} is no slot name: use 1 to 64 bytes without control characters")]
    SlotName(String),
    #[error("the name \"passphrase\" is the passphrase slot's, which `tinkey passwd` sets: choose another name")]
    SlotNameReserved,
    #[error("the vault has no slot {0:?}: see `tinkey slot list`")]
    SlotMissing(String),
    #[error("the slot {0:?} already exists: choose another name, or remove it first")]
    SlotExists(String),
    #[error("the vault has {0} slots beside the passphrase, which is the limit: remove one first")]
    SlotsFull(usize),
    #[error("the slot {0:?} is the vault's last way in: add another first")]
    LastSlot(String),
    #[error("the vault has no passphrase slot: name one of `tinkey slot list` with --slot")]
    NoPassphrase,
    #[error("the passphrase slot has no holder: it opens with the passphrase alone")]
    NoHolder,
    #[error("the vault's list of slots was changed without its master key: restore the vault from a backup, or drop the list with `tinkey slot reset`")]
    ForgedSlots,
    #[error("the vault was replaced while this command ran: run the command again")]
    VaultReplaced,
    #[error("a holder's key must be of type p256, and this one is {0}")]
    HolderKeyType(KeyType),
    /// The holder of a slot gave no answer, for this reason.
    #[error(transparent)]
    Holder(Box<dyn std::error::Error + Send + Sync>),
    #[error("that is no recovery code, which has 40 of the characters 0 to 9 and A to F")]
    RecoveryCodeForm,
    #[error("the recovery code has a typing error: its checksum is wrong")]
    RecoveryCodeTypo,
    #[error("the recovery code is well formed, but it is not the one of the slot {0:?}")]
    WrongRecoveryCode(String),
    #[error("the answer is not the x of a point of P-256: it was damaged on its way, or is no result of ECDH")]
    AnswerOffCurve,
    #[error("the answer does not open the slot: it is from another key, or to another challenge")]
    WrongAnswer,
    #[error("no challenge for this slot is waiting: each serves once, and a later challenge, unlock or lock ends it")]
    NoChallenge,
    #[error("the challenge has expired: ask for a new one")]
    LateAnswer,
    #[error("a challenge waits from 1 to {} seconds", tinkey_abi::MAX_CHALLENGE_SECONDS)]
    ChallengeTime,
    #[error("the device is unlocked with another vault: run `tinkey lock` first")]
    UnlockedWithOther,
    #[error("the loaded module has no blinded unlock: load this release's, or unlock with the passphrase or a recovery code")]
    NoBlindedUnlock,
    #[error("the CPU's RDRAND is missing or stuck, and a blinded unlock needs it: unlock with the passphrase or a recovery code")]
    NoRandomness,
    #[error("others could put their own vault in place of {0}: make it a plain file, run `chmod go-w` on it and its directory, and give the directory to root or the vault's owner")]
    ReplaceableVault(PathBuf),

    /// A rule forbids the request. `reason` says so in words.
    #[error("{reason}")]
    #[non_exhaustive]
    Refused { rule: Refusal, reason: String },
    #[error("a policy must allow at least one use")]
    NoUse,
    #[error("a policy names at most {} users and groups: use a group", Policy::MAX_PRINCIPALS)]
    TooManyPrincipals,
    #[error("revoking needs CAP_SYS_ADMIN: run this as root")]
    RevokeDenied,
    #[error("{0} has no vault, so no unlock would load its list: have the key revoked in the vault's own store")]
    RevokeElsewhere(PathBuf),
    #[error("the key is revoked only until the next lock, so revoke it again")]
    RevokedUntilLock(#[source] Box<Error>),
    #[error("a fingerprint has 32 hexadecimal digits")]
    Fingerprint,
    #[error("the list of revoked keys is full: it holds {} at most", tinkey_abi::MAX_REVOKED)]
    RevocationsFull,
    #[error("the list of revoked keys, {path}, is damaged ({fault}): restore it from a backup, or run `tinkey revoke --repair`")]
    #[non_exhaustive]
    DamagedRevocations { path: PathBuf, fault: String },

    #[error("the {what} has {actual} bytes, but must have {expected}")]
    #[non_exhaustive]
    Length { what: &'static str, expected: usize, actual: usize },
    #[error("the {what} is too long: the limit is {limit} bytes")]
    #[non_exhaustive]
    TooLong { what: &'static str, limit: usize },
    #[error("the {what} has {actual} bytes, but {rule}")]
    #[non_exhaustive]
    LengthRule { what: &'static str, actual: usize, rule: &'static str },
    #[error("{key_type} keys cannot {action}")]
    #[non_exhaustive]
    WrongKeyType { key_type: KeyType, action: &'static str },
    #[error("{0} keys are secret keys, which have no public key and no certificate")]
    NoPublicKey(KeyType),
    #[error("the public key is not a valid point of the key's curve")]
    InvalidPoint,
    #[error("the peer's key is of type {peer}, but must be {own} like this key")]
    #[non_exhaustive]
    PeerType { own: KeyType, peer: KeyType },
    #[error("cannot read the public key: {0}")]
    PublicKey(&'static str),
    #[error("cannot read the certificate: {0}")]
    Certificate(&'static str),
    #[error("the certificate is for another key than {0:?}")]
    OtherCertificate(String),
    #[error("the key {0:?} has no certificate: see `tinkey cert attach`")]
    CertificateMissing(String),
    #[error("the input is not below the key's modulus: it was not made for this key")]
    InputOutOfRange,
    #[error("the signature does not match this key, message, hash and padding")]
    BadSignature,
    /// Every padding failure, whatever its cause.
    #[error("decryption failed: the ciphertext does not match this key, padding and hash")]
    Decryption,
    /// AES found a wrong tag, wrong padding, or a wrapped key that fails its check.
    #[error("decryption failed: the ciphertext was changed, or is for another key or other additional data")]
    NotAuthentic,
    #[error("the tag does not match this key, message and hash")]
    BadTag,
    #[error("an earlier part of the message failed, so it has no tag: start again")]
    StreamFailed,

    #[error(
        "{0:?} is no key name: use 1 to 200 bytes without `/`, control characters or a leading `.`"
    )]
    KeyName(String),
    #[error("there is no key {name:?} in {store}: see `tinkey list`")]
    #[non_exhaustive]
    KeyMissing { name: String, store: PathBuf },
    #[error("the key {0:?} already exists: choose another name, or delete it first")]
    KeyExists(String),
    #[error("{0} is a link: name the key that it leads to")]
    KeyIsLink(PathBuf),
    #[error("there is no vault in {0}: run `tinkey init`, or name another store with --store")]
    VaultMissing(PathBuf),
    #[error("{0} already has a vault: for a new one, name another store with --store")]
    VaultExists(PathBuf),
    #[error("{0} has another vault than the unlocked one: run `tinkey unlock` on this store")]
    OtherStore(PathBuf),
    #[error("another process holds the lock on {0}: `lslocks` names it")]
    StoreBusy(PathBuf),
    #[error("cannot rekey {0}, which others may write to: run `chmod go-w` on it, and give it to root or the vault's owner")]
    SharedStore(PathBuf),
    #[error("rekeying needs CAP_SYS_ADMIN: run this as root")]
    RekeyDenied,
    #[error("the master key that was given is not the unlocked one: run `tinkey unlock`")]
    WrongMasterKey,
    #[error("the rekey of {0} is not finished: run `tinkey rekey` on this store")]
    RekeyUnfinished(PathBuf),
    #[error("cannot rekey {path}")]
    #[non_exhaustive]
    Rekey { path: PathBuf, source: Box<Error> },
    #[error("cannot rekey {0}, which belongs to another vault: move it out of the store")]
    ForeignKey(PathBuf),
    #[error("cannot rekey {0}, which is a link or no plain file: put the file itself there")]
    NotPlainFile(PathBuf),
    #[error("{0} is not from a rekey of this store's vault: move it out of the store")]
    ForeignSuccessor(PathBuf),
    #[error("{0} has other slots than the vault that it is to replace: restore both files from one backup")]
    SuccessorSlots(PathBuf),
    #[error("a rekey puts the new master key under the passphrase, and so needs it: leave out --slot, after `tinkey passwd --slot` if it is forgotten")]
    RekeyNeedsPassphrase,
    #[error("cannot {action} {path}")]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the system's random generator failed")]
    Random(#[source] io::Error),
    #[error("cannot start a thread")]
    Thread(#[source] io::Error),
}

/// Why a private key was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ImportError {
    #[error("the file is empty")]
    Empty,
    #[error("the file is larger than 1 MiB, so it is no key file")]
    TooLarge,
    #[error("the file holds no private key in PKCS#8, PKCS#1, SEC 1, PKCS#12 or OpenSSH's form")]
    NotAKey,
    #[error("the file holds {0}, not a private key")]
    NotPrivate(&'static str),
    #[error("the file holds {0} private keys: put each in a file of its own")]
    SeveralKeys(usize),
    #[error("the key is truncated or damaged: {0}")]
    Malformed(&'static str),
    #[error("the key is encrypted, and needs its passphrase")]
    PassphraseNeeded,
    #[error(
        "the key's cipher is not supported: convert it with `openssl pkcs8 -topk8 -v2 aes256`"
    )]
    Cipher,
    #[error("{form} cannot be imported: convert it with `{fix}`")]
    #[non_exhaustive]
    Form { form: &'static str, fix: &'static str },
    #[error("the key's algorithm is {0}, and tinkey has {all}", all = algorithms())]
    Algorithm(String),
    #[error("the RSA key has {0} bits, and only 1024 to 4096 are supported")]
    RsaSize(usize),
    #[error("the parts of the key disagree: {0}")]
    Inconsistent(&'static str),
    #[error("the file has only the expanded {0} key, and tinkey needs the seed, which cannot be recovered from that: export the key again with its seed, as OpenSSL 3.5 does by default, or make a new key")]
    NoSeed(KeyType),
    #[error("the key's file says that it is for RSA-PSS signatures, so it may not decrypt")]
    PssOnly,
    #[error("it has {actual} bytes, but an {key_type} key has {}", lengths(*key_type))]
    #[non_exhaustive]
    SecretLength { key_type: KeyType, actual: usize },
}

/// The lengths that a secret key of this type can have, in words.
fn lengths(key_type: KeyType) -> String {
    match key_type.secret().map(|secret| secret.lengths().into_inner()) {
        Some((least, most)) if least < most => format!("{least} to {most}"),
        only => only.map_or(0, |(len, _)| len).to_string(),
    }
}

/// The titles of all algorithms of private keys, as a sentence lists them.
fn algorithms() -> impl Display {
    let private = KeyType::GENERATED.iter().filter(|key| !key.is_secret());
    let mut items: Vec<_> = private.map(|key| key.descriptor().title).collect();
    // RSA comes once for each size.
    items.dedup();
    List { items, conjunction: "and" }
}

impl KeyType {
    /// The error that says that such keys cannot do `action`.
    pub(crate) fn cannot(self, action: &'static str) -> Error {
        Error::WrongKeyType { key_type: self, action }
    }
}

impl Error {
    /// Gives a function for `map_err`, which adds the action and the path to an error.
    pub(crate) fn io<'a>(action: &'static str, path: &'a Path) -> impl Fn(io::Error) -> Self + 'a {
        move |source| Self::Io { action, path: path.into(), source }
    }

    pub(crate) fn check_length(what: &'static str, bytes: &[u8], expected: usize) -> Result<()> {
        let actual = bytes.len();
        (actual == expected).then_some(()).ok_or(Self::Length { what, expected, actual })
    }

    pub(crate) fn check_limit(what: &'static str, bytes: &[u8], limit: usize) -> Result<()> {
        (bytes.len() <= limit).then_some(()).ok_or(Self::TooLong { what, limit })
    }

    pub(crate) fn newer_format(what: &str) -> Self {
        Self::Unsupported(format!("the {what} is in a later release's format: upgrade tinkey"))
    }

    /// Adds to a refusal what the policy says on that rule.
    pub(crate) fn with_details_of(mut self, policy: &Policy) -> Self {
        if let Self::Refused { rule, reason } = &mut self {
            let end = policy.not_after().and_then(|end| DateTime::from_system_time(end).ok());
            match (*rule, policy.uses, end) {
                (Refusal::Use, Some(uses), _) => {
                    let uses = List { items: Use::in_bits(uses), conjunction: "and" };
                    *reason += &format!(": it may only {uses}");
                }
                (Refusal::Expired, _, Some(end)) => *reason += &format!(" ({end})"),
                _ => {}
            }
        }
        self
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "any other error keeps its own message")]
    pub(crate) fn from_backend(error: tinkey_core::Error) -> Self {
        use tinkey_core::Error as Core;
        let refused = |rule| Self::Refused { rule, reason: error.to_string() };
        match error {
            Core::UseDenied => refused(Refusal::Use),
            Core::UserDenied => refused(Refusal::User),
            Core::Expired => refused(Refusal::Expired),
            Core::Revoked => refused(Refusal::Revoked),
            Core::NoSignature => refused(Refusal::Encoding),
            Core::NoMessage => refused(Refusal::Padding),
            Core::Wider => refused(Refusal::Wider),
            Core::InputOutOfRange => Self::InputOutOfRange,
            Core::NotAuthentic => Self::NotAuthentic,
            Core::InvalidPoint => Self::InvalidPoint,
            Core::DamagedKey => Self::DamagedKey("it fails authentication"),
            Core::InconsistentKey => ImportError::Inconsistent("a trial operation failed").into(),
            Core::OtherVault => Self::OtherVault,
            Core::Locked => Self::Locked,
            Core::MasterKeyLost => Self::MasterKeyLost,
            Core::WrongMasterKey => Self::WrongMasterKey,
            Core::NoChallenge => Self::NoChallenge,
            Core::LateAnswer => Self::LateAnswer,
            Core::WrongAnswer => Self::WrongAnswer,
            Core::NoRandomness => Self::NoRandomness,
            Core::Fault => Self::Fault,
            Core::NmiStorm => Self::NmiStorm,
            Core::Interrupted => Self::Interrupted,
            other => Self::Unsupported(other.to_string()),
        }
    }
}
