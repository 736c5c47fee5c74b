//! tinkey and OpenSSL agree, in both directions.

use crate::support::{self, assert_fails, bytes, hsm, number, prime, random_parts, Pair};
use fastrand::Rng;
use openssl::bn::{BigNum, BigNumRef};
use openssl::encrypt::Encrypter;
use openssl::hash::MessageDigest;
use openssl::rsa;
use openssl::sign::{RsaPssSaltlen, Signer, Verifier};
use tinkey::{Error, Hash, KeyType, Oaep, Padding, Scheme, SigningKey};
use tinkey_core::key::{Algorithm, WrappedKey};

fn digest(hash: Hash) -> MessageDigest {
    MessageDigest::from_name(&hash.to_string()).unwrap()
}

fn openssl_sign(pair: &Pair, hash: Hash, salt: Option<RsaPssSaltlen>, message: &[u8]) -> Vec<u8> {
    let mut signer = Signer::new(digest(hash), &pair.theirs).unwrap();
    if let Some(salt) = salt {
        signer.set_rsa_padding(rsa::Padding::PKCS1_PSS).unwrap();
        signer.set_rsa_pss_saltlen(salt).unwrap();
    }
    signer.sign_oneshot_to_vec(message).unwrap()
}

/// Every ordered pair of a pool of primes is a key, so half of the keys have p < q.
#[test]
fn rsa2048_signatures_equal_openssls_over_thousands_of_keys() {
    let pool = if tinkey_oracle::soak() { 200 } else { 50 };
    let (mut rng, hsm, e) = (Rng::with_seed(1), hsm(), number(65537));
    let primes: Vec<_> = (0..pool).map(|_| prime(&mut rng, 1024, &e)).collect();
    let (mut short_signatures, mut short_parts) = (0, 0);
    for p in &primes {
        for q in primes.iter().filter(|&q| q != p) {
            let parts = support::parts(&[p, q], &e);
            let pair = Pair::new(&hsm, &parts);
            let hash = Hash::ALL[rng.usize(1..Hash::ALL.len())];
            let length = rng.usize(..300);
            let message = bytes(&mut rng, length);
            let signature = hsm.sign(&pair.ours, Scheme::Pkcs1v15(hash), &message).unwrap();
            assert_eq!(signature, openssl_sign(&pair, hash, None, &message), "p {p}, q {q}");
            short_signatures += usize::from(signature[0] == 0);
            short_parts += parts[5..].iter().filter(|part| part.num_bytes() < 128).count();
        }
    }
    assert!(short_signatures > 0 && short_parts > 0, "no case had leading zeros");
}

fn agree(prime_bits: &[usize], e: &BigNumRef, algorithm: Algorithm) {
    let bits = prime_bits.iter().sum();
    let mut rng = Rng::with_seed((bits + prime_bits[0]) as u64);
    let pair = Pair::new(&hsm(), &random_parts(&mut rng, prime_bits, e));
    let public = pair.ours.public_key();
    assert_eq!(public.key_type(), KeyType::Rsa { bits });
    assert_eq!(WrappedKey::parse(pair.ours.as_bytes()).unwrap().public.encoding().0, algorithm);
    assert_eq!(public.to_der(), pair.theirs.public_key_to_der().unwrap());
    assert_eq!(public.to_pem().as_bytes(), pair.theirs.public_key_to_pem().unwrap());
    for &hash in Hash::ALL {
        if hash != Hash::Sha1 {
            signatures_agree(&pair, hash, &bytes(&mut rng, 100));
        }
        padded_decryption_agrees(&pair, Some(hash), &mut rng);
    }
    padded_decryption_agrees(&pair, None, &mut rng);
    raw_decryption_agrees(&pair);
}

fn signatures_agree(pair: &Pair, hash: Hash, message: &[u8]) {
    let (public, pkcs1, pss) = (pair.ours.public_key(), Scheme::Pkcs1v15(hash), Scheme::Pss(hash));
    let theirs = openssl_sign(pair, hash, None, message);
    assert_eq!(pair.hsm.sign(&pair.ours, pkcs1, message).unwrap(), theirs);
    public.verify(pkcs1, message, &theirs).unwrap();
    assert_fails!(public.verify(pkcs1, b"another", &theirs), Error::BadSignature);
    assert_fails!(public.verify(pss, message, &theirs), Error::BadSignature);

    let ours = pair.hsm.sign(&pair.ours, pss, message).unwrap();
    assert_ne!(ours, pair.hsm.sign(&pair.ours, pss, message).unwrap());
    let size = digest(hash).size() as i32;
    let room = (pair.theirs.bits() - 1).div_ceil(8) as i32 - size - 2;
    let mut verifier = Verifier::new(digest(hash), &pair.theirs).unwrap();
    verifier.set_rsa_padding(rsa::Padding::PKCS1_PSS).unwrap();
    verifier.set_rsa_pss_saltlen(RsaPssSaltlen::custom(size.min(room))).unwrap();
    assert!(verifier.verify_oneshot(&ours, message).unwrap());
    for salt in [0, size.min(room), room] {
        let theirs = openssl_sign(pair, hash, Some(RsaPssSaltlen::custom(salt)), message);
        public.verify(pss, message, &theirs).unwrap();
        assert_fails!(public.verify(pss, b"another", &theirs), Error::BadSignature);
    }
}

