//! The vault's format 2, implemented a second time from docs/formats.md, on OpenSSL. And damaged vaults.

use crate::formats::{armour, assert_gives_the_fixtures_results, fixture, PASSPHRASE};
use crate::parsers::{bit_flips, mutate};
use crate::rekey::copy_of;
use crate::support::assert_fails;
use fastrand::Rng;
use openssl::bn::{BigNum, BigNumContext};
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcKey, EcPoint};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::sha::{sha256, sha512};
use openssl::sign::Signer;
use openssl::symm::{encrypt, Cipher};
use std::fs;
use tinkey::{Error, Holder, PublicKey, RecoveryCode, Vault, WayIn};

fn fixture_file(name: &str) -> Vec<u8> {
    fs::read(fixture().dir().join("../slots").join(name)).unwrap()
}

pub fn p256() -> EcGroup {
    EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()
}

pub fn ecdh(key: &PKey<Private>, peer: &PublicKey) -> Vec<u8> {
    let peer = PKey::public_key_from_der(&peer.to_der()).unwrap();
    let mut deriver = Deriver::new(key).unwrap();
    deriver.set_peer(&peer).unwrap();
    deriver.derive_to_vec().unwrap()
}

/// A vault file's bytes, without the armour.
pub fn contents(file: impl AsRef<[u8]>) -> Vec<u8> {
    pem::parse(file).unwrap().contents().split_last_chunk::<8>().unwrap().0.into()
}

pub fn parse(contents: &[u8]) -> tinkey::Result<Vault> {
    Vault::from_pem(armour("TINKEY VAULT", contents))
}

fn block(master_key: &[u8], label: u8, context: &[u8]) -> Vec<u8> {
    let block = [&[label], &context[..15]].concat();
    encrypt(Cipher::aes_256_ecb(), master_key, None, &block).unwrap()[..16].into()
}

/// The name and the bytes of each holder's slot.
fn slots(vault: &[u8]) -> Vec<(&str, &[u8])> {
    let (mut rest, mut slots) = (&vault[35 + 88 * usize::from(vault[33])..], Vec::new());
    for _ in 0..vault[34] {
        let name = &rest[2..2 + usize::from(rest[1])];
        let at = 2 + name.len() + 65;
        let data_len = usize::from(u16::from_le_bytes([rest[at], rest[at + 1]]));
        let slot = rest.split_off(..at + 2 + data_len + 65 + 32).unwrap();
        slots.push((str::from_utf8(name).unwrap(), slot));
    }
    assert_eq!((vault[0], rest.len()), (2, 32));
    slots
}

/// Opens a slot, checks the holder's key, the identifier and the tag, and gives the master key.
pub fn open(vault: &[u8], name: &str, key: &PKey<Private>) -> Vec<u8> {
    let (_, slot) = slots(vault).into_iter().find(|slot| slot.0 == name).unwrap();
    assert!(key.public_key_to_der().unwrap().ends_with(&slot[2 + name.len()..][..65]));
    let (id, (point, ciphertext)) = (&vault[1..17], slot[slot.len() - 97..].split_at(65));
    let mut secret = ecdh(key, &PublicKey::from_point(tinkey::KeyType::P256, point).unwrap());
    secret.reverse();
    let wrapping_key = sha512(&[&secret[..], b"tinkey slot", id, &point[1..]].concat());
    let master_key: Vec<u8> = ciphertext.iter().zip(wrapping_key).map(|(a, b)| a ^ b).collect();
    assert_eq!(block(&master_key, 0x01, &[0; 15]), id);

    let subkey = [0x0c, 0x0d].map(|label| block(&master_key, label, &[0; 15])).concat();
    let (subkey, (list, tag)) = (PKey::hmac(&subkey).unwrap(), vault.split_at(vault.len() - 32));
    let mut mac = Signer::new(MessageDigest::sha256(), &subkey).unwrap();
    assert_eq!(mac.sign_oneshot_to_vec(list).unwrap(), tag);
    master_key
}

/// The private key that derives from a recovery code.
pub fn key_of_code(line: &[u8]) -> PKey<Private> {
    let digits: Vec<_> = line.iter().copied().filter(u8::is_ascii_hexdigit).collect();
    let code = base16ct::upper::decode_vec(digits).unwrap();
    let (secret, checksum) = code.split_at(16);
    assert_eq!(&sha256(&[b"tinkey recovery checksum", secret].concat())[..4], checksum);
    let s = BigNum::from_slice(&sha256(&[b"tinkey recovery key", secret, &[0]].concat())).unwrap();
    let mut public = EcPoint::new(&p256()).unwrap();
    public.mul_generator2(&p256(), &s, &mut BigNumContext::new().unwrap()).unwrap();
    PKey::from_ec_key(EcKey::from_private_components(&p256(), &s, &public).unwrap()).unwrap()
}

