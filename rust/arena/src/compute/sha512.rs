//! SHA-512, in a function of its own so that its state is off the stack while the arithmetic runs.

use sha2::{Digest, Sha512};

/// Hashes the concatenation of `parts`.
#[inline(never)]
pub(super) fn sha512(parts: &[&[u8]]) -> [u8; 64] {
    parts.iter().fold(Sha512::new(), Sha512::chain_update).finalize().into()
}
