//! Seeded RSA keys, built with OpenSSL's integers.

use fastrand::Rng;
use openssl::bn::{BigNum, BigNumContext, BigNumRef};
use openssl::pkey::{PKey, Private};
use openssl::rsa::Padding;
use pkcs1::der::Encode;
use pkcs1::{OtherPrimeInfo, RsaPrivateKey, UintRef};
use tinkey::{Error, Hsm, Key, MasterKey, PrivateKey, Refusal};

/// Asserts that a result is an error of this pattern.
macro_rules! assert_fails {
    ($result:expr, $error:pat) => {
        match $result {
            Err($error) => {}
            other => panic!("expected {}, got {other:?}", stringify!($error)),
        }
    };
}
pub(crate) use assert_fails;

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: tinkey::Result<T>, expected: Refusal) {
    assert!(matches!(result, Err(Error::Refused { rule, .. }) if rule == expected), "{result:?}");
}

pub fn hsm() -> Hsm {
    Hsm::unprotected(&MasterKey::generate().unwrap()).unwrap()
}

pub fn bytes(rng: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| rng.u8(..)).collect()
}

pub fn number(value: u32) -> BigNum {
    BigNum::from_u32(value).unwrap()
}

fn inverse(value: &BigNumRef, modulus: &BigNumRef) -> Option<BigNum> {
    let mut inverse = number(0);
    inverse.mod_inverse(value, modulus, &mut BigNumContext::new().unwrap()).ok()?;
    Some(inverse)
}

/// A prime with its top three bits set, so that sizes add up, that suits the exponent `e`.
pub fn prime(rng: &mut Rng, bits: usize, e: &BigNumRef) -> BigNum {
    let mut context = BigNumContext::new().unwrap();
    loop {
        let mut candidate =
            &BigNum::from_slice(&bytes(rng, bits / 8 + 1)).unwrap() >> (8 - bits as i32 % 8);
        for bit in [0, bits - 3, bits - 2, bits - 1] {
            candidate.set_bit(bit as i32).unwrap();
        }
        if (3..1000).step_by(2).any(|small| candidate.mod_word(small).unwrap() == 0) {
            continue;
        }
        // For random numbers of this size, Fermat's test is enough.
        let (order, mut power) = (&candidate - &number(1), number(0));
        power.mod_exp(&number(2), &order, &candidate, &mut context).unwrap();
        if power == number(1) && inverse(e, &order).is_some() {
            return candidate;
        }
    }
}

/// The numbers of an RSAPrivateKey after its version, in order.
pub fn parts(primes: &[&BigNum], e: &BigNumRef) -> Vec<BigNum> {
    let one = number(1);
    let product = |primes: &[&BigNum]| primes.iter().fold(number(1), |all, &prime| &all * prime);
    let totient = primes.iter().fold(number(1), |all, &prime| &all * &(prime - &one));
    let d = inverse(e, &totient).unwrap();
    let exponent = |prime: &BigNum| &d % &(prime - &one);
    let copy = |value: &BigNumRef| value.to_owned().unwrap();
    let (p, q) = (primes[0], primes[1]);
    let mut parts = vec![product(primes), copy(e), copy(&d), copy(p), copy(q)];
    parts.extend([exponent(p), exponent(q), inverse(q, p).unwrap()]);
    for (index, &prime) in primes.iter().enumerate().skip(2) {
        parts.extend([
            copy(prime),
            exponent(prime),
            inverse(&product(&primes[..index]), prime).unwrap(),
        ]);
    }
    parts
}

pub fn random_parts(rng: &mut Rng, prime_bits: &[usize], e: &BigNumRef) -> Vec<BigNum> {
    let primes: Vec<_> = prime_bits.iter().map(|&bits| prime(rng, bits, e)).collect();
    parts(&primes.iter().collect::<Vec<_>>(), e)
}

pub fn pkcs1_der(parts: &[BigNum]) -> Vec<u8> {
    let bytes: Vec<_> = parts.iter().map(|part| [vec![0], part.to_vec()].concat()).collect();
    let parts: Vec<_> = bytes.iter().map(|part| UintRef::new(part).unwrap()).collect();
    let others = parts[8..].chunks(3);
    let others = others.map(|o| OtherPrimeInfo { prime: o[0], exponent: o[1], coefficient: o[2] });
    let key = RsaPrivateKey {
        modulus: parts[0],
        public_exponent: parts[1],
        private_exponent: parts[2],
        prime1: parts[3],
        prime2: parts[4],
        exponent1: parts[5],
        exponent2: parts[6],
        coefficient: parts[7],
        other_prime_infos: (parts.len() > 8).then(|| others.collect()),
    };
    key.to_der().unwrap()
}

/// One key, in tinkey and in OpenSSL.
pub struct Pair {
    pub hsm: Hsm,
    pub ours: Key,
    pub theirs: PKey<Private>,
}

impl Pair {
    pub fn new(hsm: &Hsm, parts: &[BigNum]) -> Self {
        let der = pkcs1_der(parts);
        let ours = hsm.import(&PrivateKey::parse(&der).unwrap()).unwrap();
        let theirs =
            PKey::from_rsa(openssl::rsa::Rsa::private_key_from_der(&der).unwrap()).unwrap();
        Self { hsm: hsm.clone(), ours, theirs }
    }

    /// A 1024-bit key under a master key of its own.
    pub fn small(rng: &mut Rng) -> Self {
        Self::new(&hsm(), &random_parts(rng, &[512, 512], &number(65537)))
    }

    /// OpenSSL's public operation.
    pub fn encrypt_raw(&self, block: &[u8]) -> Vec<u8> {
        let mut output = vec![0; block.len()];
        self.theirs.rsa().unwrap().public_encrypt(block, &mut output, Padding::NONE).unwrap();
        output
    }
}
