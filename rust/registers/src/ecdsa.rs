//! ECDSA signatures (FIPS 186-5).

use crate::group::{self, Group};
use crate::layout::{Layout, Needs};
use crate::parity::Watched;
use crate::sha512;
use crate::step::{Field, Purpose};
use crate::workspace::TILE_BYTES;
use tinkey_core::key::WrappedKey;
use tinkey_core::Error;

pub(crate) const LAYOUT: Layout = Layout::new(Needs { numbers: 14, ..group::WITH_PARITY });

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

    let order = group.order();
    let scalars = group.scalars(&order);

    // The draw is keyed by the master key and depends on fresh bytes. Should those repeat, the hash
    // still gives each curve, key and digest a nonce of its own. It is so much wider than the
    // order that its remainder is as good as uniform.
    let seed = machine.add(&machine.draw(Purpose::Nonce, 1), private);
    let wide_nonce = sha512::digest(machine, &seed, TILE_BYTES, &[&[curve as u8], digest]);
    let r = scalars.reduce(&group.multiple_of_base(&scalars.reduce(&wide_nonce), 1));

    // s = (z + r d) / k, with all three terms divided by R, as Montgomery products come.
    let sum = scalars
        .add(&scalars.multiply_reduced(private, &r), &scalars.value(&machine.number(1, digest)));
    let s = group.divide(Field::Scalars(curve), &sum, &scalars.value(&wide_nonce));

    let mut signature = machine.places.number(2);
    machine.copy(signature.piece_out(0, 1), &r);
    machine.copy(signature.piece_out(1, 1), &s);
    let signature = group.release::<2>(&signature, &request)?;
    // Either is zero with a chance near 2^-255, unless something is broken.
    if signature.iter().any(|half| half.is_zero()) {
        return Err(Error::Fault);
    }
    output.chunks_mut(len).zip(signature).for_each(|(to, half)| to.copy_from_slice(&half));
    Ok(output.len())
}
