//! A store of 10,000 keys beside one of 100.

use crate::case::MESSAGE;
use crate::peers::{timer, Timer, TINKEY};
use std::fs;
use tinkey::{Hash, Hsm, KeyType, MasterKey, Scheme, Store};

pub const SIGN: &str = "p256 sign by name, 10,000 keys";
pub const LIST: &str = "list 10,000 keys";

/// Signing with a key that is read by name each time.
pub fn signers() -> Vec<(&'static str, Timer)> {
    in_both(|hsm, store, _| {
        hsm.sign(&store.key("50").unwrap(), Scheme::Ecdsa(Hash::Sha256), MESSAGE).unwrap();
    })
}

/// The small store is listed 100 times over, so that equal rates mean linear growth.
pub fn listers() -> Vec<(&'static str, Timer)> {
    in_both(|_, store, count| {
        let names = (0..10_000 / count).flat_map(|_| store.names().unwrap());
        names.for_each(|name| drop(store.key(&name).unwrap()));
    })
}

fn in_both(work: fn(&Hsm, &Store, usize)) -> Vec<(&'static str, Timer)> {
    let hsm = Hsm::unprotected(&MasterKey::generate().unwrap()).unwrap();
    let key = hsm.generate(KeyType::P256).unwrap().to_pem();
    let timers = [(TINKEY, 10_000), ("with 100 keys", 100)].map(|(label, count)| {
        let (hsm, dir) = (hsm.clone(), tempfile::tempdir().unwrap());
        for index in 0..count {
            fs::write(dir.path().join(format!("{index}.key")), &key).unwrap();
        }
        (label, timer(move || work(&hsm, &Store::new(dir.path()), count)))
    });
    timers.into()
}