/// OAEP with a hash, or else PKCS#1 v1.5.
fn padded_decryption_agrees(pair: &Pair, oaep: Option<Hash>, rng: &mut Rng) {
    let size = pair.theirs.size();
    let mut encrypter = Encrypter::new(&pair.theirs).unwrap();
    let (padding, overhead) = match oaep {
        None => (Padding::Pkcs1v15, 11),
        Some(hash) => {
            let label: &[u8] = if rng.bool() { b"label" } else { b"" };
            encrypter.set_rsa_padding(rsa::Padding::PKCS1_OAEP).unwrap();
            encrypter.set_rsa_oaep_md(digest(hash)).unwrap();
            if !label.is_empty() {
                encrypter.set_rsa_oaep_label(label).unwrap();
            }
            (Padding::Oaep(Oaep::new(hash).with_label(label)), 2 * digest(hash).size() + 2)
        }
    };
    let mut ciphertext = vec![0; size];
    let Some(room) = size.checked_sub(overhead) else {
        return assert_fails!(
            pair.hsm.decrypt(&pair.ours, &padding, &ciphertext),
            Error::Unsupported(_)
        );
    };
    for length in [0, rng.usize(..=room), room] {
        let message = bytes(rng, length);
        encrypter.encrypt(&message, &mut ciphertext).unwrap();
        assert_eq!(*pair.hsm.decrypt(&pair.ours, &padding, &ciphertext).unwrap(), message);
    }
}

fn raw_decryption_agrees(pair: &Pair) {
    let (key, size, one) = (pair.theirs.rsa().unwrap(), pair.theirs.size(), number(1));
    let block = |value: &BigNumRef| value.to_vec_padded(size as i32).unwrap();
    let decrypt = |input: &[u8]| pair.hsm.decrypt(&pair.ours, &Padding::None, input);
    let last = key.n() - &one;
    for value in [&*number(0), &one, &number(2), key.p().unwrap(), key.q().unwrap(), &last] {
        assert_eq!(*decrypt(&pair.encrypt_raw(&block(value))).unwrap(), block(value));
    }

    let verify =
        |input: &[u8]| pair.ours.public_key().verify(Scheme::Pss(Hash::Sha256), b"", input);
    for input in [block(key.n()), block(&(key.n() + &one)), vec![0xff; size]] {
        assert_fails!(decrypt(&input), Error::InputOutOfRange);
        assert_fails!(verify(&input), Error::BadSignature);
    }
    for length in [0, size - 1, size + 1, 1 << 16] {
        assert_fails!(decrypt(&vec![0; length]), Error::Length { .. });
        assert_fails!(verify(&vec![0; length]), Error::BadSignature);
    }
}

macro_rules! shapes {
    ($($name:ident: $primes:expr, $e:expr, $algorithm:ident;)*) => {$(
        #[test]
        fn $name() {
            agree(&$primes, &BigNum::from_hex_str($e).unwrap(), Algorithm::$algorithm);
        }
    )*};
}

shapes! {
    rsa1024: [512, 512], "10001", RsaCrt;
    rsa1025: [513, 512], "10001", RsaCrt;
    rsa1536: [768, 768], "10001", RsaCrt;
    rsa2047: [1023, 1024], "10001", RsaCrt;
    rsa2048: [1024, 1024], "10001", RsaCrt;
    rsa2049: [1025, 1024], "10001", RsaCrt;
    rsa3072: [1536, 1536], "10001", RsaCrt;
    rsa4096: [2048, 2048], "10001", RsaCrt;
    three_primes: [683, 683, 682], "10001", RsaPlain;
    four_primes: [1024, 1024, 1024, 1024], "10001", RsaPlain;
    unbalanced: [1025, 1023], "10001", RsaPlain;
    very_unbalanced: [256, 1280], "10001", RsaPlain;
    unbalanced_within_the_width_short_p: [100, 1024], "10001", RsaCrt;
    unbalanced_within_the_width_short_q: [1024, 100], "10001", RsaCrt;
    exponent_3: [1024, 1024], "3", RsaCrt;
    exponent_of_65_bits: [1024, 1024], "10000000000000001", RsaCrt;
    exponent_of_2000_bits: [1024, 1024], &"d".repeat(500), RsaCrt;
}

#[test]
fn signing_refuses_sha1_and_a_digest_of_the_wrong_length() {
    let Pair { hsm, ours, .. } = Pair::small(&mut Rng::with_seed(2));
    for scheme in [Scheme::Pkcs1v15, Scheme::Pss] {
        assert_fails!(hsm.sign(&ours, scheme(Hash::Sha1), b""), Error::Unsupported(_));
        for length in [0, 31, 33, 1000] {
            let signed = hsm.sign_digest(&ours, scheme(Hash::Sha256), &vec![0; length]);
            assert_fails!(signed, Error::Length { .. });
        }
    }
}

#[test]
fn threads_share_a_signing_key_through_the_signature_traits() {
    use tinkey::signature::hazmat::{PrehashSigner, PrehashVerifier};
    use tinkey::signature::{Keypair, SignatureEncoding, Signer, Verifier};

    let pair = &Pair::small(&mut Rng::with_seed(3));
    let key = &SigningKey::new(pair.hsm.clone(), pair.ours.clone(), Scheme::Pkcs1v15(Hash::Sha256));
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                for message in (0..20).map(|round| [thread, round]) {
                    let (signature, digest) = (key.sign(&message), openssl::sha::sha256(&message));
                    assert_eq!(
                        signature.to_vec(),
                        openssl_sign(pair, Hash::Sha256, None, &message)
                    );
                    assert_eq!(key.sign_prehash(&digest).unwrap(), signature);
                    key.verifying_key().verify(&message, &signature).unwrap();
                    key.verifying_key().verify_prehash(&digest, &signature).unwrap();
                    key.verifying_key().verify(b"another", &signature).unwrap_err();
                }
            });
        }
    });
}

const _: () = {
    use tinkey::{Device, Hsm, Key, MasterKey, PrivateKey, Store, Vault};
    const fn shared<T: Send + Sync>() {}
    shared::<(Device, Error, Hsm, Key, MasterKey, PrivateKey, SigningKey, Store, Vault)>();
};
