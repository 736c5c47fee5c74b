//! Keys on the curves, with OpenSSL as the other party.

mod cli;
mod dumps;

use openssl::bn::BigNumContext;
use openssl::derive::Deriver;
use openssl::ec::PointConversionForm;
use openssl::pkey::{HasPublic, PKey, Private};
use openssl::sign::Signer;
use tinkey_oracle::curve::generate;

/// The public key, as the ioctl takes it.
fn point(key: &PKey<Private>) -> Vec<u8> {
    let Ok(key) = key.ec_key() else { return key.raw_public_key().unwrap() };
    let context = &mut BigNumContext::new().unwrap();
    key.public_key().to_bytes(key.group(), PointConversionForm::UNCOMPRESSED, context).unwrap()
}

fn shared_secret(key: &PKey<Private>, peer: &PKey<impl HasPublic>) -> Vec<u8> {
    let mut deriver = Deriver::new(key).unwrap();
    deriver.set_peer(peer).unwrap();
    deriver.derive_to_vec().unwrap()
}

fn ed25519_signature(key: &PKey<Private>, message: &[u8]) -> Vec<u8> {
    Signer::new_without_digest(key).unwrap().sign_oneshot_to_vec(message).unwrap()
}
