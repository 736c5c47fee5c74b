//! The curves and the raw schemes, against the `openssl` crate. The backend's own tests cover the
//! arithmetic; these cover the encodings.

use crate::support::{assert_fails, bytes, hsm, Pair};
use fastrand::Rng;
use openssl::bn::{BigNum, BigNumContext};
use openssl::ec::PointConversionForm;
use openssl::ecdsa::EcdsaSig;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::sign::{RsaPssSaltlen, Signer, Verifier};
use openssl::{derive::Deriver, encrypt::Encrypter, rsa};
use tinkey::signature::{Keypair, Signer as _, Verifier as _};
use tinkey::{
    Backend, Error, Hash, Hsm, Key, KeyType, Oaep, Padding, PrivateKey, PublicKey, Scheme,
};
use tinkey_core::{curve::Curve, KeyKind};
use tinkey_oracle::{curve::Reference, little_endian};

pub fn curves() -> [KeyType; Curve::ALL.len()] {
    Curve::ALL.map(KeyType::on)
}

pub fn openssl_key(key_type: KeyType) -> PKey<Private> {
    match key_type.kind() {
        KeyKind::Rsa { bits } => PKey::from_rsa(rsa::Rsa::generate(bits as u32).unwrap()).unwrap(),
        KeyKind::Curve(curve) => tinkey_oracle::curve::generate(curve),
        KeyKind::Secret(_) | KeyKind::Lattice(_) => panic!("{key_type} is neither RSA nor a curve"),
    }
}

pub fn import(hsm: &Hsm, key: &PKey<Private>) -> Key {
    let ours = hsm.import(&PrivateKey::parse(&key.private_key_to_pkcs8().unwrap()).unwrap());
    let ours = ours.unwrap();
    assert_eq!(ours.public_key().to_der(), key.public_key_to_der().unwrap());
    assert_eq!(&PublicKey::parse(&key.public_key_to_pem().unwrap()).unwrap(), ours.public_key());
    ours
}

fn ecdsa_agrees(key_type: KeyType, width: usize) {
    let (hsm, theirs, mut rng) = (hsm(), openssl_key(key_type), Rng::with_seed(20));
    let (key, ec) = (import(&hsm, &theirs), theirs.ec_key().unwrap());
    let public = key.public_key();
    let (mut count, mut short) = (0, 0);
    while count < if width > 64 { 100 } else { 2000 } || short == 0 {
        count += 1;
        let (message, hash) = (bytes(&mut rng, count % 100), Hash::ALL[1 + count % 6]);
        let (scheme, digest) = (Scheme::Ecdsa(hash), hash.digest_reader(&message[..]).unwrap());
        let der = hsm.sign(&key, scheme, &message).unwrap();
        let parsed = EcdsaSig::from_der(&der).unwrap();
        assert!(parsed.verify(&digest, &ec).unwrap());
        assert_eq!(parsed.to_der().unwrap(), der);
        let is_short = parsed.r().num_bytes().min(parsed.s().num_bytes()) < width as i32;
        short += usize::from(is_short);
        if is_short && short < 5 || count % 20 == 0 {
            public.verify(scheme, &message, &der).unwrap();
            let signature = EcdsaSig::sign(&digest, &ec).unwrap().to_der().unwrap();
            public.verify_digest(scheme, &digest, &signature).unwrap();
            assert_fails!(public.verify(scheme, b"other", &signature), Error::BadSignature);
            let padded = [signature, vec![0]].concat();
            assert_fails!(public.verify(scheme, &message, &padded), Error::BadSignature);
        }
    }
    for length in (1..70).chain([5000]) {
        let digest = bytes(&mut rng, length);
        let fixed = hsm.sign(&key, Scheme::EcdsaRaw, &digest).unwrap();
        assert_eq!(fixed.len(), 2 * width);
        let [r, s] = [0, width].map(|at| BigNum::from_slice(&fixed[at..at + width]).unwrap());
        assert!(EcdsaSig::from_private_components(r, s).unwrap().verify(&digest, &ec).unwrap());
        public.verify(Scheme::EcdsaRaw, &digest, &fixed).unwrap();
    }
    assert_fails!(hsm.sign(&key, Scheme::EcdsaRaw, &[]), Error::Length { .. });
}

