//! Requests that the guest repeats while the host takes dumps.

use crate::curves::{ed25519_secrets, ed25519_signature, nonce, point, scalar, shared_secret};
use crate::lattices::decapsulate;
use crate::{Key, LatticeKey, Operation, Secrets};
use openssl::pkey::{PKey, Private};
use openssl::rsa::{Padding, Rsa};
use std::fmt;
use tinkey_abi::operation::{
    DECAPSULATE, DECRYPT, DERIVE, ECDSA_SIGN, EDDSA_SIGN, ENCRYPT, MAC, MLDSA_SIGN, RSA_PRIVATE,
};
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{Descriptor, Sha2, Signing};
use tinkey_core::task::Code;
use tinkey_oracle::secret::{self, Case};

/// The digest for ECDSA, and the message for the other signatures.
const INPUT: &[u8; 32] = b"thirty-two bytes that get signed";

/// A request for `tinkey-guest repeat`, and what the host knows about it.
pub struct Request {
    /// The name of its key in the store.
    pub key: String,
    /// One of [`tinkey_abi::operation`].
    pub operation: u32,
    /// The input, as the ioctl takes it.
    pub input: Vec<u8>,
    /// The names of some secrets that its workspace holds under seal. A control looks for them there.
    pub sealed: &'static [&'static str],
    /// The same for the ZMM registers.
    pub held: &'static [&'static str],
    /// The secrets that are the same each time.
    secrets: Secrets,
    answer: Answer,
}

/// What makes an output right.
enum Answer {
    Exactly(Vec<u8>),
    /// It is an ECDSA signature by this key.
    Ecdsa(PKey<Private>, Curve),
    /// It is a signature of ML-DSA by this key.
    MlDsa(Box<LatticeKey>),
}

impl Request {
    /// Each kind of request that a key on `curve` serves. The key has the curve's name in the store.
    pub fn all_on(curve: Curve, key: &PKey<Private>, peer: &PKey<Private>) -> Vec<Self> {
        let Descriptor { name, signing, derives, .. } = *curve.descriptor();
        let (peer_digits, held) = Secrets::peer_in_digits(curve, &point(peer));
        let agreement = derives.then(|| Self {
            key: name.into(),
            operation: DERIVE,
            input: point(peer),
            sealed: &["scalar"],
            held,
            secrets: scalar(key).with_digits() + peer_digits,
            answer: Answer::Exactly(shared_secret(key, peer)),
        });
        let signature = signing.map(|signing| match signing {
            Signing::Ecdsa { .. } => Self {
                key: name.into(),
                operation: ECDSA_SIGN,
                input: INPUT.into(),
                sealed: &["scalar", "nonce", "nonce / R"],
                held: &[],
                secrets: scalar(key).with_digits(),
                answer: Answer::Ecdsa(key.clone(), curve),
            },
            Signing::Ed25519 => Self {
                key: name.into(),
                operation: EDDSA_SIGN,
                input: INPUT.into(),
                sealed: &["seed", "scalar", "prefix", "nonce"],
                held: &[],
                secrets: ed25519_secrets(key, INPUT).with_digits(),
                answer: Answer::Exactly(ed25519_signature(key, INPUT)),
            },
            Signing::Rsa | Signing::MlDsa => panic!("no curve signs so"),
        });
        agreement.into_iter().chain(signature).collect()
    }

    /// A signature by an RSA key with two primes, on a CPU that has IFMA.
    pub fn rsa_with_ifma(name: &str, key: &Key) -> Self {
        let signature = key.sign(INPUT);
        Self {
            key: name.into(),
            operation: RSA_PRIVATE,
            input: key.input_for(&signature),
            sealed: &["p", "q", "dp", "dq", "qinv", "table * 2^δ mod p", "power * 2^δ mod p"],
            held: &["p, in 52-bit digits", "q, in 52-bit digits"],
            secrets: key.ifma_secrets(INPUT),
            answer: Answer::Exactly(signature),
        }
    }

    /// A signature by an RSA key of which the store keeps only the private exponent.
    pub fn plain_rsa(name: &str, key: &Rsa<Private>) -> Self {
        let [mut signature, mut input] = [(); 2].map(|()| vec![0; key.size() as usize]);
        key.private_encrypt(INPUT, &mut signature, Padding::PKCS1).unwrap();
        key.public_decrypt(&signature, &mut input, Padding::NONE).unwrap();
        Self {
            key: name.into(),
            operation: RSA_PRIVATE,
            input,
            sealed: &["d"],
            held: &[],
            secrets: Secrets::of("d", &key.d().to_vec()).with_digits(),
            answer: Answer::Exactly(signature),
        }
    }

