//! A buffer for long texts that is wiped at little cost.

use std::ops::{Deref, DerefMut};
use zeroize::Zeroizing;

/// Bytes that are wiped on drop. [`Zeroizing`] does that a byte at a time, which takes longer than
/// encrypting them. Change the length only with [`Wiped::append`] and [`Wiped::remove_front`].
#[derive(Default)]
pub struct Wiped(Vec<u8>);

impl Wiped {
    /// The concatenation of `parts`.
    pub fn concat(parts: &[&[u8]]) -> Self {
        Self(parts.concat())
    }

    /// Adds bytes at the end. If that takes a larger buffer, the old one is wiped.
    pub fn append(&mut self, bytes: &[u8]) {
        if self.0.capacity() - self.0.len() < bytes.len() {
            let mut larger = Vec::with_capacity(self.0.len() + bytes.len().max(self.0.len()));
            larger.extend_from_slice(&self.0);
            *self = Self(larger);
        }
        self.0.extend_from_slice(bytes);
    }

    /// Removes the first `count` bytes, or all if there are fewer.
    pub fn remove_front(&mut self, count: usize) {
        self.0.drain(..count.min(self.0.len()));
    }
}

/// Shortens `bytes` to `len`, and wipes what that cuts off.
pub(crate) fn truncate(bytes: &mut Vec<u8>, len: usize) {
    let rest = bytes.get_mut(len..).unwrap_or_default();
    rest.fill(0);
    zeroize::optimization_barrier(&*rest);
    bytes.truncate(len);
}

impl From<Vec<u8>> for Wiped {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl From<Zeroizing<Vec<u8>>> for Wiped {
    fn from(mut bytes: Zeroizing<Vec<u8>>) -> Self {
        Self(std::mem::take(&mut bytes))
    }
}

impl Deref for Wiped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Wiped {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Wiped {
    fn drop(&mut self) {
        self.0.clear();
        self.0.resize(self.0.capacity(), 0);
        zeroize::optimization_barrier(&self.0[..]);
    }
}
