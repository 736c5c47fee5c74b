//! Conversions between bytes and numbers. A number is a slice of 64-bit *limbs*, lowest first.

use crate::job::Output;
use crypto_bigint::Limb;

/// The bytes of a number, from the lowest.
pub(super) fn little_endian(number: &[Limb]) -> impl Iterator<Item = u8> + '_ {
    number.iter().flat_map(|limb| limb.0.to_le_bytes())
}

/// Fills `to` with as many bytes as it has room for.
pub(super) fn fill<'a>(to: impl Iterator<Item = &'a mut u8>, from: impl Iterator<Item = u8>) {
    to.zip(from).for_each(|(to, from)| *to = from);
}

/// Reads little-endian bytes.
pub(super) fn read_limbs(number: &mut [Limb], bytes: &[u8]) {
    let words = bytes.as_chunks().0.iter().map(|&word| Limb(u64::from_le_bytes(word)));
    number.iter_mut().zip(words).for_each(|(to, from)| *to = from);
}

/// The lowest `N` bytes of a number, from the lowest.
pub(super) fn bytes<const N: usize>(number: &[Limb]) -> [u8; N] {
    let mut bytes = [0; N];
    fill(bytes.iter_mut(), little_endian(number));
    bytes
}

/// Writes `parts` one after the other, and returns their length.
pub(super) fn put(output: &mut Output, parts: &[&[u8]]) -> usize {
    fill(output.iter_mut(), parts.iter().copied().flatten().copied());
    parts.iter().map(|part| part.len()).sum()
}
