//! RSA, by OpenSSL.

use crate::little_endian;
use openssl::bn::{BigNum, BigNumContext, BigNumRef};
use openssl::pkey::Private;
use openssl::rsa::{Padding, Rsa, RsaPrivateKeyBuilder};
use tinkey_core::key::Algorithm;
use tinkey_core::rsa::{PublicKey, MAX_PUBLIC_LEN};

/// A random prime p for which `e` has an inverse modulo p - 1.
pub fn prime(bits: i32, e: &BigNumRef) -> BigNum {
    let mut prime = BigNum::new().unwrap();
    loop {
        prime.generate_prime(bits, false, None, None).unwrap();
        if inverse(e, &order(&prime)).is_some() {
            return prime;
        }
    }
}

/// The key with these factors. It has CRT values only if they are two.
pub fn from_primes(primes: &[BigNum], e: &BigNumRef) -> Rsa<Private> {
    let copy = |number: &BigNumRef| number.to_owned().unwrap();
    let n = primes.iter().map(|prime| copy(prime)).reduce(|a, b| &a * &b).unwrap();
    let totient = primes.iter().map(order).reduce(|a, b| &a * &b).unwrap();
    let key = RsaPrivateKeyBuilder::new(n, copy(e), inverse(e, &totient).unwrap()).unwrap();
    let [p, q] = primes else { return key.build() };
    let [dp, dq] = [p, q].map(|prime| inverse(e, &order(prime)).unwrap());
    let key = key.set_crt_params(dp, dq, inverse(q, p).unwrap()).unwrap();
    key.set_factors(copy(p), copy(q)).unwrap().build()
}

/// The key and the input of an import request.
pub fn import_fields(key: &Rsa<Private>, algorithm: Algorithm) -> (Vec<u8>, Vec<u8>) {
    let mut buffer = [0; MAX_PUBLIC_LEN];
    let public = PublicKey::encode(&mut buffer, &key.n().to_vec(), &key.e().to_vec()).unwrap();
    let crt = [key.p(), key.q(), key.dmp1(), key.dmq1(), key.iqmp()];
    let private = match algorithm {
        Algorithm::RsaCrt => crt.map(|n| little_endian(n.unwrap(), public.prime_width())).concat(),
        _ => little_endian(key.d(), public.modulus_width()),
    };
    ([&[algorithm as u8], public.as_bytes()].concat(), private)
}

/// The raw private operation.
pub fn root(key: &Rsa<Private>, input: &[u8]) -> Vec<u8> {
    let mut output = vec![0; input.len()];
    key.private_decrypt(input, &mut output, Padding::NONE).unwrap();
    output
}

fn order(prime: &BigNum) -> BigNum {
    prime - &BigNum::from_u32(1).unwrap()
}

fn inverse(a: &BigNumRef, modulus: &BigNumRef) -> Option<BigNum> {
    let mut inverse = BigNum::new().unwrap();
    inverse.mod_inverse(a, modulus, &mut BigNumContext::new().unwrap()).ok().map(|()| inverse)
}
