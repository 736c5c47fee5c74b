//! Key agreement: ECDH (SEC 1) and X25519 (RFC 7748).

use crate::group::{self, Group, Layouts};
use crate::k163;
use crate::layout::Needs;
use crate::machine::copy_reversed;
use crate::parity::Watched;
use crate::place::Sealed;
use tinkey_core::curve::Point;
use tinkey_core::descriptor::{CoefficientA, Shape};
use tinkey_core::key::WrappedKey;
use tinkey_core::Error;

pub(crate) static LAYOUTS: Layouts = Layouts::new(Needs { numbers: 14, ..group::WITH_PARITY });

/// Writes the shared secret, which thereby becomes public to the caller.
pub(crate) fn derive(
    group: Group<'_, '_>,
    key: &WrappedKey<'_>,
    peer: &Point<'_>,
    output: &mut [u8],
) -> Result<usize, Error> {
    let request = &[Watched::new(peer.as_bytes())];
    let private = &group.machine.unwrap(key)?;
    let output = output.get_mut(..group.curve.element_len()).ok_or(Error::OutputTooSmall)?;
    let coordinates = peer.coordinates().ok_or(Error::InvalidPoint);
    // A point outside the base point's subgroup would give away a part of the key.
    let is_in_subgroup = match group.curve.shape() {
        // These curves have prime order, so every point on them is in the subgroup.
        Shape::Weierstrass(a) => is_on_curve(group, a, coordinates?)?,
        Shape::Koblitz163 => k163::is_in_subgroup(coordinates?),
        Shape::Montgomery25519 => return x25519(group, private, peer, request, output),
        Shape::Edwards25519 => return Err(Error::WrongKeyType),
    };
    if !is_in_subgroup {
        return Err(Error::InvalidPoint);
    }
    let [x] = group.multiples(private, coordinates?[0]);
    output.copy_from_slice(&group.release::<1>(&x, request)?[0]);
    Ok(output.len())
}

/// Every u is on the curve or on its twist, which is as strong, and the RFC takes both.
fn x25519(
    group: Group<'_, '_>,
    private: &Sealed<'_>,
    peer: &Point<'_>,
    request: &[Watched<'_>],
    output: &mut [u8],
) -> Result<usize, Error> {
    let mut u = [0; 32];
    copy_reversed(&mut u, peer.as_bytes());
    u[0] &= 0x7f;
    let [x] = group.multiples(&group.clamp(private), &u);
    let [shared] = group.release(&x, request)?;
    // A clamped scalar takes the points of small order, and only those, to zero.
    if shared.is_zero() {
        return Err(Error::InvalidPoint);
    }
    shared.write_little_endian(output);
    Ok(output.len())
}

/// Whether `(x² + a) x = y² - b`.
///
/// Every term takes two Montgomery products, and so the same factor, whatever the modulus believes R
/// to be.
pub(crate) fn is_on_curve(
    group: Group<'_, '_>,
    a: CoefficientA,
    point: [&[u8]; 2],
) -> Result<bool, Error> {
    let (machine, parameters) = (group.machine, group.curve.parameters());
    let p = group.number(parameters.field_size);
    let field = group.modulo(&p);
    let ([x, y], one) = (point.map(|coordinate| group.number(coordinate)), field.one());
    let constant = |big_endian| field.multiply_reduced(&group.number(big_endian), one);
    let quadratic = match a {
        CoefficientA::MinusThree => {
            field.subtract(&field.multiply_reduced(&x, &x), &constant(&[3]))
        }
        CoefficientA::Zero => field.multiply_reduced(&x, &x),
    };
    let cubic = field.multiply_reduced(&quadratic, &x);
    let b = constant(parameters.coefficient);
    let rest = field.multiply_reduced(&field.subtract(&field.multiply_reduced(&y, &y), &b), one);
    machine.declassify_is_zero(&machine.subtract(&cubic, &rest))
}