#[test]
fn ecdsa_on_p256() {
    ecdsa_agrees(KeyType::P256, 32);
}

#[test]
fn ecdsa_on_p384() {
    ecdsa_agrees(KeyType::P384, 48);
}

#[test]
fn ecdsa_on_p521() {
    ecdsa_agrees(KeyType::P521, 66);
}

#[test]
fn ecdsa_on_secp256k1() {
    ecdsa_agrees(KeyType::Secp256k1, 32);
}

/// Checks a published signature of `digest`, with both of the values that s can have, under the public
/// key that tinkey works out from `private`.
fn assert_verifies(curve: Curve, private: &str, digest: &[u8], [r, s]: [&str; 2]) {
    let [private, r, s] = [private, r, s].map(|digits| BigNum::from_hex_str(digits).unwrap());
    let private = Reference::new(curve, &little_endian(&private, curve.element_len()));
    let key = import(&hsm(), &private.key);
    let order = BigNum::from_slice(curve.parameters().order).unwrap();
    let verify = |s: &BigNum| {
        let halves = [&r, s].map(|half| half.to_vec_padded(curve.element_len() as i32).unwrap());
        key.public_key().verify(Scheme::EcdsaRaw, digest, &halves.concat())
    };
    verify(&s).unwrap();
    verify(&(&order - &s)).unwrap();
    assert_fails!(verify(&r), Error::BadSignature);
}

/// Appendix A.2.7, with SHA-512 and the message "sample".
#[test]
fn rfc_6979_on_p521() {
    let private = "00fad06daa62ba3b25d2fb40133da757205de67f5bb0018fee8c86e1b68c7e75ca\
                   a896eb32f1f47c70855836a6d16fcc1466f6d8fbec67db89ec0c08b0e996b83538";
    let signature = [
        "00c328fafcbd79dd77850370c46325d987cb525569fb63c5d3bc53950e6d4c5f17\
         4e25a1ee9017b5d450606add152b534931d7d4e8455cc91f9b15bf05ec36e377fa",
        "00617cce7cf5064806c467f678d3b4080d6f1cc50af26ca209417308281b68af28\
         2623eaa63e5b5c0723d8b8c37ff0777b1a20f8ccb1dccc43997f1ee0e44da4a67a",
    ];
    assert_verifies(Curve::P521, private, &openssl::sha::sha512(b"sample"), signature);
}

/// The example transaction of Ethereum's EIP-155.
#[test]
fn eip_155_on_secp256k1() {
    let digest = "daf5a779ae972f972197303d7b574746c7ef83eadac0f2791ad23db92e4c8e53";
    let signature = [
        "28ef61340bd939bc2195fe537567866003e1a15d3c71ff63e1590620aa636276",
        "67cbe9d8997f761aecb703304b3800ccf555c9f3dc64214b297fb1966a3b6d83",
    ];
    let digest = BigNum::from_hex_str(digest).unwrap().to_vec();
    assert_verifies(Curve::Secp256k1, &"46".repeat(32), &digest, signature);
}

#[test]
fn ed25519_equals_openssl_up_to_its_limit() {
    let (hsm, mut rng) = (hsm(), Rng::with_seed(21));
    for length in 0..300 {
        let (theirs, message) = (openssl_key(KeyType::Ed25519), bytes(&mut rng, length * 17));
        let signer = tinkey::SigningKey::new(hsm.clone(), import(&hsm, &theirs), Scheme::Ed25519);
        let signature = signer.try_sign(&message).unwrap();
        let expected = Signer::new_without_digest(&theirs).unwrap().sign_oneshot_to_vec(&message);
        assert_eq!(signature.as_ref(), expected.unwrap());
        signer.verifying_key().verify(&message, &signature).unwrap();
        signer.verifying_key().verify(b"other", &signature).unwrap_err();
    }
    let key = hsm.generate(KeyType::Ed25519).unwrap();
    let too_long = vec![0; Scheme::MAX_ED25519_MESSAGE_LEN + 1];
    assert_fails!(hsm.sign(&key, Scheme::Ed25519, &too_long), Error::TooLong { .. });
    assert_fails!(hsm.sign_digest(&key, Scheme::Ed25519, &[0; 64]), Error::WrongKeyType { .. });
}

