//! The client of tinkey, a software HSM that keeps private keys out of RAM.
//!
//! An [`Hsm`] computes with private keys. A [`Key`] is a private key wrapped under the master key of
//! a [`Vault`], and is useless without it. A [`Store`] is a directory with a vault and key files.
//! A key's [`Policy`] limits what it may do. Every type here is `Send` and `Sync`.
//!
//! ```no_run
//! use tinkey::{Hash, Hsm, Scheme, Store};
//!
//! let hsm = Hsm::device()?;
//! let key = Store::new("/var/lib/tinkey").key("www")?;
//! let signature = hsm.sign(&key, Scheme::Pss(Hash::Sha256), b"hello")?;
//! key.public_key().verify(Scheme::Pss(Hash::Sha256), b"hello", &signature)?;
//! # Ok::<(), tinkey::Error>(())
//! ```
//!
//! The same calls work without the kernel module, and without its protection, on
//! [`Hsm::unprotected`]. [`SigningKey`] offers them through the traits of the [`signature`] crate:
//!
//! ```
//! use tinkey::signature::{Keypair, Signer, Verifier};
//! use tinkey::{Hash, Hsm, KeyType, MasterKey, Scheme, SigningKey};
//!
//! let hsm = Hsm::unprotected(&MasterKey::generate()?)?;
//! let key = hsm.generate(KeyType::Rsa { bits: 2048 })?;
//! let signer = SigningKey::new(hsm, key, Scheme::Pkcs1v15(Hash::Sha256));
//! let signature = signer.try_sign(b"hello")?;
//! signer.verifying_key().verify(b"hello", &signature)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Secret keys
//!
//! AES and HMAC keys are [`Key`]s too, with no public key. [`Hsm::seal`] is the simple way to encrypt,
//! and [`Hsm::encrypt_aes`] takes any [`Mode`]. [`Hsm::begin_mac`] takes a message of any length.
//!
//! ```
//! use tinkey::{Hash, Hsm, KeyType, Mac, MasterKey, PrivateKey};
//!
//! let hsm = Hsm::unprotected(&MasterKey::generate()?)?;
//! let aes = hsm.generate(KeyType::Aes256)?;
//! let sealed = hsm.seal(&aes, b"header", b"hello")?;
//! assert_eq!(*hsm.open(&aes, b"header", &sealed)?, b"hello");
//!
//! let hmac = hsm.import(&PrivateKey::from_secret(KeyType::Hmac, &[7; 32])?)?;
//! let tag = hsm.mac(&hmac, Mac::Hmac(Hash::Sha256), b"hello")?;
//! hsm.verify_mac(&hmac, Mac::Hmac(Hash::Sha256), b"hello", &tag)?;
//! # Ok::<(), tinkey::Error>(())
//! ```
//!
//! # Post-quantum keys
//!
//! ML-DSA signs with [`Scheme::MlDsa`]. [`Mu`] adds a context, and takes a message in parts. With
//! ML-KEM, anyone who has the public key can make a secret that only the private key recovers.
//!
//! ```
//! use tinkey::{Hsm, KeyType, MasterKey, Scheme};
//!
//! let hsm = Hsm::unprotected(&MasterKey::generate()?)?;
//! let signer = hsm.generate(KeyType::MlDsa65)?;
//! let signature = hsm.sign(&signer, Scheme::MlDsa, b"hello")?;
//! signer.public_key().verify(Scheme::MlDsa, b"hello", &signature)?;
//!
//! let recipient = hsm.generate(KeyType::MlKem768)?;
//! let (ciphertext, secret) = recipient.public_key().encapsulate()?;
//! assert_eq!(hsm.decapsulate(&recipient, &ciphertext)?, secret);
//! # Ok::<(), tinkey::Error>(())
//! ```
//!
//! # Secrets in this process
//!
//! With the device, using and generating a key do not bring it into the process. A [`MasterKey`], a
//! [`PrivateKey`] and the result of [`Hsm::unwrap_key`] are keys in its RAM. This crate wipes its own
//! copies of them; [`scrubbed`] says what a program that handles them has to add.

#![deny(unsafe_code)]
// A catch-all would give a new variant the behaviour of an old one, and still compile.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod armour;
mod backend;
mod certificate;
mod curve;
mod device;
mod error;
mod hash;
mod hsm;
mod import;
mod key;
mod key_type;
mod lattice;
mod master_key;
mod names;
mod numbers;
mod observer;
mod plain_file;
mod policy;
mod private_key;
mod public_key;
mod random;
mod record;
mod revocations;
mod rsa;
#[cfg(feature = "rustls")]
pub mod rustls;
mod scheme;
mod scrub;
mod secret;
mod signer;
mod status;
mod store;
mod vault;
mod wiped;

pub use backend::Backend;
pub use certificate::Certificate;
pub use device::Device;
pub use error::{Error, ImportError, Result};
pub use hash::Hash;
pub use hsm::{Hsm, MacStream};
pub use key::{Fingerprint, Key};
pub use key_type::KeyType;
pub use lattice::Mu;
pub use master_key::{MasterKey, VaultId};
#[doc(hidden)]
pub use observer::Observer;
pub use policy::{Origin, Policy, Refusal, Use};
pub use private_key::PrivateKey;
pub use public_key::PublicKey;
pub use revocations::Revocations;
/// Only for the timing test, and no part of the API.
#[doc(hidden)]
pub use rsa::encryption as rsa_encryption;
pub use scheme::{Oaep, Padding, Scheme};
pub use scrub::scrubbed;
pub use secret::{Counter, Gcm, KeyWrap, Mac, Mode};
pub use signature;
pub use signer::{Signature, SigningKey, VerifyingKey};
pub use status::{Counters, Protection, Status, Transactions};
pub use store::Store;
/// Only for tinkey's own PKCS#11 library, and no part of the API.
#[doc(hidden)]
pub mod token {
    pub use crate::record::{Attributes, Record};
    pub use crate::secret::padding;
    pub use crate::store::{Edit, Entry};
    pub use crate::wiped::Wiped;
}
pub use vault::{passphrase_in_file, Ask, Holder, HolderKind, KdfCost, RecoveryCode, Vault, WayIn};
pub use zeroize::Zeroizing;
