//! The `tinkey` command gives right results with every type of key, while NMIs strike its slices.

use crate::keys::{Entry, MESSAGE};
use crate::machine::{Machine, TINKEY};
use openssl::hash::MessageDigest;
use openssl::pkey::{HasPublic, Id, PKey};
use openssl::sign::Verifier;
use tinkey_vm::curves::shared_secret;

/// Signs and derives, as far as the key can. It is its own peer, whose public key is in the store.
pub fn use_key(machine: &Machine, Entry { name, descriptor, key }: &Entry) {
    if descriptor.signing.is_some() {
        sign(machine, name, key);
    }
    if descriptor.derives {
        machine.run(&format!("{TINKEY} pubkey {name} >/tmp/peer")).ok();
        until_struck(machine, &format!("derive --key {name} --peer /tmp/peer"), |secret| {
            assert_eq!(secret, shared_secret(key, key));
        });
    }
}

/// Makes an RSA key, and signs with it.
pub fn generate_key(machine: &Machine) {
    let before = abandoned(machine);
    machine.run(&format!("{TINKEY} keygen generated --type rsa2048")).ok();
    assert!(abandoned(machine) > before, "control: no NMI struck the generation");
    let pem = machine.run(&format!("{TINKEY} pubkey generated")).bytes();
    sign(machine, "generated", &PKey::public_key_from_pem(&pem).unwrap());
}

/// The last word of a row of `tinkey status`.
pub fn status(machine: &Machine, row: &str) -> String {
    let line = machine.run(&format!("{TINKEY} status | grep '{row}'")).ok();
    line.rsplit(' ').next().unwrap().into()
}

fn sign(machine: &Machine, name: &str, public: &PKey<impl HasPublic>) {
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
    panic!("control: no NMI struck {arguments}");
}

fn abandoned(machine: &Machine) -> u64 {
    status(machine, "abandoned slices").parse().unwrap()
}