fn laptop() -> PKey<Private> {
    PKey::private_key_from_pem(&fixture_file("laptop.pem")).unwrap()
}

#[test]
fn openssl_opens_the_fixtures_by_their_description() {
    let [old, new] = ["vault", "vault-rekeyed"].map(|name| contents(fixture_file(name)));
    let [old_key, new_key] = [&old, &new].map(|vault| {
        let kinds: Vec<_> = slots(vault).into_iter().map(|(name, slot)| (name, slot[0])).collect();
        assert_eq!(kinds, [("laptop", 1), ("Zoë’s safe", 2), ("tpm", 3)]);
        let master_key = open(vault, "laptop", &laptop());
        assert_eq!(open(vault, "Zoë’s safe", &key_of_code(&fixture_file("code"))), master_key);
        master_key
    });
    assert_ne!(old_key, new_key);
    assert_eq!((&old[17..34], new[33]), (&[&[0; 16][..], &[1]].concat()[..], 0));
    assert_eq!(new[17..33], block(&old_key, 0x0a, &new[1..17]));
    assert_eq!(old[35..123], crate::formats::vault_bytes()[17..]);
}

#[test]
fn the_fixtures_open_by_each_way_in_and_the_keys_work() {
    let code = RecoveryCode::parse(&fixture_file("code")).unwrap();
    for name in ["vault", "vault-rekeyed"] {
        let vault = Vault::from_pem(fixture_file(name)).unwrap();
        assert_eq!(vault.to_pem().as_bytes(), fixture_file(name));
        let ask = |challenge: &PublicKey| Ok(ecdh(&laptop(), challenge));
        for way in [WayIn::Holder("laptop", &ask), WayIn::Recovery("Zoë’s safe", &code)] {
            assert_eq!(vault.open_by(way).unwrap().vault_id(), vault.id());
        }
    }
    let (_dir, store) = copy_of(&fixture());
    fs::write(store.dir().join("vault"), fixture_file("vault")).unwrap();
    assert_gives_the_fixtures_results(&store);
}

#[test]
fn a_mutated_vault_parses_exactly_or_not_at_all() {
    let (mut rng, mut parsed) = (Rng::with_seed(18), 0);
    for original in ["vault", "vault-rekeyed"].map(|name| contents(fixture_file(name))) {
        for length in 0..original.len() {
            assert_fails!(parse(&original[..length]), Error::DamagedVault(_));
        }
        for _ in 0..3000 {
            let mutant = mutate(&mut rng, &original);
            if let Ok(vault) = parse(&mutant) {
                assert_eq!(contents(vault.to_pem()), mutant);
                parsed += usize::from(mutant != original);
            }
        }
    }
    assert!(parsed > 100, "only {parsed} mutants got through the parser");
}

#[test]
fn every_byte_is_authenticated() {
    let code = RecoveryCode::parse(&fixture_file("code")).unwrap();
    for changed in bit_flips(&contents(fixture_file("vault"))).step_by(8) {
        let way = WayIn::Recovery("Zoë’s safe", &code);
        assert!(parse(&changed).and_then(|vault| vault.open_by(way)).is_err());
    }
}

#[test]
fn the_parser_enforces_the_limits() {
    let original = contents(fixture_file("vault-rekeyed"));
    let (_, template) = slots(&original)[0];
    let (key, rest) = (&template[8..73], &template[75..]);
    let slot = |kind: u8, name: &[u8], data_len: u16| {
        let data = vec![0; data_len.into()];
        [&[kind, name.len() as u8], name, key, &data_len.to_le_bytes(), &data, rest].concat()
    };
    let vault = |slots: &[Vec<u8>]| {
        parse(&[&original[..34], &[slots.len() as u8], &slots.concat(), &[0; 32]].concat())
    };
    let largest: Vec<_> = (0..33).map(|n| slot(3, format!("{n:64}").as_bytes(), 4096)).collect();
    let full = vault(&largest[..32]).unwrap();
    assert!(full.holders().map(Holder::data).eq([[0; 4096]; 32].iter()));
    assert!(full.to_pem().len() < 1 << 20, "the store reads no more of a file");
    for slots in [
        vec![],
        largest,
        vec![slot(1, b"twice", 0), slot(2, b"twice", 0)],
        vec![slot(1, b"", 0)],
        vec![slot(1, &[b'x'; 65], 0)],
        vec![slot(1, b"passphrase", 0)],
        vec![slot(1, b"\x1b[2J", 0)],
        vec![slot(1, b"\xff", 0)],
        vec![slot(1, b"data", 1)],
        vec![slot(3, b"data", 4097)],
    ] {
        assert_fails!(vault(&slots), Error::DamagedVault(_));
    }
    assert_fails!(vault(&[slot(4, b"later", 0)]), Error::Unsupported(_));
    assert_fails!(full.open(PASSPHRASE), Error::NoPassphrase);
}
