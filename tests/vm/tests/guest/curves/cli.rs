//! Each curve from the command line to the device.

use crate::unlocked;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Verifier;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{Descriptor, Shape, Signing};
use tinkey_oracle::curve::generate;
use tinkey_vm::curves::{ed25519_signature, point, shared_secret};
use tinkey_vm::Guest;

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn imported_and_generated_keys_agree_with_openssl() {
    let (guest, store) = unlocked(Guest::options());
    let tinkey = |arguments: &str| guest.run(&format!("{store} {arguments}"));
    // Far more than the kernel's fixed buffer for input.
    let long: Vec<u8> = (0..400_000).map(|index| (index % 251) as u8).collect();
    guest.write("long", &long);
    guest.write("short", &long[..100]);

    for curve in Curve::ALL {
        let Descriptor { name: key_type, signing, derives, .. } = *curve.descriptor();
        let (key, peer) = (generate(curve), generate(curve));
        guest.write("key.pem", key.private_key_to_pem_pkcs8().unwrap());
        guest.write("peer.pem", peer.public_key_to_pem().unwrap());
        let [imported, generated] =
            ["imported", "generated"].map(|how| format!("{how}-{key_type}"));
        tinkey(&format!("import {imported} key.pem")).ok();
        tinkey(&format!("keygen {generated} --type {key_type}")).ok();

        for name in [&imported, &generated] {
            let public = PKey::public_key_from_pem(&tinkey(&format!("pubkey {name}")).bytes());
            let public = public.unwrap();
            assert_eq!(public.public_eq(&key), *name == imported, "{name}");
            let verifier = signing.map(|signing| match signing {
                Signing::Ecdsa { .. } => Verifier::new(MessageDigest::sha256(), &public),
                Signing::Ed25519 => Verifier::new_without_digest(&public),
                Signing::Rsa | Signing::MlDsa => panic!("no curve signs so"),
            });
            if let Some(verifier) = verifier {
                let signature = tinkey(&format!("sign --key {name} short")).bytes();
                assert!(verifier.unwrap().verify_oneshot(&signature, &long[..100]).unwrap());
            }
            if derives {
                let secret = tinkey(&format!("derive --key {name} --peer peer.pem")).bytes();
                assert_eq!(secret, shared_secret(&peer, &public), "{name}");
            }
        }

        if signing == Some(Signing::Ed25519) {
            let signature = tinkey(&format!("sign --key {imported} long")).bytes();
            assert_eq!(signature, ed25519_signature(&key, &long));
        }
        if !derives {
            continue;
        }
        // A point off the curve, or on X25519 the point of order two.
        let mut invalid = point(&peer);
        match curve.shape() {
            Shape::Weierstrass(_) | Shape::Koblitz163 => *invalid.last_mut().unwrap() ^= 1,
            Shape::Montgomery25519 => invalid.fill(0),
            Shape::Edwards25519 => panic!("there is no key agreement on an Edwards curve"),
        }
        let der = peer.public_key_to_der().unwrap();
        guest.write("peer.der", [&der[..der.len() - invalid.len()], &invalid].concat());
        tinkey(&format!("derive --key {imported} --peer peer.der")).fails_with("not a valid point");
        // And with no client in between.
        guest.write("key", store.wrapped(&imported));
        guest.write("input", invalid);
        let raw = format!("tinkey-guest repeat {}", tinkey_abi::operation::DERIVE);
        guest.run(&raw).fails_with(&format!("value: {}\n", tinkey_abi::errno::ERANGE));
    }
    guest.finish();
}
