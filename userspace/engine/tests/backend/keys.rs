//! A master key and RSA keys for the tests, prepared with code that is not tinkey's.

use num_bigint::BigUint;
use openssl::bn::{BigNum, BigNumContext};
use openssl::pkey::Private;
use openssl::rsa::Rsa;
use tinkey_abi::{operation, MAX_OUTPUT};
use tinkey_core::key::Algorithm;
use tinkey_core::{Error, Request, VaultId};
use tinkey_engine::Engine;
use tinkey_oracle::{master, rsa};
use tinkey_registers::Custody;

pub use tinkey_leakcheck::MASTER_KEY;

pub fn vault() -> VaultId {
    master::vault_of(&MASTER_KEY)
}

/// The master key as the assembly takes it: under a pad that is not zero.
pub fn engine_parts() -> (Custody, [u64; 4]) {
    let pad = std::array::from_fn(|index| index as u8);
    let word = |index: usize| {
        u64::from_le_bytes(std::array::from_fn(|i| MASTER_KEY[8 * index + i] ^ pad[8 * index + i]))
    };
    (Custody { pad, vault: vault() }, std::array::from_fn(word))
}

pub fn perform(operation: u32, key: &[u8], input: &[u8]) -> Result<Vec<u8>, Error> {
    let mut output = [0; MAX_OUTPUT];
    let len = Engine::new(&MASTER_KEY, vault())?.perform(
        &Request::parse(operation, key, input)?,
        &mut output,
        None,
    )?;
    Ok(output[..len].to_vec())
}

pub fn open(wrapped: &[u8]) -> Vec<u8> {
    master::open(&MASTER_KEY, wrapped)
}

fn bignum(number: &BigUint) -> BigNum {
    BigNum::from_slice(&number.to_bytes_be()).unwrap()
}

pub fn is_prime(number: &BigUint) -> bool {
    bignum(number).is_prime_fasttest(1, &mut BigNumContext::new().unwrap(), true).unwrap()
}

pub fn big_endian(number: &BigUint, len: usize) -> Vec<u8> {
    bignum(number).to_vec_padded(len as i32).unwrap()
}

/// A two-prime key with e = 65537.
pub struct RsaKey {
    pub p: BigUint,
    pub q: BigUint,
    pub n: BigUint,
    pub theirs: Rsa<Private>,
}

impl RsaKey {
    pub const E: u32 = 65537;

    pub fn new(p: BigUint, q: BigUint) -> Self {
        let theirs = rsa::from_primes(&[&p, &q].map(bignum), &bignum(&Self::E.into()));
        Self { n: &p * &q, p, q, theirs }
    }

    /// The nearest usable prime from the odd `start`, going down or up.
    pub fn prime_from(mut start: BigUint, down: bool) -> BigUint {
        while &start % Self::E == 1u8.into() || !is_prime(&start) {
            start = if down { start - 2u8 } else { start + 2u8 };
        }
        start
    }

    pub fn import(&self, algorithm: Algorithm) -> Vec<u8> {
        let (key, private) = rsa::import_fields(&self.theirs, algorithm);
        let wrapped = perform(operation::IMPORT, &key, &private).unwrap();
        assert_eq!(open(&wrapped), private);
        wrapped
    }

    pub fn bytes(&self, number: &BigUint) -> Vec<u8> {
        big_endian(number, self.n.bits().div_ceil(8) as usize)
    }

    pub fn root(&self, input: &[u8]) -> Vec<u8> {
        rsa::root(&self.theirs, input)
    }
}
