//! RSA's private operation: extreme against random inputs, and sparse against random secrets.

use super::replay::{Operation, Replay};
use super::tape::Tape;
use super::wrap::wrap;
use crate::experiment::Row;
use fastrand::Rng;
use openssl::bn::{BigNum, BigNumContext};
use openssl::pkey::Private;
use openssl::rsa::Rsa;
use std::cell::OnceCell;
use std::rc::Rc;
use tinkey_abi::operation::RSA_PRIVATE;
use tinkey_core::key::{Algorithm, Public};
use tinkey_core::rsa::GENERATED_EXPONENT;
use tinkey_core::Error;
use tinkey_engine::Features;
use tinkey_oracle::{little_endian, rsa};

/// The fixed class of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fixed {
    /// Every power is zero.
    InputZero,
    /// Every power is 1 or -1.
    InputMinusOne,
    /// Every power is zero modulo p, though the input looks like any other.
    InputMultipleOfP,
    /// Each number of the private part has as few bits set as the routines allow.
    SparseKey,
}

pub fn rows(paths: &[Features]) -> Vec<Row> {
    let classes = [
        ("sparse key", Fixed::SparseKey),
        ("input 0", Fixed::InputZero),
        ("input -1", Fixed::InputMinusOne),
        ("input kp", Fixed::InputMultipleOfP),
    ];
    // Between them, these take every way to multiply, and every batch of IFMA.
    let keys = [
        (1024, Algorithm::RsaPlain, "plain", &classes[..2]),
        (2048, Algorithm::RsaCrt, "crt", &classes[..]),
        (3072, Algorithm::RsaCrt, "crt", &classes[..2]),
        (4096, Algorithm::RsaCrt, "crt", &classes[..2]),
    ];
    let mut rows = Vec::new();
    for (bits, algorithm, form, classes) in keys {
        let key = Rc::new(OnceCell::new());
        for &(what, fixed) in classes {
            rows.extend(paths.iter().map(|&path| {
                let key = key.clone();
                Row::new(format!("rsa{bits} {form}, {what}, {}", path.name()), move |rng| {
                    let key = key.get_or_init(|| generate(bits, rng)).clone();
                    Roots::subject(key, algorithm, fixed, path, rng)
                })
            }));
        }
    }
    rows
}

/// A key that depends only on the seed.
fn generate(bits: usize, rng: &mut Rng) -> Rsa<Private> {
    let context = &mut BigNumContext::new().unwrap();
    let primes = [(); 2].map(|()| loop {
        let mut bytes = random(bits / 16, rng);
        bytes[0] |= 0xc0;
        bytes[bits / 16 - 1] |= 1;
        let candidate = BigNum::from_slice(&bytes).unwrap();
        if candidate.mod_word(GENERATED_EXPONENT).unwrap() != 1
            && candidate.is_prime_fasttest(1, context, true).unwrap()
        {
            break candidate;
        }
    });
    rsa::from_primes(&primes, &BigNum::from_u32(GENERATED_EXPONENT).unwrap())
}

fn random(len: usize, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// An input is the secret for the planted leak, the block, and a wrapped key. The first two are as
/// long as the modulus.
struct Roots {
    key: Rsa<Private>,
    algorithm: Algorithm,
    public: Vec<u8>,
    private: Vec<u8>,
    fixed: Fixed,
    /// How many slices a request takes that succeeds.
    slices: usize,
}

impl Roots {
    /// Makes sure with OpenSSL that the key works, and counts its slices.
    fn subject(
        key: Rsa<Private>,
        algorithm: Algorithm,
        fixed: Fixed,
        path: Features,
        rng: &mut Rng,
    ) -> Replay<Self> {
        let (public, private) = rsa::import_fields(&key, algorithm);
        let (mut tape, public) = (Tape::new(path, rng), public[1..].to_vec());
        let mut roots = Self { key, algorithm, public, private, fixed, slices: 0 };
        let block = roots.random_below_modulus(rng).to_vec_padded(roots.len() as i32).unwrap();
        let wrapped = roots.wrap(&roots.private, rng);
        assert_eq!(tape.request(RSA_PRIVATE, &wrapped, &block), Ok(rsa::root(&roots.key, &block)));
        roots.slices = tape.len();
        Replay::new(roots, tape)
    }

    fn len(&self) -> usize {
        self.key.size() as usize
    }

    /// The bytes of each number of the private part, and of the modulus that the powers are taken in.
    fn width(&self) -> usize {
        self.len() / if self.algorithm == Algorithm::RsaCrt { 2 } else { 1 }
    }

    fn wrap(&self, private: &[u8], rng: &mut Rng) -> Vec<u8> {
        wrap(&Public::parse(self.algorithm, &self.public).expect("a public key"), private, rng)
    }

    fn random_below_modulus(&self, rng: &mut Rng) -> BigNum {
        &BigNum::from_slice(&random(self.len() + 8, rng)).unwrap() % self.key.n()
    }

    fn block(&self, class: usize, rng: &mut Rng) -> BigNum {
        let (n, random) = (self.key.n(), self.random_below_modulus(rng));
        match self.fixed {
            Fixed::InputZero if class == 0 => BigNum::new().unwrap(),
            Fixed::InputMinusOne if class == 0 => n - &BigNum::from_u32(1).unwrap(),
            Fixed::InputMultipleOfP if class == 0 => &(&random * self.key.p().unwrap()) % n,
            _ => random,
        }
    }

    /// The square of `block` modulo each prime, which stands for the secret intermediate values.
    fn squares(&self, block: &BigNum) -> Vec<u8> {
        let square = block * block;
        let primes = [self.key.p(), self.key.q()].map(Option::unwrap);
        primes.map(|prime| little_endian(&(&square % prime), self.len() / 2)).concat()
    }

    /// The exponents, and the whole, of a private part that does not belong to the public key.
    ///
    /// Two true keys would differ in their moduli, which are public. These go through the whole
    /// computation alike, and then fail its check, in both classes.
    fn false_private_part(&self, class: usize, rng: &mut Rng) -> (Vec<u8>, Vec<u8>) {
        let (len, width) = (self.private.len(), self.width());
        let mut private = if class == 0 { vec![0; len] } else { random(len, rng) };
        private.chunks_mut(width).for_each(|number| number[0] |= 1);
        let mut exponents = &private[..];
        if self.algorithm == Algorithm::RsaCrt {
            private.chunks_mut(width).take(2).for_each(|prime| prime[width - 1] |= 0x80);
            exponents = &private[2 * width..4 * width];
        }
        (exponents.to_vec(), private)
    }
}

impl Operation for Roots {
    fn input(&self, class: usize, rng: &mut Rng) -> Vec<u8> {
        let block = self.block(class, rng);
        let (secret, private) = match self.fixed {
            Fixed::SparseKey => self.false_private_part(class, rng),
            _ => (self.squares(&block), self.private.clone()),
        };
        [secret, block.to_vec_padded(self.len() as i32).unwrap(), self.wrap(&private, rng)].concat()
    }

    fn record(&self, input: &[u8], tape: &mut Tape) {
        let ((block, key), before) = (input[self.len()..].split_at(self.len()), tape.len());
        let error = tape.request(RSA_PRIVATE, key, block).err();
        assert_eq!(error, (self.fixed == Fixed::SparseKey).then_some(Error::Fault));
        // A false key leaves out only the release, which takes one slice or two.
        assert!(tape.len() - before + 2 >= self.slices, "the request ended before its check");
    }

    fn leak_sizes(&self) -> (usize, usize) {
        (self.len(), self.width())
    }
}
