//! ECDSA signatures (FIPS 186-5).

use crate::group::{self, Group, Layouts};
use crate::layout::Needs;
use crate::machine::copy_reversed;
use crate::parity::Watched;
use crate::place::Sealed;
use crate::sha512;
use crate::step::{is_wide, Field, Purpose};
use tinkey_core::descriptor::Signing;
use tinkey_core::key::WrappedKey;
use tinkey_core::Error;

pub(crate) static LAYOUTS: Layouts = Layouts::new(Needs { numbers: 14, ..group::WITH_PARITY });

/// Writes r and s, each big-endian and as long as the order.
pub(crate) fn sign(
    group: Group<'_, '_>,
    key: &WrappedKey<'_>,
    digest: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    let (Group { machine, curve }, len) = (group, group.curve.element_len());
    let request = [Watched::new(digest)];
    let private = &machine.unwrap(key)?;
    let output = output.get_mut(..2 * len).ok_or(Error::OutputTooSmall)?;

    let (order, tiles) = (group.order(), group.tiles());
    let scalars = group.scalars(&order);
    let nonce = scalars.reduce(&unreduced_nonce(group, private, digest));
    let nonce_over_radix = scalars.value(&nonce);
    let r = scalars.reduce(&group.multiple_of_base(&nonce, 1));

    // s = (z + r d) / k, with all three terms divided by R, as Montgomery products come.
    let sum = scalars
        .add(&scalars.multiply_reduced(private, &r), &scalars.value(&leftmost_bits(group, digest)));
    let mut s = group.divide(Field::Scalars(curve), &sum, &nonce_over_radix);
    if matches!(curve.descriptor().signing, Some(Signing::Ecdsa { low_s: true, .. })) {
        let negated = machine.subtract(&order, &s);
        let is_smaller = machine.subtract_with_borrow(&negated, &s).1;
        s = machine.choose(&is_smaller, &negated, &s);
    }

    let mut signature = machine.places.number(2 * tiles);
    machine.copy(signature.piece_out(0, tiles), &r);
    machine.copy(signature.piece_out(1, tiles), &s);
    let signature = group.release::<2>(&signature, &request)?;
    // Either is zero with a chance near 2^-255, unless something is broken.
    if signature.iter().any(|half| half.is_zero()) {
        return Err(Error::Fault);
    }
    output.chunks_mut(len).zip(signature).for_each(|(to, half)| to.copy_from_slice(&half));
    Ok(output.len())
}

/// A number that is so much wider than the order that its remainder is as good as uniform.
///
/// The draw is keyed by the master key and depends on fresh bytes. Should those repeat, the hash still
/// gives each curve, key and digest a nonce of its own.
fn unreduced_nonce<'m>(group: Group<'m, '_>, private: &Sealed<'_>, digest: &[u8]) -> Sealed<'m> {
    let Group { machine, curve } = group;
    let seed = &machine.add(&machine.draw(Purpose::Nonce, group.tiles()), private);
    let hash = |label: &[u8]| sha512::digest(machine, seed, curve.private_len(), &[label, digest]);
    if !is_wide(curve) {
        return hash(&[curve as u8]);
    }
    let mut nonce = machine.places.number(2);
    (0..2)
        .for_each(|half| machine.copy(nonce.piece_out(half, 1), &hash(&[curve as u8, half as u8])));
    nonce
}

/// The number z that is signed: as many of the digest's first bits as the order has. The request has
/// cut it to the order's bytes already.
fn leftmost_bits<'m>(group: Group<'m, '_>, digest: &[u8]) -> Sealed<'m> {
    let surplus = (8 * digest.len()).saturating_sub(group.curve.order_bits()) % 8;
    group.machine.load(group.tiles(), |bytes| {
        copy_reversed(bytes, digest);
        let mut above = 0;
        for byte in bytes.iter_mut().take(digest.len()).rev() {
            (*byte, above) = ((u16::from_be_bytes([above, *byte]) >> surplus) as u8, *byte);
        }
    })
}
