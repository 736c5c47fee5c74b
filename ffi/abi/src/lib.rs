//! The ioctl ABI of `/dev/tinkey`. `ffi/tinkey.h` says the same in C.
//!
//! Every argument starts with [`VERSION`], has no padding, and has one layout for 32-bit and 64-bit
//! callers. Reserved fields must be zero on the way in.

#![no_std]
#![forbid(unsafe_code)]

use core::mem::size_of;

/// The version that this crate speaks. Any other is refused with [`errno::EPROTO`].
pub const VERSION: u32 = 1;

/// The longest wrapped key, in bytes.
pub const MAX_KEY: usize = 4096;
/// The longest input of most requests, in bytes. See [`max_input`].
pub const MAX_INPUT: usize = 4096;
/// The longest message of [`operation::EDDSA_SIGN`], in bytes.
pub const MAX_MESSAGE: usize = 64 << 20;
/// An output buffer of this many bytes suits most requests. See [`max_output`].
pub const MAX_OUTPUT: usize = 4096;
/// The longest output of [`operation::MLDSA_SIGN`], in bytes: a signature of ML-DSA-87.
pub const MAX_MLDSA_SIGNATURE: usize = 4627;
/// The longest plaintext of [`operation::ENCRYPT`] and [`operation::DECRYPT`], in bytes. ECB and CBC
/// take one block more, for padding.
pub const MAX_TEXT: usize = 16 << 20;
/// The most additional authenticated data of GCM, in bytes.
pub const MAX_AAD: usize = 1 << 20;
/// The longest nonce of GCM, in bytes.
pub const MAX_GCM_NONCE: usize = 1024;
/// The longest key that [`operation::WRAP`] takes, in bytes.
pub const MAX_WRAPPED: usize = 4000;
/// The longest HMAC key, in bytes.
pub const MAX_HMAC_KEY: usize = 1024;
/// The most users and groups, together, that a policy can name.
pub const MAX_PRINCIPALS: usize = 16;
/// The most keys that the module's list of revoked keys holds.
pub const MAX_REVOKED: usize = 1_000_000;
/// The longest time for which a [`Challenge`] waits for its answer.
pub const MAX_CHALLENGE_SECONDS: u32 = 3600;

/// The longest input of an [`operation`], in bytes.
pub const fn max_input(operation: u32) -> usize {
    match operation {
        operation::EDDSA_SIGN => MAX_MESSAGE,
        operation::ENCRYPT | operation::DECRYPT => MAX_INPUT + MAX_AAD + MAX_TEXT,
        operation::MAC => MAX_INPUT + MAX_TEXT,
        _ => MAX_INPUT,
    }
}

/// A size of the output buffer that suits every request for `operation` with so long an input.
pub const fn max_output(operation: u32, input_len: usize) -> usize {
    match operation {
        operation::ENCRYPT | operation::DECRYPT if input_len > MAX_OUTPUT => input_len,
        operation::MLDSA_SIGN => MAX_MLDSA_SIGNATURE,
        _ => MAX_OUTPUT,
    }
}

const WRITE: u32 = 1;
const READ: u32 = 2;

const fn command(direction: u32, number: u32, size: usize) -> u32 {
    direction << 30 | (size as u32) << 16 | (b'T' as u32) << 8 | number
}

