//! Imports and generates keys on the curves, and works out their public keys.

use crate::group::{self, Group, Layouts};
use crate::layout::Needs;
use crate::place::{Out, Sealed};
use crate::step::{typed, Purpose};
use crate::wrap::Destination;
use crate::{eddsa, k163};
use tinkey_core::curve::{Point, MAX_POINT_LEN, UNCOMPRESSED};
use tinkey_core::descriptor::Shape;
use tinkey_core::key::{Public, WrappedKey};
use tinkey_core::Error;

pub(crate) static LAYOUTS: Layouts = Layouts::new(Needs { numbers: 9, ..group::NEEDS });

/// Wraps a plaintext key. If a public key is `claimed` for it, that must be the right one.
pub(crate) fn import(
    group: Group<'_, '_>,
    private: &[u8],
    claimed: Option<Point<'_>>,
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    wrap_and_try(group, group.machine.import(private)?, claimed, to)
}

/// Makes a key, and wraps it.
pub(crate) fn generate(group: Group<'_, '_>, to: Destination<'_, '_>) -> Result<usize, Error> {
    let mut private = group.machine.private_part(group.curve.private_len())?;
    draw_private_part(group, private.out());
    wrap_and_try(group, private, None, to).map_err(|error| {
        if error == Error::InconsistentKey {
            Error::Fault
        } else {
            error
        }
    })
}

fn draw_private_part(group: Group<'_, '_>, out: Out<'_>) {
    let machine = group.machine;
    let draw = machine.draw(Purpose::Generate, group.tiles());
    match group.curve.shape() {
        // The draw is so much wider than the order that its remainder is as good as uniform.
        Shape::Weierstrass(_) | Shape::Koblitz163 => {
            machine.copy(out, &group.scalars(&group.order()).reduce(&draw));
        }
        Shape::Edwards25519 | Shape::Montgomery25519 => {
            let (keep, set) = (&machine.number(1, &[0xff; 32]), &machine.number(1, &[]));
            machine.push(typed::Mask { out, a: &draw, keep, set });
        }
    }
}

/// Wraps a private part, and makes sure that the wrapped key gives the same public key.
fn wrap_and_try(
    group: Group<'_, '_>,
    private: Sealed<'_>,
    claimed: Option<Point<'_>>,
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    let (machine, mut buffers) = (group.machine, [[0; MAX_POINT_LEN]; 2]);
    let [first, second] = &mut buffers;
    if !is_in_range(group, &private)? {
        return Err(Error::InconsistentKey);
    }
    let public = public_key(group, &private, first)?;
    if claimed.is_some_and(|claimed| claimed != public) {
        return Err(Error::InconsistentKey);
    }
    let wrapped = machine.wrap(private, &Public::Curve(public), to)?;
    let again = public_key(group, &machine.unwrap(&WrappedKey::parse(wrapped)?)?, second)?;
    (again == public).then_some(wrapped.len()).ok_or(Error::Fault)
}

/// Declassifies whether `private` is a scalar from 1 up to the order, or else just 32 bytes.
fn is_in_range(group: Group<'_, '_>, private: &Sealed<'_>) -> Result<bool, Error> {
    let machine = group.machine;
    match group.curve.shape() {
        Shape::Weierstrass(_) | Shape::Koblitz163 => Ok(!machine.declassify_is_zero(private)?
            && machine.declassify_is_below(private, &group.order())?),
        Shape::Edwards25519 | Shape::Montgomery25519 => {
            machine.declassify_is_below(private, &machine.power_of_two(1, 256))
        }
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
    match curve.shape() {
        Shape::Edwards25519 => bytes.copy_from_slice(&eddsa::public_key(group, private)?),
        Shape::Montgomery25519 => {
            let [x] = group.multiples(&group.clamp(private), base_x);
            group.declassify::<1>(&x)?[0].write_little_endian(bytes);
        }
        Shape::Koblitz163 => {
            // The second point is the public key plus G, which anyone can work out.
            let [x, next_x] = group.multiples(private, base_x);
            let ([x], [next_x]) = (group.declassify(&x)?, group.declassify(&next_x)?);
            k163::recover_y(&x, &next_x, start_sec1(bytes, &x));
        }
        Shape::Weierstrass(_) => {
            let [x, y] = group.declassify(&group.multiple_of_base(private, 2))?;
            // No point of prime order has this y, so it is one of the few that the comb cannot reach.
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
