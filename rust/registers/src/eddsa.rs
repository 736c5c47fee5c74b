//! Ed25519 signatures (RFC 8032, section 5.1).

use crate::group::{self, Group};
use crate::layout::{Layout, Needs};
use crate::modulus::Modulus;
use crate::place::Sealed;
use crate::sha512;
use tinkey_core::key::WrappedKey;
use tinkey_core::Error;

/// The message goes through the public bytes, a chunk at a time.
pub(crate) const LAYOUT: Layout = Layout::new(Needs {
    numbers: 15,
    public_bytes: group::NEEDS.public_bytes + sha512::CHUNK,
    ..group::NEEDS
});

const LEN: usize = 32;

/// The reduced secret scalar, and the hash whose upper half is the nonce's prefix.
fn expand<'s>(
    group: Group<'s, '_>,
    scalars: &Modulus<'s, '_>,
    seed: &Sealed<'_>,
) -> (Sealed<'s>, Sealed<'s>) {
    let hash = sha512::digest(group.machine, seed, LEN, &[]);
    (scalars.reduce(&group.clamp(&hash)), hash)
}

/// Declassifies `scalar G`, encoded as y and the lowest bit of x.
fn declassify_multiple(group: Group<'_, '_>, scalar: &Sealed<'_>) -> Result<[u8; LEN], Error> {
    let ([x, y], mut encoding) = (group.declassify(&group.multiple_of_base(scalar, 2))?, [0; LEN]);
    y.write_little_endian(&mut encoding);
    encoding[LEN - 1] |= x[LEN - 1] << 7;
    Ok(encoding)
}

pub(crate) fn public_key(group: Group<'_, '_>, seed: &Sealed<'_>) -> Result<[u8; LEN], Error> {
    let order = group.order();
    let (scalar, _) = expand(group, &group.scalars(&order), seed);
    declassify_multiple(group, &scalar)
}

/// Writes R and S. Signing two different things under one nonce gives the key away. So `public`
/// must be the key's own, and `message` must not change between the two passes over it.
pub(crate) fn sign(
    group: Group<'_, '_>,
    key: &WrappedKey<'_>,
    public: &[u8],
    message: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    let machine = group.machine;
    let (seed, order) = (&machine.unwrap(key)?, group.order());
    let output = output.get_mut(..2 * LEN).ok_or(Error::OutputTooSmall)?;
    let scalars = group.scalars(&order);
    let (scalar, hash) = expand(group, &scalars, seed);

    let shifted = machine.product(&hash, &machine.power_of_two(1, 8 * LEN));
    let wide_nonce = sha512::digest(machine, &shifted.piece(1, 1), LEN, &[message]);
    let commitment = declassify_multiple(group, &scalars.reduce(&wide_nonce))?;
    let challenge =
        sha512::digest(machine, &machine.number(1, &[]), 0, &[&commitment, public, message]);

    // S = r + k a. Both terms come divided by R, which a product with R² undoes.
    let sum =
        scalars.add(&scalars.value(&wide_nonce), &scalars.multiply_reduced(&challenge, &scalar));
    let [response] = group.declassify(&scalars.multiply_reduced(&sum, &group.radix_squared()))?;
    output[..LEN].copy_from_slice(&commitment);
    response.write_little_endian(&mut output[LEN..]);
    Ok(output.len())
}