/// Fills in a [`Status`].
pub const IOC_STATUS: u32 = command(READ | WRITE, 0xe0, size_of::<Status>());
/// Loads the master key of an [`Unlock`] into every CPU, in place of any other. Needs `CAP_SYS_ADMIN`.
pub const IOC_UNLOCK: u32 = command(WRITE, 0xe1, size_of::<Unlock>());
/// Clears every CPU, and the list of revoked keys. Takes no argument. Needs `CAP_SYS_ADMIN`.
pub const IOC_LOCK: u32 = command(0, 0xe2, 0);
/// Performs a [`Request`]. The call's return value is the length of the output.
pub const IOC_REQUEST: u32 = command(WRITE, 0xe3, size_of::<Request>());
/// Performs a [`Rewrap`]. The call's return value is the length of the output. Needs `CAP_SYS_ADMIN`.
pub const IOC_REWRAP: u32 = command(WRITE, 0xe4, size_of::<Rewrap>());
/// Returns the [`cpu_path`] that the register backend takes. Takes no argument.
pub const IOC_CPU_PATH: u32 = command(0, 0xe5, 0);
/// Returns the identifier of the first thread that has a hardware breakpoint, or zero. The argument is
/// no address, but the identifier to start from. Needs `CAP_SYS_ADMIN`.
pub const IOC_BREAKPOINT_USER: u32 = command(0, 0xe6, 0);
/// Performs the request of an [`Observation`], and fills in the rest. The call's return value is the
/// length of the output. Needs `CAP_SYS_ADMIN`.
pub const IOC_OBSERVE: u32 = command(READ | WRITE, 0xe7, size_of::<Observation>());
/// Adds [`Revocations`] to the module's list, be the device locked or not. Needs `CAP_SYS_ADMIN`.
pub const IOC_REVOKE: u32 = command(WRITE, 0xe8, size_of::<Revocations>());
/// Revokes and then unlocks, with no lock in between: see [`UnlockStore`]. Needs `CAP_SYS_ADMIN`.
pub const IOC_UNLOCK_STORE: u32 = command(WRITE, 0xe9, size_of::<UnlockStore>());
/// Fills in [`Counters`].
pub const IOC_COUNTERS: u32 = command(READ | WRITE, 0xea, size_of::<Counters>());
/// Begins a blinded unlock, and fills in a [`Challenge`]. It ends any earlier one. Needs `CAP_SYS_ADMIN`.
pub const IOC_CHALLENGE: u32 = command(READ | WRITE, 0xeb, size_of::<Challenge>());
/// Ends a blinded unlock with an [`Answer`], be that right or wrong. Needs `CAP_SYS_ADMIN`.
pub const IOC_ANSWER: u32 = command(WRITE, 0xec, size_of::<Answer>());

/// The state of the device. The caller sets `version` and zeroes the rest.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    /// [`VERSION`].
    pub version: u32,
    /// 1 if a master key is loaded, else 0.
    pub unlocked: u32,
    /// How many CPUs are online.
    pub cpus_online: u32,
    /// How many of them hold the master key.
    pub cpus_with_key: u32,
    /// The [`protection`] bits that are in force now.
    pub protections: u32,
    /// Bit `n` is set if [`backend`] `n` can be used.
    pub backends: u32,
    /// The identifier of the unlocked vault, or zeros.
    pub vault: [u8; 16],
    /// How many slices NMIs have cut short since the module was loaded.
    pub abandoned_slices: u64,
    /// For each [`backend`] that cannot be used, the [`obstacle`]. Otherwise zero.
    pub obstacles: [u8; 4],
    /// How many transactions have aborted, modulo 2^32: for a conflict, for capacity, and otherwise.
    pub tsx_aborts: [u32; 3],
    /// How many have committed.
    pub tsx_commits: u64,
    /// Zeros.
    pub reserved: [u64; 1],
}

/// The argument of [`IOC_UNLOCK`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Unlock {
    /// [`VERSION`].
    pub version: u32,
    /// Zero.
    pub reserved: u32,
    /// The address of the 32-byte master key. An address, so that copies of this structure are harmless.
    pub master_key: u64,
    /// The identifier that this master key must yield.
    pub vault: [u8; 16],
}

/// The argument of [`IOC_REVOKE`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Revocations {
    /// [`VERSION`].
    pub version: u32,
    /// How many keys there are: at most [`MAX_REVOKED`].
    pub count: u32,
    /// The address of their fingerprints, of 16 bytes each, in the rising order of `memcmp`.
    pub fingerprints: u64,
    /// Zero.
    pub reserved: u64,
}

