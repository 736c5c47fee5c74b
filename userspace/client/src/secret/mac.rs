//! The message authentication codes.

use crate::{Error, Hash, KeyType, Result};
use tinkey_core::descriptor::Sha2;
use tinkey_core::task::Code;

/// A message authentication code. Its result is called a *tag*.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mac {
    /// HMAC (RFC 2104) with SHA-256, SHA-384 or SHA-512, for an HMAC key.
    Hmac(Hash),
    /// CMAC (RFC 4493), for an AES key.
    Cmac,
}

impl Mac {
    /// The backend's name for this code, if keys of this type compute it.
    pub(crate) fn code(self, key_type: KeyType) -> Result<Code> {
        match (self, key_type.secret().map(|secret| secret.is_aes())) {
            (Self::Cmac, Some(true)) => Ok(Code::Cmac),
            (Self::Cmac, _) => Err(key_type.cannot("compute CMAC")),
            (Self::Hmac(hash), Some(false)) => {
                let all = [Sha2::Sha256, Sha2::Sha384, Sha2::Sha512];
                all.into_iter().find(|&own| Hash::from(own) == hash).map(Code::Hmac).ok_or_else(
                    || {
                        Error::Unsupported(format!(
                            "HMAC takes sha256, sha384 or sha512, not {hash}"
                        ))
                    },
                )
            }
            (Self::Hmac(_), _) => Err(key_type.cannot("compute HMAC")),
        }
    }
}
