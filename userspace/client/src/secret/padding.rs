//! The padding of PKCS#7, which fills the last block with 1 to 16 bytes that each hold their number.

use crate::{Error, Result};
use subtle::{ConstantTimeEq, ConstantTimeGreater};
use tinkey_core::task::BLOCK;

/// What follows a text of `len` bytes.
pub fn after(len: usize) -> Vec<u8> {
    let count = BLOCK - len % BLOCK;
    vec![count as u8; count]
}

/// The length of `padded` without its padding. The check takes the same time whatever the last block
/// holds, so it gives away only what its result does.
pub fn unpadded_len(padded: &[u8]) -> Result<usize> {
    let block = padded.last_chunk::<BLOCK>().ok_or(Error::NotAuthentic)?;
    let count = block[BLOCK - 1];
    let mut is_valid = count.ct_gt(&0) & !count.ct_gt(&(BLOCK as u8));
    for (from_end, byte) in (0..).zip(block.iter().rev()) {
        is_valid &= !count.ct_gt(&from_end) | byte.ct_eq(&count);
    }
    bool::from(is_valid).then(|| padded.len() - usize::from(count)).ok_or(Error::NotAuthentic)
}
