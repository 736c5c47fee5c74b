//! Requests with keys of ML-DSA and ML-KEM. The plain models work out each result, and all that may become
//! public.

use crate::curves::{verdict, Results};
use crate::keys::{open, perform};
use tinkey_abi::operation::{DECAPSULATE, GENERATE, IMPORT, MLDSA_SIGN};
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::lattice::{Lattice, Scheme};
use tinkey_core::Error;
use tinkey_leakcheck::{Program, Tracer};
use tinkey_oracle::lattice::{fields, shake256, Polynomial};
use tinkey_oracle::lattice_dsa::{self, bytes_needed, coefficient_of_nibble, Signing};
use tinkey_oracle::lattice_kem;
use tinkey_registers::step::Routine::{IsZero, Release, Reveal, Screen, Unwrap, Wrap};
use tinkey_registers::step::STREAMS;

pub const MU: [u8; 64] = [7; 64];
/// The bytes of each of ExpandS's streams that are screened at first.
const USUAL_STREAM: usize = 256;

/// Each `index` gives other bytes.
fn bytes(label: &str, index: u32, len: usize) -> Vec<u8> {
    shake256(&[label.as_bytes(), &index.to_le_bytes()], len)
}

pub fn seed(lattice: Lattice) -> Vec<u8> {
    bytes("seed", lattice as u32, lattice.seed_len())
}

/// A seed of ML-DSA-65 with a secret polynomial for which the usual stream is too short.
pub fn seed_with_long_stream() -> Vec<u8> {
    let dsa = Lattice::MlDsa65.dsa().unwrap();
    let is_long = |seed: &Vec<u8>| {
        let seeds = shake256(&[seed, &[dsa.rows as u8, dsa.columns as u8]], 96);
        // This one is neither the first of the streams that are computed together, nor the last.
        let stream = shake256(&[&seeds[32..], &[STREAMS as u8 + 1, 0]], 2 * USUAL_STREAM);
        bytes_needed(dsa.eta, &stream) > USUAL_STREAM
    };
    (0..).map(|index| bytes("long", index, 32)).find(is_long).unwrap()
}

/// A string in a tile of its own.
fn revealed(string: &[u8]) -> Results {
    let tile = [string, &[0; 64][string.len()..]].concat();
    [vec![(Reveal, tile)], verdict(Reveal, true)].concat()
}

fn released(vector: &[Polynomial]) -> Results {
    let bytes = vector.as_flattened().iter().flat_map(|number| number.to_le_bytes());
    [vec![(Release, bytes.collect())], verdict(Release, true)].concat()
}

/// The rejected nibbles of ExpandS. After each group of streams come those of it that were too short.
fn screened(key: &lattice_dsa::Key) -> Results {
    let eta = key.dsa.eta;
    let rejections = |stream: &[u8]| {
        let nibbles = fields(stream, 4).map(|nibble| coefficient_of_nibble(eta, nibble).is_none());
        let nibbles: Vec<_> = nibbles.map(u8::from).collect();
        (Screen, nibbles.chunks(2).map(|pair| pair[1] << 4 | pair[0]).collect())
    };
    let streams = key.streams.chunks(STREAMS).flat_map(|group| {
        let long = group.iter().filter(|stream| bytes_needed(eta, stream) > USUAL_STREAM);
        group.iter().map(|stream| &stream[..USUAL_STREAM]).chain(long.map(Vec::as_slice))
    });
    streams.map(rejections).collect()
}

/// Where the latest operation's list of public values first differs from the `expected` one.
pub fn first_difference(tracer: &Tracer<'_>, expected: &[Results]) -> Option<usize> {
    let (found, expected) = (tracer.declassified(), expected.concat());
    (0..found.len().max(expected.len())).find(|&index| found.get(index) != expected.get(index))
}

/// The lists are too long to print.
#[track_caller]
fn assert_declassified(tracer: &Tracer<'_>, expected: &[Results]) {
    if let Some(index) = first_difference(tracer, expected) {
        let (found, expected) = (tracer.declassified().get(index), expected.concat());
        panic!("public value {index} is {found:x?}, and not {:x?}", expected.get(index));
    }
}

enum Model {
    Dsa(lattice_dsa::Key),
    Kem(lattice_kem::Key),
}

/// A key that the backend has wrapped.
pub struct LatticeKey {
    pub lattice: Lattice,
    pub seed: Vec<u8>,
    pub wrapped: Vec<u8>,
    model: Model,
}

impl LatticeKey {
    /// Imports a seed without tracing that.
    pub fn new(lattice: Lattice, seed: &[u8]) -> Self {
        let tracer = &mut Tracer::new(Program::linked(), 1);
        tracer.sample(0);
        Self::import(tracer, lattice, seed)
    }

    pub fn import(tracer: &mut Tracer<'_>, lattice: Lattice, seed: &[u8]) -> Self {
        let wrapped = perform(tracer, IMPORT, &[Algorithm::from(lattice) as u8], seed).unwrap();
        let key = Self::just_wrapped(tracer, lattice, wrapped);
        assert_eq!(key.seed, seed);
        key
    }

    pub fn generate(tracer: &mut Tracer<'_>, lattice: Lattice) -> Self {
        let wrapped = perform(tracer, GENERATE, &[Algorithm::from(lattice) as u8], &[]).unwrap();
        Self::just_wrapped(tracer, lattice, wrapped)
    }

