//! ECDSA and ECDH, on the arithmetic of RustCrypto's crate for each Weierstrass curve.

use super::bytes::{bytes, fill, put, read_limbs};
use super::master::Draw;
use super::modulus;
use super::sha512::sha512;
use crate::job::Output;
use crypto_bigint::Limb;
use p256::elliptic_curve::point::AffineCoordinates;
use p256::elliptic_curve::{
    self, CurveArithmetic, CurveGroup, Field, FieldBytes, Group, PrimeField,
};
use tinkey_core::curve::{Curve, Point, DIGEST_LEN};
use tinkey_core::descriptor::{Shape, Signing};
use tinkey_core::{for_every_curve, Error};

/// Binds each curve to its crate. Gives `Some($body)`, in which the type `$C` is the curve's, or
/// `None` for a curve that this file does not compute on.
macro_rules! with_type_of {
    ($curve:expr, $C:ident => $body:expr) => {
        match $curve {
            Curve::P256 => with_type_of!($C = p256::NistP256, $body),
            Curve::P384 => with_type_of!($C = p384::NistP384, $body),
            Curve::Ed25519 | Curve::X25519 | Curve::K163 | Curve::P521 | Curve::Secp256k1 => None,
        }
    };
    ($C:ident = $type:ty, $body:expr) => {{
        type $C = $type;
        Some($body)
    }};
}

for_every_curve!(|curve| {
    let order =
        with_type_of!(curve, C => <C as elliptic_curve::Curve>::ORDER.as_ref().as_words()[0]);
    let is_wanted = curve.descriptor().in_arena && matches!(curve.shape(), Shape::Weierstrass(_));
    match order {
        Some(word) => assert!(word == curve.low_word_of_order(), "a curve has another's crate"),
        None => assert!(!is_wanted, "a Weierstrass curve that the arena offers has no crate"),
    }
    if is_wanted {
        assert!(curve.private_len() == size_of::<Draw>(), "a scalar has the width of a draw");
        assert!(curve.order_bits() == 8 * curve.element_len(), "a digest is cut to whole bytes");
        let low_s = matches!(curve.descriptor().signing, Some(Signing::Ecdsa { low_s: true, .. }));
        assert!(!low_s, "s is left as it comes");
    }
});

/// Signs a digest, and writes r and s (FIPS 186-5).
pub(super) fn ecdsa(
    curve: Curve,
    private: &[Limb],
    draw: Draw,
    digest: &[u8],
    output: &mut Output,
) -> Result<usize, Error> {
    with_type_of!(curve, C => sign::<C>(curve, private, draw, digest, output))
        .ok_or(Error::ArenaCurve)?
}

/// Agrees on a secret, and writes the shared coordinate x (SEC 1).
pub(super) fn ecdh(
    private: &[Limb],
    peer: &Point<'_>,
    output: &mut Output,
) -> Result<usize, Error> {
    with_type_of!(peer.curve(), C => agree::<C>(private, peer, output)).ok_or(Error::ArenaCurve)?
}

/// The nonce follows the register backend's rule. `draw` is secret, because it comes from the master
/// key. Should a draw ever repeat, the hash still gives each curve, key and digest its own nonce.
#[inline(never)]
fn sign<C: CurveArithmetic>(
    curve: Curve,
    private: &[Limb],
    mut draw: Draw,
    digest: &[u8],
    output: &mut Output,
) -> Result<usize, Error> {
    modulus::add(&mut draw, private);
    let hash = sha512(&[&bytes::<{ size_of::<Draw>() }>(&draw), &[curve as u8], digest]);
    read_limbs(&mut draw, &hash);
    let nonce = scalar::<C>(&draw);

    let r = scalar_of_bytes::<C>(&x_of_multiple::<C>(&C::ProjectivePoint::generator(), &nonce));
    let sum = scalar_of_bytes::<C>(digest) + r * scalar::<C>(private);
    let s = sum * nonce.invert().unwrap_or(C::Scalar::ZERO);
    // declassify: r and s. Either is zero with a chance near 2^-255, unless something is broken.
    if (r.is_zero() | s.is_zero()).into() {
        return Err(Error::Fault);
    }
    Ok(put(output, &[&r.to_repr(), &s.to_repr()]))
}

/// The number of points is prime, so there is no small subgroup, and any point on the curve is safe.
#[inline(never)]
fn agree<C: CurveArithmetic>(
    private: &[Limb],
    peer: &Point<'_>,
    output: &mut Output,
) -> Result<usize, Error> {
    let coordinates = peer.coordinates().map(|both| both.map(FieldBytes::<C>::try_from));
    let Some([Ok(x), Ok(y)]) = coordinates else {
        return Err(Error::InvalidPoint);
    };
    let peer = C::AffinePoint::from_coordinates(&x, &y).into_option().ok_or(Error::InvalidPoint)?;
    // declassify: the shared secret.
    Ok(put(output, &[&x_of_multiple::<C>(&peer.into(), &scalar::<C>(private))]))
}

#[inline(never)]
fn x_of_multiple<C: CurveArithmetic>(point: &C::ProjectivePoint, k: &C::Scalar) -> FieldBytes<C> {
    (*point * k).to_affine().x()
}

/// Reduces a number modulo the order.
#[inline(never)]
fn scalar<C: CurveArithmetic>(number: &[Limb]) -> C::Scalar {
    let radix = C::Scalar::from(1 << 32).square();
    number.iter().rfold(C::Scalar::ZERO, |sum, limb| sum * radix + C::Scalar::from(limb.0))
}

fn scalar_of_bytes<C: CurveArithmetic>(big_endian: &[u8]) -> C::Scalar {
    let (mut reversed, mut number) = ([0; DIGEST_LEN], [Limb::ZERO; DIGEST_LEN / Limb::BYTES]);
    fill(reversed.iter_mut(), big_endian.iter().rev().copied());
    read_limbs(&mut number, &reversed);
    scalar::<C>(&number)
}
