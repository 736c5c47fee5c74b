//! Keys on the curves, with OpenSSL as the other party.

mod cli;
mod dumps;

use openssl::bn::BigNumContext;
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcKey, PointConversionForm};
use openssl::nid::Nid;
use openssl::pkey::{HasPublic, PKey, Private};
use openssl::sign::Signer;

/// The CLI's names.
const CURVES: [&str; 5] = ["p256", "p384", "k163", "ed25519", "x25519"];

fn generate(curve: &str) -> PKey<Private> {
    let name = match curve {
        "ed25519" => return PKey::generate_ed25519().unwrap(),
        "x25519" => return PKey::generate_x25519().unwrap(),
        "p256" => Nid::X9_62_PRIME256V1,
        "p384" => Nid::SECP384R1,
        _ => Nid::SECT163K1,
    };
    EcKey::generate(&EcGroup::from_curve_name(name).unwrap()).unwrap().try_into().unwrap()
}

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
