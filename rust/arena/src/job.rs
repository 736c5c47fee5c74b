//! Which requests fit an arena, and how they get there.

use tinkey_abi::operation;
use tinkey_core::key::{WrappedKey, MAX_TERMS_LEN};
use tinkey_core::rsa::MAX_MODULUS_LEN;
use tinkey_core::{Error, Request, VaultId};

/// The longest Ed25519 message, in bytes.
pub const MAX_MESSAGE: usize = 4096;
/// Room for the longest message and its key. Any RSA key and its input take less.
const CAPACITY: usize = MAX_MESSAGE + 192 + MAX_TERMS_LEN;

/// The longest result.
pub(crate) type Output = [u8; MAX_MODULUS_LEN];

/// A request that fits an arena. It holds no secret.
pub struct Job<'a> {
    operation: u32,
    key: WrappedKey<'a>,
    input: &'a [u8],
    fresh: [u8; 15],
    count: u64,
}

impl<'a> Job<'a> {
    /// Admits a request for a key of `vault`, or names what is wrong with it.
    ///
    /// ECDSA's nonce is drawn from `fresh` and `count`. So `fresh` should come from a random
    /// generator, and `count` should never repeat.
    pub fn new(
        request: &Request<'a>,
        vault: &VaultId,
        fresh: [u8; 15],
        count: u64,
    ) -> Result<Self, Error> {
        let (operation, key, input) = match *request {
            Request::RsaPrivate { key, input, .. } => (operation::RSA_PRIVATE, key, input),
            Request::Ecdsa { key, digest, .. } => (operation::ECDSA_SIGN, key, digest),
            Request::Eddsa { message, .. } if message.len() > MAX_MESSAGE => {
                return Err(Error::ArenaMessage)
            }
            Request::Eddsa { key, message, .. } => (operation::EDDSA_SIGN, key, message),
            Request::Derive { key, peer, .. } => (operation::DERIVE, key, peer.as_bytes()),
            Request::Symmetric { .. } | Request::MlDsa { .. } | Request::Decapsulate { .. } => {
                return Err(Error::ArenaCurve)
            }
            Request::Import { .. }
            | Request::ImportOnCurve { .. }
            | Request::GenerateRsa { .. }
            | Request::GenerateOnCurve { .. }
            | Request::ImportSecret { .. }
            | Request::GenerateSecret { .. }
            | Request::ImportLattice { .. }
            | Request::GenerateLattice { .. }
            | Request::Restrict { .. }
            | Request::Check { .. }
            | Request::Rewrap { .. } => return Err(Error::ArenaNewKey),
        };
        let (algorithm, _) = key.public.encoding();
        if !algorithm.descriptor().in_arena {
            return Err(Error::ArenaCurve);
        }
        let job = Self { operation, key, input, fresh, count };
        (key.vault == vault).then_some(job).ok_or(Error::OtherVault)
    }
}

/// A copy of a [`Job`] that points to nothing outside itself.
#[repr(C)]
pub(crate) struct Posted {
    pub(crate) count: u64,
    pub(crate) fresh: [u8; 15],
    operation: u32,
    key_len: usize,
    input_len: usize,
    /// The wrapped key, then the input.
    bytes: [u8; CAPACITY],
}

impl Posted {
    pub(crate) const EMPTY: Self = Self {
        count: 0,
        fresh: [0; 15],
        operation: 0,
        key_len: 0,
        input_len: 0,
        bytes: [0; CAPACITY],
    };

    pub(crate) fn set(&mut self, job: &Job<'_>) -> Result<(), Error> {
        let mut end = 0;
        for part in [job.key.associated, job.key.ciphertext, job.key.tag, job.input] {
            self.bytes
                .get_mut(end..end + part.len())
                .ok_or(Error::Malformed)?
                .copy_from_slice(part);
            end += part.len();
        }
        (self.key_len, self.input_len) = (end - job.input.len(), job.input.len());
        (self.operation, self.fresh, self.count) = (job.operation, job.fresh, job.count);
        Ok(())
    }

    #[cfg(feature = "compute")]
    pub(crate) fn request(&self) -> Result<Request<'_>, Error> {
        let (key, rest) = self.bytes.split_at(self.key_len);
        Request::parse(self.operation, key, &rest[..self.input_len])
    }
}
