//! What must never be in RAM of a key of ML-DSA or ML-KEM, computed with the oracle's plain models.

use crate::lattices::{decapsulate, verifies};
use crate::{Operation, Secrets};
use memchr::memmem;
use tinkey_core::lattice::{Lattice, Scheme};
use tinkey_oracle::lattice::{pack, shake256, Polynomial, Ring};
use tinkey_oracle::lattice_dsa::{self, Signing};
use tinkey_oracle::{lattice_kem, openssl4};

/// A key in the clear.
pub struct LatticeKey {
    /// Its parameter set.
    pub lattice: Lattice,
    /// ξ, or d and z.
    pub seed: Vec<u8>,
    model: Model,
}

enum Model {
    Dsa(lattice_dsa::Key),
    Kem(lattice_kem::Key),
}

impl LatticeKey {
    /// The key of a seed, which may have more bytes after it.
    pub fn new(lattice: Lattice, seed: &[u8]) -> Self {
        let seed = &seed[..lattice.seed_len()];
        let model = match lattice.scheme() {
            Scheme::Dsa(_) => Model::Dsa(lattice_dsa::Key::new(lattice, seed)),
            Scheme::Kem(_) => Model::Kem(lattice_kem::Key::new(lattice, seed)),
        };
        Self { lattice, seed: seed.into(), model }
    }

    /// A new key.
    pub fn random(lattice: Lattice) -> Self {
        Self::new(lattice, &random::<64>())
    }

    /// The name of its type.
    pub fn name(&self) -> &'static str {
        self.lattice.descriptor().name
    }

    /// The private key, as `tinkey import` takes it.
    pub fn pem(&self) -> Vec<u8> {
        let der = openssl4::seed_as_pkcs8(self.lattice, &self.seed);
        pem::encode(&pem::Pem::new("PRIVATE KEY", der)).into()
    }

    /// The encoded public key.
    pub fn public(&self) -> &[u8] {
        match &self.model {
            Model::Dsa(key) => &key.public,
            Model::Kem(key) => &key.public,
        }
    }

    /// μ for a message with an empty context.
    pub fn mu(&self, message: &[u8]) -> [u8; 64] {
        shake256(&[&shake256(&[self.public()], 64), &[0, 0], message], 64).try_into().unwrap()
    }

    /// The file for `tinkey sign` or for `tinkey decapsulate`, whichever the key serves, and that command.
    pub fn task(&self) -> (&'static str, Vec<u8>) {
        match &self.model {
            Model::Dsa(_) => ("sign", random::<100>().into()),
            Model::Kem(key) => ("decapsulate", key.encapsulate(&random::<32>()).ciphertext),
        }
    }

    /// Whether RustCrypto agrees with what the command of [`LatticeKey::task`] has made of `file`.
    pub fn is_right(&self, file: &[u8], output: &[u8]) -> bool {
        match &self.model {
            Model::Dsa(key) => verifies(self.lattice, &key.public, &self.mu(file), output),
            Model::Kem(_) => decapsulate(self.lattice, &self.seed, file) == output,
        }
    }

    /// The seeds, and the secret vectors: their streams, both domains, and the standard's packed forms.
    pub fn secrets(&self) -> Secrets {
        let expanded = match &self.model {
            Model::Dsa(key) => {
                let (eta, ring) = (key.dsa.eta as i32, Ring::DSA);
                let bits = eta.ilog2() as usize + 2;
                Secrets::of("ρ′", &key.vectors_seed)
                    + Secrets::of("K", &key.signing_seed)
                    + Secrets::of("streams of s1 and s2", &key.streams.concat())
                    + both_domains("s1", ring, &key.s1)
                    + both_domains("s2", ring, &key.s2)
                    + both_domains("t0", ring, &key.t0)
                    + Secrets::of("packed s1", &pack_below(eta, &key.s1, bits))
                    + Secrets::of("packed s2", &pack_below(eta, &key.s2, bits))
                    + Secrets::of("packed t0", &pack_below(1 << 12, &key.t0, 13))
            }
            Model::Kem(key) => {
                let (of_s, of_e) = key.streams.split_at(key.kem.rank);
                Secrets::of("σ", &key.sigma)
                    + Secrets::of("streams of s", &of_s.concat())
                    + Secrets::of("streams of e", &of_e.concat())
                    + both_domains("s", Ring::KEM, &key.s)
                    + both_domains("e", Ring::KEM, &key.e)
                    + Secrets::of("packed NTT of s", &pack(&key.s_hat, 12))
            }
        };
        Secrets::of("seed", &self.seed) + expanded
    }

    /// An entry of the public matrix. It is in the clear in a workspace, from early on until that is wiped.
    pub fn matrix_entry(&self) -> Secrets {
        let (ring, entry) = match &self.model {
            Model::Dsa(key) => (Ring::DSA, key.matrix[1][1]),
            Model::Kem(key) => (Ring::KEM, key.matrix[1][1]),
        };
        Secrets::polynomials("matrix", ring, &[entry], &[])
    }

    /// A ciphertext, and all that its decapsulation computes and does not release.
    pub(crate) fn decapsulation(&self, is_valid: bool) -> (Vec<u8>, Secrets) {
        let Model::Kem(key) = &self.model else { panic!("{} does not decapsulate", self.name()) };
        let mut ciphertext = key.encapsulate(&random::<32>()).ciphertext;
        ciphertext[0] ^= u8::from(!is_valid);
        let lattice_kem::Decapsulation { w, again, rejection, .. } = key.decapsulate(&ciphertext);
        let (y, errors) = again.noise.split_at(key.kem.rank);
        let withheld = if is_valid { ("K̄", rejection) } else { ("K′", again.secret) };
        let secrets = Secrets::of("m′", &again.message)
            + Secrets::of(withheld.0, &withheld.1)
            + Secrets::of("r", &again.randomness)
            + Secrets::of("streams of r", &again.streams.concat())
            + both_domains("y", Ring::KEM, y)
            + Secrets::polynomials("e1 and e2", Ring::KEM, errors, &[])
            + Secrets::polynomials("w", Ring::KEM, &[w], &[]);
        (ciphertext, secrets)
    }

    /// The whole course of the signature of `mu` that `operation` is making, if its workspace tells.
    ///
    /// The hedge is public. For a while it lies before μ, in the message that ρ″ is the hash of.
    pub fn signing_in(&self, operation: &Operation, mu: &[u8; 64]) -> Option<Signing> {
        let Model::Dsa(key) = &self.model else { return None };
        let (workspace, unsealed) = (operation.workspace(), operation.unsealed());
        let mut hedges =
            memmem::find_iter(workspace, mu).filter_map(|at| workspace[..at].last_chunk());
        let hedge = hedges.find(|hedge: &&[u8; 32]| {
            memmem::find(&unsealed, &shake256(&[&key.signing_seed, *hedge, mu], 64)).is_some()
        })?;
        Some(key.sign(mu, hedge))
    }
}

