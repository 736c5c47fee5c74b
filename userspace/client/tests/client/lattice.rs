//! Keys of ML-DSA and ML-KEM in use, against OpenSSL 4.

use crate::formats::{fixture, hsm_of, unwrap_in, PASSPHRASE};
use crate::rekey::copy_of;
use crate::support::{assert_fails, assert_refused, bytes, hsm};
use fastrand::Rng;
use std::fs;
use std::time::UNIX_EPOCH;
use tempfile::TempDir;
use tinkey::{Backend, Error, Hash, Hsm, Key, KeyType, Mu, Origin, Policy, PrivateKey, PublicKey};
use tinkey::{Refusal, Scheme, Use};
use tinkey_abi::operation::{DECAPSULATE, GENERATE, IMPORT, MLDSA_SIGN};
use tinkey_core::key::Algorithm;
use tinkey_core::lattice::Lattice;
use tinkey_core::Request;
use tinkey_oracle::openssl4::{seed_as_pkcs8, Openssl4};

pub const SIGNERS: [KeyType; 3] = [KeyType::MlDsa44, KeyType::MlDsa65, KeyType::MlDsa87];
const RECIPIENTS: [KeyType; 2] = [KeyType::MlKem768, KeyType::MlKem1024];

/// One key, in tinkey and in OpenSSL's file `key`.
pub struct Pair {
    pub hsm: Hsm,
    pub ours: Key,
    pub seed: Vec<u8>,
    pub openssl: Openssl4,
    pub dir: TempDir,
}

impl Pair {
    pub fn new(rng: &mut Rng, key_type: KeyType) -> Option<Self> {
        let (dir, lattice) = (tempfile::tempdir().unwrap(), key_type.kind().lattice().unwrap());
        let openssl = Openssl4::new(&key_type.to_string(), dir.path())?;
        let (hsm, seed) = (hsm(), bytes(rng, lattice.seed_len()));
        fs::write(dir.path().join("key"), seed_as_pkcs8(lattice, &seed)).unwrap();
        let ours = hsm.import(&PrivateKey::from_seed(key_type, &seed).unwrap()).unwrap();
        Some(Self { hsm, ours, seed, openssl, dir })
    }

    fn write(&self, name: &str, contents: &[u8]) {
        fs::write(self.dir.path().join(name), contents).unwrap();
    }
}

/// Does with `key` what its type is for, and checks the result.
fn use_key(hsm: &Hsm, key: &Key) -> tinkey::Result<()> {
    let public = key.public_key();
    if !key.key_type().decapsulates() {
        return public.verify(Scheme::MlDsa, b"hello", &hsm.sign(key, Scheme::MlDsa, b"hello")?);
    }
    let (ciphertext, secret) = public.encapsulate()?;
    hsm.decapsulate(key, &ciphertext).map(|found| assert_eq!(found, secret))
}

#[test]
fn signatures_verify_in_both_directions() {
    let rng = &mut Rng::with_seed(204);
    for key_type in SIGNERS {
        let Some(pair) = Pair::new(rng, key_type) else { return };
        let Pair { hsm, ours, openssl, .. } = &pair;
        for (context_len, message_len) in [(0, 1), (1, 135), (70, 5000), (255, 136)] {
            let (context, message) = (bytes(rng, context_len), bytes(rng, message_len));
            let mut mu = Mu::new(ours.public_key(), &context).unwrap();
            message.chunks(rng.usize(1..200)).for_each(|part| mu.update(part));
            let mu = mu.finish();
            pair.write("message", &message);
            let mut options = "-inkey key -in message".to_owned();
            if !context.is_empty() {
                options += &format!(
                    " -pkeyopt hexcontext-string:{}",
                    base16ct::lower::encode_string(&context)
                );
            }

            pair.write("signature", &hsm.sign_digest(ours, Scheme::MlDsa, &mu).unwrap());
            openssl.run(&format!("pkeyutl -verify {options} -sigfile signature"), &[]);
            let theirs = openssl.run(&format!("pkeyutl -sign {options}"), &[]);
            ours.public_key().verify_digest(Scheme::MlDsa, &mu, &theirs).unwrap();
            let without_context = ours.public_key().verify(Scheme::MlDsa, &message, &theirs);
            assert_eq!(without_context.is_ok(), context.is_empty());
        }
    }
}

#[test]
fn signing_is_hedged_and_a_changed_signature_is_refused() {
    let (hsm, rng) = (hsm(), &mut Rng::with_seed(1));
    for key_type in SIGNERS {
        let key = hsm.generate(key_type).unwrap();
        let [first, second] = [(); 2].map(|()| hsm.sign(&key, Scheme::MlDsa, b"").unwrap());
        assert!(first != second, "{key_type}");
        let verify = |signature: &[u8]| key.public_key().verify(Scheme::MlDsa, b"", signature);
        verify(&second).unwrap();
        for _ in 0..50 {
            let (mut changed, len) = (first.clone(), first.len());
            // The hint, whose form has the most rules, comes last.
            let at = if rng.bool() { rng.usize(..len) } else { rng.usize(len - 90..len) };
            changed[at] ^= 1 << rng.u8(..8);
            assert_fails!(verify(&changed), Error::BadSignature);
        }
        for wrong in [&[][..], &first[1..], &[&first[..], &[0]].concat(), &vec![0xff; first.len()]]
        {
            assert_fails!(verify(wrong), Error::BadSignature);
        }
    }
}

