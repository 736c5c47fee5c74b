//! A private key on its way to the import request. The `import` module reads one from a file.

use crate::KeyType;
use std::fmt;
use zeroize::Zeroizing;

/// A private key in plaintext, checked and ready for [`Hsm::import`](crate::Hsm::import). It is
/// wiped on drop.
pub struct PrivateKey {
    pub(crate) key_type: KeyType,
    /// The algorithm byte, then the public part.
    pub(crate) public: Vec<u8>,
    pub(crate) private: Zeroizing<Vec<u8>>,
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateKey").finish_non_exhaustive()
    }
}
