//! The plain models of ML-DSA and ML-KEM give what RustCrypto gives.

#![expect(deprecated, reason = "the expanded keys show RustCrypto's intermediate values")]

use ml_dsa::{Keypair, MlDsa44, MlDsa65, MlDsa87, MlDsaParams, SigningKey};
use ml_kem::{Decapsulate, DecapsulationKey, ExpandedKeyEncoding, KeyExport, MlKem1024, MlKem768};
use tinkey_core::lattice::Lattice;
use tinkey_oracle::lattice::{pack, shake256, Polynomial};
use tinkey_oracle::{lattice_dsa, lattice_kem};

const KEYS: u8 = 8;

fn bytes<const N: usize>(label: &str, index: u8) -> [u8; N] {
    shake256(&[label.as_bytes(), &[index]], N).try_into().unwrap()
}

/// FIPS 204's BitPack.
fn pack_below(top: i32, vector: &[Polynomial], bits: usize) -> Vec<u8> {
    pack(&vector.iter().map(|a| a.map(|a| top - a)).collect::<Vec<_>>(), bits)
}

fn compare_dsa<P: MlDsaParams>(lattice: Lattice) {
    let mut rejections = 0;
    for index in 0..KEYS {
        let (seed, rnd) = (bytes("seed", index), bytes("rnd", index));
        let ours = lattice_dsa::Key::new(lattice, &seed);
        let theirs = SigningKey::<P>::from_seed(&seed.into());
        assert_eq!(ours.public, theirs.verifying_key().encode().to_vec());

        let (tr, eta) = (shake256(&[&ours.public], 64), ours.dsa.eta as i32);
        let [s1, s2] = [&ours.s1, &ours.s2].map(|s| pack_below(eta, s, eta.ilog2() as usize + 2));
        let t0 = pack_below(1 << 12, &ours.t0, 13);
        let expanded = [&ours.rho[..], &ours.signing_seed, &tr, &s1, &s2, &t0].concat();
        assert_eq!(expanded, theirs.expanded_key().to_expanded().to_vec());

        let signing = ours.sign(&shake256(&[&tr, b"message"], 64).try_into().unwrap(), &rnd);
        let signature = theirs.expanded_key().sign_internal(&[b"message"], &rnd.into());
        assert_eq!(signing.signature, signature.encode().to_vec());
        rejections += signing.attempts.len() - 1;
    }
    assert!(rejections > 0);
}

#[test]
fn ml_dsa_gives_the_same_keys_and_signatures() {
    compare_dsa::<MlDsa44>(Lattice::MlDsa44);
    compare_dsa::<MlDsa65>(Lattice::MlDsa65);
    compare_dsa::<MlDsa87>(Lattice::MlDsa87);
}

/// The library does not export the trait that a generic function would need.
macro_rules! compare_kem {
    ($set:ident) => {
        for index in 0..KEYS {
            let (seed, message) = (bytes::<64>("seed", index), bytes::<32>("message", index));
            let ours = lattice_kem::Key::new(Lattice::$set, &seed);
            let theirs = DecapsulationKey::<$set>::from_seed(seed.into());
            assert_eq!(ours.public, theirs.encapsulation_key().to_bytes().to_vec());
            assert!(theirs.to_expanded_bytes().starts_with(&pack(&ours.s_hat, 12)));

            let sent = ours.encapsulate(&message);
            let (mut ciphertext, secret) =
                theirs.encapsulation_key().encapsulate_deterministic(&message.into());
            assert_eq!((sent.ciphertext, sent.secret), (ciphertext.to_vec(), secret.to_vec()));
            for is_changed in [false, true] {
                ciphertext[150 * usize::from(index)] ^= u8::from(is_changed);
                let received = ours.decapsulate(&ciphertext);
                assert_eq!(received.secret, theirs.decapsulate(&ciphertext).to_vec());
                assert_eq!(received.is_rejected, is_changed);
            }
        }
    };
}

#[test]
fn ml_kem_gives_the_same_keys_ciphertexts_and_secrets() {
    compare_kem!(MlKem768);
    compare_kem!(MlKem1024);
}