    fn just_wrapped(tracer: &Tracer<'_>, lattice: Lattice, wrapped: Vec<u8>) -> Self {
        let mut seed = open(&wrapped);
        assert!(seed.drain(lattice.seed_len()..).all(|byte| byte == 0));
        let model = match lattice.scheme() {
            Scheme::Dsa(_) => Model::Dsa(lattice_dsa::Key::new(lattice, &seed)),
            Scheme::Kem(_) => Model::Kem(lattice_kem::Key::new(lattice, &seed)),
        };
        let key = Self { lattice, seed, wrapped, model };
        assert_eq!(WrappedKey::parse(&key.wrapped).unwrap().public.encoding().1, key.public());
        assert_declassified(tracer, &key.results_of_making(&key.wrapped));
        key
    }

    fn public(&self) -> &[u8] {
        match &self.model {
            Model::Dsa(key) => &key.public,
            Model::Kem(key) => &key.public,
        }
    }

    fn results_of_expanding(&self) -> Results {
        match &self.model {
            Model::Dsa(key) => [revealed(&key.rho), screened(key), released(&key.t1)].concat(),
            Model::Kem(key) => [revealed(&key.rho), released(&key.t_hat)].concat(),
        }
    }

    /// The public key is worked out twice: before the seed is `wrapped`, and after.
    pub fn results_of_making(&self, wrapped: &[u8]) -> [Results; 4] {
        let tag = vec![(Wrap, WrappedKey::parse(wrapped).unwrap().tag.to_vec())];
        [self.results_of_expanding(), tag, verdict(Unwrap, true), self.results_of_expanding()]
    }

    /// The first signature of [`MU`] whose attempts are as `wanted`.
    pub fn signing(&self, wanted: impl Fn(&[lattice_dsa::Attempt]) -> bool) -> Use {
        let Model::Dsa(key) = &self.model else { panic!("{:?} does not sign", self.lattice) };
        let hedges = (0..).map(|index| bytes("hedge", index, 32).try_into().unwrap());
        let (hedge, Signing { attempts, signature, .. }) = (hedges
            .map(|hedge| (hedge, key.sign(&MU, &hedge))))
        .find(|(_, signing)| wanted(&signing.attempts))
        .unwrap();
        let mut results = vec![verdict(Unwrap, true), screened(key)];
        for attempt in &attempts {
            results.extend([revealed(&attempt.commitment), verdict(IsZero, attempt.is_accepted())]);
        }
        let last = attempts.last().unwrap();
        results.extend([verdict(IsZero, true), released(&last.z), released(&last.hint)]);
        Use { operation: MLDSA_SIGN, input: MU.into(), hedge, answer: signature, results }
    }

    /// The decapsulations of a valid ciphertext, and of three with one bit flipped. The first two of those
    /// still decrypt to the same message, and differ in u and in v. The last decrypts to another.
    pub fn decapsulations(&self) -> [Use; 4] {
        let Model::Kem(key) = &self.model else { panic!("{:?} has no ciphertexts", self.lattice) };
        let sent = key.encapsulate(&bytes("message", 0, 32));
        let end = 8 * sent.ciphertext.len();
        [None, Some(0), Some(end - key.kem.dv), Some(end - 1)].map(|flipped| {
            let mut input = sent.ciphertext.clone();
            flipped.into_iter().for_each(|bit| input[bit / 8] ^= 1 << (bit % 8));
            let received = key.decapsulate(&input);
            assert_eq!(received.is_rejected, flipped.is_some());
            assert_eq!(received.again.message != sent.message, flipped == Some(end - 1));
            let results = vec![verdict(Unwrap, true), revealed(&received.secret)];
            Use { operation: DECAPSULATE, input, hedge: [0; 32], answer: received.secret, results }
        })
    }

    /// A signature that takes two attempts, or the decapsulation of a valid ciphertext.
    pub fn usual_use(&self) -> Use {
        match self.model {
            Model::Dsa(_) => self.signing(|attempts| attempts.len() == 2),
            Model::Kem(_) => self.decapsulations().into_iter().next().unwrap(),
        }
    }

    pub fn check(&self, tracer: &mut Tracer<'_>, case: &Use) {
        tracer.set_hedge(case.hedge);
        let answer = perform(tracer, case.operation, &self.wrapped, &case.input);
        assert!(answer.unwrap() == case.answer, "the result with {:?} is wrong", self.lattice);
        assert_declassified(tracer, &case.results);
    }

    /// With another public key nothing is wrapped, and with a damaged key nothing is computed.
    pub fn refuse(&self, tracer: &mut Tracer<'_>, case: &Use) {
        let mut claimed = [&[Algorithm::from(self.lattice) as u8], self.public()].concat();
        *claimed.last_mut().unwrap() ^= 1;
        assert_eq!(perform(tracer, IMPORT, &claimed, &self.seed), Err(Error::InconsistentKey));
        assert_declassified(tracer, &[self.results_of_expanding()]);

        let mut damaged = self.wrapped.clone();
        *damaged.last_mut().unwrap() ^= 1;
        assert_eq!(perform(tracer, case.operation, &damaged, &case.input), Err(Error::DamagedKey));
        assert_declassified(tracer, &[verdict(Unwrap, false)]);
    }
}

/// A request with a key, and what must come of it.
pub struct Use {
    pub operation: u32,
    pub input: Vec<u8>,
    pub hedge: [u8; 32],
    answer: Vec<u8>,
    pub results: Vec<Results>,
}
