//! A master key and RSA keys for the tests, prepared with code that is not tinkey's.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::Aes256;
use aes_gcm_siv::aead::{Aead, Payload};
use aes_gcm_siv::Aes256GcmSiv;
use num_bigint::BigUint;
use openssl::bn::{BigNum, BigNumContext};
use tinkey_abi::{operation, MAX_OUTPUT};
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::rsa::{PublicKey, MAX_PUBLIC_LEN};
use tinkey_core::subkey::{block, VAULT_ID, WRAP};
use tinkey_core::{Error, Request, VaultId};
use tinkey_engine::Engine;
use tinkey_registers::Custody;

pub const MASTER_KEY: [u8; 32] = *b"a public master key, for tests..";

pub fn derive(key: &[u8; 32], block: [u8; 16]) -> [u8; 16] {
    let mut block = block.into();
    Aes256::new(key.into()).encrypt_block(&mut block);
    block.into()
}

/// The subkey with a context of zeros.
pub fn subkey(label: u8) -> [u8; 32] {
    [label, label + 1].map(|label| derive(&MASTER_KEY, block(label))).concat().try_into().unwrap()
}

pub fn vault() -> VaultId {
    derive(&MASTER_KEY, block(VAULT_ID))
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

/// The private part of a wrapped key, opened by the `aes-gcm-siv` crate.
pub fn open(wrapped: &[u8]) -> Vec<u8> {
    let key = WrappedKey::parse(wrapped).unwrap();
    let payload = Payload { msg: &wrapped[key.associated.len()..], aad: key.associated };
    Aes256GcmSiv::new(&subkey(WRAP).into()).decrypt(key.nonce.into(), payload).unwrap()
}

pub fn bignum(number: &BigUint) -> BigNum {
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
    pub d: BigUint,
}

impl RsaKey {
    pub const E: u32 = 65537;

    pub fn new(p: BigUint, q: BigUint) -> Self {
        let d = BigUint::from(Self::E).modinv(&((&p - 1u8) * (&q - 1u8))).unwrap();
        Self { n: &p * &q, p, q, d }
    }

    /// The nearest usable prime from the odd `start`, going down or up.
    pub fn prime_from(mut start: BigUint, down: bool) -> BigUint {
        while &start % Self::E == 1u8.into() || !is_prime(&start) {
            start = if down { start - 2u8 } else { start + 2u8 };
        }
        start
    }

    pub fn crt_values(&self) -> [BigUint; 5] {
        let Self { p, q, d, .. } = self;
        [p.clone(), q.clone(), d % (p - 1u8), d % (q - 1u8), q.modinv(p).unwrap()]
    }

    /// The key and the input of an import request.
    pub fn import_fields(&self, algorithm: Algorithm) -> (Vec<u8>, Vec<u8>) {
        let mut buffer = [0; MAX_PUBLIC_LEN];
        let public = PublicKey::encode(&mut buffer, &self.n.to_bytes_be(), &[1, 0, 1]).unwrap();
        let (values, width) = match algorithm {
            Algorithm::RsaCrt => (self.crt_values().to_vec(), public.prime_width()),
            _ => (vec![self.d.clone()], public.modulus_width()),
        };
        let private = values.iter().flat_map(|value| big_endian(value, width).into_iter().rev());
        ([&[algorithm as u8], public.as_bytes()].concat(), private.collect())
    }

    pub fn import(&self, algorithm: Algorithm) -> Vec<u8> {
        let (key, private) = self.import_fields(algorithm);
        let wrapped = perform(operation::IMPORT, &key, &private).unwrap();
        assert_eq!(open(&wrapped), private);
        wrapped
    }

    pub fn bytes(&self, number: &BigUint) -> Vec<u8> {
        big_endian(number, self.n.bits().div_ceil(8) as usize)
    }

    /// What OpenSSL's raw private operation gives.
    pub fn root(&self, input: &[u8]) -> Vec<u8> {
        let [p, q, dp, dq, qinv] = self.crt_values().each_ref().map(bignum);
        let [n, e, d] = [&self.n, &Self::E.into(), &self.d].map(bignum);
        let key = openssl::rsa::Rsa::from_private_components(n, e, d, p, q, dp, dq, qinv).unwrap();
        let mut output = vec![0; input.len()];
        key.private_decrypt(input, &mut output, openssl::rsa::Padding::NONE).unwrap();
        output
    }
}
