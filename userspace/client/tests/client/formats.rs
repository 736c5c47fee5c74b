//! docs/formats.md, implemented a second time on RustCrypto's crates.

use crate::curves::{curves, import, openssl_key};
use crate::support::{assert_fails, number, pkcs1_der, random_parts, Pair};
use aes::cipher::BlockCipherEncrypt;
use aes_gcm_siv::{AeadInOut, Aes256GcmSiv, KeyInit};
use argon2::{Algorithm, Argon2, Block, Params, Version};
use fastrand::Rng;
use openssl::bn::BigNum;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicU32;
use tinkey::{Error, Hash, Hsm, Key, KeyType, Scheme, Store};

pub const PASSPHRASE: &[u8] = b"version one";
pub const SCHEME: Scheme = Scheme::Pkcs1v15(Hash::Sha256);

pub fn fixture() -> Store {
    Store::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1"))
}

pub fn fixture_hsm() -> Hsm {
    hsm_of(&fixture())
}

pub fn hsm_of(store: &Store) -> Hsm {
    Hsm::unprotected(&store.vault().unwrap().open(PASSPHRASE).unwrap()).unwrap()
}

pub fn armour(label: &str, contents: &[u8]) -> String {
    pem::encode(&pem::Pem::new(label, [contents, &openssl::sha::sha256(contents)[..8]].concat()))
}

pub fn vault_bytes() -> Vec<u8> {
    vault_bytes_of(&fixture())
}

pub fn vault_bytes_of(store: &Store) -> Vec<u8> {
    let file = pem::parse(fs::read(store.dir().join("vault")).unwrap()).unwrap();
    file.contents()[..105].into()
}

/// Decrypts what lies between the associated data and the tag.
fn open(key: &[u8; 32], nonce: &[u8], sealed: &[u8], associated_len: usize) -> Vec<u8> {
    let (associated, rest) = sealed.split_at(associated_len);
    let (ciphertext, tag) = rest.split_last_chunk::<16>().unwrap();
    let (mut plain, nonce) = (ciphertext.to_vec(), nonce.try_into().unwrap());
    Aes256GcmSiv::new(key.into())
        .decrypt_inout_detached(nonce, associated, (&mut plain[..]).into(), tag.into())
        .unwrap();
    plain
}

/// The block with this label under the fixture's master key.
fn derive(label: u8) -> [u8; 16] {
    derive_in(&fixture(), u128::from(label).to_le_bytes())
}

pub fn derive_in(store: &Store, block: [u8; 16]) -> [u8; 16] {
    let vault = vault_bytes_of(store);
    let field = |at: usize| u32::from_le_bytes(vault[at..at + 4].try_into().unwrap());
    let params = Params::new(field(17) * 1024, field(21), field(25), None).unwrap();
    let (mut key, memory) = ([0; 32], vec![Block::new(); params.block_count()]);
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
        .hash_password_into_with_memory(PASSPHRASE, &vault[29..45], &mut key, memory)
        .unwrap();
    let master_key = open(&key, &vault[45..57], &vault, 57);
    let mut block = block.into();
    aes::Aes256::new_from_slice(&master_key).unwrap().encrypt_block(&mut block);
    block.into()
}

fn wrapping_key(store: &Store) -> [u8; 32] {
    [2u128, 3].map(|label| derive_in(store, label.to_le_bytes())).concat().try_into().unwrap()
}

fn unwrap(key: &Key) -> Vec<u8> {
    unwrap_in(&fixture(), key)
}

pub fn unwrap_in(store: &Store, key: &Key) -> Vec<u8> {
    let bytes = key.as_bytes();
    let public_len = usize::from(u16::from_le_bytes([bytes[36], bytes[37]]));
    let terms = &bytes[38 + public_len..];
    let terms_len = if bytes[6] == 2 { 21 + 4 * usize::from(terms[11] + terms[12]) } else { 0 };
    open(&wrapping_key(store), &bytes[24..36], bytes, 38 + public_len + terms_len)
}

fn wrap(algorithm: u8, parts: &[BigNum], mut private: Vec<u8>) -> Key {
    let (n, e, nonce) = (parts[0].to_vec(), parts[1].to_vec(), [7; 12]);
    let prefixed = |counted: &[u8]| [&(counted.len() as u16).to_le_bytes(), counted].concat();
    let public = prefixed(&[prefixed(&n), e].concat());
    let associated = [&b"tinkey"[..], &[1, algorithm], &derive(1), &nonce, &public].concat();
    let tag = Aes256GcmSiv::new(&wrapping_key(&fixture()).into())
        .encrypt_inout_detached(&nonce.into(), &associated, (&mut private[..]).into())
        .unwrap();
    Key::from_pem(armour("TINKEY WRAPPED KEY", &[associated, private, tag.to_vec()].concat()))
        .unwrap()
}

