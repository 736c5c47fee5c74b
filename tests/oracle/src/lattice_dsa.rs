//! A plain model of ML-DSA (FIPS 204). A name that ends in `_hat` is an NTT, from 0 to q - 1. The other
//! polynomials are centred, unless their description gives another range.

use crate::lattice::{centred, each, fields, first_of, matrix_stream, pack, pairwise, shake256};
use crate::lattice::{Polynomial, Ring, Vector};
use std::array::from_fn;
use tinkey_core::lattice::{Dsa, Lattice};

const RING: Ring = Ring::DSA;
/// d, the bits of t that the public key lacks.
const DROPPED_BITS: u32 = 13;
/// How much of each of ExpandS's streams is kept. Appendix C asks for 481 bytes.
pub const STREAM_LEN: usize = 512;

/// All that algorithm 6 makes of a seed.
pub struct Key {
    /// The parameters.
    pub dsa: &'static Dsa,
    /// ρ, which is public.
    pub rho: Vec<u8>,
    /// ρ′, the seed of s₁ and s₂.
    pub vectors_seed: Vec<u8>,
    /// K, which goes into the seed of the masks.
    pub signing_seed: Vec<u8>,
    /// The rows of Â, which are public.
    pub matrix: Vec<Vector>,
    /// ExpandS's output of SHAKE256 for each polynomial of s₁, and then of s₂.
    pub streams: Vec<Vec<u8>>,
    /// s₁.
    pub s1: Vector,
    /// s₂.
    pub s2: Vector,
    /// t₀.
    pub t0: Vector,
    /// The NTT of s₁.
    pub s1_hat: Vector,
    /// The NTT of s₂.
    pub s2_hat: Vector,
    /// The NTT of t₀.
    pub t0_hat: Vector,
    /// t₁, which is public, from 0 to 1023.
    pub t1: Vector,
    /// The encoded public key.
    pub public: Vec<u8>,
}

/// All that algorithm 7 computes.
pub struct Signing {
    /// ρ″, the seed of the masks.
    pub mask_seed: Vec<u8>,
    /// Only the last one is accepted.
    pub attempts: Vec<Attempt>,
    /// The encoded signature.
    pub signature: Vec<u8>,
}

/// One round of the loop. It is computed to its end, even if it breaks the first bound.
pub struct Attempt {
    /// ExpandMask's output of SHAKE256 for each polynomial of y.
    pub streams: Vec<Vec<u8>>,
    /// The mask y.
    pub y: Vector,
    /// The NTT of y.
    pub y_hat: Vector,
    /// w = A y.
    pub w: Vector,
    /// The high parts of w, from 0 on.
    pub w1: Vector,
    /// The commitment's hash c̃.
    pub commitment: Vec<u8>,
    /// The challenge times s₁.
    pub cs1: Vector,
    /// The challenge times s₂.
    pub cs2: Vector,
    /// The challenge times t₀.
    pub ct0: Vector,
    /// The response z.
    pub z: Vector,
    /// The hint h, as zeros and ones.
    pub hint: Vector,
    /// Whether it breaks the bound on z, that on r₀, that on c t₀, and that on the hint's ones.
    pub broken: [bool; 4],
}

impl Attempt {
    /// Whether it keeps all bounds.
    pub fn is_accepted(&self) -> bool {
        self.broken == [false; 4]
    }
}

/// CoeffFromHalfByte, or `None` if the nibble is rejected.
pub fn coefficient_of_nibble(eta: usize, nibble: i32) -> Option<i32> {
    match eta {
        2 => (nibble < 15).then_some(2 - nibble % 5),
        _ => (nibble < 9).then_some(4 - nibble),
    }
}

/// How many bytes of one of ExpandS's streams it takes to make a polynomial.
pub fn bytes_needed(eta: usize, stream: &[u8]) -> usize {
    let is_accepted = |&(_, nibble): &(_, i32)| coefficient_of_nibble(eta, nibble).is_some();
    fields(stream, 4).enumerate().filter(is_accepted).nth(255).unwrap().0 / 2 + 1
}

/// The high part and the low part.
fn decompose(dsa: &Dsa, r: i32) -> (i32, i32) {
    let (r, range) = (r.rem_euclid(RING.q), 2 * dsa.gamma2 as i32);
    let low = centred(r, range);
    if r - low == RING.q - 1 {
        (0, low - 1)
    } else {
        ((r - low) / range, low)
    }
}

fn ntt(a: &[Polynomial]) -> Vector {
    each(a, |a| RING.ntt(a))
}

fn matrix_product(matrix: &[Vector], a_hat: &[Polynomial]) -> Vector {
    each(matrix, |row| RING.centred(&RING.inverse_ntt(&RING.inner_product(row, a_hat))))
}

fn sample_in_ball(dsa: &Dsa, commitment: &[u8]) -> Polynomial {
    let (stream, mut challenge) = (shake256(&[commitment], 1024), [0; 256]);
    let mut places = stream[8..].iter().map(|&byte| usize::from(byte));
    for (i, sign) in (256 - dsa.tau..256).zip(fields(&stream, 1)) {
        let j = places.find(|&j| j <= i).unwrap();
        challenge[i] = challenge[j];
        challenge[j] = 1 - 2 * sign;
    }
    challenge
}

fn reaches(a: &[Polynomial], bound: usize) -> bool {
    a.as_flattened().iter().any(|a| a.unsigned_abs() as usize >= bound)
}

