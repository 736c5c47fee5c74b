//! Whole operations on the curves, against OpenSSL.

use crate::bench::awkward;
use crate::keys::{big_endian, open, perform};
use crate::scale;
use fastrand::Rng;
use num_bigint::BigUint;
use openssl::bn::BigNumContext;
use openssl::ec::{EcKey, EcPoint};
use openssl::pkey::{Id, PKey};
use tinkey_abi::operation::{DERIVE, ECDSA_SIGN, EDDSA_SIGN, GENERATE, IMPORT, RSA_PRIVATE};
use tinkey_abi::MAX_MESSAGE;
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{Shape, Signing};
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::Error;
use tinkey_oracle::curve::{encode, group, Reference};
use tinkey_registers::step::{is_wide, windows_of, WINDOW_BITS};

fn sec1() -> impl Iterator<Item = Curve> {
    Curve::ALL.into_iter().filter(|curve| curve.is_sec1())
}

/// How many of `count` cases to run on `curve`. A wide one takes several times as long for each.
pub fn share(curve: Curve, count: usize) -> usize {
    if is_wide(curve) {
        count / 8
    } else {
        count
    }
}

pub fn order(curve: Curve) -> BigUint {
    BigUint::from_bytes_be(curve.parameters().order)
}

pub fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

pub fn import(curve: Curve, little_endian: &[u8], public: &[u8]) -> Result<Vec<u8>, Error> {
    let mut private = little_endian.to_vec();
    private.resize(curve.private_len(), 0);
    perform(IMPORT, &[&[Algorithm::from(curve) as u8], public].concat(), &private)
}

pub fn public_part(wrapped: &[u8]) -> &[u8] {
    WrappedKey::parse(wrapped).unwrap().public.encoding().1
}

/// One key, as OpenSSL holds it and as tinkey wraps it.
pub struct Pair {
    theirs: Reference,
    pub wrapped: Vec<u8>,
}

impl Pair {
    pub fn new(curve: Curve, private: &BigUint) -> Self {
        let mut bytes = big_endian(private, curve.element_len());
        bytes.reverse();
        let theirs = Reference::new(curve, &bytes);
        let wrapped = import(curve, &bytes, &[]).unwrap();
        assert_eq!(public_part(&wrapped), theirs.public, "{curve:?} {private:x}");
        Self { theirs, wrapped }
    }
}

/// Keys at both ends of the range, then awkward and random ones.
fn keys(curve: Curve, rng: &mut Rng, count: usize) -> Vec<Pair> {
    let end = if curve.is_sec1() { order(curve) } else { BigUint::from(1u8) << 256 };
    let mut scalars: Vec<_> = (1..=33u8).flat_map(|small| [small.into(), &end - small]).collect();
    scalars.extend((scalars.len()..share(curve, count) * scale()).map(|index| {
        let number = match index % 2 {
            0 => awkward(rng, curve.element_len().div_ceil(8)),
            _ => BigUint::from_bytes_le(&random_bytes(rng, curve.private_len())),
        };
        number % (&end - 1u8) + 1u8
    }));
    scalars.iter().map(|scalar| Pair::new(curve, scalar)).collect()
}

fn agreement(curve: Curve) {
    let keys = keys(curve, &mut Rng::with_seed(10), 2000);
    for (key, peer) in keys.iter().zip(keys.iter().cycle().skip(1)) {
        assert_eq!(
            perform(DERIVE, &key.wrapped, &peer.theirs.public).ok(),
            key.theirs.derive(&peer.theirs.key)
        );
    }
}

fn ecdsa(curve: Curve) {
    let (mut rng, mut has_high_s) = (Rng::with_seed(11), false);
    for (index, key) in keys(curve, &mut rng, 2000).iter().enumerate() {
        let len = [20, 28, 32, 48, 64, 1, 65, 66, 67][index % 9];
        let digest = match index % 7 {
            0 => vec![0; len],
            1 => vec![0xff; len],
            2 => curve.parameters().order.to_vec(),
            _ => random_bytes(&mut rng, len),
        };
        let signature = perform(ECDSA_SIGN, &key.wrapped, &digest).unwrap();
        assert!(key.theirs.verifies(&digest, &signature), "case {index}");
        let s = BigUint::from_bytes_be(&signature[curve.element_len()..]);
        has_high_s |= s * 2u8 > order(curve);
    }
    let low_s = matches!(curve.descriptor().signing, Some(Signing::Ecdsa { low_s: true, .. }));
    assert_eq!(has_high_s, !low_s);
}