/// Uses each key of the fixture as `store` has it, and compares with what OpenSSL once computed.
pub fn assert_gives_the_fixtures_results(store: &Store) {
    let (hsm, mut types) = (hsm_of(store), Vec::new());
    for name in fixture().names().unwrap() {
        let key = store.key(&name).unwrap();
        let key_type = key.public_key().key_type();
        let (result, extension) = if key_type.derives() {
            (hsm.derive(&key, key.public_key()).unwrap().to_vec(), "secret")
        } else {
            (hsm.sign(&key, key_type.scheme(Hash::Sha256).unwrap(), PASSPHRASE).unwrap(), "sig")
        };
        let expected = fixture().dir().join(&name).with_extension(extension);
        assert_eq!(result, fs::read(expected).unwrap(), "{name}");
        types.push(key_type);
    }
    // The types up to K-163 are all that the fixture's release had.
    let last = KeyType::GENERATED.iter().position(|&key_type| key_type == KeyType::K163).unwrap();
    assert!(KeyType::GENERATED[..=last].iter().all(|old| types.contains(old)), "{types:?}");
}

#[test]
fn a_version_1_store_opens_and_each_type_of_key_works() {
    assert_eq!(fixture().vault().unwrap().id().as_bytes(), &derive(1));
    assert_eq!(fixture().names().unwrap().len(), 9);
    assert_gives_the_fixtures_results(&fixture());
}

#[test]
fn keys_on_curves_are_laid_out_as_documented() {
    let hsm = fixture_hsm();
    for (key_type, algorithm) in curves().into_iter().zip(3..) {
        let theirs = openssl_key(key_type);
        let mut private = match theirs.ec_key() {
            Ok(key) => key.private_key().to_vec().into_iter().rev().collect(),
            Err(_) => theirs.raw_private_key().unwrap(),
        };
        private.resize(if key_type == KeyType::P521 { 128 } else { 64 }, 0);
        let key = import(&hsm, &theirs);
        assert_eq!((key.as_bytes()[7], unwrap(&key)), (algorithm, private));
        assert!(key.as_bytes()[38..].starts_with(key.public_key().point().unwrap()));
    }
}

#[test]
fn wrapped_keys_agree_with_the_aes_gcm_siv_crate_both_ways() {
    let (mut rng, hsm) = (Rng::with_seed(7), fixture_hsm());
    let shapes: [(&[usize], _, _, _); 4] = [
        (&[512, 512], 1, 3..8, 64),
        (&[513, 512], 1, 3..8, 128),
        (&[1280, 1280], 1, 3..8, 192),
        (&[400, 400, 400], 2, 2..3, 192),
    ];
    for (prime_bits, algorithm, stored, width) in shapes {
        let parts = random_parts(&mut rng, prime_bits, &number(65537));
        let little_endian = |part: &BigNum| part.to_vec_padded(width).unwrap().into_iter().rev();
        let private: Vec<_> = parts[stored].iter().flat_map(little_endian).collect();
        let imported = Pair::new(&hsm, &parts).ours;
        assert_eq!(unwrap(&imported), private);
        let signature = hsm.sign(&wrap(algorithm, &parts, private), SCHEME, b"").unwrap();
        imported.public_key().verify(SCHEME, b"", &signature).unwrap();
    }
}

fn generated_key_passes_openssls_check(bits: usize) {
    let progress = AtomicU32::new(0);
    let key = fixture_hsm().generate_with_progress(KeyType::Rsa { bits }, &progress).unwrap();
    assert!(progress.into_inner() >= 2);
    assert_eq!(key.public_key().key_type(), KeyType::Rsa { bits });

    let big_endian = |field: &[u8]| field.iter().rev().copied().collect::<Vec<_>>();
    let private = unwrap(&key);
    let stored =
        private.chunks(bits / 16).map(|field| BigNum::from_slice(&big_endian(field)).unwrap());
    let stored: Vec<_> = stored.collect();
    // Only d is not stored.
    let mut parts = crate::support::parts(&[&stored[0], &stored[1]], &number(65537));
    parts.splice(3.., stored);
    let der = pkcs1_der(&parts);
    let theirs = openssl::rsa::Rsa::private_key_from_der(&der).unwrap();
    assert_eq!(key.public_key().to_der(), theirs.public_key_to_der().unwrap());

    let mut openssl = Command::new("openssl");
    openssl.args(["pkey", "-inform", "DER", "-check", "-noout"]);
    let mut openssl = openssl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    openssl.stdin.take().unwrap().write_all(&der).unwrap();
    assert_eq!(openssl.wait_with_output().unwrap().stdout, b"Key is valid\n");
}

#[test]
fn generated_rsa2048_passes_openssls_check() {
    generated_key_passes_openssls_check(2048);
}

#[test]
fn generated_rsa3072_passes_openssls_check() {
    generated_key_passes_openssls_check(3072);
}

#[test]
fn generated_rsa4096_passes_openssls_check() {
    generated_key_passes_openssls_check(4096);
}

#[test]
fn other_sizes_are_not_generated() {
    for bits in [0, 1024, 2047, 2048 + (1 << 16)] {
        assert_fails!(fixture_hsm().generate(KeyType::Rsa { bits }), Error::Unsupported(_));
    }
}
