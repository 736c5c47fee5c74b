//! Each type of key has routines of its own, and an NMI can cut any of them short.

use crate::rig::Rig;
use openssl::hash::MessageDigest;
use openssl::sign::Verifier;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{Descriptor, Signing};
use tinkey_oracle::curve::generate;
use tinkey_vm::curves::shared_secret;
use tinkey_vm::{wait_for, Guest, Store};

const MESSAGE: &[u8] = b"a message\n";

/// Runs `command` until NMIs have cut three of its slices short, and checks every output.
fn under_nmis(rig: &Rig, command: &str, is_right: impl Fn(&[u8]) -> bool) {
    let goal = rig.number("abandoned") + 3;
    wait_for("NMIs to land in the assembly", || {
        assert!(is_right(&rig.guest.run(&format!("busybox taskset -c 0 {command}")).bytes()));
        (rig.number("abandoned") >= goal).then_some(())
    });
}

#[test]
#[ignore = "too slow for `make test`; `make test-kernels` runs it"]
fn every_type_of_key_agrees_with_openssl_under_nmis() {
    let rig = Rig::boot(Guest::options());
    let store = Store::create(&rig.guest, "store");
    rig.guest.unlock(&store);
    rig.guest.write("message", MESSAGE);
    rig.aim_at("tinkey_slice");
    rig.hazard("drizzle", 1);

    let expected = store.import("rsa", 2048).sign(MESSAGE);
    under_nmis(&rig, &format!("{store} sign --key rsa message"), |output| output == expected);

    for curve in Curve::ALL {
        let Descriptor { name, signing, derives, .. } = *curve.descriptor();
        let (key, peer) = (generate(curve), generate(curve));
        store.import_pem(name, &key.private_key_to_pem_pkcs8().unwrap());
        if let Some(signing) = signing {
            under_nmis(&rig, &format!("{store} sign --key {name} message"), |signature| {
                let verifier = match signing {
                    Signing::Ed25519 => Verifier::new_without_digest(&key),
                    _ => Verifier::new(MessageDigest::sha256(), &key),
                };
                verifier.unwrap().verify_oneshot(signature, MESSAGE).unwrap()
            });
        }
        if derives {
            rig.guest.write("peer.pem", peer.public_key_to_pem().unwrap());
            let expected = shared_secret(&peer, &key);
            let derive = format!("{store} derive --key {name} --peer peer.pem");
            under_nmis(&rig, &derive, |output| output == expected);
        }
    }
    rig.guest.finish();
}
