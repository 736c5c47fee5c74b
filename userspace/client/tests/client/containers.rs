//! Keys and certificates as other writers than OpenSSL encode them, built here field by field.

use crate::curves::openssl_key;
use crate::parsers::mutate;
use crate::support::{assert_fails, hsm};
use fastrand::Rng;
use openssl::ec::{Asn1Flag, EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::symm::{self, Cipher};
use openssl::{nid::Nid, pkcs5::pbkdf2_hmac, sign::Signer};
use pkcs12::kdf::{derive_key, Pkcs12KeyType};
use pkcs8::der::{asn1::AnyRef, Decode, Encode, Length};
use pkcs8::ObjectIdentifier;
use tinkey::{
    Certificate, Error, ImportError, KeyType, Policy, PrivateKey, PublicKey, Result, Use,
};

const DATA: &str = "1.2.840.113549.1.7.1";
const KEY_BAG: &str = "1.2.840.113549.1.12.10.1.1";
const SHROUDED_KEY_BAG: &str = "1.2.840.113549.1.12.10.1.2";

fn value(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    [vec![tag], Length::try_from(contents.len()).unwrap().to_der().unwrap(), contents].concat()
}

fn sequence(fields: &[&[u8]]) -> Vec<u8> {
    value(0x30, fields)
}

fn octets(bytes: &[u8]) -> Vec<u8> {
    value(4, &[bytes])
}

fn integer(number: u32) -> Vec<u8> {
    number.to_der().unwrap()
}

fn oid(dotted: &str) -> Vec<u8> {
    ObjectIdentifier::new_unwrap(dotted).to_der().unwrap()
}

/// BER's form, which has an end marker in place of a length.
fn open_ended(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    [&[tag, 0x80], &parts.concat()[..], &[0, 0]].concat()
}

fn chunked(tag: u8, bytes: &[u8]) -> Vec<u8> {
    open_ended(tag, &[&bytes.chunks(50).flat_map(octets).collect::<Vec<_>>()])
}

fn content(kind: &str, inner: &[u8]) -> Vec<u8> {
    open_ended(0x30, &[&oid(kind), &open_ended(0xa0, &[inner])])
}

fn fields(der: &[u8]) -> Vec<Vec<u8>> {
    Vec::<AnyRef<'_>>::from_der(der).unwrap().iter().map(|field| field.to_der().unwrap()).collect()
}

fn public(key: &PKey<Private>) -> PublicKey {
    PublicKey::parse(&key.public_key_to_der().unwrap()).unwrap()
}

fn imported(key: Result<PrivateKey>) -> Result<PublicKey> {
    Ok(hsm().import(&key?)?.public_key().clone())
}

/// A name in a UniversalString, which is legal but rare.
fn name(letter: u8) -> Vec<u8> {
    let attribute = sequence(&[&oid("2.5.4.3"), &value(0x1c, &[&[0, 0, 0, letter]])]);
    sequence(&[&value(0x31, &[&attribute])])
}

/// Its serial number is padded and too long, its dates lack seconds or lie before 1970, and its
/// extension has a BOOLEAN that is neither of DER's two.
fn odd_certificate(subject: u8, issuer: u8, key: &PKey<Private>) -> Vec<u8> {
    let algorithm = sequence(&[&oid("1.3.101.112")]);
    let dates = sequence(&[&value(0x17, &[b"5001010000Z"]), &value(0x18, &[b"19000101000000.5Z"])]);
    let extension = sequence(&[&oid("2.5.29.19"), &[1, 1, 1], &octets(&[])]);
    let signed = sequence(&[
        &value(0xa0, &[&integer(2)]),
        &value(2, &[&[0; 2], &[7; 30]]),
        &algorithm,
        &name(issuer),
        &dates,
        &name(subject),
        &key.public_key_to_der().unwrap(),
        &value(0xa3, &[&sequence(&[&extension])]),
    ]);
    sequence(&[&signed, &algorithm, &value(3, &[&[0; 65]])])
}

/// PBKDF2 with a salt of 64 bytes, as some FIPS modules write it, and the key that it gives.
fn pbkdf2(rounds: u32, key_len: usize) -> (Vec<u8>, Vec<u8>) {
    let (salt, mut key) = ([9; 64], vec![0; key_len]);
    pbkdf2_hmac(b"right", &salt, 2, MessageDigest::sha256(), &mut key).unwrap();
    let hmac = sequence(&[&oid("1.2.840.113549.2.9")]);
    let parameters = sequence(&[&octets(&salt), &integer(rounds), &integer(key_len as u32), &hmac]);
    (sequence(&[&oid("1.2.840.113549.1.5.12"), &parameters]), key)
}

/// The AlgorithmIdentifier and the ciphertext, under AES-GCM. It opens only if `rounds` is 2.
fn pbes2(plain: &[u8], rounds: u32) -> (Vec<u8>, Vec<u8>) {
    let ((kdf, key), nonce, mut tag) = (pbkdf2(rounds, 32), [3; 12], [0; 16]);
    let text = symm::encrypt_aead(Cipher::aes_256_gcm(), &key, Some(&nonce), &[], plain, &mut tag);
    let cipher =
        sequence(&[&oid("2.16.840.1.101.3.4.1.46"), &sequence(&[&octets(&nonce), &integer(16)])]);
    let scheme = sequence(&[&oid("1.2.840.113549.1.5.13"), &sequence(&[&kdf, &cipher])]);
    (scheme, [&text.unwrap()[..], &tag].concat())
}

fn encrypted_section(bags: &[&[u8]], rounds: u32) -> Vec<u8> {
    let (scheme, text) = pbes2(&open_ended(0x30, bags), rounds);
    let info = open_ended(0x30, &[&oid(DATA), &scheme, &chunked(0xa0, &text)]);
    content("1.2.840.113549.1.7.6", &open_ended(0x30, &[&integer(0), &info]))
}

fn plain_section(bags: &[&[u8]]) -> Vec<u8> {
    content(DATA, &chunked(0x24, &open_ended(0x30, bags)))
}

fn certificate_bag(der: &[u8]) -> Vec<u8> {
    content("1.2.840.113549.1.12.10.1.3", &content("1.2.840.113549.1.9.22.1", &octets(der)))
}

fn hmac(key: &[u8], message: &[u8]) -> Vec<u8> {
    let key = PKey::hmac(key).unwrap();
    Signer::new(MessageDigest::sha256(), &key).unwrap().sign_oneshot_to_vec(message).unwrap()
}

/// A PKCS#12 file in BER. `mac` gives the MacData for its contents.
fn pfx(sections: &[&[u8]], mac: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let contents = open_ended(0x30, sections);
    open_ended(0x30, &[&integer(3), &content(DATA, &chunked(0x24, &contents)), &mac(&contents)])
}

fn pbmac1(contents: &[u8], key_len: usize) -> Vec<u8> {
    let (kdf, key) = pbkdf2(2, key_len);
    let parameters = sequence(&[&kdf, &sequence(&[&oid("1.2.840.113549.2.9")])]);
    let algorithm = sequence(&[&oid("1.2.840.113549.1.5.14"), &parameters]);
    sequence(&[&sequence(&[&algorithm, &octets(&hmac(&key, contents))]), &octets(b"unused")])
}

#[test]
fn a_certificate_with_odd_fields_is_kept_as_it_is() {
    let key = openssl_key(KeyType::P256);
    let der = odd_certificate(b'a', b'b', &key);
    let [certificate] = &Certificate::parse_all(&der).unwrap()[..] else { panic!() };
    assert!(certificate.is_for(&public(&key)));
    assert_eq!([certificate.subject(), certificate.issuer()], [name(b'a'), name(b'b')]);
    assert_eq!(certificate.serial_number(), value(2, &[&[0; 2], &[7; 30]]));
    assert_eq!(certificate.as_der(), der);
}

#[test]
fn a_chain_follows_the_issuers_and_ends_even_in_a_circle() {
    let [key, other] = [KeyType::P256; 2].map(openssl_key);
    let [stray, second, leaf, first] =
        [(b"xy", &other), (b"cb", &other), (b"ab", &key), (b"bc", &other)]
            .map(|(&[subject, issuer], key)| odd_certificate(subject, issuer, key));
    let file = [&stray, &second, &leaf, &first, &leaf, &first].map(|der| &der[..]).concat();
    let all = Certificate::parse_all(&file).unwrap();
    let chain = Certificate::chain(&all, &public(&key)).unwrap();
    assert_eq!(Vec::from_iter(chain.iter().map(Certificate::as_der)), [leaf, first, second, stray]);
    assert_eq!(Certificate::chain(&all, &public(&openssl_key(KeyType::P256))), None);
}

#[test]
fn a_file_in_ber_gives_its_key_and_certificates_wherever_they_lie() {
    let (key, mut rng) = (openssl_key(KeyType::Ed25519), Rng::with_seed(40));
    let certificate = odd_certificate(b'a', b'b', &key);
    let key_bag = content(KEY_BAG, &key.private_key_to_pkcs8().unwrap());
    let nested = content("1.2.840.113549.1.12.10.1.6", &sequence(&[&key_bag]));
    let section = encrypted_section(&[&certificate_bag(&certificate), &nested], 2);
    let file = pfx(&[&section], |contents| pbmac1(contents, 32));

    let parsed = PrivateKey::parse_with_passphrase(&file, b"right").unwrap();
    let certificates = Certificate::parse_all_with_passphrase(&file, b"right").unwrap();
    assert_eq!(Vec::from_iter(certificates.iter().map(Certificate::as_der)), [certificate]);
    assert_eq!(parsed.certificates().unwrap(), certificates);
    assert_eq!(imported(Ok(parsed)).unwrap(), public(&key));
    assert_fails!(Certificate::parse_all(&file), Error::Import(ImportError::PassphraseNeeded));
    assert_fails!(PrivateKey::parse_with_passphrase(&file, b"wrong"), Error::WrongPassphrase);
    for _ in 0..5000 {
        let read = Certificate::parse_all_with_passphrase(&mutate(&mut rng, &file), b"right");
        assert!(read.ok().is_none_or(|read| read == certificates));
    }

    let guessable = pfx(&[&section], |contents| pbmac1(contents, 1));
    let refusal = PrivateKey::parse_with_passphrase(&guessable, b"right");
    assert_fails!(refusal, Error::Import(ImportError::Form { .. }));
}

#[test]
fn a_changed_certificate_fails_the_mac_and_the_passphrase_is_not_blamed() {
    let key = openssl_key(KeyType::Ed25519);
    let (scheme, text) = pbes2(&key.private_key_to_pkcs8().unwrap(), 2);
    let bag = content(SHROUDED_KEY_BAG, &sequence(&[&scheme, &octets(&text)]));
    let section = plain_section(&[&bag, &certificate_bag(&odd_certificate(b'a', b'b', &key))]);
    let file = pfx(&[&section], |_| pbmac1(b"other contents", 32));
    let refusal = PrivateKey::parse_with_passphrase(&file, b"right");
    assert_fails!(refusal, Error::Import(ImportError::Malformed("its MAC is wrong")));
    let refusal = Certificate::parse_all_with_passphrase(&file, b"right");
    assert_fails!(refusal, Error::Certificate("its MAC is wrong"));
}

#[test]
fn each_spelling_of_a_pkcs12_passphrase_opens_its_file() {
    let key = openssl_key(KeyType::Ed25519);
    // Windows' for no passphrase, the standard's for an empty one, and that of old OpenSSL for "ä".
    for (typed, spelling) in [("", &b""[..]), ("", b"\0\0"), ("ä", b"\0\xc3\0\xa4\0\0")] {
        let derive =
            |purpose, length| derive_key::<sha1::Sha1>(spelling, b"salt", purpose, 1, length);
        let secret = derive(Pkcs12KeyType::EncryptionKey, 24).unwrap();
        let (iv, plain) = (derive(Pkcs12KeyType::Iv, 8).ok(), key.private_key_to_pkcs8().unwrap());
        let text = symm::encrypt(Cipher::des_ede3_cbc(), &secret, iv.as_deref(), &plain).unwrap();
        let parameters = sequence(&[&octets(b"salt"), &integer(1)]);
        let scheme = sequence(&[&oid("1.2.840.113549.1.12.1.3"), &parameters]);
        let bag = content(SHROUDED_KEY_BAG, &sequence(&[&scheme, &octets(&text)]));
        let file = pfx(&[&plain_section(&[&bag])], |contents| {
            let key = derive_key::<sha2::Sha256>(spelling, b"salt", Pkcs12KeyType::Mac, 1, 32);
            let algorithm = sequence(&[&oid("2.16.840.1.101.3.4.2.1")]);
            let digest = sequence(&[&algorithm, &octets(&hmac(&key.unwrap(), contents))]);
            sequence(&[&digest, &octets(b"salt")])
        });
        let parsed = PrivateKey::parse_with_passphrase(&file, typed.as_bytes());
        assert_eq!(imported(parsed).unwrap(), public(&key));
        assert_eq!(PrivateKey::parse(&file).is_ok(), typed.is_empty());
    }
}

#[test]
fn many_costly_sections_and_deep_nesting_are_refused() {
    let section = encrypted_section(&[], 6_000_000);
    assert_fails!(PrivateKey::parse(&pfx(&[&section, &section], |_| vec![])), Error::KdfCost(_));

    let nest = |bag: Vec<u8>, _| {
        sequence(&[&oid("1.2.840.113549.1.12.10.1.6"), &value(0xa0, &[&sequence(&[&bag])])])
    };
    let file = pfx(&[&plain_section(&[&(0..5000).fold(vec![], nest)])], |_| vec![]);
    assert_fails!(PrivateKey::parse(&file), Error::Import(ImportError::Malformed(_)));
    let endless = [0x30, 0x80].repeat(1 << 19);
    assert_fails!(PrivateKey::parse(&endless), Error::Import(ImportError::Malformed(_)));
}

#[test]
fn keys_of_old_ring_and_java_are_read() {
    let [key, other] = [KeyType::Ed25519; 2].map(openssl_key);
    let parts = fields(&key.private_key_to_pkcs8().unwrap());
    let claiming = |key: &PKey<Private>| {
        let claim = value(0xa1, &[&value(3, &[&[0], &key.raw_public_key().unwrap()])]);
        imported(PrivateKey::parse(&sequence(&[&integer(1), &parts[1], &parts[2], &claim])))
    };
    assert_eq!(claiming(&key).unwrap(), public(&key));
    assert_fails!(claiming(&other), Error::Import(ImportError::Inconsistent(_)));

    let key = openssl_key(KeyType::X25519);
    let algorithm = sequence(&[&oid("1.3.101.110"), &[5, 0]]);
    let file = sequence(&[&integer(0), &algorithm, &octets(&key.raw_private_key().unwrap())]);
    assert_eq!(imported(PrivateKey::parse(&file)).unwrap(), public(&key));
}

#[test]
fn the_integers_of_an_rsa_key_may_be_padded_or_lack_their_sign() {
    let key = openssl_key(KeyType::Rsa { bits: 1024 });
    let der = key.rsa().unwrap().private_key_to_der().unwrap();
    let numbers = Vec::<AnyRef<'_>>::from_der(&der).unwrap();
    for zeros in [&[][..], &[0; 3]] {
        let bare = numbers[1..].iter().map(|n| n.value().strip_prefix(&[0]).unwrap_or(n.value()));
        let written: Vec<_> = bare.flat_map(|number| value(2, &[zeros, number])).collect();
        let file = sequence(&[&integer(0), &written]);
        assert_eq!(imported(PrivateKey::parse(&file)).unwrap(), public(&key));
    }
}

#[test]
fn only_a_key_for_pss_narrows_its_policy() {
    let der = openssl_key(KeyType::Rsa { bits: 1024 }).private_key_to_pkcs8().unwrap();
    let wanted = Policy::new().with_audit();
    assert_eq!(PrivateKey::parse(&der).unwrap().policy(&wanted).unwrap(), wanted);

    let file =
        sequence(&[&integer(0), &sequence(&[&oid("1.2.840.113549.1.1.10")]), &fields(&der)[2]]);
    let key = PrivateKey::parse(&file).unwrap();
    assert_eq!(key.policy(&wanted).unwrap(), wanted.clone().with_uses([Use::Sign]));
    let refusal = key.policy(&wanted.with_uses([Use::Decrypt]));
    assert_fails!(refusal, Error::Import(ImportError::PssOnly));
}

#[test]
fn explicit_parameters_with_any_other_number_name_no_curve() {
    for nid in [Nid::X9_62_PRIME256V1, Nid::SECP384R1, Nid::SECT163K1] {
        let mut group = EcGroup::from_curve_name(nid).unwrap();
        group.set_asn1_flag(Asn1Flag::EXPLICIT_CURVE);
        let der = EcKey::generate(&group).unwrap().public_key_to_der().unwrap();
        let [algorithm, point] = fields(&der).try_into().unwrap();
        let [kind, domain] = fields(&algorithm).try_into().unwrap();
        let [version, field, equation, base, order, cofactor] = fields(&domain).try_into().unwrap();
        let [a, b] = fields(&equation).first_chunk().cloned().unwrap();
        let parse = |[field, a, b, base, order, cofactor]: &[Vec<u8>; 6]| {
            let domain = sequence(&[&version, field, &sequence(&[a, b]), base, order, cofactor]);
            PublicKey::parse(&sequence(&[&sequence(&[&kind, &domain]), &point]))
        };
        let numbers = [field, a, b, base, order, cofactor];
        assert_eq!(parse(&numbers).unwrap(), PublicKey::parse(&der).unwrap());
        for index in 0..numbers.len() {
            let mut changed = numbers.clone();
            *changed[index].last_mut().unwrap() ^= 2;
            assert_fails!(parse(&changed), Error::Unsupported(_));
        }
    }
}