#[test]
fn shared_secrets_equal_openssls_and_keep_leading_zeros() {
    let hsm = hsm();
    for key_type in curves().into_iter().filter(|key_type| key_type.derives()) {
        let key = hsm.generate(key_type).unwrap();
        let public = PKey::public_key_from_pem(key.public_key().to_pem().as_bytes()).unwrap();
        loop {
            let theirs = openssl_key(key_type);
            let mut deriver = Deriver::new(&theirs).unwrap();
            deriver.set_peer_ex(&public, false).unwrap();
            let expected = deriver.derive_to_vec().unwrap();
            let peer = PublicKey::parse(&theirs.public_key_to_der().unwrap()).unwrap();
            assert_eq!(*hsm.derive(&key, &peer).unwrap(), expected);
            if let (false, Ok(ec)) = (key_type == KeyType::K163, theirs.ec_key()) {
                let (form, context) = (PointConversionForm::COMPRESSED, BigNumContext::new());
                let point = ec.public_key().to_bytes(ec.group(), form, &mut context.unwrap());
                assert_eq!(PublicKey::from_point(key_type, &point.unwrap()).unwrap(), peer);
            }
            if expected[0] == 0 {
                break;
            }
        }
        let mut point = key.public_key().point().unwrap().to_vec();
        *point.last_mut().unwrap() ^= 1;
        let invalid = if key_type == KeyType::X25519 { vec![0; 32] } else { point };
        for point in [&invalid[..], &invalid[1..], &[0], &[]] {
            let peer = PublicKey::from_point(key_type, point);
            assert_fails!(peer.and_then(|peer| hsm.derive(&key, &peer)), Error::InvalidPoint);
        }
    }
}

#[test]
fn each_type_of_key_does_only_its_own_work() {
    let hsm = hsm();
    let types = curves().into_iter().chain([KeyType::Rsa { bits: 1024 }]);
    let keys: Vec<_> = types.map(|key_type| import(&hsm, &openssl_key(key_type))).collect();
    for key in &keys {
        let (public, own) = (key.public_key(), key.public_key().key_type());
        for scheme in [Scheme::Pkcs1v15(Hash::Sha256), Scheme::Ecdsa(Hash::Sha256), Scheme::Ed25519]
        {
            if own.scheme(Hash::Sha256).ok() != Some(scheme) {
                assert_fails!(hsm.sign(key, scheme, b""), Error::WrongKeyType { .. });
                assert_fails!(public.verify(scheme, b"", b""), Error::WrongKeyType { .. });
            }
        }
        if public.modulus().is_none() {
            assert_fails!(hsm.decrypt(key, &Padding::None, &[0; 128]), Error::WrongKeyType { .. });
        }
        for peer in keys.iter().map(Key::public_key) {
            match (own.derives(), peer == public) {
                (false, _) => assert_fails!(hsm.derive(key, peer), Error::WrongKeyType { .. }),
                (true, false) => assert_fails!(hsm.derive(key, peer), Error::PeerType { .. }),
                (true, true) => drop(hsm.derive(key, peer).unwrap()),
            }
        }
    }
}

