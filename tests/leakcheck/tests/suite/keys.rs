//! RSA keys of any shape, and requests on them whose results OpenSSL and RustCrypto check.

use openssl::bn::{BigNum, BigNumContext, BigNumRef};
use tinkey_abi::operation;
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::rsa::PublicKey;
use tinkey_core::{Error, Request};
use tinkey_leakcheck::{Finding, Tracer, MASTER_KEY};
use tinkey_oracle::{master, rsa};
use tinkey_registers::step::Routine::{self, IsZero, Reveal, Unwrap, Wrap};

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

/// A plaintext key, as the fields of an import request.
pub struct Key {
    pub public: Vec<u8>,
    pub private: Vec<u8>,
}

impl Key {
    /// A key that is stored with d alone has many small primes, which are quick to find.
    pub fn rsa(algorithm: Algorithm, bits: i32, e: &BigNumRef) -> Self {
        let count = if algorithm == Algorithm::RsaCrt { 2 } else { bits / 256 };
        let prime = |bits| rsa::prime(bits, e);
        let (mut n, mut primes) = (number(1), Vec::new());
        for left in (1..=count).rev() {
            let missing = bits - n.num_bits();
            let fits = |p: &BigNum| left > 1 || (&n * p).num_bits() == bits;
            let sizes = [missing / left + i32::from(n == number(1)), missing + 1];
            primes.push(sizes.into_iter().cycle().map(prime).find(fits).unwrap());
            n = &n * primes.last().unwrap();
        }
        let (public, private) = rsa::import_fields(&rsa::from_primes(&primes, e), algorithm);
        Self { public, private }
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
    master::open(&MASTER_KEY, wrapped)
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