/// The argument of [`IOC_UNLOCK_STORE`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct UnlockStore {
    /// The master key.
    pub unlock: Unlock,
    /// The keys that must not work with it, not even for one request.
    pub revoked: Revocations,
}

/// A point of P-256.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Point {
    /// Its x, big-endian.
    pub x: [u8; 32],
    /// Its y, big-endian.
    pub y: [u8; 32],
}

/// A master key, encrypted to the holder of a P-256 key. docs/formats.md says how.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    /// The identifier that the master key must yield.
    pub vault: [u8; 16],
    /// The public half of the key that was drawn for this slot, and then forgotten.
    pub point: Point,
    /// The encrypted master key.
    pub ciphertext: [u8; 32],
}

/// The argument of [`IOC_CHALLENGE`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Challenge {
    /// [`VERSION`].
    pub version: u32,
    /// How long the module waits for the answer: from 1 to [`MAX_CHALLENGE_SECONDS`].
    pub seconds: u32,
    /// The slot to open.
    pub slot: Slot,
    /// Zeros on the way in. On the way out, the x of the point that the holder must multiply by its key.
    pub x: [u8; 32],
}

/// The argument of [`IOC_ANSWER`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Answer {
    /// [`VERSION`].
    pub version: u32,
    /// Zero.
    pub reserved: u32,
    /// The slot of the challenge.
    pub slot: Slot,
    /// The holder's result, with either of the two values of y that go with its x.
    pub point: Point,
    /// The keys that must not work with the master key, not even for one request.
    pub revoked: Revocations,
}

/// What has happened since the module was loaded. The caller sets `version` and zeroes the rest.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// [`VERSION`].
    pub version: u32,
    /// 1 if the kernel's audit system is taking records now, else 0.
    pub auditing: u32,
    /// How many keys the list of revoked keys holds now.
    pub revoked_keys: u64,
    /// How many requests and rewraps have ended, in whatever way.
    pub requests: u64,
    /// How many of them failed, other than by a refusal.
    pub errors: u64,
    /// For each [`refusal`], how many there were. The other entries are zero.
    pub refusals: [u64; 12],
}

/// The argument of [`IOC_REQUEST`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// [`VERSION`].
    pub version: u32,
    /// One of [`operation`].
    pub operation: u32,
    /// One of [`backend`].
    pub backend: u32,
    /// The length of `key`: at most [`MAX_KEY`].
    pub key_len: u32,
    /// The length of `input`: at most [`max_input`].
    pub input_len: u32,
    /// The room at `output`.
    pub output_len: u32,
    /// The address of the key.
    pub key: u64,
    /// The address of the input.
    pub input: u64,
    /// The address of the output, which is written only on success.
    pub output: u64,
    /// Zero, or the address of a `u32` that receives a rising count while a key is generated.
    pub progress: u64,
    /// Zero.
    pub reserved: u64,
}

/// The argument of [`IOC_REWRAP`], which wraps a key of the unlocked vault under another master key.
/// The device stays as it is.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Rewrap {
    /// [`VERSION`].
    pub version: u32,
    /// One of [`backend`]. Only [`backend::REGISTER`] rewraps.
    pub backend: u32,
    /// The length of `key`: at most [`MAX_KEY`].
    pub key_len: u32,
    /// The room at `output`. The result is as long as `key`.
    pub output_len: u32,
    /// The address of the wrapped key.
    pub key: u64,
    /// The address of the output, which is written only on success.
    pub output: u64,
    /// The address of the unlocked vault's 32-byte master key, as proof that the caller has it.
    pub master_key: u64,
    /// The address of the new 32-byte master key.
    pub new_master_key: u64,
    /// The identifier that the new master key must yield.
    pub new_vault: [u8; 16],
    /// Zero.
    pub reserved: u64,
}

