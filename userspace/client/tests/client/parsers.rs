//! Damaged and mutated input to the project's own parsers.

use crate::formats::{armour, fixture, fixture_hsm, vault_bytes, PASSPHRASE, SCHEME};
use crate::support::{assert_fails, bytes, hsm};
use fastrand::Rng;
use tinkey::{Error, Key, Vault};
use tinkey_abi::operation;
use tinkey_core::key::{Public, WrappedKey};
use tinkey_core::Request;

pub fn bit_flips(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> + '_ {
    (0..8 * bytes.len()).map(|bit| {
        let mut changed = bytes.to_vec();
        changed[bit / 8] ^= 1 << (bit % 8);
        changed
    })
}

/// Up to three edits, mostly near the start, where the lengths and versions are.
pub fn mutate(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut mutant = original.to_vec();
    for _ in 0..rng.usize(..4) {
        let reach = if rng.bool() { mutant.len().min(48) } else { mutant.len() };
        let (at, length) = (rng.usize(..=reach), rng.usize(..4));
        let end = mutant.len().min(at + length);
        match rng.u8(..8) {
            0 => mutant.truncate(at),
            1 => drop(mutant.drain(at..end)),
            2 => drop(mutant.splice(at..at, bytes(rng, length))),
            3 => mutant[at..end].fill(0),
            4 => mutant[at..end].fill(0xff),
            _ => rng.fill(&mut mutant[at..end]),
        }
    }
    mutant
}

fn keys() -> [Key; 2] {
    ["rsa-crt", "rsa-plain"].map(|name| fixture().key(name).unwrap())
}

fn parse_vault(bytes: &[u8]) -> tinkey::Result<Vault> {
    Vault::from_pem(armour("TINKEY VAULT", bytes))
}

#[test]
fn any_changed_bit_of_a_file_is_reported_as_damage() {
    for key in keys() {
        for changed in bit_flips(key.to_pem().as_bytes()) {
            assert_fails!(Key::from_pem(changed), Error::DamagedKey(_));
        }
    }
    for changed in bit_flips(fixture().vault().unwrap().to_pem().as_bytes()) {
        assert_fails!(Vault::from_pem(changed), Error::DamagedVault(_));
    }
}

/// Anyone can make the checksum right again.
#[test]
fn any_changed_bit_of_a_wrapped_key_signs_nothing() {
    let hsm = fixture_hsm();
    for key in keys() {
        for changed in bit_flips(key.as_bytes()) {
            let signed = Key::from_bytes(&changed).and_then(|key| hsm.sign(&key, SCHEME, b""));
            assert_fails!(signed, Error::DamagedKey(_) | Error::OtherVault | Error::Unsupported(_));
        }
    }
}

#[test]
fn a_key_of_another_vault_is_named_as_such() {
    assert_fails!(hsm().sign(&keys()[0], SCHEME, b""), Error::OtherVault);
}

#[test]
fn key_files_open_as_editors_and_mailers_leave_them() {
    let [key, _] = keys();
    let text = key.to_pem();
    for saved in [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\n', " \t\n  "),
        text.replace('\n', " "),
        text.trim_end().into(),
        format!("\u{feff}{text}"),
        format!("The web server's key\n\n{text}\nRegards\n"),
    ] {
        assert_eq!(Key::from_pem(&saved).expect(&saved), key);
    }
    let utf16: Vec<_> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_fails!(Key::from_pem(utf16), Error::Utf16);
}

#[test]
fn a_mutated_file_gives_the_original_or_an_error() {
    let (mut rng, [key, _], vault) = (Rng::with_seed(8), keys(), fixture().vault().unwrap());
    let (key_text, vault_text) = (key.to_pem(), vault.to_pem());
    for _ in 0..10_000 {
        assert!(Key::from_pem(mutate(&mut rng, key_text.as_bytes())).ok().is_none_or(|k| k == key));
        let parsed = Vault::from_pem(mutate(&mut rng, vault_text.as_bytes()));
        assert!(parsed.ok().is_none_or(|parsed| parsed == vault));
    }
}

