//! Whole RSA operations on keys and inputs at the edges, and generated keys.

use crate::bench::awkward;
use crate::keys::{is_prime, open, perform, RsaKey};
use crate::scale;
use num_bigint::BigUint;
use tinkey_abi::operation::{GENERATE, IMPORT, RSA_PRIVATE};
use tinkey_core::key::{Algorithm, Public, WrappedKey};
use tinkey_core::rsa::GENERATED_BITS;
use tinkey_core::Error;
use tinkey_oracle::rsa::import_fields;

fn power_of_two(exponent: usize) -> BigUint {
    BigUint::from(1u8) << exponent
}

fn largest_prime(bits: usize) -> BigUint {
    RsaKey::prime_from(power_of_two(bits) - 1u8, true)
}

fn smallest_prime(bits: usize) -> BigUint {
    RsaKey::prime_from(power_of_two(bits - 1) + 1u8, false)
}

/// A key whose primes are nearly all ones and nearly all zeros.
pub fn lopsided_key(bits: usize) -> RsaKey {
    RsaKey::new(largest_prime(bits / 2), smallest_prime(bits / 2))
}

fn agrees_with_openssl(key: &RsaKey, algorithm: Algorithm, rng: &mut fastrand::Rng) {
    let (wrapped, RsaKey { p, q, n, .. }) = (key.import(algorithm), key);
    let mut numbers = vec![
        0u8.into(),
        1u8.into(),
        2u8.into(),
        n - 1u8,
        p.clone(),
        q.clone(),
        n - p,
        p - 1u8,
        q + 1u8,
    ];
    numbers.extend((0..4 * scale()).map(|_| awkward(rng, n.bits().div_ceil(64) as usize) % n));
    // Each number once as the input, and once as the result.
    for number in numbers {
        for input in [number.modpow(&RsaKey::E.into(), n), number].map(|input| key.bytes(&input)) {
            assert_eq!(
                perform(RSA_PRIVATE, &wrapped, &input),
                Ok(key.root(&input)),
                "{p:x} {q:x} {input:x?}"
            );
        }
    }
}

#[test]
fn primes_and_inputs_that_force_carries() {
    let mut rng = fastrand::Rng::with_seed(7);
    for bits in [512, 1024, 1536, 2048] {
        let high = largest_prime(bits);
        let low = RsaKey::prime_from(power_of_two(bits - 1) + 0xffffu16, false);
        let next = RsaKey::prime_from(&high - 2u8, true);

        for (p, q) in [(&high, &low), (&low, &high), (&high, &next), (&next, &high)] {
            agrees_with_openssl(&RsaKey::new(p.clone(), q.clone()), Algorithm::RsaCrt, &mut rng);
        }
    }
}

#[test]
fn primes_far_below_their_width() {
    let mut rng = fastrand::Rng::with_seed(8);
    for (p, q) in [(1024, 3), (17, 1024), (513, 513), (1536, 514), (1025, 1026)] {
        agrees_with_openssl(
            &RsaKey::new(largest_prime(p), smallest_prime(q)),
            Algorithm::RsaCrt,
            &mut rng,
        );
    }
}

#[test]
fn the_private_exponent_alone_at_every_width() {
    let mut rng = fastrand::Rng::with_seed(9);
    let p = largest_prime(1000);
    for bits in [24, 25, 1048, 1049, 2000] {
        agrees_with_openssl(
            &RsaKey::new(p.clone(), largest_prime(bits)),
            Algorithm::RsaPlain,
            &mut rng,
        );
    }
    let p = largest_prime(2048);
    for q in [largest_prime(1500), smallest_prime(2048)] {
        agrees_with_openssl(&RsaKey::new(p.clone(), q), Algorithm::RsaPlain, &mut rng);
    }
}

#[test]
fn import_refuses_a_key_with_any_wrong_part() {
    let (key, private) = import_fields(&lopsided_key(2048).theirs, Algorithm::RsaCrt);
    for (part, bit) in (0..5).flat_map(|part| [(part, 1), (part, 2)]) {
        let mut private = private.clone();
        private[128 * part] ^= bit;
        assert_eq!(perform(IMPORT, &key, &private), Err(Error::InconsistentKey));
    }
    assert_eq!(perform(IMPORT, &key, &vec![0; private.len()]), Err(Error::InconsistentKey));
}

#[test]
fn no_changed_bit_of_a_wrapped_key_gives_a_result() {
    let key = lopsided_key(2048);
    let (wrapped, input) = (key.import(Algorithm::RsaCrt), key.bytes(&2u8.into()));
    for bit in 0..8 * wrapped.len() {
        let mut changed = wrapped.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        let result = perform(RSA_PRIVATE, &changed, &input);
        assert!(
            matches!(result, Err(Error::DamagedKey | Error::OtherVault | Error::Unsupported)),
            "bit {bit}: {result:?}"
        );
    }
}

#[test]
fn generated_keys_meet_fips_186_5() {
    let mut primes = std::collections::HashSet::new();
    for bits in GENERATED_BITS.into_iter().chain([2048].repeat(10 * scale())) {
        let wrapped =
            perform(GENERATE, &[Algorithm::RsaCrt as u8], &(bits as u16).to_le_bytes()).unwrap();
        let private = open(&wrapped);
        let values: Vec<_> = private.chunks(bits / 16).map(BigUint::from_bytes_le).collect();
        let key = RsaKey::new(values[0].clone(), values[1].clone());
        assert_eq!(private, import_fields(&key.theirs, Algorithm::RsaCrt).1);
        let Public::RsaCrt(public) = WrappedKey::parse(&wrapped).unwrap().public else {
            panic!("not a CRT key")
        };
        assert_eq!(
            (public.bits(), public.modulus(), public.exponent()),
            (bits, &*key.n.to_bytes_be(), &[1, 0, 1][..])
        );
        for prime in [&key.p, &key.q] {
            assert!(
                is_prime(prime)
                    && prime * prime >= power_of_two(bits - 1)
                    && primes.insert(prime.clone())
            );
        }
        assert!((&key.p).max(&key.q) - (&key.p).min(&key.q) > power_of_two(bits / 2 - 100));
    }
}
