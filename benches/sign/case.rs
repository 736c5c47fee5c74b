//! What is measured.

use openssl::pkey::{PKey, Private};
use openssl::{hash::MessageDigest, rsa::Rsa, sign::Verifier};
use std::fmt;
use tinkey::{Backend, Hash, KeyType};
use tinkey_core::descriptor::Signing;
use tinkey_core::KeyKind;

pub const MESSAGE: &[u8] = &[0x5a; 32];

#[derive(Clone, Copy)]
pub enum Work {
    Sign,
    Derive,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub key_type: KeyType,
    pub work: Work,
    pub threads: u32,
    /// Here tsx and copker run the same arena code, without a transaction or a stopped machine.
    pub backend: Backend,
}

/// The key that all implementations use, and the other side of a key agreement.
pub struct Keys {
    pub own: PKey<Private>,
    pub peer: PKey<Private>,
}

impl Case {
    pub const ALL: &[Self] = &[
        Self::new(KeyType::Rsa { bits: 2048 }, Work::Sign),
        Self::new(KeyType::Rsa { bits: 3072 }, Work::Sign),
        Self::new(KeyType::Rsa { bits: 4096 }, Work::Sign),
        Self::new(KeyType::P256, Work::Sign),
        Self::new(KeyType::P256, Work::Derive),
        Self::new(KeyType::P384, Work::Sign),
        Self::new(KeyType::Ed25519, Work::Sign),
        Self::new(KeyType::X25519, Work::Derive),
        Self::new(KeyType::K163, Work::Derive),
        Self { backend: Backend::Tsx, ..Self::new(KeyType::Rsa { bits: 2048 }, Work::Sign) },
        Self { threads: 2, ..Self::new(KeyType::Rsa { bits: 2048 }, Work::Sign) },
        Self { threads: 2, ..Self::new(KeyType::P256, Work::Sign) },
    ];

    pub const fn new(key_type: KeyType, work: Work) -> Self {
        Self { key_type, work, threads: 1, backend: Backend::Register }
    }

    pub fn keys(self) -> Keys {
        let generate = || match self.key_type.kind() {
            KeyKind::Rsa { bits } => PKey::from_rsa(Rsa::generate(bits as u32).unwrap()).unwrap(),
            KeyKind::Curve(curve) => tinkey_oracle::curve::generate(curve),
        };
        let own = generate();
        let peer = if self.key_type.derives() { generate() } else { own.clone() };
        Keys { own, peer }
    }

    /// How the case signs, or `None` if it derives.
    pub fn signing(self) -> Option<Signing> {
        match self.work {
            Work::Sign => Some(self.key_type.descriptor().signing.expect("the key signs")),
            Work::Derive => None,
        }
    }

    /// The hash of the message. Ed25519 and key agreement ignore it.
    pub fn hash(self) -> Hash {
        match self.signing() {
            Some(Signing::Ecdsa { hash, .. }) => hash.into(),
            Some(Signing::Rsa | Signing::Ed25519) | None => Hash::Sha256,
        }
    }

    /// ECDSA's results are random, so they must verify. All others must equal `expected`, which
    /// gives OpenSSL's result.
    pub fn check(self, keys: &Keys, result: &[u8], expected: impl FnOnce() -> Vec<u8>) {
        match self.signing() {
            Some(Signing::Ecdsa { .. }) => {
                let digest = MessageDigest::from_name(&self.hash().to_string()).unwrap();
                let mut verifier = Verifier::new(digest, &keys.own).unwrap();
                assert!(verifier.verify_oneshot(result, MESSAGE).unwrap());
            }
            Some(Signing::Rsa | Signing::Ed25519) | None => assert_eq!(result, expected()),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let work = match self.work {
            Work::Sign => "sign",
            Work::Derive => "derive",
        };
        match self.threads {
            1 if self.backend != Backend::Register => {
                write!(f, "{} {work}, arena code", self.key_type)
            }
            1 => write!(f, "{} {work}", self.key_type),
            threads => write!(f, "{} {work}, {threads} threads", self.key_type),
        }
    }
}
