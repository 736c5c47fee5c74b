//! The two classes of secret on a curve.

use fastrand::Rng;
use tinkey_core::curve::Curve;

/// In little-endian: 1 for class 0, and for class 1 a random number below the order.
pub fn scalar(curve: Curve, class: usize, rng: &mut Rng) -> Vec<u8> {
    let (mut scalar, order) = (vec![0; curve.private_len()], curve.parameters().order);
    if class == 0 {
        scalar[0] = 1;
        return scalar;
    }
    let bytes = &mut scalar[..order.len()];
    loop {
        rng.fill(bytes);
        bytes[order.len() - 1] &= u8::MAX >> order[0].leading_zeros();
        if bytes.iter().rev().lt(order) {
            return scalar;
        }
    }
}

/// The private part of a key: a [`scalar`], or on the 25519 curves 1 or any 32 bytes.
pub fn private_part(curve: Curve, class: usize, rng: &mut Rng) -> Vec<u8> {
    let mut private = scalar(curve, class, rng);
    if class == 1 && !curve.is_sec1() {
        rng.fill(&mut private[..curve.element_len()]);
    }
    private
}
