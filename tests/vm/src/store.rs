//! Stores that are prepared on the host, so that the guest has never seen their secrets.

use crate::secrets::{subkey, WRAP};
use crate::{checkout, Guest, Secrets};
use aes_gcm_siv::{AeadInOut, Aes256GcmSiv, KeyInit};
use argon2::{Algorithm, Argon2, Params, Version};
use openssl::bn::BigNum;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::rsa::{Padding, Rsa};
use openssl::sign::Signer;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};
use tinkey_core::key::WrappedKey;

/// A store in a guest's shared directory. It prints as the command that uses it there:
/// `tinkey --store DIR`.
pub struct Store {
    dir: PathBuf,
    /// Has the passphrase and the plaintext keys.
    private: PathBuf,
    passphrase: String,
}

impl Store {
    /// Runs `tinkey init` on the host, with a random passphrase and the lowest cost.
    pub fn create(guest: &Guest, name: &str) -> Self {
        Self::create_at(guest.share().join(name), guest.private(&format!("{name}.private")))
    }

    /// [`Store::create`] in `dir`. The new directory `private` takes what the guest must not read.
    pub fn create_at(dir: PathBuf, private: PathBuf) -> Self {
        let store = Self {
            dir,
            private,
            passphrase: std::iter::repeat_with(fastrand::alphanumeric).take(24).collect(),
        };
        fs::create_dir(&store.private).unwrap();
        fs::write(store.passphrase_file(), &store.passphrase).unwrap();
        store.on_host(|tinkey| tinkey.args(["init", "--kdf-memory", "1"]));
        store
    }

    /// The directory.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The passphrase.
    pub fn passphrase(&self) -> &str {
        &self.passphrase
    }

    /// Has OpenSSL make an RSA key, and imports it on the host.
    pub fn import(&self, name: &str, bits: u32) -> Key {
        let rsa = Rsa::generate(bits).unwrap();
        self.import_pem(name, &rsa.private_key_to_pem().unwrap());
        Key { rsa, ..self.key(name) }
    }

    /// Imports a key of any type on the host.
    pub fn import_pem(&self, name: &str, pem: &[u8]) {
        let file = self.plaintext_file(name);
        fs::write(&file, pem).unwrap();
        self.on_host(|tinkey| tinkey.args(["import", name]).arg(&file));
    }

    /// Imports a secret key on the host, under the name of its type.
    pub fn import_secret(&self, name: &str, key: &[u8]) {
        let file = self.plaintext_file(name);
        fs::write(&file, key).unwrap();
        self.on_host(|tinkey| tinkey.args(["import", name, "--type", name]).arg(&file));
    }

    /// A wrapped key, as the ioctl takes it.
    pub fn wrapped(&self, name: &str) -> Vec<u8> {
        unarmour(&self.dir.join(format!("{name}.key")))
    }

    /// Unwraps an RSA key that has two primes.
    pub fn key(&self, name: &str) -> Key {
        let wrapped = self.wrapped(name);
        let length = |at: usize| usize::from(u16::from_le_bytes([wrapped[at], wrapped[at + 1]]));
        let (nonce, public_end) = (&wrapped[24..36], 38 + length(36));
        let wrap_key = subkey(&self.master_key(), WRAP, &[0; 15]);
        let associated = WrappedKey::parse(&wrapped).unwrap().associated;
        let private = open(&wrap_key, nonce, &wrapped, associated.len());

        let (n, e) = wrapped[40..public_end].split_at(length(38));
        let [n, e] = [n, e].map(|bytes| BigNum::from_slice(bytes).unwrap());
        let [p, q, dp, dq, qinv] = std::array::from_fn(|i| {
            let little_endian = private.chunks(private.len() / 5).nth(i).unwrap();
            BigNum::from_slice(&little_endian.iter().rev().copied().collect::<Vec<_>>()).unwrap()
        });
        let (one, mut d) = (BigNum::from_u32(1).unwrap(), BigNum::new().unwrap());
        let totient = &(&p - &one) * &(&q - &one);
        d.mod_inverse(&e, &totient, &mut openssl::bn::BigNumContext::new().unwrap()).unwrap();
        let rsa = Rsa::from_private_components(n, e, d, p, q, dp, dq, qinv).unwrap();
        Key { rsa, private, message_keys: Secrets::gcm_siv("key file", &wrap_key, nonce), wrapped }
    }

    /// The master key.
    pub fn master_key(&self) -> [u8; 32] {
        self.open_vault().0
    }

