//! Each mechanism, against OpenSSL.

use crate::token::*;
use cryptoki_sys::*;
use openssl::bn::BigNum;
use openssl::derive::Deriver;
use openssl::ecdsa::EcdsaSig;
use openssl::encrypt::Encrypter;
use openssl::hash::{hash, MessageDigest};
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::rsa::Padding;
use openssl::sign::{RsaPssSaltlen, Signer, Verifier};
use std::ptr::null_mut;

const MESSAGE: &[u8] = b"a message that comes in parts";

/// A hash, and its mechanisms: alone, in MGF1, and with PKCS#1 v1.5, PSS and ECDSA.
fn hashes() -> [(MessageDigest, [CK_ULONG; 5]); 4] {
    [
        (
            MessageDigest::sha224(),
            [
                CKM_SHA224,
                CKG_MGF1_SHA224,
                CKM_SHA224_RSA_PKCS,
                CKM_SHA224_RSA_PKCS_PSS,
                CKM_ECDSA_SHA224,
            ],
        ),
        (
            MessageDigest::sha256(),
            [
                CKM_SHA256,
                CKG_MGF1_SHA256,
                CKM_SHA256_RSA_PKCS,
                CKM_SHA256_RSA_PKCS_PSS,
                CKM_ECDSA_SHA256,
            ],
        ),
        (
            MessageDigest::sha384(),
            [
                CKM_SHA384,
                CKG_MGF1_SHA384,
                CKM_SHA384_RSA_PKCS,
                CKM_SHA384_RSA_PKCS_PSS,
                CKM_ECDSA_SHA384,
            ],
        ),
        (
            MessageDigest::sha512(),
            [
                CKM_SHA512,
                CKG_MGF1_SHA512,
                CKM_SHA512_RSA_PKCS,
                CKM_SHA512_RSA_PKCS_PSS,
                CKM_ECDSA_SHA512,
            ],
        ),
    ]
}

/// Signs in parts. The token must verify the signature, and refuse it with a bit changed.
fn sign(session: Session, mut how: CK_MECHANISM, label: &str, data: &[u8]) -> Vec<u8> {
    call!(C_SignInit(session.0, &mut how, session.key(label))).unwrap();
    for part in data.chunks(7) {
        call!(C_SignUpdate(session.0, start(part), len(part))).unwrap();
    }
    let signature = fetch(|out, length| call!(C_SignFinal(session.0, out, length))).unwrap();
    let mut wrong = signature.clone();
    wrong[9] ^= 1;
    for (signature, verdict) in [(&signature, Ok(())), (&wrong, Err(CKR_SIGNATURE_INVALID))] {
        assert_eq!(
            session.verify(how, session.object(CKO_PUBLIC_KEY, label), data, signature),
            verdict
        );
    }
    signature
}

#[test]
fn rsa_signatures() {
    let (_token, session) = Token::start();
    for (md, [digest, mgf, pkcs1, pss, _]) in hashes() {
        let expected = Signer::new(md, &RSA).unwrap().sign_oneshot_to_vec(MESSAGE).unwrap();
        assert_eq!(sign(session, plain(pkcs1), "rsa", MESSAGE), expected);
        for (kind, padding) in [(CKM_RSA_PKCS, Padding::PKCS1), (CKM_RSA_X_509, Padding::NONE)] {
            let mut input = [0; 256];
            let length = RSA.rsa().unwrap().public_decrypt(&expected, &mut input, padding).unwrap();
            assert_eq!(sign(session, plain(kind), "rsa", &input[..length]), expected);
            let stripped = input[..length].strip_prefix(&[0]).unwrap_or(&input[..length]);
            assert_eq!(sign(session, plain(kind), "rsa", stripped), expected);
        }
        for salt in [0, md.size(), 254 - md.size()] {
            let parameters =
                CK_RSA_PKCS_PSS_PARAMS { hashAlg: digest, mgf, sLen: salt as CK_ULONG };
            for (kind, data) in [(pss, MESSAGE), (CKM_RSA_PKCS_PSS, &hash(md, MESSAGE).unwrap())] {
                let signature = sign(session, with(kind, &parameters), "rsa", data);
                let mut verifier = Verifier::new(md, &RSA).unwrap();
                verifier.set_rsa_padding(Padding::PKCS1_PSS).unwrap();
                verifier.set_rsa_pss_saltlen(RsaPssSaltlen::custom(salt as i32)).unwrap();
                assert!(verifier.verify_oneshot(&signature, MESSAGE).unwrap());
            }
        }
    }
    let refusal =
        |kind, data: &[u8]| session.sign(plain(kind), session.key("rsa"), data).unwrap_err();
    assert_eq!(refusal(CKM_RSA_PKCS, &[1; 246]), CKR_DATA_LEN_RANGE);
    assert_eq!(refusal(CKM_RSA_X_509, &[0xff; 256]), CKR_DATA_INVALID);
    assert_eq!(refusal(CKM_ECDSA, &[1; 32]), CKR_KEY_TYPE_INCONSISTENT);
    assert_eq!(refusal(CKM_SHA1_RSA_PKCS, MESSAGE), CKR_MECHANISM_INVALID);
}

