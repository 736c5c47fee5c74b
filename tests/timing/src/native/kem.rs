//! Decapsulation with ML-KEM: valid ciphertexts against rejected ones, and one key against random ones.

use super::replay::{Operation, Replay};
use super::tape::Tape;
use super::wrap::wrap;
use crate::experiment::Row;
use fastrand::Rng;
use std::array::from_fn;
use tinkey_abi::operation::DECAPSULATE;
use tinkey_core::key::Public;
use tinkey_core::lattice::{Lattice, PublicKey, PRIVATE_LEN, SHARED_SECRET_LEN};
use tinkey_engine::Features;
use tinkey_oracle::lattice::shake256;
use tinkey_oracle::lattice_kem::Key;

/// The ciphertexts of each class. They are made once, as the model is slow.
const POOL: usize = 64;
/// The bytes at the start of an input that the planted leak depends on.
const LEAKED: usize = PRIVATE_LEN;

pub fn rows(paths: &[Features]) -> Vec<Row> {
    let mut rows = Vec::new();
    for lattice in Lattice::ALL.into_iter().filter(|lattice| lattice.kem().is_some()) {
        for &path in paths {
            let name = |class| format!("{} {class}, {}", lattice.descriptor().name, path.name());
            rows.push(Row::new(name("decapsulate, valid"), move |rng| {
                Replay::new(Ciphertexts::new(lattice, rng), Tape::new(path, rng))
            }));
            rows.push(Row::new(name("decapsulate, key 0"), move |rng| {
                Replay::new(Keys::new(lattice, rng), Tape::new(path, rng))
            }));
        }
    }
    rows
}

fn random<const N: usize>(rng: &mut Rng) -> [u8; N] {
    from_fn(|_| rng.u8(..))
}

fn wrapped(lattice: Lattice, public: &[u8], private: &[u8], rng: &mut Rng) -> Vec<u8> {
    wrap(&Public::Lattice(PublicKey::parse(lattice, public).expect("a public key")), private, rng)
}

/// Valid ciphertexts against random bytes, with one key.
///
/// An input is the start of the difference between the ciphertext and the one that decapsulation compares
/// it with, then the right result, and then the ciphertext.
struct Ciphertexts {
    key: Vec<u8>,
    pools: [Vec<Vec<u8>>; 2],
}

impl Ciphertexts {
    fn new(lattice: Lattice, rng: &mut Rng) -> Self {
        let seed: [u8; PRIVATE_LEN] = random(rng);
        let model = Key::new(lattice, &seed);
        let mut input = |is_rejected| {
            let mut ciphertext = model.encapsulate(&random::<32>(rng)).ciphertext;
            if is_rejected {
                rng.fill(&mut ciphertext);
            }
            let outcome = model.decapsulate(&ciphertext);
            assert_eq!(outcome.is_rejected, is_rejected);
            let difference: [u8; LEAKED] = from_fn(|i| ciphertext[i] ^ outcome.again.ciphertext[i]);
            [&difference[..], &outcome.secret, &ciphertext].concat()
        };
        let pools =
            [false, true].map(|is_rejected| (0..POOL).map(|_| input(is_rejected)).collect());
        Self { key: wrapped(lattice, &model.public, &seed, rng), pools }
    }
}

impl Operation for Ciphertexts {
    fn input(&self, class: usize, rng: &mut Rng) -> Vec<u8> {
        self.pools[class][rng.usize(..POOL)].clone()
    }

    fn record(&self, input: &[u8], tape: &mut Tape) {
        let (secret, ciphertext) = input[LEAKED..].split_at(SHARED_SECRET_LEN);
        assert_eq!(tape.request(DECAPSULATE, &self.key, ciphertext).expect("a result"), secret);
    }

    fn leak_sizes(&self) -> (usize, usize) {
        (LEAKED, 8)
    }
}

/// The seed of zeros against random ones. All carry the public key of another seed, and so all reject the
/// one ciphertext.
///
/// An input is a seed, and then the same as a wrapped key.
struct Keys {
    lattice: Lattice,
    public: Vec<u8>,
    ciphertext: Vec<u8>,
}

impl Keys {
    fn new(lattice: Lattice, rng: &mut Rng) -> Self {
        let model = Key::new(lattice, &random::<PRIVATE_LEN>(rng));
        let ciphertext = model.encapsulate(&random::<32>(rng)).ciphertext;
        Self { lattice, public: model.public, ciphertext }
    }
}

impl Operation for Keys {
    fn input(&self, class: usize, rng: &mut Rng) -> Vec<u8> {
        let seed = [[0; PRIVATE_LEN], random(rng)][class];
        [&seed[..], &wrapped(self.lattice, &self.public, &seed, rng)].concat()
    }

    fn record(&self, input: &[u8], tape: &mut Tape) {
        let (seed, key) = input.split_at(PRIVATE_LEN);
        let rejection = shake256(&[&seed[PRIVATE_LEN / 2..], &self.ciphertext], SHARED_SECRET_LEN);
        assert_eq!(tape.request(DECAPSULATE, key, &self.ciphertext).expect("a result"), rejection);
    }

    fn leak_sizes(&self) -> (usize, usize) {
        (LEAKED, 8)
    }
}
