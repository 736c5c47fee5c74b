//! Keys of ML-DSA and ML-KEM, in the files that OpenSSL 4 writes.

use crate::lattice::Pair;
use crate::parsers::mutate;
use crate::support::assert_fails;
use der::asn1::{BitStringRef, OctetStringRef};
use der::{Decode, Encode};
use fastrand::Rng;
use pkcs8::PrivateKeyInfoRef;
use tinkey::{Error, ImportError, KeyType, PrivateKey, PublicKey};
use tinkey_core::lattice::Lattice;

fn pairs() -> impl Iterator<Item = Pair> {
    let mut rng = Rng::with_seed(8);
    Lattice::ALL.into_iter().map_while(move |set| Pair::new(&mut rng, KeyType::of_lattice(set)))
}

/// OpenSSL's encoding of the key in one of its forms.
fn export(pair: &Pair, form: &str, options: &str) -> Vec<u8> {
    let forms =
        format!("-provparam ml-dsa.output_formats={form} -provparam ml-kem.output_formats={form}");
    pair.openssl.run(&format!("pkey -in key {forms} {options}"), &[])
}

fn imported(pair: &Pair, private: tinkey::Result<PrivateKey>) -> tinkey::Result<PublicKey> {
    Ok(pair.hsm.import(&private?)?.public_key().clone())
}

#[test]
fn every_form_with_a_seed_gives_openssls_public_key() {
    for pair in pairs() {
        let der = pair.openssl.run("pkey -in key -pubout -outform DER", &[]);
        let public = PublicKey::parse(&der).unwrap();
        assert_eq!((&public, &der), (pair.ours.public_key(), &public.to_der()));
        for form in ["seed-priv", "seed-only", "bare-seed"] {
            for options in ["", "-outform DER", "-aes256 -passout pass:word"] {
                let private =
                    PrivateKey::parse_with_passphrase(&export(&pair, form, options), b"word");
                assert_eq!(imported(&pair, private).unwrap(), public, "{form} {options}");
            }
        }
        let bundle = pair
            .openssl
            .run("pkcs12 -export -nocerts -passout pass:word", &export(&pair, "seed-priv", ""));
        let private = PrivateKey::parse_with_passphrase(&bundle, b"word");
        assert_eq!(imported(&pair, private).unwrap(), public);
    }
}

#[test]
fn a_file_without_a_seed_is_named_as_such() {
    for pair in pairs() {
        for form in ["priv-only", "bare-priv", "oqskeypair"] {
            let error = PrivateKey::parse(&export(&pair, form, "")).unwrap_err();
            let own = pair.ours.key_type();
            assert!(
                matches!(error, Error::Import(ImportError::NoSeed(named)) if named == own),
                "{error}"
            );
        }
    }
}

#[test]
fn every_part_of_an_expanded_key_must_be_the_seeds() {
    for pair in pairs() {
        let file = export(&pair, "bare-priv", "-outform DER");
        let expanded = PrivateKeyInfoRef::from_der(&file).unwrap().private_key.as_bytes();
        let check = |expanded: &[u8]| {
            PrivateKey::from_seed_and_expanded(pair.ours.key_type(), &pair.seed, expanded)
        };
        assert_eq!(imported(&pair, check(expanded)).unwrap(), *pair.ours.public_key());
        assert_fails!(
            check(&expanded[..expanded.len() - 1]),
            Error::Import(ImportError::Inconsistent(_))
        );

        let both = export(&pair, "seed-priv", "-outform DER");
        for back in (1..=expanded.len()).step_by(32) {
            let mut changed = both.clone();
            changed[both.len() - back] ^= 1;
            assert_fails!(PrivateKey::parse(&changed), Error::Import(ImportError::Inconsistent(_)));
        }
    }
}

/// Outgrowing a stack ends the process.
#[test]
fn a_small_stack_suffices_to_check_an_expanded_key() {
    let Some(pair) = Pair::new(&mut Rng::with_seed(10), KeyType::MlDsa87) else { return };
    let file = export(&pair, "seed-priv", "");
    let small = std::thread::Builder::new().stack_size(128 << 10);
    let private = small.spawn(move || PrivateKey::parse(&file)).unwrap().join().unwrap();
    assert_eq!(imported(&pair, private).unwrap(), *pair.ours.public_key());
}

#[test]
fn a_public_key_in_the_file_must_be_the_seeds() {
    for pair in pairs() {
        let (own, other) =
            (pair.ours.public_key(), pair.hsm.generate(pair.ours.key_type()).unwrap());
        let [right, wrong] = [own, other.public_key()].map(|key| key.encoded().unwrap());
        for form in ["seed-only", "seed-priv"] {
            let file = export(&pair, form, "-outform DER");
            let with = |public| {
                let public_key = Some(BitStringRef::from_bytes(public).unwrap());
                let info = PrivateKeyInfoRef { public_key, ..Decode::from_der(&file).unwrap() };
                imported(&pair, PrivateKey::parse(&info.to_der().unwrap()))
            };
            assert_eq!(with(right).unwrap(), *own);
            for public in [wrong, &right[1..]] {
                assert_fails!(with(public), Error::Import(ImportError::Inconsistent(_)));
            }
        }
    }
}

#[test]
fn a_seed_may_have_the_usual_tag() {
    for pair in pairs() {
        let file = export(&pair, "seed-only", "-outform DER");
        let inner = OctetStringRef::new(&pair.seed).unwrap().to_der().unwrap();
        let private_key = OctetStringRef::new(&inner).unwrap();
        let info = PrivateKeyInfoRef { private_key, ..Decode::from_der(&file).unwrap() };
        let private = PrivateKey::parse(&info.to_der().unwrap());
        assert_eq!(imported(&pair, private).unwrap(), *pair.ours.public_key());
    }
}

/// The expanded key confirms the seed, so no change can lead to another key.
#[test]
fn a_mutated_file_gives_the_original_or_an_error() {
    let rng = &mut Rng::with_seed(9);
    for pair in pairs() {
        let (file, mut accepted) = (export(&pair, "seed-priv", "-outform DER"), 0);
        for _ in 0..100 {
            if let Ok(public) = imported(&pair, PrivateKey::parse(&mutate(rng, &file))) {
                assert_eq!(public, *pair.ours.public_key());
                accepted += 1;
            }
        }
        assert!((1..100).contains(&accepted), "{accepted}");
    }
}
