//! tinkey, through the client crate.

use crate::case::{messages, Case, Keys, Work, MESSAGE};
use std::env;
use tinkey::{Hash, Hsm, MasterKey, Oaep, Padding, PrivateKey, PublicKey, Scheme};
use tinkey_core::descriptor::Signing;
use tinkey_engine::Features;

/// Each call hands the wrapped key to the engine, which unwraps it anew.
pub fn operation(case: Case, keys: &Keys, path: Features) -> impl Fn() -> Vec<u8> + Sync {
    let hsm = engine_on(path);
    let key = PrivateKey::parse(&keys.own.private_key_to_pkcs8().unwrap()).unwrap();
    let key = hsm.import(&key).unwrap();
    let hsm = hsm.with_backend(case.backend).unwrap();
    let peer = PublicKey::parse(&keys.peer.public_key_to_der().unwrap()).unwrap();
    let (hash, padding) = (case.hash(), Padding::Oaep(Oaep::new(Hash::Sha256)));
    let (ciphertext, message) = (keys.ciphertext.clone(), messages());
    let is_ml_dsa = case.signing() == Some(Signing::MlDsa);
    move || match case.work {
        Work::Sign if is_ml_dsa => hsm.sign(&key, Scheme::MlDsa, &message()).unwrap(),
        Work::Sign => hsm.sign(&key, case.key_type.scheme(hash).unwrap(), MESSAGE).unwrap(),
        Work::Decrypt => hsm.decrypt(&key, &padding, &ciphertext).unwrap().to_vec(),
        Work::Decapsulate => hsm.decapsulate(&key, &ciphertext).unwrap().to_vec(),
        Work::Derive => hsm.derive(&key, &peer).unwrap().to_vec(),
    }
}

/// An engine reads `TINKEY_CPU` only as it is made. No other thread runs at that time.
pub fn engine_on(path: Features) -> Hsm {
    const SETTING: &str = "TINKEY_CPU";
    let before = env::var_os(SETTING).unwrap_or_default();
    env::set_var(SETTING, path.name());
    let hsm = Hsm::unprotected(&MasterKey::generate().unwrap()).unwrap();
    env::set_var(SETTING, before);
    assert_eq!(hsm.cpu_path(), Some(path.name()), "the path failed its known-answer test");
    hsm
}
