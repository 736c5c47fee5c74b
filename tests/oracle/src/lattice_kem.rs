//! A plain model of ML-KEM (FIPS 203). A name that ends in `_hat` is an NTT, from 0 to q - 1. The other
//! polynomials are centred.

use crate::lattice::{each, fields, first_of, matrix_stream, pack, pairwise};
use crate::lattice::{sha3_256, sha3_512, shake256, Polynomial, Ring, Vector};
use tinkey_core::lattice::{Kem, Lattice};

const RING: Ring = Ring::KEM;

/// All that algorithm 16 makes of a seed.
pub struct Key {
    /// The parameters.
    pub kem: &'static Kem,
    /// ρ, which is public.
    pub rho: Vec<u8>,
    /// σ, the seed of s and e.
    pub sigma: Vec<u8>,
    /// The second half of the seed.
    pub z: Vec<u8>,
    /// The rows of Â, which are public.
    pub matrix: Vec<Vector>,
    /// The PRF's output for each polynomial of s, and then of e.
    pub streams: Vec<Vec<u8>>,
    /// s.
    pub s: Vector,
    /// e.
    pub e: Vector,
    /// The NTT of s.
    pub s_hat: Vector,
    /// The NTT of e.
    pub e_hat: Vector,
    /// The NTT of t, which is public.
    pub t_hat: Vector,
    /// The encoded public key.
    pub public: Vec<u8>,
}

/// All that algorithm 17 makes of a message.
pub struct Encapsulation {
    /// m.
    pub message: Vec<u8>,
    /// The shared secret K.
    pub secret: Vec<u8>,
    /// r, the seed of the noise.
    pub randomness: Vec<u8>,
    /// The PRF's output for each polynomial of the `noise`.
    pub streams: Vec<Vec<u8>>,
    /// y, then e₁, then e₂.
    pub noise: Vector,
    /// The NTT of y.
    pub y_hat: Vector,
    /// u and then v, before they are compressed.
    pub uncompressed: Vector,
    /// c.
    pub ciphertext: Vec<u8>,
}

/// All that algorithm 18 computes.
pub struct Decapsulation {
    /// w, which the message is rounded from.
    pub w: Polynomial,
    /// The encapsulation of the decrypted message, with m′, K′, r′ and c′.
    pub again: Encapsulation,
    /// K̄, the secret of the implicit rejection.
    pub rejection: Vec<u8>,
    /// Whether c′ differs from the ciphertext.
    pub is_rejected: bool,
    /// The result, which is K′ or K̄.
    pub secret: Vec<u8>,
}

/// The PRF's first `count` outputs, and what SamplePolyCBD makes of them, with η = 2.
fn sample(seed: &[u8], count: usize) -> (Vec<Vec<u8>>, Vector) {
    let streams: Vec<_> = (0..count as u8).map(|index| shake256(&[seed, &[index]], 128)).collect();
    let difference = |a: i32| (a % 4).count_ones() as i32 - (a / 4).count_ones() as i32;
    let noise = each(&streams, |stream| first_of(fields(stream, 4).map(difference)));
    (streams, noise)
}

fn compress(a: &[Polynomial], bits: usize) -> Vec<u8> {
    let rounded = |a: i32| ((a.rem_euclid(RING.q) << (bits + 1)) + RING.q) / (2 * RING.q);
    pack(&each(a, |a| a.map(|a| rounded(a) % (1 << bits))), bits)
}

fn decompress(bytes: &[u8], bits: usize) -> Vector {
    let rounded = |a: i32| (a * RING.q + (1 << (bits - 1))) >> bits;
    bytes.chunks(32 * bits).map(|bytes| first_of(fields(bytes, bits).map(rounded))).collect()
}

fn ntt(a: &[Polynomial]) -> Vector {
    each(a, |a| RING.ntt(a))
}

impl Key {
    /// Expands the seed, which is d and then z.
    pub fn new(lattice: Lattice, seed: &[u8]) -> Self {
        let (kem, (d, z)) = (lattice.kem().unwrap(), seed.split_at(32));
        assert_eq!(z.len(), 32);
        let (rho, sigma) = sha3_512(&[d, &[kem.rank as u8]]);
        let entry = |row, column| {
            first_of(fields(&matrix_stream(&rho, row, column), 12).filter(|&a| a < RING.q))
        };
        let matrix: Vec<Vector> = (0..kem.rank)
            .map(|row| (0..kem.rank).map(|column| entry(row, column)).collect())
            .collect();
        let (streams, mut s) = sample(&sigma, 2 * kem.rank);
        let e = s.split_off(kem.rank);
        let (s_hat, e_hat) = (ntt(&s), ntt(&e));
        let product = each(&matrix, |row| RING.inner_product(row, &s_hat));
        let t_hat = pairwise(&product, &e_hat, |a, b| RING.add(a, b));
        let public = [pack(&t_hat, 12), rho.clone()].concat();
        Self { kem, rho, sigma, z: z.into(), matrix, streams, s, e, s_hat, e_hat, t_hat, public }
    }

    /// Encapsulates with these 32 random bytes.
    pub fn encapsulate(&self, message: &[u8]) -> Encapsulation {
        let Kem { rank, du, dv } = *self.kem;
        let (secret, randomness) = sha3_512(&[message, &sha3_256(&self.public)]);
        let (streams, noise) = sample(&randomness, 2 * rank + 1);
        let y_hat = ntt(&noise[..rank]);
        let columns = (0..rank).map(|column| each(&self.matrix, |row| row[column]));
        let products: Vector = (columns.chain([self.t_hat.clone()]))
            .map(|a| RING.inverse_ntt(&RING.inner_product(&a, &y_hat)))
            .collect();
        let mut added = noise[rank..].to_vec();
        added[rank] = RING.add(&added[rank], &decompress(message, 1)[0]);
        let uncompressed = pairwise(&products, &added, |a, b| RING.centred(&RING.add(a, b)));
        let (u, v) = uncompressed.split_at(rank);
        let (message, ciphertext) = (message.into(), [compress(u, du), compress(v, dv)].concat());
        Encapsulation {
            message,
            secret,
            randomness,
            streams,
            noise,
            y_hat,
            uncompressed,
            ciphertext,
        }
    }

    /// Decapsulates a ciphertext of the right length.
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Decapsulation {
        let Kem { rank, du, dv } = *self.kem;
        assert_eq!(ciphertext.len(), self.kem.ciphertext_len());
        let (u, v) = ciphertext.split_at(32 * du * rank);
        let product = RING.inverse_ntt(&RING.inner_product(&self.s_hat, &ntt(&decompress(u, du))));
        let w = RING.centred(&RING.subtract(&decompress(v, dv)[0], &product));
        let again = self.encapsulate(&compress(&[w], 1));
        let (rejection, is_rejected) =
            (shake256(&[&self.z, ciphertext], 32), again.ciphertext != ciphertext);
        let secret = if is_rejected { &rejection } else { &again.secret }.clone();
        Decapsulation { w, again, rejection, is_rejected, secret }
    }
}