#[test]
fn p256_agreement() {
    agreement(Curve::P256);
}

#[test]
fn p384_agreement() {
    agreement(Curve::P384);
}

#[test]
fn p521_agreement() {
    agreement(Curve::P521);
}

#[test]
fn secp256k1_agreement() {
    agreement(Curve::Secp256k1);
}

#[test]
fn k163_agreement() {
    agreement(Curve::K163);
}

#[test]
fn x25519_agreement() {
    agreement(Curve::X25519);
}

#[test]
fn p256_signatures() {
    ecdsa(Curve::P256);
}

#[test]
fn p384_signatures() {
    ecdsa(Curve::P384);
}

#[test]
fn p521_signatures() {
    ecdsa(Curve::P521);
}

#[test]
fn secp256k1_signatures() {
    ecdsa(Curve::Secp256k1);
}

#[test]
fn ed25519_signatures_equal_openssls_at_every_length() {
    let mut rng = Rng::with_seed(12);
    let keys = keys(Curve::Ed25519, &mut rng, 2200);
    let lengths = (0..keys.len().max(4200)).chain([MAX_MESSAGE]);
    for (len, key) in lengths.zip(keys.iter().cycle()) {
        let message = random_bytes(&mut rng, len);
        let expected = key.theirs.sign(&message);
        assert_eq!(perform(EDDSA_SIGN, &key.wrapped, &message), Ok(expected), "{len} bytes");
    }
    assert_eq!(
        perform(EDDSA_SIGN, &keys[0].wrapped, &vec![0; MAX_MESSAGE + 1]),
        Err(Error::Malformed)
    );
}

#[test]
fn x25519_takes_any_bytes_but_a_point_of_small_order() {
    let (mut rng, p) =
        (Rng::with_seed(13), BigUint::from_bytes_be(Curve::X25519.parameters().field_size));
    let key = Pair::new(Curve::X25519, &awkward(&mut rng, 4));
    let order_eight = [
        "b8495f16056286fdb1329ceb8d09da6ac49ff1fae35616aeb8413b7c7aebe0",
        "57119fd0dd4e22d8868e1c58c45c44045bef839c55b1d0b1248c50a3bc959c5f",
    ];
    let mut peers: Vec<_> =
        order_eight.map(|digits| BigUint::parse_bytes(digits.as_bytes(), 16).unwrap()).into();
    peers.extend([0u8.into(), 1u8.into(), &p - 1u8, p.clone(), &p + 1u8]);
    let small = peers.len();
    peers.extend((0..2000).map(|_| awkward(&mut rng, 4)));
    for (index, u) in peers.iter().enumerate() {
        let bytes: Vec<u8> = big_endian(u, 32).into_iter().rev().collect();
        let expected =
            key.theirs.derive(&PKey::public_key_from_raw_bytes(&bytes, Id::X25519).unwrap());
        assert!(index >= small || expected.is_none());
        assert_eq!(
            perform(DERIVE, &key.wrapped, &bytes),
            expected.ok_or(Error::InvalidPoint),
            "{u:x}"
        );
    }
}

/// Points with a small x, zero included. On K-163 half of them lie outside the subgroup.
#[test]
fn peers_are_accepted_exactly_if_openssl_validates_them() {
    for curve in sec1() {
        let (group, key, mut rng) =
            (group(curve), Pair::new(curve, &0xdecafu32.into()), Rng::with_seed(14));
        let mut refused = 0;
        for index in 0..share(curve, 400) {
            let x = match index % 2 {
                0 => (index / 2).into(),
                _ => awkward(&mut rng, curve.element_len().div_ceil(8)) % order(curve),
            };
            let compressed = [&[2], &big_endian(&x, curve.element_len())[..]].concat();
            let Ok(point) =
                EcPoint::from_bytes(&group, &compressed, &mut BigNumContext::new().unwrap())
            else {
                continue;
            };
            let peer = EcKey::from_public_key(&group, &point).unwrap();
            let valid = peer.check_key().is_ok();
            let expected = valid.then(|| key.theirs.derive(&peer.try_into().unwrap()).unwrap());
            refused += usize::from(!valid);
            assert_eq!(
                perform(DERIVE, &key.wrapped, &encode(&group, &point)),
                expected.ok_or(Error::InvalidPoint),
                "{curve:?} {x:x}"
            );
        }
        assert_eq!(refused > 20, curve == Curve::K163);
    }
}

