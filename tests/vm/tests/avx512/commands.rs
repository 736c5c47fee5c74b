//! The `tinkey` command gives right results with every type of key, while NMIs strike its slices.

use crate::keys::{Entry, Keys, MESSAGE};
use crate::machine::{Machine, TINKEY};
use openssl::hash::MessageDigest;
use openssl::pkey::{HasPublic, Id, PKey};
use openssl::sha::sha256;
use openssl::sign::Verifier;
use std::mem;
use tinkey_core::descriptor::Sha2;
use tinkey_core::task::Code;
use tinkey_oracle::secret;
use tinkey_vm::curves::shared_secret;
use tinkey_vm::LatticeKey;

/// Runs commands in a guest that sends NMIs.
pub struct Commands<'a> {
    machine: &'a Machine,
    /// The module's count of abandoned slices, when it was last read.
    abandoned: u64,
}

impl<'a> Commands<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        let mut commands = Self { machine, abandoned: 0 };
        commands.newly_abandoned();
        commands
    }

    /// Signs and derives, as far as the key can. It is its own peer, whose public key is in the store.
    pub fn use_key(&mut self, Entry { name, descriptor, key }: &Entry) {
        if descriptor.signing.is_some() {
            self.sign(name, key);
        }
        if descriptor.derives {
            self.machine.run(&format!("{TINKEY} pubkey {name} >/tmp/peer")).ok();
            self.until_struck(&format!("derive --key {name} --peer /tmp/peer"), |secret| {
                assert_eq!(secret, shared_secret(key, key));
            });
        }
    }

    /// Encrypts with GCM and computes HMAC-SHA256, which have forms of their own on this path.
    pub fn use_secret_keys(&mut self, Keys { secret_keys: [aes, hmac], text, .. }: &Keys) {
        // The ciphertext is too long for the serial line.
        let digested = "encrypt --key aes256 /text >/tmp/sealed; head -c 12 /tmp/sealed; \
                        sha256sum </tmp/sealed | head -c 64 | xxd -r -p";
        self.until_struck(digested, |output| {
            let (nonce, digest) = output.split_at(12);
            let [expected, _] = secret::gcm(aes, [nonce, &[], text], 16);
            assert_eq!(digest, sha256(&[nonce, &expected.answer].concat()));
        });
        let expected = secret::mac(hmac, Code::Hmac(Sha2::Sha256), text).answer;
        self.until_struck("mac --key hmac /text", |tag| assert_eq!(tag, expected));
    }

    /// Signs or decapsulates the `file` that the guest has for this key.
    pub fn use_lattice_key(&mut self, key: &LatticeKey, command: &str, file: &[u8]) {
        let name = key.name();
        self.until_struck(&format!("{command} --key {name} /tasks/{name}"), |output| {
            assert!(key.is_right(file, output), "{name}");
        });
    }

    /// Makes an RSA key, and signs with it.
    pub fn generate_key(&mut self) {
        self.machine.run(&format!("{TINKEY} keygen generated --type rsa2048")).ok();
        assert!(self.newly_abandoned() > 0, "control: no NMI struck the generation");
        let pem = self.machine.run(&format!("{TINKEY} pubkey generated")).bytes();
        self.sign("generated", &PKey::public_key_from_pem(&pem).unwrap());
    }

    fn sign(&mut self, name: &str, public: &PKey<impl HasPublic>) {
        self.until_struck(&format!("sign --key {name} /message"), |signature| {
            let verifier = if public.id() == Id::ED25519 {
                Verifier::new_without_digest(public)
            } else {
                Verifier::new(MessageDigest::sha256(), public)
            };
            assert!(verifier.unwrap().verify_oneshot(signature, MESSAGE).unwrap(), "{name}");
        });
    }

    /// Repeats a command, and checks each output. The control is that slices were abandoned meanwhile.
    fn until_struck(&mut self, arguments: &str, check: impl Fn(&[u8])) {
        for results in 1..=50 {
            check(&self.machine.run(&format!("{TINKEY} {arguments}")).bytes());
            let struck = self.newly_abandoned();
            if struck > 0 {
                return println!("{arguments}: {results} right, with {struck} slices abandoned");
            }
        }
        panic!("control: no NMI struck {arguments}");
    }

    fn newly_abandoned(&mut self) -> u64 {
        let count = status(self.machine, "abandoned slices").parse().unwrap();
        count - mem::replace(&mut self.abandoned, count)
    }
}

/// The last word of a row of `tinkey status`.
pub fn status(machine: &Machine, row: &str) -> String {
    let line = machine.run(&format!("{TINKEY} status | grep '{row}'")).ok();
    line.rsplit(' ').next().unwrap().into()
}
