//! What derives from a master key, by RustCrypto.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes_gcm_siv::aead::{Aead, Payload};
use aes_gcm_siv::Aes256GcmSiv;
use tinkey_core::key::WrappedKey;
use tinkey_core::subkey::{block, VAULT_ID, WRAP};
use tinkey_core::{MasterKey, VaultId};

/// One block of AES-256.
pub fn encrypt(key: &[u8; 32], block: [u8; 16]) -> [u8; 16] {
    let mut block = block.into();
    aes::Aes256::new(key.into()).encrypt_block(&mut block);
    block.into()
}

/// The subkey with a context of zeros.
pub fn subkey(master_key: &MasterKey, label: u8) -> [u8; 32] {
    [label, label + 1].map(|label| encrypt(master_key, block(label))).concat().try_into().unwrap()
}

/// The identifier of the vault that holds this key.
pub fn vault_of(master_key: &MasterKey) -> VaultId {
    encrypt(master_key, block(VAULT_ID))
}

/// The private part of a wrapped key.
pub fn open(master_key: &MasterKey, wrapped: &[u8]) -> Vec<u8> {
    let key = WrappedKey::parse(wrapped).unwrap();
    let payload = Payload { msg: &wrapped[key.associated.len()..], aad: key.associated };
    cipher(master_key).decrypt(key.nonce.into(), payload).unwrap()
}

/// An authentic key like `wrapped`, with another private part.
pub fn forge(master_key: &MasterKey, wrapped: &[u8], private: &[u8]) -> Vec<u8> {
    let key = WrappedKey::parse(wrapped).unwrap();
    let payload = Payload { msg: private, aad: key.associated };
    [key.associated, &cipher(master_key).encrypt(key.nonce.into(), payload).unwrap()].concat()
}

fn cipher(master_key: &MasterKey) -> Aes256GcmSiv {
    Aes256GcmSiv::new(&subkey(master_key, WRAP).into())
}
