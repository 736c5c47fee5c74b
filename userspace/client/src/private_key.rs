//! A private key on its way to the import request. The `import` module reads one from a file.

use crate::{Certificate, Error, ImportError, KeyType, Policy, Result, Use};
use std::fmt;
use zeroize::Zeroizing;

/// A private or secret key in plaintext, checked and ready for [`Hsm::import`](crate::Hsm::import).
/// It is wiped on drop.
pub struct PrivateKey {
    pub(crate) key_type: KeyType,
    /// The algorithm byte, then the public part.
    pub(crate) public: Vec<u8>,
    pub(crate) private: Zeroizing<Vec<u8>>,
    /// Whether its file says that this RSA key is for PSS signatures only.
    pub(crate) is_for_pss: bool,
    /// The certificates in its file, or why they could not be read.
    pub(crate) certificates: Result<Vec<Certificate>, &'static str>,
}

impl PrivateKey {
    /// A key that came with no certificate and no limit on its use.
    pub(crate) fn new(key_type: KeyType, public: Vec<u8>, private: Zeroizing<Vec<u8>>) -> Self {
        Self { key_type, public, private, is_for_pss: false, certificates: Ok(Vec::new()) }
    }

    /// The certificates that came in the key's file, in the file's order, or why they could not be
    /// read. They need not be for this key: [`Certificate::chain`] finds that out.
    pub fn certificates(&self) -> Result<&[Certificate]> {
        self.certificates.as_deref().map_err(|reason| Error::Certificate(reason))
    }

    /// The policy to import this key with, given the one that is `wanted`. An RSA key whose file
    /// says that it is for PSS may only sign, and it is an error to want more of it.
    pub fn policy(&self, wanted: &Policy) -> Result<Policy> {
        match wanted.uses() {
            None if self.is_for_pss => Ok(wanted.clone().with_uses([Use::Sign])),
            Some(uses) if self.is_for_pss && uses.contains(&Use::Decrypt) => {
                Err(ImportError::PssOnly.into())
            }
            _ => Ok(wanted.clone()),
        }
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateKey").finish_non_exhaustive()
    }
}