#[test]
fn ecdsa_signatures_have_a_fixed_width() {
    let (token, session) = Token::start();
    for (name, curve, width) in [
        ("p256", Nid::X9_62_PRIME256V1, 32),
        ("p384", Nid::SECP384R1, 48),
        ("p521", Nid::SECP521R1, 66),
        ("secp256k1", Nid::SECP256K1, 32),
    ] {
        let key = ec_key(curve);
        token.import(name, &key);
        let check = |signature: &[u8], digest: &[u8]| {
            assert_eq!(signature.len(), 2 * width);
            let [r, s] =
                [0, width].map(|at| BigNum::from_slice(&signature[at..][..width]).unwrap());
            let signature = EcdsaSig::from_private_components(r, s).unwrap();
            assert!(signature.verify(digest, &key.ec_key().unwrap()).unwrap());
        };
        for (md, [.., kind]) in hashes() {
            check(&sign(session, plain(kind), name, MESSAGE), &hash(md, MESSAGE).unwrap());
        }
        let (handle, mut random) = (session.key(name), fastrand::Rng::with_seed(1));
        for _ in 0..if width > 64 { 100 } else { 1000 } {
            let digest: Vec<_> = (0..random.usize(20..=70)).map(|_| random.u8(..)).collect();
            check(&session.sign(plain(CKM_ECDSA), handle, &digest).unwrap(), &digest);
        }
    }
}

#[test]
fn ed25519_signatures() {
    let (token, session) = Token::start();
    let key = PKey::generate_ed25519().unwrap();
    token.import("ed", &key);
    let pure = CK_EDDSA_PARAMS::default();
    for (how, data) in [(plain(CKM_EDDSA), MESSAGE), (with(CKM_EDDSA, &pure), b"")] {
        let expected = Signer::new_without_digest(&key).unwrap().sign_oneshot_to_vec(data).unwrap();
        assert_eq!(sign(session, how, "ed", data), expected);
    }
    let refusal = |how, data: &[u8]| session.sign(how, session.key("ed"), data).unwrap_err();
    let prehashed = CK_EDDSA_PARAMS { phFlag: CK_TRUE, ..pure };
    assert_eq!(refusal(with(CKM_EDDSA, &prehashed), MESSAGE), CKR_MECHANISM_PARAM_INVALID);
    assert_eq!(refusal(plain(CKM_EDDSA), &vec![0; (64 << 20) + 1]), CKR_DATA_LEN_RANGE);
}