/// The argument of [`IOC_OBSERVE`], which measures one request on the caller's own CPU.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Observation {
    /// [`VERSION`].
    pub version: u32,
    /// For [`backend::REGISTER`], the [`cpu_path`] to take: at most the one that is in use.
    pub cpu_path: u32,
    /// For [`backend::TSX`], the CPU that reads the arena meanwhile.
    pub reader_cpu: u32,
    /// Zero.
    pub reserved: u32,
    /// The address of a [`Request`].
    pub request: u64,
    /// Zeros on the way in. It is written even if the request fails.
    pub readings: Readings,
}

/// What [`IOC_OBSERVE`] has measured. What does not apply to the backend is zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readings {
    /// How many slices ran.
    pub slices: u32,
    /// How long the longest of them took, in nanoseconds.
    pub longest_slice: u32,
    /// From this offset in the function `tinkey_slice` on, registers may be secret.
    pub secret_begin: u32,
    /// From this offset on, they no longer are.
    pub secret_end: u32,
    /// How many times the reader went over the arena's stack.
    pub sweeps: u32,
    /// How many of those sweeps found anything but zeros.
    pub sightings: u32,
    /// How many transactions aborted because another CPU touched their memory.
    pub conflicts: u32,
    /// How many committed.
    pub commits: u32,
}

/// Values of [`Request::operation`].
pub mod operation {
    /// Wraps a key and tries it out. Key: algorithm byte, then public part. Input: private part.
    /// Output: the wrapped key. On a curve the public part may be left out: it is worked out anyway.
    /// So may that of a secret key, whose input is just the key's bytes, and that of a key of ML-DSA or
    /// ML-KEM, whose input is just the seed.
    pub const IMPORT: u32 = 1;
    /// Makes a key. Key: algorithm byte. Input: for RSA its size in bits, as two little-endian bytes;
    /// for a secret key nothing, or its size in bits; otherwise nothing. Output: the wrapped key.
    pub const GENERATE: u32 = 2;
    /// Raises the input to the private exponent. Key: a wrapped key. Input and output: big-endian,
    /// as long as the modulus.
    pub const RSA_PRIVATE: u32 = 3;
    /// Signs with ECDSA. Key: a wrapped key on a curve that signs with ECDSA. Input: the digest.
    /// Output: r and s, each big-endian and as long as the order.
    pub const ECDSA_SIGN: u32 = 4;
    /// Signs with Ed25519. Key: a wrapped key. Input: the message. Output: the signature.
    pub const EDDSA_SIGN: u32 = 5;
    /// Agrees on a secret. Key: a wrapped key. Input: the peer's uncompressed point, or 32 bytes for
    /// X25519. Output: the shared x, big-endian, or little-endian for X25519.
    pub const DERIVE: u32 = 6;
    /// As [`IMPORT`], but the key field starts with a policy, and the result is in format 2.
    pub const IMPORT_WITH_POLICY: u32 = 7;
    /// As [`GENERATE`], but the key field starts with a policy, and the result is in format 2.
    pub const GENERATE_WITH_POLICY: u32 = 8;
    /// Narrows a key's policy. Key: a wrapped key. Input: the whole new policy. Output: the wrapped key.
    pub const RESTRICT: u32 = 9;
    /// As [`RSA_PRIVATE`], for an encoded signature only. The digest that it signs may follow it, and
    /// must if PSS's salt is long.
    pub const RSA_SIGN: u32 = 10;
    /// As [`RSA_PRIVATE`], if the result has valid padding. For OAEP, the ciphertext is followed by the
    /// [`hash`](super::hash) of MGF1 and the digest of the label. Otherwise it is PKCS#1 v1.5.
    pub const RSA_DECRYPT: u32 = 11;
    /// Finds out whether a key is authentic, and whether the caller may use it now. Key: a wrapped key.
    /// It has no input and no output, and is neither counted nor audited.
    pub const CHECK: u32 = 12;
    /// Encrypts with AES. Key: a wrapped key. Input: four little-endian `u32`, which are the
    /// [`mode`](super::mode) and the lengths of the IV, of the additional data and of the tag; then the
    /// IV, the additional data and the plaintext. Output: the ciphertext, and then GCM's tag.
    pub const ENCRYPT: u32 = 13;
    /// The inverse of [`ENCRYPT`], whose output takes the place of the plaintext in the input.
    pub const DECRYPT: u32 = 14;
    /// Authenticates a message, or one part of it. Key: a wrapped key. Input: two little-endian `u32`,
    /// which are a code and flags of [`mac`](super::mac); then any state, and the data. Output: the tag,
    /// or a state.
    pub const MAC: u32 = 15;
    /// Wraps bytes with AES. Key: a wrapped key. Input: the length of the initial value, as a
    /// little-endian `u32`; that value; and the bytes. A length of 8 chooses RFC 3394, and 4 RFC 5649.
    pub const WRAP: u32 = 16;
    /// The inverse of [`WRAP`], whose output takes the place of the bytes in the input.
    pub const UNWRAP: u32 = 17;
    /// Signs with ML-DSA, hedged. Key: a wrapped key. Input: the 64 bytes of μ, the hash of the public
    /// key, the context and the message that FIPS 204 defines. Output: the signature.
    pub const MLDSA_SIGN: u32 = 18;
    /// Decapsulates with ML-KEM. Key: a wrapped key. Input: the ciphertext. Output: the 32-byte secret.
    pub const DECAPSULATE: u32 = 19;
}

