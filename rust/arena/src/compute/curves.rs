//! ECDSA, ECDH, Ed25519 and X25519, on RustCrypto's and dalek's arithmetic.

use super::{fill, little_endian, modulus, read_limbs};
use crate::job::Output;
use crypto_bigint::Limb;
use curve25519_dalek::scalar::clamp_integer;
use curve25519_dalek::{EdwardsPoint, MontgomeryPoint};
use p256::elliptic_curve::point::AffineCoordinates;
use p256::elliptic_curve::{CurveArithmetic, CurveGroup, Field, FieldBytes, Group, PrimeField};
use sha2::{Digest, Sha512};
use subtle::ConstantTimeEq;
use tinkey_core::curve::{Curve, Point};
use tinkey_core::Error;

/// Writes r and s (FIPS 186-5). The nonce follows the register backend's rule: `draw` is keyed by
/// the master key, and should it repeat, the hash still gives each curve, key and digest its own.
#[inline(never)]
pub(super) fn ecdsa<C: CurveArithmetic>(
    curve: Curve,
    private: &[Limb],
    mut draw: [Limb; 8],
    digest: &[u8],
    output: &mut Output,
) -> Result<usize, Error> {
    modulus::add(&mut draw, private);
    let hash = sha512(&[&bytes::<64>(&draw), &[curve as u8], digest]);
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

/// Writes the shared x (SEC 1). Both curves have prime order, so any point on them will do.
#[inline(never)]
pub(super) fn ecdh<C: CurveArithmetic>(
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

/// Writes R and S (RFC 8032, section 5.1.6).
#[inline(never)]
pub(super) fn ed25519(
    seed: &[Limb],
    public: &Point<'_>,
    message: &[u8],
    output: &mut Output,
) -> usize {
    use curve25519_dalek::Scalar;
    let hash = sha512(&[&bytes::<32>(seed)]);
    let secret = Scalar::from_bytes_mod_order(clamp_integer(core::array::from_fn(|i| hash[i])));
    let nonce = Scalar::from_bytes_mod_order_wide(&sha512(&[&hash[32..], message]));
    let commitment = EdwardsPoint::mul_base(&nonce).compress().to_bytes();
    let challenge = sha512(&[&commitment, public.as_bytes(), message]);
    let response = nonce + Scalar::from_bytes_mod_order_wide(&challenge) * secret;
    // declassify: the signature.
    put(output, &[&commitment, response.as_bytes()])
}

/// Writes the shared u (RFC 7748).
#[inline(never)]
pub(super) fn x25519(
    private: &[Limb],
    peer: &Point<'_>,
    output: &mut Output,
) -> Result<usize, Error> {
    let peer = MontgomeryPoint(peer.as_bytes().try_into().map_err(|_| Error::InvalidPoint)?);
    let shared = peer.mul_clamped(bytes(private)).to_bytes();
    // declassify: the shared secret. It is zero for the points of small order, and only for those.
    if shared.ct_eq(&[0; 32]).into() {
        return Err(Error::InvalidPoint);
    }
    Ok(put(output, &[&shared]))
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
    let (mut reversed, mut number) = ([0; 64], [Limb::ZERO; 8]);
    fill(reversed.iter_mut(), big_endian.iter().rev().copied());
    read_limbs(&mut number, &reversed);
    scalar::<C>(&number)
}

#[inline(never)]
fn sha512(parts: &[&[u8]]) -> [u8; 64] {
    parts.iter().fold(Sha512::new(), Sha512::chain_update).finalize().into()
}

fn bytes<const N: usize>(number: &[Limb]) -> [u8; N] {
    let mut bytes = [0; N];
    fill(bytes.iter_mut(), little_endian(number));
    bytes
}

/// Writes `parts` one after the other, and returns their length.
fn put(output: &mut Output, parts: &[&[u8]]) -> usize {
    fill(output.iter_mut(), parts.iter().copied().flatten().copied());
    parts.iter().map(|part| part.len()).sum()
}
