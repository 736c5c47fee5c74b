//! The parameter sets of ML-DSA and ML-KEM, and OpenSSL 4 as the other party for their keys.

use crate::token::*;
use cryptoki_sys::*;
use std::fs;
use tempfile::TempDir;
use tinkey::{KeyType, PrivateKey};
use tinkey_oracle::openssl4::Openssl4;

/// A parameter set, as PKCS#11 and the two standards describe it.
pub struct Set {
    pub name: &'static str,
    pub key_type: KeyType,
    pub family: CK_KEY_TYPE,
    pub number: CK_ULONG,
    pub public_len: usize,
    /// The length of a signature or a ciphertext.
    pub output_len: usize,
    expanded_len: usize,
}

pub const SETS: &[Set] = &[
    set("ML-DSA-44", KeyType::MlDsa44, CKK_ML_DSA, CKP_ML_DSA_44, [1312, 2420, 2560]),
    set("ML-DSA-65", KeyType::MlDsa65, CKK_ML_DSA, CKP_ML_DSA_65, [1952, 3309, 4032]),
    set("ML-DSA-87", KeyType::MlDsa87, CKK_ML_DSA, CKP_ML_DSA_87, [2592, 4627, 4896]),
    set("ML-KEM-768", KeyType::MlKem768, CKK_ML_KEM, CKP_ML_KEM_768, [1184, 1088, 2400]),
    set("ML-KEM-1024", KeyType::MlKem1024, CKK_ML_KEM, CKP_ML_KEM_1024, [1568, 1568, 3168]),
];
pub const DSA: &[Set] = SETS.split_at(3).0;
pub const KEM: &[Set] = SETS.split_at(3).1;

const fn set(
    name: &'static str,
    key_type: KeyType,
    family: CK_KEY_TYPE,
    number: CK_ULONG,
    [public_len, output_len, expanded_len]: [usize; 3],
) -> Set {
    Set { name, key_type, family, number, public_len, output_len, expanded_len }
}

impl Set {
    pub fn generator(&self) -> CK_MECHANISM_TYPE {
        if self.family == CKK_ML_DSA {
            CKM_ML_DSA_KEY_PAIR_GEN
        } else {
            CKM_ML_KEM_KEY_PAIR_GEN
        }
    }

    pub fn seed_len(&self) -> usize {
        if self.family == CKK_ML_DSA {
            32
        } else {
            64
        }
    }

    pub fn template(&self, class: CK_OBJECT_CLASS, more: &[Attribute]) -> Vec<Attribute> {
        let own = [
            number(CKA_CLASS, class),
            number(CKA_KEY_TYPE, self.family),
            number(CKA_PARAMETER_SET, self.number),
        ];
        [&own, more].concat()
    }
}

impl Session {
    /// The new private and public key.
    pub fn generate_set(
        self,
        set: &Set,
        private: &[Attribute],
        public: &[Attribute],
    ) -> Result<[CK_OBJECT_HANDLE; 2]> {
        let public = [&[number(CKA_PARAMETER_SET, set.number)], public].concat();
        self.generate_by(plain(set.generator()), private, &public)
    }

    pub fn generate_by(
        self,
        mut how: CK_MECHANISM,
        private: &[Attribute],
        public: &[Attribute],
    ) -> Result<[CK_OBJECT_HANDLE; 2]> {
        let (private, public, mut pair) = (raw(private), raw(public), (0, 0));
        call!(C_GenerateKeyPair(
            self.0,
            &mut how,
            start(&public),
            len(&public),
            start(&private),
            len(&private),
            &mut pair.1,
            &mut pair.0
        ))
        .map(|()| pair.into())
    }
}

/// A key in OpenSSL's hands. Its directory has the file `public`, and may have `private`.
pub struct Peer {
    pub set: &'static Set,
    dir: TempDir,
    openssl: Openssl4,
}

impl Peer {
    fn new(set: &'static Set) -> Self {
        let dir = TempDir::new().unwrap();
        Self { set, openssl: Openssl4::new(set.name, dir.path()).unwrap(), dir }
    }