#[test]
fn a_backend_supports_just_the_types_that_it_computes_with() {
    let hsm = hsm();
    for key_type in curves().into_iter().chain([KeyType::Rsa { bits: 1024 }]) {
        let key = import(&hsm, &openssl_key(key_type));
        for &backend in Backend::ALL {
            let hsm = hsm.clone().with_backend(backend).unwrap();
            let outcome = match key_type.scheme(Hash::Sha256) {
                Ok(scheme) => hsm.sign(&key, scheme, b"").map(drop),
                Err(_) => hsm.derive(&key, key.public_key()).map(drop),
            };
            assert_eq!(outcome.is_ok(), backend.supports(key_type), "{key_type} on {backend}");
        }
    }
    let key = import(&hsm, &openssl_key(KeyType::K163));
    let refusal = hsm.with_backend(Backend::Tsx).unwrap().derive(&key, key.public_key());
    assert_eq!(
        refusal.unwrap_err().to_string(),
        "the tsx and copker backends do not offer K-163, P-521, secp256k1, AES-128, AES-256, HMAC, ML-DSA-44, ML-DSA-65, ML-DSA-87, ML-KEM-768 or ML-KEM-1024: use the register backend"
    );
}

#[test]
fn rsa_takes_a_callers_digest_info_block_salt_and_mask() {
    let mut rng = Rng::with_seed(22);
    let Pair { hsm, ours, theirs } = Pair::small(&mut rng);
    let (public, rsa) = (ours.public_key(), theirs.rsa().unwrap());
    assert_eq!(public.modulus().unwrap(), rsa.n().to_vec());
    assert_eq!(public.exponent().unwrap(), rsa.e().to_vec());
    for length in 1..=117 {
        let (input, mut expected) = (bytes(&mut rng, length), [0; 128]);
        rsa.private_encrypt(&input, &mut expected, rsa::Padding::PKCS1).unwrap();
        assert_eq!(hsm.sign(&ours, Scheme::Pkcs1v15Raw, &input).unwrap(), expected);
        public.verify(Scheme::Pkcs1v15Raw, &input, &expected).unwrap();

        let block = [vec![0; 128 - length], input].concat();
        rsa.private_encrypt(&block, &mut expected, rsa::Padding::NONE).unwrap();
        assert_eq!(hsm.sign(&ours, Scheme::RsaRaw, &block).unwrap(), expected);
    }
    let salted = |length| Scheme::PssWithSalt(Hash::Sha256, length);
    for length in 0..=94 {
        let signature = hsm.sign(&ours, salted(length), b"text").unwrap();
        let mut verifier = Verifier::new(MessageDigest::sha256(), &theirs).unwrap();
        verifier.set_rsa_padding(rsa::Padding::PKCS1_PSS).unwrap();
        verifier.set_rsa_pss_saltlen(RsaPssSaltlen::custom(length as i32)).unwrap();
        assert!(verifier.verify_oneshot(&signature, b"text").unwrap());
        public.verify(salted(length), b"text", &signature).unwrap();
        assert_fails!(public.verify(salted(length + 1), b"text", &signature), Error::BadSignature);
    }
    assert_fails!(hsm.sign(&ours, salted(95), b""), Error::TooLong { .. });
    assert_fails!(hsm.sign(&ours, Scheme::Pkcs1v15Raw, &[0; 118]), Error::TooLong { .. });
    assert_fails!(hsm.sign(&ours, Scheme::RsaRaw, &[0xff; 128]), Error::InputOutOfRange);

    let (mut encrypter, mut ciphertext) = (Encrypter::new(&theirs).unwrap(), [0; 128]);
    encrypter.set_rsa_padding(rsa::Padding::PKCS1_OAEP).unwrap();
    encrypter.set_rsa_oaep_md(MessageDigest::sha256()).unwrap();
    encrypter.set_rsa_mgf1_md(MessageDigest::sha1()).unwrap();
    encrypter.encrypt(b"text", &mut ciphertext).unwrap();
    let padding = Padding::Oaep(Oaep::new(Hash::Sha256).with_mask_hash(Hash::Sha1));
    assert_eq!(*hsm.decrypt(&ours, &padding, &ciphertext).unwrap(), b"text");
}