#[test]
fn secrets_agree_in_both_directions_even_for_changed_ciphertexts() {
    let rng = &mut Rng::with_seed(203);
    for key_type in RECIPIENTS {
        let Some(Pair { hsm, ours, openssl, dir, .. }) = Pair::new(rng, key_type) else { return };
        let theirs = |ciphertext: &[u8]| openssl.run("pkeyutl -decap -inkey key", ciphertext);
        let (ciphertext, secret) = ours.public_key().encapsulate().unwrap();
        assert_eq!(theirs(&ciphertext), *secret);

        let ciphertext = openssl.run("pkeyutl -encap -inkey key -secret secret", &[]);
        let (secret, len) = (fs::read(dir.path().join("secret")).unwrap(), ciphertext.len());
        assert_eq!(*hsm.decapsulate(&ours, &ciphertext).unwrap(), secret);
        // One bit in each tile, so that no part of the comparison can be missing.
        let flipped =
            (0..len).step_by(64).map(|start| rng.usize(8 * start..8 * len.min(start + 64)));
        let changed = flipped.chain([0, 8 * len - 1]).map(|bit| {
            let mut changed = ciphertext.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            changed
        });
        for changed in changed.chain([vec![0; len], vec![0xff; len]]) {
            let found = hsm.decapsulate(&ours, &changed).unwrap();
            assert!(*found == theirs(&changed) && *found != secret, "{key_type}");
        }
    }
}

#[test]
fn a_generated_key_is_the_one_of_its_seed_and_survives_a_rekey() {
    let (dir, store) = copy_of(&fixture());
    let (hsm, openssl) = (hsm_of(&store), Openssl4::new("generated seeds", dir.path()));
    let keys = Lattice::ALL.map(|lattice| {
        let key = hsm
            .generate_with_policy(KeyType::of_lattice(lattice), &Policy::new().with_audit(), None)
            .unwrap();
        assert_eq!(key.origin(), Origin::Generated);
        assert_ne!(key.public_key(), hsm.generate(key.key_type()).unwrap().public_key());
        let private = unwrap_in(&store, &key);
        let (seed, zeros) = private.split_at(lattice.seed_len());
        assert_eq!(zeros, vec![0; 64 - seed.len()]);
        if let Some(openssl) = &openssl {
            let public = openssl.run("pkey -inform DER -pubout", &seed_as_pkcs8(lattice, seed));
            assert_eq!(public, key.public_key().to_pem().as_bytes());
        }
        store.insert(lattice.descriptor().name, &key).unwrap();
        (key, private)
    });
    store.rekey(&hsm, PASSPHRASE).unwrap();
    let hsm = hsm_of(&store);
    for (old, private) in keys {
        let new = store.key(&old.key_type().to_string()).unwrap();
        assert_eq!((new.fingerprint(), new.policy()), (old.fingerprint(), old.policy()));
        assert_eq!(unwrap_in(&store, &new), private);
        use_key(&hsm, &new).unwrap();
        assert_fails!(use_key(&hsm, &old), Error::OtherVault);
    }
}

#[test]
fn policies_and_revocation_bind_them() {
    let (_dir, store) = copy_of(&fixture());
    let hsm = hsm_of(&store);
    for (key_type, only) in [(KeyType::MlDsa87, Use::Sign), (KeyType::MlKem768, Use::Derive)] {
        let seed = vec![7; key_type.kind().lattice().unwrap().seed_len()];
        let private = PrivateKey::from_seed(key_type, &seed).unwrap();
        let key = hsm.import(&private).unwrap();
        assert_eq!((key.origin(), key.policy().uses()), (Origin::Imported, Some(vec![only])));
        let restrict = |policy| hsm.restrict(&key, &policy);
        use_key(&hsm, &restrict(Policy::new().with_audit()).unwrap()).unwrap();
        let expired = restrict(Policy::new().with_not_after(UNIX_EPOCH)).unwrap();
        assert_refused(use_key(&hsm, &expired), Refusal::Expired);
        // This makes the longest header that a key can have.
        let strangers = (1..=16).fold(Policy::new(), |all, id| all.with_user(4_000_000_000 + id));
        let theirs = restrict(strangers).unwrap();
        assert_refused(use_key(&hsm, &theirs), Refusal::User);
        assert_eq!(unwrap_in(&store, &theirs)[..seed.len()], seed);
        assert_fails!(
            restrict(Policy::new().with_uses([Use::Decrypt])),
            Error::WrongKeyType { .. }
        );

        let other = hsm.generate(key_type).unwrap();
        store.insert(&key_type.to_string(), &expired).unwrap();
        store.revoke(&key_type.to_string(), None).unwrap();
        assert_refused(use_key(&hsm, &key), Refusal::Revoked);
        assert_refused(hsm.import(&private), Refusal::Revoked);
        use_key(&hsm, &other).unwrap();
    }
}

