//! Turns a caller's data into μ, the hash that ML-DSA signs. That takes constant memory.

use crate::error::{ensure, explain, Result};
use crate::mechanism::Signed;
use crate::prehash::PreHash;
use cryptoki_sys::*;
use sha2::digest::DynDigest;
use tinkey::{Mu, PublicKey};
use tinkey_core::lattice::MU_LEN;

/// The data so far.
pub enum Message {
    Pure(Box<Mu>),
    /// HashML-DSA, with the token hashing.
    Hashed {
        frame: Frame,
        hasher: Box<dyn DynDigest + Send>,
    },
    /// HashML-DSA, with the digest from the caller.
    Digest {
        frame: Frame,
        digest: Vec<u8>,
    },
}

/// What HashML-DSA signs along with the digest.
pub struct Frame {
    hash: &'static PreHash,
    context: Vec<u8>,
}

impl Message {
    pub fn new(key: &PublicKey, signed: Signed, context: &[u8]) -> Result<Self> {
        let frame = |hash| Frame { hash, context: context.into() };
        Ok(match signed {
            Signed::Message => Self::Pure(Mu::new(key, context).map_err(explain)?.into()),
            Signed::HashOfMessage(hash) => {
                Self::Hashed { frame: frame(hash), hasher: (hash.hasher)() }
            }
            Signed::Digest(hash) => Self::Digest { frame: frame(hash), digest: Vec::new() },
        })
    }

    pub fn update(&mut self, data: &[u8]) -> Result {
        match self {
            Self::Pure(mu) => mu.update(data),
            Self::Hashed { hasher, .. } => hasher.update(data),
            Self::Digest { frame, digest } => {
                ensure(data.len() <= frame.hash.digest_len() - digest.len(), CKR_DATA_LEN_RANGE)?;
                digest.extend(data);
            }
        }
        Ok(())
    }

    pub fn finish(self, key: &PublicKey) -> Result<[u8; MU_LEN]> {
        let (frame, digest) = match self {
            Self::Pure(mu) => return Ok(mu.finish()),
            Self::Hashed { frame, hasher } => (frame, hasher.finalize().into()),
            Self::Digest { frame, digest } => (frame, digest),
        };
        ensure(digest.len() == frame.hash.digest_len(), CKR_DATA_LEN_RANGE)?;
        Mu::of_digest(key, &frame.context, &frame.hash.oid(), &digest).map_err(explain)
    }
}