/// The modes of [`operation::ENCRYPT`]. Only GCM has additional data and a tag.
pub mod mode {
    /// Whole blocks, each on its own. There is no IV.
    pub const ECB: u32 = 1;
    /// Whole blocks, chained. The IV has 16 bytes.
    pub const CBC: u32 = 2;
    /// Counter mode. The IV is the first counter, of 16 big-endian bytes.
    pub const CTR: u32 = 3;
    /// Galois/Counter Mode. The IV is the nonce, and the tag has 4, 8, or 12 to 16 bytes. One of 4 covers
    /// 1024 bytes at most.
    pub const GCM: u32 = 4;
}

/// The codes and the flags of [`operation::MAC`].
pub mod mac {
    /// CMAC, with an AES key.
    pub const CMAC: u32 = 1;
    /// HMAC with SHA-256.
    pub const HMAC_SHA256: u32 = 2;
    /// HMAC with SHA-384.
    pub const HMAC_SHA384: u32 = 3;
    /// HMAC with SHA-512.
    pub const HMAC_SHA512: u32 = 4;

    /// The data follows the state that the part before it returned. For CMAC it is then not empty.
    pub const AFTER_STATE: u32 = 1 << 0;
    /// More parts follow, so the output is a state. The data is one or more of [`PART_UNIT`].
    pub const UNFINISHED: u32 = 1 << 1;

    /// The bytes of a state. It is encrypted, and good only with its key, its code and its vault.
    pub const STATE_LEN: usize = 100;
    /// The bytes that a part before the last must be a multiple of.
    pub const PART_UNIT: usize = 128;
}

/// The bits of a policy's first byte.
pub mod uses {
    /// Signing.
    pub const SIGN: u8 = 1 << 0;
    /// Decrypting.
    pub const DECRYPT: u8 = 1 << 1;
    /// Agreeing on a secret.
    pub const DERIVE: u8 = 1 << 2;
    /// Encrypting.
    pub const ENCRYPT: u8 = 1 << 3;
    /// Computing a message authentication code.
    pub const MAC: u8 = 1 << 4;
    /// Wrapping another key.
    pub const WRAP: u8 = 1 << 5;
    /// Unwrapping another key.
    pub const UNWRAP: u8 = 1 << 6;
}

/// The bits of a policy's second byte.
pub mod policy {
    /// Each use of the key is recorded.
    pub const AUDIT: u8 = 1 << 0;
}

