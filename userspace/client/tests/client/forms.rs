//! Key files that no tool writes on demand, and damaged ones. The CLI's transcripts have the rest.

use crate::curves::{curves, import, openssl_key};
use crate::parsers::mutate;
use crate::support::{assert_fails, hsm};
use fastrand::Rng;
use openssl::bn::{BigNum, BigNumContext};
use openssl::ec::{EcGroup, EcPoint, PointConversionForm};
use openssl::{nid::Nid, pkcs12::Pkcs12, symm::Cipher};
use pkcs8::der::asn1::BitStringRef;
use pkcs8::der::{Decode, Encode};
use pkcs8::PrivateKeyInfoRef;
use std::{fs, process::Command};
use tinkey::{Error, ImportError, KeyType, PrivateKey, PublicKey, Result};

fn public_of(file: &[u8]) -> Result<PublicKey> {
    Ok(hsm().import(&PrivateKey::parse(file)?)?.public_key().clone())
}

fn sec1(private_key: &[u8], public_key: Option<&[u8]>) -> Vec<u8> {
    let parameters = Some(pkcs8::ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7").into());
    sec1::EcPrivateKey { private_key, parameters, public_key }.to_der().unwrap()
}

#[test]
fn a_scalar_may_have_any_width_but_must_be_in_range_and_match() {
    let group = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let (mut context, mut point) = (BigNumContext::new().unwrap(), EcPoint::new(&group).unwrap());
    point.mul_generator2(&group, &BigNum::from_slice(&[7; 31]).unwrap(), &mut context).unwrap();
    let [long, short] = [PointConversionForm::UNCOMPRESSED, PointConversionForm::COMPRESSED]
        .map(|form| point.to_bytes(&group, form, &mut context).unwrap());
    for zeros in 0..3 {
        for claim in [None, Some(&long[..]), Some(&short)] {
            let file = sec1(&[vec![0; zeros], vec![7; 31]].concat(), claim);
            assert_eq!(public_of(&file).unwrap().point().unwrap(), long);
        }
    }
    for file in [sec1(&[8; 31], Some(&long)), sec1(&[0; 32], None), sec1(&[0xff; 32], None)] {
        assert_fails!(public_of(&file), Error::Import(ImportError::Inconsistent(_)));
    }
    assert_fails!(public_of(&sec1(&[1; 33], None)), Error::Import(ImportError::Malformed(_)));
}

#[test]
fn pkcs8_version_2_must_carry_the_right_public_key() {
    let hsm = hsm();
    for key_type in curves() {
        let theirs = openssl_key(key_type);
        let der = theirs.private_key_to_pkcs8().unwrap();
        let claiming = |public: &PublicKey| {
            let public_key = Some(BitStringRef::from_bytes(public.point().unwrap()).unwrap());
            let info =
                PrivateKeyInfoRef { public_key, ..PrivateKeyInfoRef::from_der(&der).unwrap() };
            public_of(&info.to_der().unwrap())
        };
        let (right, wrong) = (import(&hsm, &theirs), hsm.generate(key_type).unwrap());
        assert_eq!(&claiming(right.public_key()).unwrap(), right.public_key());
        assert_fails!(claiming(wrong.public_key()), Error::Import(ImportError::Inconsistent(_)));
    }
}

/// The contents of the PEM block.
fn openssh(key_type: &str, bits: &str, passphrase: &str) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-q", "-a1", "-t", key_type, "-b", bits, "-N", passphrase, "-f", "key"]);
    assert!(keygen.current_dir(&dir).status().unwrap().success());
    pem::parse(fs::read(dir.path().join("key")).unwrap()).unwrap().into_contents()
}

fn openssh_pem(contents: Vec<u8>) -> Vec<u8> {
    pem::encode(&pem::Pem::new("OPENSSH PRIVATE KEY", contents)).into()
}

fn pkcs12(passphrase: &str) -> Vec<u8> {
    let key = openssl_key(KeyType::Ed25519);
    let file = Pkcs12::builder().pkey(&key).key_iter(2).mac_iter(2).build2(passphrase);
    file.unwrap().to_der().unwrap()
}

#[test]
fn a_damaged_file_of_any_form_gives_the_same_key_or_an_error() {
    let (mut rng, hsm) = (Rng::with_seed(30), hsm());
    let ec = openssl_key(KeyType::P256).ec_key().unwrap();
    let as_is = (|file| file) as fn(Vec<u8>) -> Vec<u8>;
    let files = [
        (ec.private_key_to_der().unwrap(), as_is),
        (ec.private_key_to_pem_passphrase(Cipher::aes_128_cbc(), b"right").unwrap(), as_is),
        (pkcs12("right"), as_is),
        (openssh("rsa", "1024", ""), openssh_pem),
        (openssh("ecdsa", "384", ""), openssh_pem),
        (openssh("ed25519", "256", ""), openssh_pem),
    ];
    for (file, armour) in files {
        let public = |file| -> Result<_> {
            let key = PrivateKey::parse_with_passphrase(&armour(file), b"right")?;
            Ok(hsm.import(&key)?.public_key().clone())
        };
        let expected = public(file.clone()).unwrap();
        for _ in 0..1000 {
            assert!(public(mutate(&mut rng, &file)).ok().is_none_or(|key| key == expected));
        }
    }
}

#[test]
fn every_wrong_passphrase_is_named_as_such() {
    let ec = openssl_key(KeyType::P256).ec_key().unwrap();
    let old = ec.private_key_to_pem_passphrase(Cipher::des_ede3_cbc(), b"right").unwrap();
    let ssh = openssh_pem(openssh("ed25519", "256", "right"));
    for (file, tries) in [(old, 1000), (pkcs12("right"), 1000), (ssh, 3)] {
        PrivateKey::parse_with_passphrase(&file, b"right").unwrap();
        assert_fails!(PrivateKey::parse(&file), Error::Import(ImportError::PassphraseNeeded));
        for wrong in (0..tries).map(|count: u32| count.to_string()) {
            let key = PrivateKey::parse_with_passphrase(&file, wrong.as_bytes());
            assert_fails!(key, Error::WrongPassphrase);
        }
    }
}

#[test]
fn absurd_costs_are_refused_before_the_passphrase_is_needed() {
    let mut pfx = pkcs12::pfx::Pfx::from_der(&pkcs12("right")).unwrap();
    pfx.mac_data.as_mut().unwrap().iterations = i32::MAX;
    assert_fails!(PrivateKey::parse(&pfx.to_der().unwrap()), Error::KdfCost(_));

    let mut ssh = openssh("ed25519", "256", "right");
    // The rounds follow the KDF's name, two lengths and 16 bytes of salt.
    let rounds = ssh.windows(6).position(|name| name == b"bcrypt").unwrap() + 6 + 8 + 16;
    for cost in [4097, u32::MAX] {
        ssh[rounds..rounds + 4].copy_from_slice(&cost.to_be_bytes());
        assert_fails!(PrivateKey::parse(&openssh_pem(ssh.clone())), Error::KdfCost(_));
    }
}