impl Key {
    /// Expands the seed ξ.
    pub fn new(lattice: Lattice, seed: &[u8]) -> Self {
        let dsa = lattice.dsa().unwrap();
        assert_eq!(seed.len(), 32);
        let seeds = shake256(&[seed, &[dsa.rows as u8, dsa.columns as u8]], 128);
        let [rho, vectors_seed, signing_seed] =
            [0..32, 32..96, 96..128].map(|at| seeds[at].to_vec());
        let entry = |row, column| {
            let stream = matrix_stream(&rho, row, column);
            first_of(fields(&stream, 24).map(|a| a % (1 << 23)).filter(|&a| a < RING.q))
        };
        let matrix: Vec<Vector> = (0..dsa.rows)
            .map(|row| (0..dsa.columns).map(|column| entry(row, column)).collect())
            .collect();

        let streams: Vec<_> = (0..(dsa.columns + dsa.rows) as u16)
            .map(|index| shake256(&[&vectors_seed, &index.to_le_bytes()], STREAM_LEN))
            .collect();
        let mut s1 = each(&streams, |stream| {
            first_of(fields(stream, 4).filter_map(|nibble| coefficient_of_nibble(dsa.eta, nibble)))
        });
        let s2 = s1.split_off(dsa.columns);
        let t = pairwise(&matrix_product(&matrix, &ntt(&s1)), &s2, |a, b| RING.add(a, b));
        let t0 = each(&t, |t| t.map(|t| centred(t, 1 << DROPPED_BITS)));
        let t1 = pairwise(&t, &t0, |t, t0| from_fn(|i| (t[i] - t0[i]) >> DROPPED_BITS));
        let [s1_hat, s2_hat, t0_hat] = [&s1, &s2, &t0].map(|a| ntt(a));
        let public = [rho.clone(), pack(&t1, 10)].concat();
        Self {
            dsa,
            rho,
            vectors_seed,
            signing_seed,
            matrix,
            streams,
            s1,
            s2,
            t0,
            s1_hat,
            s2_hat,
            t0_hat,
            t1,
            public,
        }
    }

    /// Signs the message whose hash is `mu`, with the hedge `rnd`.
    pub fn sign(&self, mu: &[u8; 64], rnd: &[u8; 32]) -> Signing {
        let (mask_seed, mut attempts) = (shake256(&[&self.signing_seed, rnd, mu], 64), Vec::new());
        while !attempts.last().is_some_and(Attempt::is_accepted) {
            attempts.push(self.attempt(mu, &mask_seed, attempts.len() * self.dsa.columns));
        }
        Signing { mask_seed, signature: self.encode(attempts.last().unwrap()), attempts }
    }

    fn attempt(&self, mu: &[u8], mask_seed: &[u8], kappa: usize) -> Attempt {
        let (dsa, gamma1) = (self.dsa, 1 << self.dsa.gamma1_bits);
        let bits = dsa.gamma1_bits + 1;
        let streams: Vec<_> = (kappa..kappa + dsa.columns)
            .map(|index| shake256(&[mask_seed, &(index as u16).to_le_bytes()], 32 * bits))
            .collect();
        let y = each(&streams, |stream| first_of(fields(stream, bits).map(|a| gamma1 - a)));
        let y_hat = ntt(&y);
        let w = matrix_product(&self.matrix, &y_hat);
        let high = |a| decompose(dsa, a).0;
        let w1 = each(&w, |w| w.map(high));
        let high_bits = ((RING.q as usize - 1) / (2 * dsa.gamma2) - 1).ilog2() as usize + 1;
        let commitment = shake256(&[mu, &pack(&w1, high_bits)], dsa.commitment_len);

        let c_hat = RING.ntt(&sample_in_ball(dsa, &commitment));
        let [cs1, cs2, ct0] = [&self.s1_hat, &self.s2_hat, &self.t0_hat]
            .map(|a| each(a, |a| RING.centred(&RING.inverse_ntt(&RING.multiply(&c_hat, a)))));
        let z = pairwise(&y, &cs1, |y, cs1| RING.centred(&RING.add(y, cs1)));
        let r = pairwise(&w, &cs2, |w, cs2| RING.subtract(w, cs2));
        let r0 = each(&r, |r| r.map(|r| decompose(dsa, r).1));
        let hint =
            pairwise(&r, &ct0, |r, ct0| from_fn(|i| (high(r[i] + ct0[i]) != high(r[i])).into()));
        let broken = [
            reaches(&z, gamma1 as usize - dsa.beta()),
            reaches(&r0, dsa.gamma2 - dsa.beta()),
            reaches(&ct0, dsa.gamma2),
            hint.as_flattened().iter().sum::<i32>() as usize > dsa.omega,
        ];
        Attempt { streams, y, y_hat, w, w1, commitment, cs1, cs2, ct0, z, hint, broken }
    }

    /// sigEncode.
    fn encode(&self, Attempt { commitment, z, hint, .. }: &Attempt) -> Vec<u8> {
        let (dsa, mut positions, mut ends) = (self.dsa, Vec::new(), Vec::new());
        for polynomial in hint {
            positions.extend((0..=u8::MAX).filter(|&i| polynomial[usize::from(i)] == 1));
            ends.push(positions.len() as u8);
        }
        positions.resize(dsa.omega, 0);
        let offsets = each(z, |z| z.map(|z| (1 << dsa.gamma1_bits) - z));
        [commitment.clone(), pack(&offsets, dsa.gamma1_bits + 1), positions, ends].concat()
    }
}