    pub fn generate(set: &'static Set) -> Self {
        let peer = Self::new(set);
        peer.run(&format!(
            "genpkey -algorithm {} -out private -outpubkey public -outform DER",
            set.name
        ));
        peer
    }

    pub fn of_public(set: &'static Set, info: &[u8]) -> Self {
        let peer = Self::new(set);
        peer.write("public", info);
        peer
    }

    /// Puts the key in the store, as the `tinkey` command would. Gives the private and the public half.
    pub fn put_on(&self, token: &Token, session: Session) -> [CK_OBJECT_HANDLE; 2] {
        let key = token.hsm.import(&PrivateKey::parse(&self.read("private")).unwrap()).unwrap();
        token.store.insert(self.set.name, &key).unwrap();
        [CKO_PRIVATE_KEY, CKO_PUBLIC_KEY].map(|class| session.object(class, self.set.name))
    }

    /// The SubjectPublicKeyInfo.
    pub fn info(&self) -> Vec<u8> {
        self.read("public")
    }

    /// `form` is OpenSSL's name for what the file holds.
    pub fn pkcs8(&self, form: &str) -> Vec<u8> {
        let scheme = self.set.name[..6].to_lowercase();
        self.run(&format!(
            "pkey -in private -outform DER -provparam {scheme}.output_formats={form}"
        ))
    }

    pub fn public(&self) -> Vec<u8> {
        last(self.info(), self.set.public_len)
    }

    pub fn seed(&self) -> Vec<u8> {
        last(self.pkcs8("seed-only"), self.set.seed_len())
    }

    pub fn expanded(&self) -> Vec<u8> {
        last(self.pkcs8("priv-only"), self.set.expanded_len)
    }

    /// Each of the `options` is one of `-pkeyopt`.
    pub fn sign(&self, message: &[u8], options: &[String]) -> Vec<u8> {
        self.write("message", message);
        self.run(&format!("pkeyutl -sign -inkey private -rawin -in message{}", pkeyopts(options)))
    }

    pub fn verifies(&self, message: &[u8], options: &[String], signature: &[u8]) -> bool {
        self.write("message", message);
        self.write("signature", signature);
        let line = "pkeyutl -verify -pubin -inkey public -rawin -in message -sigfile signature";
        let outcome = self.openssl.try_run(&format!("{line}{}", pkeyopts(options)), b"");
        outcome.is_ok()
    }

    /// A ciphertext and its secret.
    pub fn encapsulate(&self) -> (Vec<u8>, Vec<u8>) {
        let ciphertext = self.run("pkeyutl -encap -pubin -inkey public -secret secret");
        (ciphertext, self.read("secret"))
    }

    pub fn decapsulate(&self, ciphertext: &[u8]) -> Vec<u8> {
        self.write("ciphertext", ciphertext);
        self.run("pkeyutl -decap -inkey private -in ciphertext -secret secret");
        self.read("secret")
    }

    /// The object identifier of a hash function as DER, and its digest of `message`.
    pub fn digest(&self, hash: &str, message: &[u8]) -> (Vec<u8>, Vec<u8>) {
        self.write("message", message);
        self.run(&format!("asn1parse -genstr OID:{hash} -out oid"));
        let length = match hash {
            "SHAKE128" => " -xoflen 32",
            "SHAKE256" => " -xoflen 64",
            _ => "",
        };
        (self.read("oid"), self.run(&format!("dgst -{hash}{length} -binary message")))
    }

    fn run(&self, line: &str) -> Vec<u8> {
        self.openssl.run(line, b"")
    }

    fn write(&self, name: &str, contents: &[u8]) {
        fs::write(self.dir.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.dir.path().join(name)).unwrap()
    }
}

fn pkeyopts(options: &[String]) -> String {
    options.iter().map(|option| format!(" -pkeyopt {option}")).collect()
}

fn last(mut der: Vec<u8>, len: usize) -> Vec<u8> {
    der.split_off(der.len() - len)
}