#[test]
fn malformed_and_off_curve_peers_are_refused() {
    for curve in sec1() {
        let (key, len) = (Pair::new(curve, &7u8.into()), curve.element_len());
        let mut peers = vec![
            vec![],
            vec![0],
            key.theirs.public[..1 + len].to_vec(),
            [&key.theirs.public[..], &[0]].concat(),
        ];
        peers.extend([0, 0xff].map(|byte| [vec![4], vec![byte; 2 * len]].concat()));
        peers.push([&[4], curve.parameters().field_size, &key.theirs.public[1 + len..]].concat());
        peers.extend((0..8 * key.theirs.public.len()).map(|bit| {
            let mut changed = key.theirs.public.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            changed
        }));
        for peer in peers {
            assert_eq!(
                perform(DERIVE, &key.wrapped, &peer),
                Err(Error::InvalidPoint),
                "{curve:?} {peer:x?}"
            );
        }
    }
}

#[test]
fn import_refuses_scalars_out_of_range_and_a_foreign_public_key() {
    for curve in Curve::ALL {
        let [own, foreign] = [8u8, 16].map(|scalar| Pair::new(curve, &scalar.into()).theirs.public);
        assert_eq!(public_part(&import(curve, &[8], &own).unwrap()), own);
        assert_eq!(import(curve, &[8], &foreign), Err(Error::InconsistentKey));
        let out_of_range = if curve.is_sec1() {
            vec![0u8.into(), order(curve)]
        } else {
            vec![BigUint::from(1u8) << 256]
        };
        for scalar in out_of_range {
            assert_eq!(import(curve, &scalar.to_bytes_le(), &[]), Err(Error::InconsistentKey));
        }
    }
}

/// The scalar for which a comb of `count` windows finds those of `number`.
pub fn scalar_with_windows(curve: Curve, count: usize, number: &BigUint) -> BigUint {
    let (order, all_ones) = (order(curve), (BigUint::from(1u8) << (count * WINDOW_BITS)) - 1u8);
    (number + all_ones * ((&order - 1u8) / 2u8)) % order
}

/// In a comb's last addition, the two points can be the same. For the baseline's they are the last
/// window's and the sum so far. For IFMA's they are the sums of the even and of the odd windows.
#[test]
fn scalars_at_which_a_comb_would_double_give_the_right_key_or_none() {
    for curve in sec1().filter(|curve| matches!(curve.shape(), Shape::Weierstrass(_))) {
        let count = windows_of(curve);
        let (order, window) =
            (order(curve), |index: usize| BigUint::from(31u8) << (WINDOW_BITS * index));
        let all: BigUint = (0..count).map(window).sum();
        let odd: BigUint = (1..count).step_by(2).map(window).sum();
        let mut refused = 0;
        for digit in (1..32u8).step_by(2) {
            let last = (BigUint::from(digit) << (WINDOW_BITS * (count - 1))) % &order;
            let halves =
                scalar_with_windows(curve, count, &(((&order * digit + &all) / 2u8) ^ &odd));
            for scalar in [&order - &last, last, halves] {
                match import(curve, &scalar.to_bytes_le(), &[]) {
                    Err(Error::Unsupported) => refused += 1,
                    _ => drop(Pair::new(curve, &scalar)),
                }
            }
        }
        assert_eq!(refused, 1, "{curve:?}");
    }
}

#[test]
fn generated_keys_are_whole_and_all_differ() {
    let mut seen = std::collections::HashSet::new();
    for curve in Curve::ALL.into_iter().flat_map(|curve| vec![curve; share(curve, 100)]) {
        let wrapped = perform(GENERATE, &[Algorithm::from(curve) as u8], &[]).unwrap();
        let private = BigUint::from_bytes_le(&open(&wrapped));
        assert_eq!(Pair::new(curve, &private).theirs.public, public_part(&wrapped));
        assert!(private.bits() + 40 > order(curve).bits() && seen.insert(private));
    }
}

#[test]
fn a_key_does_only_what_its_type_is_for() {
    for curve in Curve::ALL {
        let key = Pair::new(curve, &9u8.into());
        let allowed = [
            (RSA_PRIVATE, false),
            (ECDSA_SIGN, matches!(curve.shape(), Shape::Weierstrass(_))),
            (EDDSA_SIGN, curve == Curve::Ed25519),
            (DERIVE, curve != Curve::Ed25519),
        ];
        for (operation, allowed) in allowed {
            assert_eq!(
                perform(operation, &key.wrapped, &key.theirs.public).err(),
                (!allowed).then_some(Error::WrongKeyType)
            );
        }
    }
}
