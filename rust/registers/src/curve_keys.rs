//! Imports and generates keys on the curves, and works out their public keys.

use crate::group::Group;
use crate::sealed::Sealed;
use crate::{eddsa, k163};
use tinkey_core::curve::{Curve, Point, MAX_POINT_LEN, PRIVATE_LEN, UNCOMPRESSED};
use tinkey_core::key::{Public, WrappedKey};
use tinkey_core::{subkey, Error};

/// Wraps a plaintext key. If a public key is `claimed` for it, that must be the right one.
pub(crate) fn import(
    group: Group<'_, '_>,
    private: &[u8],
    claimed: Option<Point<'_>>,
    output: &mut [u8],
) -> Result<usize, Error> {
    group.machine.import(private)?;
    wrap_and_try(group, claimed, output)
}

/// Makes a key, and writes it wrapped to `output`.
pub(crate) fn generate(group: Group<'_, '_>, output: &mut [u8]) -> Result<usize, Error> {
    let Group { machine, curve } = group;
    let draw = machine.draw(subkey::GENERATE, 1);
    let store = |private: Sealed<'_>| machine.copy(&machine.private_part(PRIVATE_LEN), &private);
    if curve.is_sec1() {
        // The draw has at least 128 bits to spare.
        store(group.scalars(&group.order()).reduce(&draw));
    } else {
        store(machine.mask(&draw, &machine.number(1, &[0xff; 32]), &machine.number(1, &[])));
    }
    wrap_and_try(group, None, output).map_err(|error| match error {
        Error::InconsistentKey => Error::Fault,
        other => other,
    })
}

/// Wraps the machine's private part, and makes sure that the wrapped key gives the same public key.
fn wrap_and_try(
    group: Group<'_, '_>,
    claimed: Option<Point<'_>>,
    output: &mut [u8],
) -> Result<usize, Error> {
    let (machine, mut buffers) = (group.machine, [[0; MAX_POINT_LEN]; 2]);
    let [first, second] = &mut buffers;
    let private = machine.private_part(PRIVATE_LEN);
    if !is_in_range(group, &private)? {
        return Err(Error::InconsistentKey);
    }
    let public = public_key(group, &private, first)?;
    if claimed.is_some_and(|claimed| claimed != public) {
        return Err(Error::InconsistentKey);
    }
    let wrapped = machine.wrap(&Public::Curve(public), output)?;
    let again = public_key(group, &machine.unwrap(&WrappedKey::parse(wrapped)?)?, second)?;
    (again == public).then_some(wrapped.len()).ok_or(Error::Fault)
}

/// Declassifies whether `private` is a scalar from 1 up to the order, or else just 32 bytes.
fn is_in_range(group: Group<'_, '_>, private: &Sealed<'_>) -> Result<bool, Error> {
    let machine = group.machine;
    if group.curve.is_sec1() {
        Ok(!machine.declassify_is_zero(private)?
            && machine.declassify_is_below(private, &group.order())?)
    } else {
        machine.declassify_is_below(private, &machine.power_of_two(1, 256))
    }
}

/// Declassifies the public key.
fn public_key<'b>(
    group: Group<'_, '_>,
    private: &Sealed<'_>,
    buffer: &'b mut [u8; MAX_POINT_LEN],
) -> Result<Point<'b>, Error> {
    let (curve, base_x) = (group.curve, group.curve.parameters().base[0]);
    let bytes = &mut buffer[..curve.point_len()];
    match curve {
        Curve::Ed25519 => bytes.copy_from_slice(&eddsa::public_key(group, private)?),
        Curve::X25519 => {
            let [x] = group.multiples(&group.clamp(private), base_x);
            group.declassify::<1>(&x)?[0].write_little_endian(bytes);
        }
        Curve::K163 => {
            // The second point is the public key plus G, which anyone can work out.
            let [x, next_x] = group.multiples(private, base_x);
            let ([x], [next_x]) = (group.declassify(&x)?, group.declassify(&next_x)?);
            k163::recover_y(&x, &next_x, start_sec1(bytes, &x));
        }
        Curve::P256 | Curve::P384 => {
            let [x, y] = group.declassify(&group.multiple_of_base(private, 2))?;
            if y.is_zero() {
                return Err(Error::Unsupported);
            }
            start_sec1(bytes, &x).copy_from_slice(&y);
        }
    }
    Point::parse(curve, bytes).map_err(|_| Error::Fault)
}

/// Writes a point up to its x, and returns the room for its y.
fn start_sec1<'b>(bytes: &'b mut [u8], x: &[u8]) -> &'b mut [u8] {
    bytes[0] = UNCOMPRESSED;
    let (x_bytes, y_bytes) = bytes[1..].split_at_mut(x.len());
    x_bytes.copy_from_slice(x);
    y_bytes
}
