//! ECDSA's nonces, recovered from signatures with the known private key.

use crate::curves::{order, share, Pair};
use crate::keys::{perform, vault, MASTER_KEY};
use num_bigint::BigUint;
use std::collections::HashSet;
use tinkey_abi::operation::ECDSA_SIGN;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Signing;
use tinkey_core::{Backend, Request};
use tinkey_engine::Native;
use tinkey_oracle::FixedHost;
use tinkey_registers::{Registers, Workspace};

const SAMPLES: usize = 4000;

/// The nonce that a stuck kernel takes for this key and digest. If s was negated to make it low, this
/// is the nonce's negative, which is as uniform.
fn stuck_nonce(curve: Curve, private: &BigUint, wrapped: &[u8], digest: u32) -> BigUint {
    let native = Native::new(&MASTER_KEY, vault()).unwrap();
    let mut host = FixedHost { vault: vault(), fresh: 0, count: 0, run: |slice| native.run(slice) };
    let mut signature = vec![0; 2 * curve.element_len()];
    let bytes = digest.to_be_bytes();
    let request = Request::parse(ECDSA_SIGN, wrapped, &bytes).unwrap();
    Registers::new(&mut host, &mut Workspace::new()).perform(&request, &mut signature).unwrap();
    let [r, s] =
        <[_; 2]>::from(signature.split_at(curve.element_len())).map(BigUint::from_bytes_be);
    (r * private + digest) * s.modinv(&order(curve)).unwrap() % order(curve)
}

/// Whether each bit is set in half of the samples, within five standard deviations.
fn is_balanced(nonces: &[BigUint], bits: u64) -> bool {
    let samples = nonces.len();
    let deviation =
        |bit| nonces.iter().filter(|nonce| nonce.bit(bit)).count().abs_diff(samples / 2);
    (0..bits).all(|bit| deviation(bit) < 5 * samples.isqrt() / 2)
}

#[test]
fn unbiased_and_distinct_even_if_the_generator_repeats() {
    let mut low_limbs = HashSet::new();
    let signs = |curve: &Curve| matches!(curve.descriptor().signing, Some(Signing::Ecdsa { .. }));
    for curve in Curve::ALL.into_iter().filter(signs) {
        // They differ only in their top bit, which on a wide curve is in the second tile.
        let keys = [BigUint::from(1u8), (BigUint::from(1u8) << (curve.order_bits() - 1)) + 1u8]
            .map(|private| (Pair::new(curve, &private).wrapped, private));
        let cases = (0..share(curve, SAMPLES) as u32 / 2)
            .flat_map(|digest| keys.iter().map(move |key| (key, digest)));
        let nonces: Vec<_> = cases
            .map(|((wrapped, private), digest)| stuck_nonce(curve, private, wrapped, digest))
            .collect();
        assert!(nonces.iter().all(|nonce| low_limbs.insert(nonce.to_u64_digits()[0])));
        let bits = order(curve).bits();
        assert!(is_balanced(&nonces, bits));
        // The control: nonces one bit short are noticed.
        assert!(!is_balanced(&nonces.iter().map(|nonce| nonce >> 1u8).collect::<Vec<_>>(), bits));
    }
}

#[test]
fn fresh_bytes_change_the_nonce() {
    let key = Pair::new(Curve::P256, &1u8.into());
    assert_eq!(
        stuck_nonce(Curve::P256, &1u8.into(), &key.wrapped, 5),
        stuck_nonce(Curve::P256, &1u8.into(), &key.wrapped, 5)
    );
    // Each call makes a new engine, whose count starts at zero.
    assert_ne!(perform(ECDSA_SIGN, &key.wrapped, &[5]), perform(ECDSA_SIGN, &key.wrapped, &[5]));
}