impl Secrets {
    /// ρ″, and of each attempt the mask and the products.
    ///
    /// The released response is the last mask plus a little, so some pieces of the two are equal. Those
    /// are left out.
    pub fn signing(Signing { mask_seed, attempts, signature }: &Signing) -> Self {
        let (ring, response) = (Ring::DSA, &attempts.last().unwrap().z);
        let of_attempt = |attempt: &lattice_dsa::Attempt| {
            let words = attempt.streams.iter().flat_map(|stream| stream.chunks(8));
            let words = words.filter(|word| memmem::find(signature, word).is_none());
            let vectors = [
                ("mask", &attempt.y),
                ("NTT of the mask", &attempt.y_hat),
                ("w", &attempt.w),
                ("c s1", &attempt.cs1),
                ("c s2", &attempt.cs2),
                ("c t0", &attempt.ct0),
            ];
            let vectors =
                vectors.map(|(name, vector)| Self::polynomials(name, ring, vector, response));
            words.map(|word| Self::of("streams of the mask", word)).chain(vectors).sum::<Self>()
        };
        Self::of("ρ″", mask_seed) + attempts.iter().map(of_attempt).sum()
    }
}

fn both_domains(name: &str, ring: Ring, vector: &[Polynomial]) -> Secrets {
    let transformed: Vec<_> = vector.iter().map(|a| ring.ntt(a)).collect();
    Secrets::polynomials(name, ring, vector, &[])
        + Secrets::polynomials(&format!("NTT of {name}"), ring, &transformed, &[])
}

/// BitPack of FIPS 204.
fn pack_below(top: i32, vector: &[Polynomial], bits: usize) -> Vec<u8> {
    pack(&vector.iter().map(|a| a.map(|a| top - a)).collect::<Vec<_>>(), bits)
}

fn random<const N: usize>() -> [u8; N] {
    std::array::from_fn(|_| fastrand::u8(..))
}
