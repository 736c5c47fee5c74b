//! A store with a key of each type, and the other files that the guest boots with.

use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use std::fs;
use std::path::Path;
use std::process::Command;
use tinkey_core::algorithms::RSA;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::Descriptor;
use tinkey_core::key::{Public, WrappedKey};
use tinkey_core::lattice::Lattice;
use tinkey_oracle::curve::generate;
use tinkey_vm::{LatticeKey, Request, Store};

/// The contents of the guest's `/message`.
pub const MESSAGE: &[u8] = b"a message\n";

/// A key of the store, in the clear.
pub struct Entry {
    pub name: String,
    pub descriptor: &'static Descriptor,
    pub key: PKey<Private>,
}

pub struct Keys {
    pub store: Store,
    pub entries: Vec<Entry>,
    /// A key of each set of ML-DSA and ML-KEM, and its [`LatticeKey::task`]. The guest has that file in
    /// `/tasks`.
    pub lattices: Vec<(LatticeKey, &'static str, Vec<u8>)>,
    /// Each kind of request that each key serves, but of ML-DSA and ML-KEM only one set's. The guest has its
    /// files in `/requests`.
    pub requests: Vec<Request>,
    /// The bytes of the keys `aes256` and `hmac`.
    pub secret_keys: [[u8; 32]; 2],
    /// The requests of those two that have routines of their own on this path. They are in `/requests` too.
    pub secret_requests: Vec<Request>,
    /// The contents of the guest's `/text`. The slices of a shorter one are so quick that NMIs seldom
    /// strike them.
    pub text: Vec<u8>,
}

impl Keys {
    /// Makes the guest's files in `dir/root`.
    pub fn create(dir: &Path) -> Self {
        let root = dir.join("root");
        fs::create_dir(&root).unwrap();
        fs::write(root.join("message"), MESSAGE).unwrap();
        let store = Store::create_at(root.join("store"), dir.join("private"));
        let (secret_keys @ [aes, hmac], text) = ([random(), random()], b"y\n".repeat(128 << 10));
        fs::write(root.join("text"), &text).unwrap();
        store.import_secret("aes256", &aes);
        store.import_secret("hmac", &hmac);
        let start = &text[..16 << 10];
        let secret_requests =
            Request::gcm(&aes, start).into_iter().chain([Request::hmac(&hmac, start)]).collect();
        let (entries, lattices, requests) = Default::default();
        let mut keys =
            Self { store, entries, lattices, requests, secret_keys, secret_requests, text };
        [2048, 3072, 4096].into_iter().for_each(|bits| keys.add_rsa(bits));
        keys.add_plain_rsa();
        Curve::ALL.into_iter().for_each(|curve| keys.add_curve(curve));
        fs::create_dir(root.join("tasks")).unwrap();
        Lattice::ALL.into_iter().for_each(|lattice| keys.add_lattice(lattice, &root.join("tasks")));
        for request in keys.requests.iter().chain(&keys.secret_requests) {
            let dir = root.join(format!("requests/{request}"));
            fs::create_dir_all(&dir).unwrap();
            fs::write(dir.join("key"), keys.store.wrapped(&request.key)).unwrap();
            fs::write(dir.join("input"), &request.input).unwrap();
        }
        keys
    }

    fn add_rsa(&mut self, bits: u32) {
        let name = format!("rsa{bits}");
        let key = self.store.import(&name, bits);
        self.requests.push(Request::rsa_with_ifma(&name, &key));
        self.entries.push(Entry { name, descriptor: &RSA, key: key.rsa.try_into().unwrap() });
    }

    /// Of a key with three primes, the store keeps only the private exponent.
    fn add_plain_rsa(&mut self) {
        let name = "rsa2048-plain";
        let pem =
            Command::new("openssl").args(["genrsa", "-primes", "3", "2048"]).output().unwrap();
        let key = Rsa::private_key_from_pem(&pem.stdout).unwrap();
        self.store.import_pem(name, &pem.stdout);
        let wrapped = self.store.wrapped(name);
        assert!(matches!(WrappedKey::parse(&wrapped).unwrap().public, Public::RsaPlain(_)));
        self.requests.push(Request::plain_rsa(name, &key));
        self.entries.push(Entry {
            name: name.into(),
            descriptor: &RSA,
            key: key.try_into().unwrap(),
        });
    }

    fn add_lattice(&mut self, lattice: Lattice, tasks: &Path) {
        let key = LatticeKey::random(lattice);
        self.store.import_pem(key.name(), &key.pem());
        self.requests.extend((lattice == Lattice::MlDsa65).then(|| Request::ml_dsa(&key)));
        self.requests
            .extend((lattice == Lattice::MlKem768).then(|| Request::decapsulation(&key, false)));
        let (command, file) = key.task();
        fs::write(tasks.join(key.name()), &file).unwrap();
        self.lattices.push((key, command, file));
    }

    fn add_curve(&mut self, curve: Curve) {
        let (descriptor, key) = (curve.descriptor(), generate(curve));
        self.store.import_pem(descriptor.name, &key.private_key_to_pem_pkcs8().unwrap());
        self.requests.extend(Request::all_on(curve, &key, &generate(curve)));
        self.entries.push(Entry { name: descriptor.name.into(), descriptor, key });
    }
}

fn random() -> [u8; 32] {
    std::array::from_fn(|_| fastrand::u8(..))
}
