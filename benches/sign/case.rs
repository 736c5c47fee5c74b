//! What is measured.

use openssl::ec::{EcGroup, EcKey};
use openssl::pkey::{PKey, Private};
use openssl::{hash::MessageDigest, nid::Nid, rsa::Rsa, sign::Verifier};
use std::fmt;
use tinkey::{Backend, KeyType};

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
        let on =
            |curve| PKey::from_ec_key(EcKey::generate(EcGroup::from_curve_name(curve)?.as_ref())?);
        let generate = || match self.key_type {
            KeyType::Rsa { bits } => PKey::from_rsa(Rsa::generate(bits as u32)?),
            KeyType::P256 => on(Nid::X9_62_PRIME256V1),
            KeyType::P384 => on(Nid::SECP384R1),
            KeyType::K163 => on(Nid::SECT163K1),
            KeyType::Ed25519 => PKey::generate_ed25519(),
            _ => PKey::generate_x25519(),
        };
        let own = generate().unwrap();
        let peer = if self.key_type.derives() { generate().unwrap() } else { own.clone() };
        Keys { own, peer }
    }

    /// ECDSA's results are random, and must verify. All others must equal OpenSSL's.
    pub fn check(self, keys: &Keys, result: &[u8]) {
        let digest = match (self.work, self.key_type) {
            (Work::Sign, KeyType::P256) => MessageDigest::sha256(),
            (Work::Sign, KeyType::P384) => MessageDigest::sha384(),
            _ => return assert_eq!(result, crate::peers::openssl(self, keys)()),
        };
        assert!(Verifier::new(digest, &keys.own).unwrap().verify_oneshot(result, MESSAGE).unwrap());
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