    /// The passphrase, Argon2's output, the master key, the wrap key, and the keys derived from them.
    pub fn secrets(&self) -> Secrets {
        let (master_key, vault_keys) = self.open_vault();
        Secrets::of("passphrase", self.passphrase.as_bytes())
            + vault_keys
            + Secrets::aes("master key", &master_key)
            + Secrets::aes("wrap key", &subkey(&master_key, WRAP, &[0; 15]))
    }

    /// The file with the passphrase. A guest that reads it has the passphrase in RAM.
    pub fn passphrase_file(&self) -> PathBuf {
        self.private.join("passphrase")
    }

    /// The PEM file that a key was imported from. A guest that reads it has the key in RAM.
    pub fn plaintext_file(&self, name: &str) -> PathBuf {
        self.private.join(format!("{name}.pem"))
    }

    fn open_vault(&self) -> ([u8; 32], Secrets) {
        let vault = unarmour(&self.dir.join("vault"));
        let [mib, passes, lanes] =
            [0, 1, 2].map(|i| u32::from_le_bytes(vault[17..].as_chunks().0[i]));
        let (salt, nonce, mut key) = (&vault[29..45], &vault[45..57], [0; 32]);
        let params = Params::new(mib << 10, passes, lanes, None).unwrap();
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params);
        argon2.hash_password_into(self.passphrase.as_bytes(), salt, &mut key).unwrap();
        let secrets =
            Secrets::aes("Argon2's output", &key) + Secrets::gcm_siv("vault", &key, nonce);
        (open(&key, nonce, &vault, 57).try_into().unwrap(), secrets)
    }

    /// Runs a command of the CLI on this store, outside the guest.
    pub fn on_host(&self, arguments: impl FnOnce(&mut Command) -> &mut Command) {
        let mut tinkey = Command::new(checkout("target/release/tinkey"));
        tinkey.env_clear().arg("--unprotected").arg("--store").arg(&self.dir);
        tinkey.arg("--passphrase-file").arg(self.passphrase_file());
        let output = arguments(&mut tinkey).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tinkey --store '{}'", self.dir.display())
    }
}

/// The contents of a vault or key file, without their checksum.
fn unarmour(path: &Path) -> Vec<u8> {
    let mut bytes = pem::parse(fs::read(path).unwrap()).unwrap().into_contents();
    bytes.truncate(bytes.len() - 8);
    bytes
}

/// Decrypts `bytes`: associated data up to `start`, then ciphertext and tag.
fn open(key: &[u8; 32], nonce: &[u8], bytes: &[u8], start: usize) -> Vec<u8> {
    let (text, tag) = bytes[start..].split_last_chunk::<16>().unwrap();
    let (mut text, nonce) = (text.to_vec(), nonce.try_into().unwrap());
    Aes256GcmSiv::new(key.into())
        .decrypt_inout_detached(nonce, &bytes[..start], (&mut text[..]).into(), tag.into())
        .unwrap();
    text
}

/// An RSA key of a [`Store`], in the clear.
pub struct Key {
    /// The key, for OpenSSL.
    pub rsa: Rsa<Private>,
    /// The wrapped key, as the ioctl takes it.
    pub wrapped: Vec<u8>,
    /// Its private part in plaintext, as an import takes it.
    pub private: Vec<u8>,
    message_keys: Secrets,
}

impl Key {
    /// OpenSSL's signature, with SHA-256 and PKCS#1 v1.5.
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        let key = PKey::from_rsa(self.rsa.clone()).unwrap();
        Signer::new(MessageDigest::sha256(), &key).unwrap().sign_oneshot_to_vec(message).unwrap()
    }

    /// The input that the private operation turns into `result`.
    pub fn input_for(&self, result: &[u8]) -> Vec<u8> {
        let mut input = vec![0; result.len()];
        self.rsa.public_decrypt(result, &mut input, Padding::NONE).unwrap();
        input
    }

    /// The private numbers, and the keys that encrypt and authenticate them in the key file.
    pub fn secrets(&self) -> Secrets {
        Secrets::rsa(&self.rsa) + self.message_keys.clone()
    }

    /// [`Key::secrets`], and the residues that arise in signing `message`.
    pub fn signing_secrets(&self, message: &[u8]) -> Secrets {
        let signature = self.sign(message);
        self.secrets() + Secrets::rsa_operation(&self.rsa, &self.input_for(&signature), &signature)
    }

    /// [`Key::signing_secrets`], and the further values and forms that arise with AVX-512 IFMA.
    pub fn ifma_secrets(&self, message: &[u8]) -> Secrets {
        let signature = self.sign(message);
        let input = self.input_for(&signature);
        let numbers =
            Secrets::rsa(&self.rsa) + Secrets::rsa_operation(&self.rsa, &input, &signature);
        self.signing_secrets(message) + Secrets::ifma(&self.rsa, &input, numbers)
    }
}