/// The hash functions of [`operation::RSA_DECRYPT`].
#[allow(missing_docs, reason = "the names say it")]
pub mod hash {
    pub const SHA1: u8 = 1;
    pub const SHA224: u8 = 2;
    pub const SHA256: u8 = 3;
    pub const SHA384: u8 = 4;
    pub const SHA512: u8 = 5;
    pub const SHA512_224: u8 = 6;
    pub const SHA512_256: u8 = 7;
}

/// Indices of [`Counters::refusals`]. [`errno::ENOMSG`] counts neither here nor as an error: anyone who
/// can open the device could use that count as a padding oracle for other users' keys.
pub mod refusal {
    /// [`errno::EBADRQC`](super::errno::EBADRQC).
    pub const USE: usize = 0;
    /// [`errno::EUSERS`](super::errno::EUSERS).
    pub const USER: usize = 1;
    /// [`errno::EKEYEXPIRED`](super::errno::EKEYEXPIRED).
    pub const EXPIRED: usize = 2;
    /// [`errno::EIDRM`](super::errno::EIDRM).
    pub const REVOKED: usize = 3;
    /// [`errno::ENOEXEC`](super::errno::ENOEXEC).
    pub const ENCODING: usize = 4;
    /// [`errno::EBADE`](super::errno::EBADE).
    pub const WIDER: usize = 5;
    /// `EPERM`: an unlock, a lock, a rewrap or a revocation without `CAP_SYS_ADMIN`.
    pub const PRIVILEGE: usize = 6;
}

/// Values of [`Request::backend`].
pub mod backend {
    /// Secrets live in registers.
    pub const REGISTER: u32 = 0;
    /// Secrets live in the write set of an RTM transaction.
    pub const TSX: u32 = 1;
    /// Secrets live in the L1 cache, while all other CPUs wait.
    pub const COPKER: u32 = 2;
}

/// The results of [`IOC_CPU_PATH`]: the CPU features that the register backend uses.
pub mod cpu_path {
    /// Only those that every CPU must have.
    pub const BASELINE: u32 = 0;
    /// Also the SHA extensions.
    pub const SHA: u32 = 3;
    /// Also those, VAES and VPCLMULQDQ.
    pub const VAES: u32 = 1;
    /// Also all of those, and AVX-512 IFMA.
    pub const AVX512: u32 = 2;
}

/// Values of [`Status::obstacles`].
pub mod obstacle {
    /// The CPU lacks RTM, or has it switched off.
    pub const NO_RTM: u8 = 1;
    /// The CPU is open to TSX Asynchronous Abort.
    pub const TAA: u8 = 2;
    /// The trial transaction never committed. Only a module of an earlier release says so.
    pub const NO_COMMIT: u8 = 3;
    /// The module parameter that enables the backend is not set.
    pub const NOT_ENABLED: u8 = 4;
    /// The kernel runs under a hypervisor.
    pub const HYPERVISOR: u8 = 5;
    /// Some core runs more than one thread.
    pub const SMT: u8 = 6;
    /// An arena is not write-back memory.
    pub const NOT_WRITE_BACK: u8 = 7;
}

/// Bits of [`Status::protections`].
pub mod protection {
    /// Register dumps in the kernel log leave the debug registers out.
    pub const LOG_GUARD: u32 = 1 << 0;
    /// The module has reserved every hardware breakpoint. It does so only while it is unlocked.
    pub const BREAKPOINT_SLOTS: u32 = 1 << 1;
    /// NMIs scrub the registers and abandon the slice.
    pub const NMI_SCRUB: u32 = 1 << 2;
    /// A CPU is cleared as it goes offline.
    pub const CPU_HOTPLUG: u32 = 1 << 3;
    /// Suspend and hibernation lock the device first.
    pub const SUSPEND_LOCK: u32 = 1 << 4;
    /// Reboot, power-off and kexec lock the device first.
    pub const REBOOT_LOCK: u32 = 1 << 5;
    /// No counter runs during a slice if PEBS could record its registers.
    pub const PEBS_GUARD: u32 = 1 << 6;
    /// A CPU that has DOITM holds the master key only with that mode on.
    pub const CONSTANT_TIME: u32 = 1 << 7;
    /// No core enters CC6 while the device is unlocked.
    pub const SHALLOW_IDLE: u32 = 1 << 8;
}