    /// A signature by a key that has its type's name in the store.
    pub fn ml_dsa(key: &LatticeKey) -> Self {
        Self {
            key: key.name().into(),
            operation: MLDSA_SIGN,
            input: key.mu(INPUT).into(),
            sealed: &["seed", "NTT of s1", "NTT of s2", "NTT of t0", "ρ″", "mask"],
            held: &[],
            secrets: key.secrets(),
            answer: Answer::MlDsa(Box::new(LatticeKey::new(key.lattice, &key.seed))),
        }
    }

    /// A decapsulation by such a key, of a ciphertext that is valid or has one wrong bit.
    pub fn decapsulation(key: &LatticeKey, is_valid: bool) -> Self {
        let (input, secrets) = key.decapsulation(is_valid);
        Self {
            key: key.name().into(),
            operation: DECAPSULATE,
            answer: Answer::Exactly(decapsulate(key.lattice, &key.seed, &input)),
            input,
            sealed: &["seed", "NTT of s", "m′", "r"],
            held: &[],
            secrets: key.secrets() + secrets,
        }
    }

    /// Encrypting and decrypting with GCM, by the key `aes256` of the store. Only the routines that take
    /// many blocks at once hold the powers of GHASH's key, so `text` must be long.
    pub fn gcm(key: &[u8; 32], text: &[u8]) -> [Self; 2] {
        let nonce = b"twelve bytes";
        secret::gcm(key, [nonce, &[], text], 16).map(|case| Self {
            sealed: &["key", "hash key"],
            held: &["powers of the hash key", "key: round keys"],
            ..Self::of_case("aes256", case, Secrets::aes_key(key, nonce))
        })
    }

    /// HMAC-SHA256, by the key `hmac` of the store.
    pub fn hmac(key: &[u8], text: &[u8]) -> Self {
        let case = secret::mac(key, Code::Hmac(Sha2::Sha256), text);
        Self { sealed: &["key"], ..Self::of_case("hmac", case, Secrets::hmac_key(key)) }
    }

    fn of_case(name: &str, Case { operation, input, answer }: Case, secrets: Secrets) -> Self {
        let answer = Answer::Exactly(answer);
        Self { key: name.into(), operation, input, sealed: &[], held: &[], secrets, answer }
    }

    /// Whether it is one of ML-DSA or ML-KEM.
    pub fn is_on_a_lattice(&self) -> bool {
        [MLDSA_SIGN, DECAPSULATE].contains(&self.operation)
    }

    /// The secrets that are the same each time, and those that a frozen `operation` leads to.
    pub fn secrets_in(&self, operation: &Operation) -> Secrets {
        let signing = match &self.answer {
            Answer::MlDsa(key) => key.signing_in(operation, &key.mu(INPUT)),
            Answer::Exactly(_) | Answer::Ecdsa(..) => None,
        };
        self.secrets.clone() + signing.iter().map(Secrets::signing).sum()
    }

    /// Asserts that each of the outputs is right, and returns the secrets that went into them,
    /// as bytes and as digits.
    pub fn check(&self, outputs: &[u8]) -> Secrets {
        assert!(!outputs.is_empty(), "{self} gave no output");
        match &self.answer {
            Answer::Exactly(answer) => {
                assert!(outputs.chunks(answer.len()).all(|one| one == answer), "{self} went wrong");
                self.secrets.clone()
            }
            Answer::Ecdsa(key, curve) => {
                let signatures = outputs.chunks(2 * curve.element_len());
                let nonces = signatures.map(|signature| nonce(*curve, key, INPUT, signature));
                self.secrets.clone() + nonces.sum::<Secrets>().with_digits()
            }
            Answer::MlDsa(key) => {
                let mut signatures = outputs.chunks(key.lattice.dsa().unwrap().signature_len());
                assert!(signatures.all(|one| key.is_right(INPUT, one)), "{self} went wrong");
                self.secrets.clone()
            }
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.operation {
            DERIVE => "agreement",
            DECAPSULATE => "decapsulation",
            ENCRYPT => "encryption",
            DECRYPT => "decryption",
            MAC => "authentication",
            _ => "signing",
        };
        write!(f, "{}-{kind}", self.key)
    }
}
