//! The operations that a session can have under way with a key, whichever its class.

use crate::cipher::Cipher;
use crate::error::{ensure, Result};
use crate::secret::{Stream, Tagging};
use crate::sign::Signing;
use cryptoki_sys::*;

pub struct Operation<T> {
    pub slot: CK_SLOT_ID,
    /// Whether the data comes in parts, which rules out the call that takes it all at once.
    pub has_parts: bool,
    pub work: T,
}

/// What signs or verifies.
pub enum Proof {
    Signature(Signing),
    Tag(Tagging),
}

/// What verifies.
pub struct Check {
    pub proof: Proof,
    /// It is here if it came at the start, through `C_VerifySignatureInit`.
    pub signature: Option<Vec<u8>>,
}

/// What encrypts or decrypts.
pub enum Crypt {
    Rsa(Cipher),
    Aes(Box<Stream>),
}

impl<T> Operation<T> {
    /// Checks the data of the last call. `whole` is all of it, unless it has come in parts.
    pub fn last<'a>(&self, whole: Option<Result<&'a [u8]>>) -> Result<Option<&'a [u8]>> {
        ensure(whole.is_none() || !self.has_parts, CKR_OPERATION_ACTIVE)?;
        whole.transpose()
    }
}

impl Proof {
    pub fn len(&self) -> usize {
        match self {
            Self::Signature(signing) => signing.signature_len(),
            Self::Tag(tagging) => tagging.tag_len,
        }
    }

    pub fn update(&mut self, data: &[u8]) -> Result {
        match self {
            Self::Signature(signing) => signing.update(data),
            Self::Tag(tagging) => tagging.update(data),
        }
    }
}