#[test]
fn decryption() {
    let (token, session) = Token::start();
    let oaep = CK_RSA_PKCS_OAEP_PARAMS {
        hashAlg: CKM_SHA256,
        mgf: CKG_MGF1_SHA1,
        source: CKZ_DATA_SPECIFIED,
        pSourceData: start(b"label").cast(),
        ulSourceDataLen: 5,
    };
    token.said();
    for (mut how, padding, message) in [
        (with(CKM_RSA_PKCS_OAEP, &oaep), Padding::PKCS1_OAEP, MESSAGE),
        (plain(CKM_RSA_PKCS), Padding::PKCS1, MESSAGE),
        (plain(CKM_RSA_X_509), Padding::NONE, &[1; 256]),
    ] {
        let (mut encrypter, mut text) = (Encrypter::new(&RSA).unwrap(), [0; 256]);
        encrypter.set_rsa_padding(padding).unwrap();
        if padding == Padding::PKCS1_OAEP {
            encrypter.set_rsa_oaep_md(MessageDigest::sha256()).unwrap();
            encrypter.set_rsa_mgf1_md(MessageDigest::sha1()).unwrap();
            encrypter.set_rsa_oaep_label(b"label").unwrap();
        }
        encrypter.encrypt(message, &mut text).unwrap();

        // In place, after a size query and a short buffer.
        let (place, mut length) = (text.as_mut_ptr(), 0);
        call!(C_DecryptInit(session.0, &mut how, session.key("rsa"))).unwrap();
        call!(C_Decrypt(session.0, place, 256, null_mut(), &mut length)).unwrap();
        assert!(length >= len(message));
        length = 1;
        assert_eq!(
            call!(C_Decrypt(session.0, place, 256, place, &mut length)),
            Err(CKR_BUFFER_TOO_SMALL)
        );
        call!(C_Decrypt(session.0, place, 256, place, &mut length)).unwrap();
        assert_eq!(&text[..length as usize], message);

        let mut refusal = |text: &[u8]| {
            call!(C_DecryptInit(session.0, &mut how, session.key("rsa"))).unwrap();
            fetch(|out, length| call!(C_Decrypt(session.0, start(text), len(text), out, length)))
                .err()
        };
        assert_eq!(refusal(&[1; 255]), Some(CKR_ENCRYPTED_DATA_LEN_RANGE));
        assert_eq!(refusal(&[0xff; 256]), Some(CKR_ENCRYPTED_DATA_INVALID));
        assert_eq!(
            refusal(&[0; 256]),
            (padding != Padding::NONE).then_some(CKR_ENCRYPTED_DATA_INVALID)
        );
    }
    assert_eq!(token.said(), "");
}

#[test]
fn derivation() {
    let (token, session) = Token::start();
    let derive = |name: &str, point: &[u8], template: &[Attribute]| {
        let peer = CK_ECDH1_DERIVE_PARAMS {
            kdf: CKD_NULL,
            pPublicData: start(point),
            ulPublicDataLen: len(point),
            ..Default::default()
        };
        let (mut how, key, mut secret) = (with(CKM_ECDH1_DERIVE, &peer), session.key(name), 0);
        call!(C_DeriveKey(
            session.0,
            &mut how,
            key,
            start(&raw(template)),
            len(template),
            &mut secret
        ))?;
        let value = session.get(secret, CKA_VALUE);
        call!(C_DestroyObject(session.0, secret)).unwrap();
        assert_eq!(session.get(secret, CKA_VALUE), Err(CKR_OBJECT_HANDLE_INVALID));
        value
    };
    let curves = [
        (Nid::X9_62_PRIME256V1, 65),
        (Nid::SECP384R1, 97),
        (Nid::SECP521R1, 133),
        (Nid::SECT163K1, 43),
    ];
    let pairs = curves.map(|(curve, length)| ([curve; 2].map(ec_key), length));
    let x25519 = ([(); 2].map(|()| PKey::generate_x25519().unwrap()), 32);
    for ([own, peer], length) in pairs.into_iter().chain([x25519]) {
        let name = &length.to_string();
        token.import(name, &own);
        let mut deriver = Deriver::new(&own).unwrap();
        deriver.set_peer(&peer).unwrap();
        let (expected, info) =
            (deriver.derive_to_vec().unwrap(), peer.public_key_to_der().unwrap());
        let point = &info[info.len() - length..];
        assert_eq!(derive(name, point, &[]).unwrap(), expected);
        let header = if length < 128 { vec![4, length as u8] } else { vec![4, 0x81, length as u8] };
        assert_eq!(derive(name, &[&header, point].concat(), &[]).unwrap(), expected);
        assert_eq!(
            derive(name, point, &[number(CKA_VALUE_LEN, 16)]).unwrap(),
            expected[expected.len() - 16..]
        );
        assert_eq!(
            derive(name, point, &[number(CKA_VALUE_LEN, 67)]),
            Err(CKR_TEMPLATE_INCONSISTENT)
        );
        assert_eq!(derive(name, point, &[flag(CKA_SENSITIVE, true)]), Err(CKR_ATTRIBUTE_SENSITIVE));
        let mut invalid = vec![0; length];
        invalid[0] = if length == 32 { 0 } else { 4 };
        assert_eq!(derive(name, &invalid, &[]), Err(CKR_MECHANISM_PARAM_INVALID));
    }
}
