//! Ed25519 and X25519, on the arithmetic of the `curve25519-dalek` crate.

use super::bytes::{bytes, put};
use super::sha512::sha512;
use crate::job::Output;
use crypto_bigint::Limb;
use curve25519_dalek::scalar::clamp_integer;
use curve25519_dalek::{EdwardsPoint, MontgomeryPoint, Scalar};
use subtle::ConstantTimeEq;
use tinkey_core::curve::Point;
use tinkey_core::Error;

/// Signs a message, and writes R and S (RFC 8032, section 5.1.6).
#[inline(never)]
pub(super) fn ed25519(
    seed: &[Limb],
    public: &Point<'_>,
    message: &[u8],
    output: &mut Output,
) -> usize {
    let hash = sha512(&[&bytes::<32>(seed)]);
    let secret = Scalar::from_bytes_mod_order(clamp_integer(core::array::from_fn(|i| hash[i])));
    let nonce = Scalar::from_bytes_mod_order_wide(&sha512(&[&hash[32..], message]));
    let commitment = EdwardsPoint::mul_base(&nonce).compress().to_bytes();
    let challenge = sha512(&[&commitment, public.as_bytes(), message]);
    let response = nonce + Scalar::from_bytes_mod_order_wide(&challenge) * secret;
    // declassify: the signature.
    put(output, &[&commitment, response.as_bytes()])
}

/// Agrees on a secret, and writes the shared coordinate u (RFC 7748).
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
