//! RSA keys of any shape, and requests on them whose results OpenSSL and RustCrypto check.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes_gcm_siv::AeadInOut;
use openssl::bn::{BigNum, BigNumContext, BigNumRef};
use tinkey_abi::operation;
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::rsa::{PublicKey, MAX_PUBLIC_LEN};
use tinkey_core::{subkey, Error, Request};
use tinkey_leakcheck::{Finding, Tracer, MASTER_KEY};
use tinkey_registers::layout::Routine::{self, IsZero, Reveal, Unwrap, Wrap};

pub type Answer = Result<Vec<u8>, Error>;

pub fn trace(
    tracer: &mut Tracer<'_>,
    operation: u32,
    key: &[u8],
    input: &[u8],
) -> Result<Answer, Finding> {
    tracer.perform(&Request::parse(operation, key, input).unwrap())
}

/// The answer to a request that must break no rule.
pub fn perform(tracer: &mut Tracer<'_>, operation: u32, key: &[u8], input: &[u8]) -> Answer {
    trace(tracer, operation, key, input).unwrap_or_else(|finding| panic!("{finding}"))
}

/// The routine behind each result that the latest operation made public.
fn declassifiers(tracer: &Tracer<'_>) -> Vec<Routine> {
    tracer.declassified().iter().map(|(routine, _)| *routine).collect()
}

/// Each number that the latest operation revealed, followed by its verdict.
fn revealed(tracer: &Tracer<'_>) -> Vec<BigNum> {
    let results = tracer.declassified().iter().filter(|(routine, _)| *routine == Reveal);
    let big_endian = results.map(|(_, bytes)| bytes.iter().rev().copied().collect::<Vec<_>>());
    big_endian.map(|bytes| BigNum::from_slice(&bytes).unwrap()).collect()
}

pub fn number(value: u32) -> BigNum {
    BigNum::from_u32(value).unwrap()
}

fn inverse(a: &BigNumRef, modulus: &BigNumRef) -> Option<BigNum> {
    let mut inverse = number(0);
    inverse.mod_inverse(a, modulus, &mut BigNumContext::new().unwrap()).ok().map(|()| inverse)
}

/// A plaintext key, as the fields of an import request.
pub struct Key {
    pub public: Vec<u8>,
    pub private: Vec<u8>,
}

impl Key {
    /// A key that is stored with d alone has many small primes, which are quick to find.
    pub fn rsa(algorithm: Algorithm, bits: i32, e: &BigNumRef) -> Self {
        let count = if algorithm == Algorithm::RsaCrt { 2 } else { bits / 256 };
        let order = |prime: &BigNumRef| prime - &number(1);
        let prime = |bits| loop {
            let mut prime = number(0);
            prime.generate_prime(bits, false, None, None).unwrap();
            if inverse(e, &order(&prime)).is_some() {
                break prime;
            }
        };
        let (mut n, mut primes) = (number(1), Vec::new());
        for left in (1..=count).rev() {
            let missing = bits - n.num_bits();
            let fits = |p: &BigNum| left > 1 || (&n * p).num_bits() == bits;
            let sizes = [missing / left + i32::from(n == number(1)), missing + 1];
            primes.push(sizes.into_iter().cycle().map(prime).find(fits).unwrap());
            n = &n * primes.last().unwrap();
        }

        let mut buffer = [0; MAX_PUBLIC_LEN];
        let public = PublicKey::encode(&mut buffer, &n.to_vec(), &e.to_vec()).unwrap();
        let (parts, width) = if let [p, q] = &primes[..] {
            let [dp, dq] = [p, q].map(|prime| inverse(e, &order(prime)).unwrap());
            let [p, q] = [p, q].map(|prime| BigNumRef::to_owned(prime).unwrap());
            let qinv = inverse(&q, &p).unwrap();
            (vec![p, q, dp, dq, qinv], public.prime_width())
        } else {
            let totient = primes.iter().fold(number(1), |product, prime| &product * &order(prime));
            (vec![inverse(e, &totient).unwrap()], public.modulus_width())
        };
        let little_endian = |n: &BigNum| n.to_vec_padded(width as i32).unwrap().into_iter().rev();
        Self {
            public: [&[algorithm as u8], public.as_bytes()].concat(),
            private: parts.iter().flat_map(little_endian).collect(),
        }
    }

    /// The quickest to trace.
    pub fn small() -> Self {
        Self::rsa(Algorithm::RsaCrt, 1024, &number(65537))
    }

    pub fn import(&self, tracer: &mut Tracer<'_>) -> Vec<u8> {
        let wrapped = perform(tracer, operation::IMPORT, &self.public, &self.private).unwrap();
        assert_eq!(open(&wrapped), self.private);
        assert_eq!(declassifiers(tracer), [Wrap, Unwrap, IsZero]);
        wrapped
    }
}

/// The private part of a wrapped key.
pub fn open(wrapped: &[u8]) -> Vec<u8> {
    open_under(&MASTER_KEY, wrapped)
}

pub fn open_under(master_key: &[u8; 32], wrapped: &[u8]) -> Vec<u8> {
    let mut halves = [subkey::WRAP, subkey::WRAP + 1].map(|label| subkey::block(label).into());
    aes::Aes256::new(master_key.into()).encrypt_blocks(&mut halves);
    let key = WrappedKey::parse(wrapped).unwrap();
    let mut private = key.ciphertext.to_vec();
    let cipher = aes_gcm_siv::Aes256GcmSiv::new_from_slice(&halves.concat()).unwrap();
    let (nonce, buffer) = (key.nonce.into(), private.as_mut_slice().into());
    cipher.decrypt_inout_detached(nonce, key.associated, buffer, key.tag.into()).unwrap();
    private
}

fn public_key(wrapped: &[u8]) -> PublicKey<'_> {
    WrappedKey::parse(wrapped).unwrap().public.rsa().unwrap()
}

/// An input that the key accepts.
pub fn input_for(wrapped: &[u8]) -> Vec<u8> {
    (0..public_key(wrapped).modulus().len()).map(|index| index as u8).collect()
}

/// Traces the private operation, and undoes it with the public key.
pub fn sign(tracer: &mut Tracer<'_>, wrapped: &[u8]) {
    let (public, input) = (public_key(wrapped), input_for(wrapped));
    let root = perform(tracer, operation::RSA_PRIVATE, wrapped, &input).unwrap();
    let [root, input, e, n] = [&root, &input, public.exponent(), public.modulus()]
        .map(|bytes| BigNum::from_slice(bytes).unwrap());
    let mut power = number(0);
    power.mod_exp(&root, &e, &n, &mut BigNumContext::new().unwrap()).unwrap();
    assert!(root < n && power == input, "the result is wrong");
    assert_eq!(declassifiers(tracer), [Unwrap, IsZero, Reveal, Reveal]);
    assert_eq!(revealed(tracer), [root, number(1)]);
}

/// Traces key generation, and checks that the key's first two parts are the modulus's factors.
pub fn generate(tracer: &mut Tracer<'_>, bits: usize) -> Vec<u8> {
    let size = (bits as u16).to_le_bytes();
    let wrapped = perform(tracer, operation::GENERATE, &[Algorithm::RsaCrt as u8], &size).unwrap();
    let mut private = open(&wrapped);
    private.reverse();
    let mut parts = private.rchunks(bits / 16).map(|part| BigNum::from_slice(part).unwrap());
    let product = &parts.next().unwrap() * &parts.next().unwrap();
    assert_eq!(product.to_vec(), public_key(&wrapped).modulus());
    assert_eq!(revealed(tracer), [product, number(1)]);
    wrapped
}
