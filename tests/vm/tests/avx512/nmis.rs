//! Every type of key gives right results while NMIs strike its slices.

use crate::machine::{Machine, TINKEY};
use crate::MESSAGE;
use openssl::derive::Deriver;
use openssl::hash::MessageDigest;
use openssl::pkey::{Id, PKey, Private, Public};
use openssl::sign::Verifier;
use tinkey_core::curve::Curve;
use tinkey_vm::Key;

/// Has the hazards module send NMIs to CPU 0 at random points of its slices, while `body` runs.
pub fn under_nmis(machine: &Machine, slice: u64, body: impl FnOnce()) {
    let hazards = "/sys/kernel/debug/hazards";
    machine.run(&format!("echo {slice} >{hazards}/slice; echo 1 >{hazards}/drizzle")).ok();
    body();
    machine.run(&format!("echo 0 >{hazards}/drizzle")).ok();
}

pub fn rsa(machine: &Machine, name: &str, key: &Key) {
    until_struck(machine, &format!("sign --key {name} /message"), |signature| {
        assert_eq!(signature, key.sign(MESSAGE));
    });
}

/// The key is its own peer, since the guest can get its public half from the store.
pub fn curve(machine: &Machine, curve: Curve, key: &PKey<Private>) {
    let (descriptor, name) = (curve.descriptor(), curve.descriptor().name);
    let public = PKey::public_key_from_der(&key.public_key_to_der().unwrap()).unwrap();
    if descriptor.signing.is_some() {
        signs_for(machine, name, &public);
    }
    if descriptor.derives {
        let mut deriver = Deriver::new(key).unwrap();
        deriver.set_peer(&public).unwrap();
        let expected = deriver.derive_to_vec().unwrap();
        machine.run(&format!("{TINKEY} pubkey {name} >/tmp/peer")).ok();
        until_struck(machine, &format!("derive --key {name} --peer /tmp/peer"), |secret| {
            assert_eq!(secret, expected);
        });
    }
}

pub fn generation(machine: &Machine) {
    let before = abandoned(machine);
    machine.run(&format!("{TINKEY} keygen generated --type rsa2048")).ok();
    assert!(abandoned(machine) > before, "control: no NMI struck the generation");
    let pem = machine.run(&format!("{TINKEY} pubkey generated")).bytes();
    signs_for(machine, "generated", &PKey::public_key_from_pem(&pem).unwrap());
}

fn signs_for(machine: &Machine, name: &str, public: &PKey<Public>) {
    until_struck(machine, &format!("sign --key {name} /message"), |signature| {
        let verifier = if public.id() == Id::ED25519 {
            Verifier::new_without_digest(public)
        } else {
            Verifier::new(MessageDigest::sha256(), public)
        };
        assert!(verifier.unwrap().verify_oneshot(signature, MESSAGE).unwrap(), "{name}");
    });
}

/// Repeats a command, and checks each output. The control is that slices were abandoned meanwhile.
fn until_struck(machine: &Machine, arguments: &str, check: impl Fn(&[u8])) {
    let before = abandoned(machine);
    for results in 1..=50 {
        check(&machine.run(&format!("{TINKEY} {arguments}")).bytes());
        let struck = abandoned(machine) - before;
        if struck > 0 {
            return println!("{arguments}: {results} right, with {struck} slices abandoned");
        }
    }
    panic!("control: too few NMIs struck {arguments}");
}

fn abandoned(machine: &Machine) -> u64 {
    let line = machine.run(&format!("{TINKEY} status | grep 'abandoned slices'")).ok();
    line.rsplit(' ').next().unwrap().parse().unwrap()
}
