//! SHA-512 of a message that starts with a secret, as the curves need it.

use crate::machine::Machine;
use crate::place::Sealed;
use crate::sha2::{chunk_len, Hasher, Stretch};
use tinkey_core::descriptor::Sha2;

/// The most bytes of the message that one step takes.
pub(crate) const CHUNK: usize = chunk_len(Sha2::Sha512);

/// The digest, read as a little-endian number, of the first `secret_len` bytes of `secret` and
/// then `parts`. `secret` is zero past those bytes, and has no more tiles than they take.
pub(crate) fn digest<'m>(
    machine: &'m Machine<'_>,
    secret: &Sealed<'_>,
    secret_len: usize,
    parts: &[&[u8]],
) -> Sealed<'m> {
    Hasher::new(machine, Sha2::Sha512).finish(Stretch::after(secret, secret_len, parts))
}
