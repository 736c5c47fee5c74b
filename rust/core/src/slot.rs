//! A master key that is encrypted to the holder of a P-256 key.
//!
//! For the holder's public key S = sG, a slot draws c and keeps the point C = cG. Both sides can then
//! compute x(cS) = x(sC), the *shared secret*. The slot's *wrapping key* is the first half of the SHA-512
//! of that secret, as 32 little-endian bytes, and then of the slot's [`context`]. The ciphertext is the
//! master key XOR the wrapping key, which serves only once. A master key that comes out is right if it
//! yields the vault's identifier.

use crate::VaultId;
pub use tinkey_abi::{Point, Slot};

/// What the hash takes after the shared secret, for the slot of `vault` that has this `point`.
pub fn context<'a>(vault: &'a VaultId, point: &'a Point) -> [&'a [u8]; 4] {
    [b"tinkey slot", vault, &point.x, &point.y]
}
