//! Key agreement: ECDH (SEC 1) and X25519 (RFC 7748).

use crate::group::Group;
use crate::k163;
use crate::machine::copy_reversed;
use crate::modulus::Modulus;
use crate::sealed::Sealed;
use tinkey_core::curve::{Curve, Point};
use tinkey_core::Error;

/// Writes the shared secret, which thereby becomes public to the caller.
pub(crate) fn derive(
    group: Group<'_, '_>,
    private: &Sealed<'_>,
    peer: &Point<'_>,
    output: &mut [u8],
) -> Result<usize, Error> {
    let output = output.get_mut(..group.curve.element_len()).ok_or(Error::OutputTooSmall)?;
    match peer.coordinates() {
        Some(point) => {
            if !is_in_subgroup(group, point)? {
                return Err(Error::InvalidPoint);
            }
            let [x] = group.multiples(private, point[0]);
            output.copy_from_slice(&group.declassify::<1>(&x)?[0]);
        }
        None => {
            // Every u is on the curve or on its twist, which is as strong, and the RFC takes both.
            let mut u = [0; 32];
            copy_reversed(&mut u, peer.as_bytes());
            u[0] &= 0x7f;
            let [x] = group.multiples(&group.clamp(private), &u);
            let [shared] = group.declassify(&x)?;
            // A clamped scalar takes the points of small order, and only those, to zero.
            if shared.is_zero() {
                return Err(Error::InvalidPoint);
            }
            shared.write_little_endian(output);
        }
    }
    Ok(output.len())
}

fn is_in_subgroup(group: Group<'_, '_>, point: [&[u8]; 2]) -> Result<bool, Error> {
    if group.curve == Curve::K163 {
        return Ok(k163::is_in_subgroup(point));
    }
    // The P-curves have prime order, so y² = x³ - 3x + b is enough. Every term takes two Montgomery
    // products, and so the same factor, whatever the modulus believes R to be.
    let (machine, parameters) = (group.machine, group.curve.parameters());
    let p = machine.number(1, parameters.field_size);
    let field = Modulus::with_one(machine, &p, machine.number(1, &[1]));
    let ([x, y], one) = (point.map(|coordinate| machine.number(1, coordinate)), field.one());
    let three = field.multiply_reduced(&machine.number(1, &[3]), one);
    let cubic =
        field.multiply_reduced(&field.subtract(&field.multiply_reduced(&x, &x), &three), &x);
    let b = field.multiply_reduced(&machine.number(1, parameters.coefficient), one);
    let rest = field.multiply_reduced(&field.subtract(&field.multiply_reduced(&y, &y), &b), one);
    machine.declassify_is_zero(&machine.subtract(&cubic, &rest))
}