#[test]
fn a_vault_with_a_right_checksum_parses_exactly_or_not_at_all() {
    let (mut rng, original) = (Rng::with_seed(9), vault_bytes());
    for _ in 0..10_000 {
        let mutant = mutate(&mut rng, &original);
        if let Ok(vault) = parse_vault(&mutant) {
            assert_eq!(vault.to_pem(), armour("TINKEY VAULT", &mutant).replace('\r', ""));
        }
    }
}

#[test]
fn every_byte_of_a_vault_is_authenticated() {
    for changed in bit_flips(&vault_bytes()).skip(1).step_by(8) {
        assert_fails!(
            parse_vault(&changed).and_then(|vault| vault.open(PASSPHRASE)),
            Error::WrongPassphrase | Error::KdfCost(_) | Error::Unsupported(_)
        );
    }
}

#[test]
fn absurd_costs_are_refused_in_parsing() {
    for (at, limit) in [(17, 4096), (21, 10), (25, 16)] {
        for value in [0, limit + 1, u32::MAX] {
            let mut vault = vault_bytes();
            vault[at..at + 4].copy_from_slice(&value.to_le_bytes());
            assert_fails!(parse_vault(&vault), Error::KdfCost(_));
        }
    }
}

fn assert_valid(public: Public<'_>) -> &[u8] {
    let key = public.rsa().unwrap();
    assert!((1024..=4096).contains(&key.bits()));
    assert!([key.modulus(), key.exponent()].iter().all(|n| n[0] != 0 && n[n.len() - 1] % 2 == 1));
    key.modulus()
}

#[test]
fn what_parses_as_a_wrapped_key_or_a_request_is_valid() {
    let (mut rng, keys) = (Rng::with_seed(10), keys());
    let mut accepted = [0; 3];
    for round in 0..100_000 {
        let wrapped = keys[round % 2].as_bytes();
        let public = WrappedKey::parse(wrapped).unwrap().public;
        let (algorithm, encoding) = public.encoding();
        let (operation, key, input) = match rng.u8(..4) {
            0 => (
                operation::IMPORT,
                [&[algorithm as u8], encoding].concat(),
                vec![1; public.private_len()],
            ),
            1 => (operation::GENERATE, vec![algorithm as u8], vec![0, 8]),
            2 => (operation::RSA_PRIVATE, wrapped.into(), assert_valid(public).into()),
            _ => (rng.u32(..6), wrapped.into(), vec![1; 256]),
        };
        let (key, input) = (mutate(&mut rng, &key), mutate(&mut rng, &input));
        match Request::parse(operation, &key, &input) {
            Ok(Request::Import { public, private, .. }) => {
                assert_valid(public);
                assert_eq!(private.len(), public.private_len());
                accepted[0] += 1;
            }
            Ok(Request::GenerateRsa { bits, .. }) => {
                assert!([2048, 3072, 4096].contains(&bits));
                accepted[1] += 1;
            }
            Ok(Request::RsaPrivate { key: parsed, input, .. }) => {
                let modulus = assert_valid(parsed.public);
                assert!(input.len() == modulus.len() && input < modulus);
                assert_eq!(parsed.ciphertext.len(), parsed.public.private_len());
                assert_eq!([parsed.associated, parsed.ciphertext, parsed.tag].concat(), key);
                accepted[2] += 1;
            }
            Ok(Request::ImportOnCurve { private, .. }) => assert_eq!(private.len(), 64),
            Ok(Request::GenerateOnCurve { .. }) => assert!(input.is_empty()),
            Ok(Request::ImportSecret { secret, private, .. }) => {
                assert!(secret.lengths().contains(&private.len()))
            }
            Ok(Request::GenerateSecret { secret, len, .. }) => {
                assert!(secret.lengths().contains(&len))
            }
            Ok(Request::ImportLattice { lattice, seed, .. }) => {
                assert_eq!(seed.len(), lattice.seed_len())
            }
            Ok(Request::GenerateLattice { .. }) => assert!(input.is_empty()),
            Ok(_) => panic!("an RSA key passed for a key on a curve"),
            Err(_) => {}
        }
    }
    assert!(accepted.iter().all(|&count| count > 100), "{accepted:?}");
}
