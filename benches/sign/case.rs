//! What is measured.

use openssl::pkey::{PKey, Private};
use openssl::pkey_ctx::PkeyCtx;
use openssl::rsa::{Padding, Rsa};
use openssl::{hash::MessageDigest, md::Md, sign::Verifier};
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use tinkey::{Backend, Hash, KeyType, PublicKey};
use tinkey_core::descriptor::Signing;
use tinkey_core::lattice::Lattice;
use tinkey_core::KeyKind;

pub const MESSAGE: &[u8] = &[0x5a; 32];

/// Does a case's work once, and gives the result.
pub type Operation = Box<dyn FnMut() -> Vec<u8>>;

#[derive(Clone, Copy)]
pub enum Work {
    Sign,
    Decrypt,
    Derive,
    Decapsulate,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub key_type: KeyType,
    pub work: Work,
    /// Here tsx and copker run the same arena code, without a transaction or a stopped machine.
    pub backend: Backend,
}

/// The key that all implementations use, and the other side of a key agreement.
pub struct Keys {
    pub own: PKey<Private>,
    pub peer: PKey<Private>,
    /// The encryption of [`MESSAGE`] if the case decrypts, one of ML-KEM if it decapsulates, and otherwise
    /// empty.
    pub ciphertext: Vec<u8>,
}

impl Case {
    pub const ALL: &[Self] = &[
        Self::new(KeyType::Rsa { bits: 2048 }, Work::Sign),
        Self::new(KeyType::Rsa { bits: 2048 }, Work::Decrypt),
        Self::new(KeyType::Rsa { bits: 3072 }, Work::Sign),
        Self::new(KeyType::Rsa { bits: 4096 }, Work::Sign),
        Self::new(KeyType::P256, Work::Sign),
        Self::new(KeyType::P256, Work::Derive),
        Self::new(KeyType::P384, Work::Sign),
        Self::new(KeyType::P521, Work::Sign),
        Self::new(KeyType::P521, Work::Derive),
        Self::new(KeyType::Secp256k1, Work::Sign),
        Self::new(KeyType::Ed25519, Work::Sign),
        Self::new(KeyType::X25519, Work::Derive),
        Self::new(KeyType::K163, Work::Derive),
        Self::new(KeyType::MlDsa44, Work::Sign),
        Self::new(KeyType::MlDsa65, Work::Sign),
        Self::new(KeyType::MlDsa87, Work::Sign),
        Self::new(KeyType::MlKem768, Work::Decapsulate),
        Self::new(KeyType::MlKem1024, Work::Decapsulate),
        Self { backend: Backend::Tsx, ..Self::new(KeyType::Rsa { bits: 2048 }, Work::Sign) },
    ];

    pub const fn new(key_type: KeyType, work: Work) -> Self {
        Self { key_type, work, backend: Backend::Register }
    }

    pub fn keys(self) -> Keys {
        let generate = || match self.key_type.kind() {
            KeyKind::Rsa { bits } => PKey::from_rsa(Rsa::generate(bits as u32).unwrap()).unwrap(),
            KeyKind::Curve(curve) => tinkey_oracle::curve::generate(curve),
            KeyKind::Lattice(lattice) => generate_lattice(lattice),
            KeyKind::Secret(_) => panic!("a secret key is no key pair"),
        };
        let own = generate();
        let peer = if self.key_type.derives() { generate() } else { own.clone() };
        let ciphertext = match self.work {
            Work::Decrypt => encrypt(&own),
            Work::Decapsulate => encapsulate(&own),
            Work::Sign | Work::Derive => Vec::new(),
        };
        Keys { own, peer, ciphertext }
    }

    /// How the case signs, if it does.
    pub fn signing(self) -> Option<Signing> {
        match self.work {
            Work::Sign => Some(self.key_type.descriptor().signing.expect("the key signs")),
            Work::Decrypt | Work::Derive | Work::Decapsulate => None,
        }
    }

    /// The hash of the message. Only RSA and ECDSA signatures use it.
    pub fn hash(self) -> Hash {
        match self.signing() {
            Some(Signing::Ecdsa { hash, .. }) => hash.into(),
            Some(Signing::Rsa | Signing::Ed25519 | Signing::MlDsa) | None => Hash::Sha256,
        }
    }

    /// The results of ECDSA and ML-DSA are random, so they must verify. All others must equal `expected`, which
    /// gives OpenSSL's result.
    pub fn check(self, keys: &Keys, result: &[u8], expected: impl FnOnce() -> Vec<u8>) {
        match self.signing() {
            Some(Signing::Ecdsa { .. }) => {
                let digest = MessageDigest::from_name(&self.hash().to_string()).unwrap();
                let mut verifier = Verifier::new(digest, &keys.own).unwrap();
                assert!(verifier.verify_oneshot(result, MESSAGE).unwrap());
            }
            Some(Signing::MlDsa) => {
                let mut verifier = Verifier::new_without_digest(&keys.own).unwrap();
                assert!(verifier.verify_oneshot(result, &messages()()).unwrap());
            }
            Some(Signing::Rsa | Signing::Ed25519) | None => assert_eq!(result, expected()),
        }
    }
}

/// The name of the case's row.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let work = match self.work {
            Work::Sign if self.backend != Backend::Register => "arena",
            Work::Sign => "sign",
            Work::Decrypt => "decrypt",
            Work::Derive => "derive",
            Work::Decapsulate => "decapsulate",
        };
        write!(f, "{} {work}", self.key_type)
    }
}

/// Gives another message of 32 bytes at each call. ML-DSA tries until a signature is fit to release, so
/// its time is a mean over many messages.
pub fn messages() -> impl Fn() -> [u8; 32] + Sync {
    let count = AtomicU64::new(0);
    move || {
        let mut message = [0; 32];
        message[..8].copy_from_slice(&count.fetch_add(1, Ordering::Relaxed).to_le_bytes());
        message
    }
}

/// The bindings cannot name these algorithms, so OpenSSL gets a random seed as PKCS#8.
fn generate_lattice(lattice: Lattice) -> PKey<Private> {
    let mut seed = vec![0; lattice.seed_len()];
    openssl::rand::rand_bytes(&mut seed).unwrap();
    PKey::private_key_from_der(&tinkey_oracle::openssl4::seed_as_pkcs8(lattice, &seed)).unwrap()
}

fn encapsulate(key: &PKey<Private>) -> Vec<u8> {
    PublicKey::parse(&key.public_key_to_der().unwrap()).unwrap().encapsulate().unwrap().0
}

fn encrypt(key: &PKey<Private>) -> Vec<u8> {
    let (mut context, mut ciphertext) = (PkeyCtx::new(key).unwrap(), Vec::new());
    context.encrypt_init().unwrap();
    use_oaep(&mut context);
    context.encrypt_to_vec(MESSAGE, &mut ciphertext).unwrap();
    ciphertext
}

/// Chooses the padding that every implementation decrypts with.
pub fn use_oaep(context: &mut PkeyCtx<Private>) {
    context.set_rsa_padding(Padding::PKCS1_OAEP).unwrap();
    context.set_rsa_oaep_md(Md::sha256()).unwrap();
    context.set_rsa_mgf1_md(Md::sha256()).unwrap();
}
