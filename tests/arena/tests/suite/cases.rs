//! Requests with OpenSSL's answers. The register backend wraps their keys.

use openssl::bn::BigNum;
use openssl::pkey::Private;
use openssl::rsa::Rsa;
use std::sync::LazyLock;
use tinkey_abi::operation::{DERIVE, ECDSA_SIGN, EDDSA_SIGN, IMPORT, RSA_PRIVATE};
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Shape;
use tinkey_core::key::Algorithm;
use tinkey_core::{Backend, Error, Request, VaultId};
use tinkey_engine::Native;
use tinkey_oracle::curve::Reference;
use tinkey_oracle::{little_endian, master, rsa, FixedHost};
use tinkey_registers::{Registers, Workspace};

/// What every backend is given for its nonces, so that ECDSA signatures can be compared.
pub const FRESH: [u8; 15] = [7; 15];
pub const COUNT: u64 = 5;

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub master_key: [u8; 32],
    pub vault: VaultId,
    pub operation: u32,
    pub key: Vec<u8>,
    pub input: Vec<u8>,
    pub expected: Result<Vec<u8>, Error>,
}

/// Each kind of operation twice: the same in public, with different keys under different master keys.
pub static PAIRS: LazyLock<Vec<[Case; 2]>> = LazyLock::new(|| {
    let mut pairs = Vec::new();
    for bits in [1024, 1025, 2047, 2048, 3072, 4096] {
        let keys = [0, 1].map(|seed| (seed, rsa_key(bits)));
        let mut input = bytes(bits.into(), bits.div_ceil(8) as usize);
        input[0] = 0;
        for algorithm in [Algorithm::RsaCrt, Algorithm::RsaPlain] {
            pairs.push(keys.each_ref().map(|(seed, key)| Case::rsa(*seed, key, algorithm, &input)));
        }
    }
    for curve in weierstrass_curves() {
        pairs.push([0, 1].map(|seed| Case::ecdsa(seed, curve, &bytes(9, 32))));
        pairs.push([0, 1].map(|seed| Case::ecdh(seed, curve)));
    }
    pairs.push([0, 1].map(|seed| Case::ed25519(seed, &bytes(9, tinkey_arena::MAX_MESSAGE))));
    pairs.push([0, 1].map(Case::x25519));
    pairs
});

/// The Weierstrass curves that the arena offers.
pub fn weierstrass_curves() -> impl Iterator<Item = Curve> {
    let offered = Curve::ALL.into_iter().filter(|curve| curve.descriptor().in_arena);
    offered.filter(|curve| matches!(curve.shape(), Shape::Weierstrass(_)))
}

pub fn named(name: &str) -> &'static [Case; 2] {
    PAIRS.iter().find(|pair| pair[0].name == name).unwrap()
}

pub fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.u8(..)).collect()
}

/// Of exactly `bits` bits, which OpenSSL's own generator does not give for every size.
pub fn rsa_key(bits: u32) -> Rsa<Private> {
    let e = BigNum::from_u32(65537).unwrap();
    loop {
        let primes = [bits / 2, bits.div_ceil(2)].map(|bits| rsa::prime(bits as i32, &e));
        if (&primes[0] * &primes[1]).num_bits() == bits as i32 {
            return rsa::from_primes(&primes, &e);
        }
    }
}

impl Case {
    /// Imports a key under the master key that `seed` gives.
    fn new(name: String, seed: u64, key: Vec<u8>, input: Vec<u8>) -> Self {
        let master_key = bytes(!seed, 32).try_into().unwrap();
        let (vault, expected) = (master::vault_of(&master_key), Ok(Vec::new()));
        let import = Self { name, master_key, vault, operation: IMPORT, key, input, expected };
        Self { key: import.on_registers().unwrap(), ..import }
    }

    pub fn asking(self, operation: u32, input: &[u8], expected: Result<Vec<u8>, Error>) -> Self {
        Self { operation, input: input.into(), expected, ..self }
    }

    pub fn rsa(seed: u64, key: &Rsa<Private>, algorithm: Algorithm, input: &[u8]) -> Self {
        let (public, private) = rsa::import_fields(key, algorithm);
        let name = format!("{algorithm:?} {}", key.n().num_bits());
        let case = Self::new(name, seed, public, private);
        case.asking(RSA_PRIVATE, input, Ok(rsa::root(key, input)))
    }

    /// Expects the register backend's signature, once OpenSSL has verified it.
    pub fn ecdsa(seed: u64, curve: Curve, digest: &[u8]) -> Self {
        let (case, key) = Self::on_curve("ECDSA ", seed, curve);
        let case = case.asking(ECDSA_SIGN, digest, Ok(Vec::new()));
        let signature = case.on_registers().unwrap();
        assert!(key.verifies(digest, &signature));
        Self { expected: Ok(signature), ..case }
    }

    pub fn ecdh(seed: u64, curve: Curve) -> Self {
        Self::agreement("ECDH ", seed, curve)
    }

    pub fn ed25519(seed: u64, message: &[u8]) -> Self {
        let (case, key) = Self::on_curve("", seed, Curve::Ed25519);
        case.asking(EDDSA_SIGN, message, Ok(key.sign(message)))
    }

    pub fn x25519(seed: u64) -> Self {
        Self::agreement("", seed, Curve::X25519)
    }

    fn agreement(prefix: &str, seed: u64, curve: Curve) -> Self {
        let (case, key) = Self::on_curve(prefix, seed, curve);
        let peer = Reference::new(curve, &private_part(1000, curve));
        case.asking(DERIVE, &peer.public, Ok(key.derive(&peer.key).unwrap()))
    }

    fn on_curve(prefix: &str, seed: u64, curve: Curve) -> (Self, Reference) {
        let (name, private) = (format!("{prefix}{curve:?}"), private_part(seed, curve));
        let key = Reference::new(curve, &private);
        (Self::new(name, seed, vec![Algorithm::from(curve) as u8], private), key)
    }

    /// Flips one bit of the private part, and wraps it again.
    pub fn with_fault(&self, byte: usize) -> Self {
        let mut private = master::open(&self.master_key, &self.key);
        private[byte] ^= 2;
        let key = master::forge(&self.master_key, &self.key, &private);
        Self { key, expected: Err(Error::Fault), ..self.clone() }
    }

    pub fn on_registers(&self) -> Result<Vec<u8>, Error> {
        let (vault, mut output) = (self.vault, [0; 4096]);
        let native = Native::new(&self.master_key, vault)?;
        let mut host =
            FixedHost { vault, fresh: FRESH[0], count: COUNT, run: |slice| native.run(slice) };
        let request = Request::parse(self.operation, &self.key, &self.input)?;
        let len =
            Registers::new(&mut host, &mut Workspace::new()).perform(&request, &mut output)?;
        Ok(output[..len].to_vec())
    }
}

/// On a SEC 1 curve, seed 0 gives the scalar 3, which is nearly all zeros.
fn private_part(seed: u64, curve: Curve) -> Vec<u8> {
    if !curve.is_sec1() {
        return [bytes(seed, 32), vec![0; 32]].concat();
    }
    let digits = if seed == 0 { vec![3] } else { bytes(seed, 64) };
    let order = BigNum::from_slice(curve.parameters().order).unwrap();
    little_endian(&(&BigNum::from_slice(&digits).unwrap() % &order), curve.private_len())
}