/// The error numbers that have a meaning of their own here.
pub mod errno {
    /// A fatal signal ended the request.
    pub const EINTR: i32 = 4;
    /// A result failed its check and was withheld.
    pub const EIO: i32 = 5;
    /// The input of an RSA key that may only sign is no encoded signature.
    pub const ENOEXEC: i32 = 8;
    /// NMIs let the request make no progress.
    pub const EAGAIN: i32 = 11;
    /// Rewrap: the master key that is given as proof is not the unlocked one.
    pub const EACCES: i32 = 13;
    /// Unlock: a debugger or perf holds a hardware breakpoint.
    pub const EBUSY: i32 = 16;
    /// The request is malformed.
    pub const EINVAL: i32 = 22;
    /// The list of revoked keys is full.
    pub const ENOSPC: i32 = 28;
    /// The backend cannot generate, import, restrict, check or rewrap keys.
    pub const EROFS: i32 = 30;
    /// The input has the wrong length, or is not below the modulus.
    pub const EDOM: i32 = 33;
    /// A public key is not a valid point of the curve.
    pub const ERANGE: i32 = 34;
    /// The result of an RSA key that may only decrypt has no valid padding.
    pub const ENOMSG: i32 = 42;
    /// The key is revoked.
    pub const EIDRM: i32 = 43;
    /// Restrict: the new policy allows something that the old one does not.
    pub const EBADE: i32 = 52;
    /// A ciphertext, a wrapped secret or the state of a MAC fails its check.
    pub const EBADR: i32 = 53;
    /// The key's policy does not allow this use.
    pub const EBADRQC: i32 = 56;
    /// Answer: no challenge for this slot is waiting.
    pub const ENODATA: i32 = 61;
    /// Answer: the challenge has expired.
    pub const ETIME: i32 = 62;
    /// Challenge: the CPU has no RDRAND, or that is stuck.
    pub const ENOSR: i32 = 63;
    /// Unlock: a protection that the master key needs is not in force.
    pub const ENOLINK: i32 = 67;
    /// The ABI version is unknown.
    pub const EPROTO: i32 = 71;
    /// The wrapped key is malformed or fails authentication.
    pub const EBADMSG: i32 = 74;
    /// The output does not fit.
    pub const EOVERFLOW: i32 = 75;
    /// Import: the parts of the key disagree.
    pub const EILSEQ: i32 = 84;
    /// The key's policy names other users and groups.
    pub const EUSERS: i32 = 87;
    /// The message is too long for the backend.
    pub const EMSGSIZE: i32 = 90;
    /// The operation, backend, algorithm, key size or key format version is not supported.
    pub const EOPNOTSUPP: i32 = 95;
    /// The backend does not offer the type of key.
    pub const EPFNOSUPPORT: i32 = 96;
    /// Answer: it does not open the slot.
    pub const EREMOTEIO: i32 = 121;
    /// The key is of a type that cannot do the operation.
    pub const EMEDIUMTYPE: i32 = 124;
    /// Every transaction aborted.
    pub const ECANCELED: i32 = 125;
    /// The device is locked, or was locked during the request.
    pub const ENOKEY: i32 = 126;
    /// The end date in the key's policy has passed.
    pub const EKEYEXPIRED: i32 = 127;
    /// The debug registers do not hold the vault's master key.
    pub const EKEYREVOKED: i32 = 128;
    /// The key belongs to another vault. Challenge: the device is unlocked with another vault.
    pub const EKEYREJECTED: i32 = 129;
}
