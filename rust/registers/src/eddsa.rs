//! Ed25519 signatures (RFC 8032, section 5.1).

use crate::group::{self, Group};
use crate::layout::{Layout, Needs};
use crate::parity::Watched;
use crate::place::{Out, Sealed};
use crate::sha512;
use crate::step::typed;
use tinkey_core::key::WrappedKey;
use tinkey_core::Error;

/// The message goes through the public bytes, a chunk at a time.
pub(crate) const LAYOUT: Layout = Layout::new(Needs {
    numbers: 16,
    public_bytes: group::NEEDS.public_bytes + sha512::CHUNK,
    ..group::WITH_PARITY
});

const LEN: usize = 32;

/// The secret scalar, not reduced, and the hash whose upper half is the nonce's prefix.
fn expand<'s>(group: Group<'s, '_>, seed: &Sealed<'_>) -> (Sealed<'s>, Sealed<'s>) {
    let hash = sha512::digest(group.machine, seed, LEN, &[]);
    (group.clamp(&hash), hash)
}

/// `out = scalar G`, encoded as y with the lowest bit of x on top.
fn encode_multiple(group: Group<'_, '_>, scalar: &Sealed<'_>, out: Out<'_>) {
    let (machine, point) = (group.machine, group.multiple_of_base(scalar, 2));
    let top = &machine.power_of_two(1, 8 * LEN - 1);
    let shifted_x = machine.product(&point.piece(0, 1), top);
    machine.push(typed::Mask {
        out,
        a: &shifted_x.piece(0, 1),
        keep: top,
        set: &point.piece(1, 1),
    });
}

pub(crate) fn public_key(group: Group<'_, '_>, seed: &Sealed<'_>) -> Result<[u8; LEN], Error> {
    let order = group.order();
    let scalars = group.scalars(&order);
    let scalar = scalars.reduce(&expand(group, seed).0);
    let point = group.machine.compute(1, |out| encode_multiple(group, &scalar, out));
    let mut encoding = [0; LEN];
    group.declassify::<1>(&point)?[0].write_little_endian(&mut encoding);
    Ok(encoding)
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
    let (machine, watched) = (group.machine, [public, message].map(Watched::new));
    let (seed, order) = (&machine.unwrap(key)?, group.order());
    let output = output.get_mut(..2 * LEN).ok_or(Error::OutputTooSmall)?;
    let scalars = group.scalars(&order);
    let (scalar, hash) = expand(group, seed);

    let shifted = machine.product(&hash, &machine.power_of_two(1, 8 * LEN));
    let nonce = scalars.reduce(&sha512::digest(machine, &shifted.piece(1, 1), LEN, &[message]));
    let mut signature = machine.places.number(2);
    encode_multiple(group, &nonce, signature.piece_out(0, 1));
    let challenge = sha512::digest(machine, &signature.piece(0, 1), LEN, &[public, message]);

    // S = r + k a. The product comes divided by R, which a second one with R² undoes.
    let product =
        scalars.multiply_reduced(&scalars.multiply(&challenge, &scalar), &group.radix_squared());
    machine.copy(signature.piece_out(1, 1), &scalars.add(&nonce, &product));
    let halves = group.release::<2>(&signature, &watched)?;
    output.chunks_mut(LEN).zip(halves).for_each(|(to, half)| half.write_little_endian(to));
    Ok(output.len())
}
