//! OpenSSL's answers on the curves, and the secrets that lie behind them.

use crate::Secrets;
use openssl::bn::{BigNum, BigNumContext, BigNumRef};
use openssl::derive::Deriver;
use openssl::ec::PointConversionForm;
use openssl::ecdsa::EcdsaSig;
use openssl::pkey::{HasPublic, PKey, Private};
use openssl::sha::sha512;
use openssl::sign::Signer;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Signing;

/// The public key, as the ioctl takes it.
pub fn point(key: &PKey<Private>) -> Vec<u8> {
    let Ok(key) = key.ec_key() else { return key.raw_public_key().unwrap() };
    let context = &mut BigNumContext::new().unwrap();
    key.public_key().to_bytes(key.group(), PointConversionForm::UNCOMPRESSED, context).unwrap()
}

/// The result of key agreement.
pub fn shared_secret(key: &PKey<Private>, peer: &PKey<impl HasPublic>) -> Vec<u8> {
    let mut deriver = Deriver::new(key).unwrap();
    deriver.set_peer(peer).unwrap();
    deriver.derive_to_vec().unwrap()
}

/// The one signature that Ed25519 has for a message.
pub fn ed25519_signature(key: &PKey<Private>, message: &[u8]) -> Vec<u8> {
    Signer::new_without_digest(key).unwrap().sign_oneshot_to_vec(message).unwrap()
}

fn number(big_endian: &[u8]) -> BigNum {
    BigNum::from_slice(big_endian).unwrap()
}

pub(crate) fn reversed(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().rev().copied().collect()
}

/// The scalar of a key for ECDSA or for key agreement. Like all numbers here, it is big-endian.
pub(crate) fn scalar(key: &PKey<Private>) -> Secrets {
    let scalar = match key.ec_key() {
        Ok(key) => key.private_key().to_vec(),
        Err(_) => reversed(&key.raw_private_key().unwrap()),
    };
    Secrets::of("scalar", &scalar)
}

/// Checks an ECDSA signature, and recovers its nonce `(z + r d) / s`.
///
/// The backend inverts the nonce over R, which is 2^512 for each tile of the order. If that has one
/// tile, it takes the result to be in the Montgomery form of the order's own width. So those forms are
/// looked for too.
pub(crate) fn nonce(curve: Curve, key: &PKey<Private>, digest: &[u8], signature: &[u8]) -> Secrets {
    let (key, context) = (key.ec_key().unwrap(), &mut BigNumContext::new().unwrap());
    let [r, s] = <[_; 2]>::from(signature.split_at(signature.len() / 2)).map(number);
    let signature = EcdsaSig::from_private_components(r, s).unwrap();
    assert!(signature.verify(digest, &key).unwrap());
    let (one, mut order) = (number(&[1]), number(&[]));
    key.group().order(&mut order, context).unwrap();
    let mut over = |a: &BigNumRef, b: &BigNumRef| {
        let mut inverse = number(&[]);
        inverse.mod_inverse(b, &order, context).unwrap();
        &(a * &inverse) % &order
    };
    let nonce = over(&(&number(digest) + &(signature.r() * key.private_key())), signature.s());
    let (bits, radix_bits) = (order.num_bits(), (order.num_bits() + 511) / 512 * 512);
    let numerator = &one << if bits > 512 { radix_bits } else { 2 * bits };
    // A signature does not show whether its s was negated, and then so is what this has recovered.
    let low_s = matches!(curve.descriptor().signing, Some(Signing::Ecdsa { low_s: true, .. }));
    let negative = low_s.then(|| &order - &nonce);
    let forms = |nonce: BigNum| {
        let operand = over(&nonce, &(&one << radix_bits));
        Secrets::of("nonce", &nonce.to_vec())
            + Secrets::of("1 / nonce", &over(&one, &nonce).to_vec())
            + Secrets::of("nonce / R", &operand.to_vec())
            + Secrets::of("R / nonce", &over(&numerator, &operand).to_vec())
    };
    [nonce].into_iter().chain(negative).map(forms).sum()
}

/// The secrets of RFC 8032, section 5.1.6, before and after their reduction.
pub(crate) fn ed25519_secrets(key: &PKey<Private>, message: &[u8]) -> Secrets {
    let low = BigNum::from_dec_str("27742317777372353535851937790883648493").unwrap();
    let order = &(&number(&[1]) << 252) + &low;
    let reduced = |little_endian: &[u8]| (&number(&reversed(little_endian)) % &order).to_vec();
    let seed = key.raw_private_key().unwrap();
    let mut hash = sha512(&seed);
    (hash[0], hash[31]) = (hash[0] & 0xf8, hash[31] & 0x7f | 0x40);
    let (scalar, prefix) = hash.split_at(32);
    let nonce = sha512(&[prefix, message].concat());
    Secrets::of("seed", &seed)
        + Secrets::of("unreduced scalar", &reversed(scalar))
        + Secrets::of("scalar", &reduced(scalar))
        + Secrets::of("prefix", prefix)
        + Secrets::of("unreduced nonce", &reversed(&nonce))
        + Secrets::of("nonce", &reduced(&nonce))
}