#[test]
fn a_changed_key_file_computes_nothing() {
    let (hsm, rng) = (hsm(), &mut Rng::with_seed(2));
    for key_type in [KeyType::MlDsa87, KeyType::MlKem1024] {
        let key = hsm.generate(key_type).unwrap();
        let (bytes, ciphertext) = (key.as_bytes(), [0; 1568]);
        for at in (0..bytes.len()).step_by(16) {
            let mut changed = bytes.to_vec();
            changed[at] ^= 1 << rng.u8(..8);
            let Ok(changed) = Key::from_bytes(&changed) else { continue };
            assert!(hsm.sign(&changed, Scheme::MlDsa, b"").is_err(), "{key_type} at {at}");
            assert!(hsm.decapsulate(&changed, &ciphertext).is_err(), "{key_type} at {at}");
        }
    }
}

#[test]
fn wrong_types_and_lengths_are_refused() {
    let hsm = hsm();
    let [dsa, kem, p256] =
        [KeyType::MlDsa44, KeyType::MlKem768, KeyType::P256].map(|own| hsm.generate(own).unwrap());
    for key in [&kem, &p256] {
        assert_fails!(hsm.sign(key, Scheme::MlDsa, b""), Error::WrongKeyType { .. });
        assert_fails!(hsm.sign_digest(key, Scheme::MlDsa, &[0; 64]), Error::WrongKeyType { .. });
        assert_fails!(Mu::new(key.public_key(), b""), Error::WrongKeyType { .. });
    }
    for key in [&dsa, &p256] {
        assert_fails!(hsm.decapsulate(key, &[0; 1088]), Error::WrongKeyType { .. });
        assert_fails!(key.public_key().encapsulate(), Error::WrongKeyType { .. });
    }
    for key in [&dsa, &kem] {
        assert_fails!(hsm.sign(key, Scheme::Ecdsa(Hash::Sha256), b""), Error::WrongKeyType { .. });
        assert_fails!(hsm.derive(key, key.public_key()), Error::WrongKeyType { .. });
        assert_fails!(key.public_key().to_openssh(), Error::WrongKeyType { .. });
        let arena = hsm.clone().with_backend(Backend::Tsx).unwrap();
        assert_fails!(use_key(&arena, key), Error::Unsupported(_));
        let short = &key.public_key().encoded().unwrap()[1..];
        assert_fails!(PublicKey::from_encoded(key.key_type(), short), Error::Length { .. });
        assert_fails!(PrivateKey::from_seed(key.key_type(), &[0; 48]), Error::Length { .. });
    }
    assert_fails!(Mu::new(dsa.public_key(), &[0; 256]), Error::TooLong { .. });
    assert_fails!(Mu::of_digest(dsa.public_key(), b"", b"sha256", &[0; 32]), Error::Unsupported(_));
    let sha256 = b"\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01";
    for len in [0, 31, 33] {
        assert_fails!(
            Mu::of_digest(dsa.public_key(), b"", sha256, &vec![0; len]),
            Error::Length { .. }
        );
    }
    assert_fails!(hsm.sign_digest(&dsa, Scheme::MlDsa, &[0; 32]), Error::Length { .. });
    assert_fails!(hsm.decapsulate(&kem, &[0; 1089]), Error::Length { .. });
    assert_fails!(PublicKey::from_encoded(KeyType::MlKem768, &[0xff; 1184]), Error::PublicKey(_));

    // The module makes the same checks, for a caller without this crate.
    use tinkey_core::Error::{InputOutOfRange, Malformed, WrongKeyType};
    let algorithm = [Algorithm::MlDsa44 as u8];
    for (operation, key, input_len, error) in [
        (MLDSA_SIGN, dsa.as_bytes(), 63, InputOutOfRange),
        (MLDSA_SIGN, dsa.as_bytes(), 65, InputOutOfRange),
        (MLDSA_SIGN, kem.as_bytes(), 64, WrongKeyType),
        (MLDSA_SIGN, p256.as_bytes(), 64, WrongKeyType),
        (DECAPSULATE, kem.as_bytes(), 1087, InputOutOfRange),
        (DECAPSULATE, kem.as_bytes(), 1568, InputOutOfRange),
        (DECAPSULATE, dsa.as_bytes(), 1088, WrongKeyType),
        (IMPORT, &algorithm, 64, Malformed),
        (IMPORT, &[algorithm[0], 0], 32, Malformed),
        (GENERATE, &algorithm, 2, Malformed),
    ] {
        assert_eq!(Request::parse(operation, key, &vec![0; input_len]).err(), Some(error));
    }
}
