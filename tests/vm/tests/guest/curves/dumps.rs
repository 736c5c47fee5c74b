//! What a reader of all RAM finds of scalars and nonces.

use super::{ed25519_signature, generate, point, shared_secret};
use crate::dumps::Watch;
use crate::{soak, unlocked};
use openssl::bn::{BigNum, BigNumContext, BigNumRef};
use openssl::ecdsa::EcdsaSig;
use openssl::pkey::{PKey, Private};
use openssl::sha::sha512;
use std::fs;
use tinkey_abi::operation::{DERIVE, ECDSA_SIGN, EDDSA_SIGN};
use tinkey_core::curve::Curve;
use tinkey_core::descriptor::{Descriptor, Signing};
use tinkey_vm::{assert_found, wait_for, Guest, Scanner, Secrets, Store};

/// The digest for ECDSA, and the message for Ed25519.
const INPUT: &[u8; 32] = b"thirty-two bytes that get signed";

#[test]
fn no_piece_of_a_scalar_or_nonce_where_the_controls_are_caught() {
    let (guest, store) = unlocked(Guest::options());
    let mut watch = Watch::new(&guest, &store);
    let mut all = Secrets::default();
    for curve in Curve::ALL {
        let Descriptor { name, signing, derives, .. } = *curve.descriptor();
        let (key, peer) = (generate(curve), generate(curve));
        store.import_pem(name, &key.private_key_to_pem_pkcs8().unwrap());
        let mut case = Case { guest: &guest, store: &store, watch: &mut watch, curve: name };
        let scalar = key.ec_key().map(|key| key.private_key().to_vec());
        let scalar = Secrets::of("scalar", &scalar.or_else(|_| key.raw_private_key()).unwrap());
        if derives {
            let expected = shared_secret(&key, &peer);
            all = all
                + case.dump(DERIVE, &point(&peer), &["scalar"], |outputs| {
                    assert!(outputs.chunks(expected.len()).all(|output| output == expected));
                    scalar.clone()
                });
        }
        let of_signing = match signing {
            Some(Signing::Ecdsa { .. }) => {
                case.dump(ECDSA_SIGN, INPUT, &["scalar", "nonce", "nonce / R"], |outputs| {
                    let signatures = outputs.chunks(2 * curve.element_len());
                    signatures.fold(scalar.clone(), |sum, signature| sum + nonce(&key, signature))
                })
            }
            Some(Signing::Ed25519) => {
                let (expected, secrets) = (ed25519_signature(&key, INPUT), ed25519_secrets(&key));
                case.dump(EDDSA_SIGN, INPUT, &["seed", "scalar", "prefix", "nonce"], |outputs| {
                    assert!(outputs.chunks(expected.len()).all(|output| output == expected));
                    secrets.clone()
                })
            }
            Some(Signing::Rsa) => panic!("no curve signs by RSA"),
            None => Secrets::default(),
        };
        all = all + of_signing;
    }
    println!("{} dumps in tinkey_slice", watch.dumps.count());
    watch.dumps.take(&guest.freeze());
    watch.assert_clean(all.clone());

    // Control for what is only ever in registers: the end of each secret, planted in the guest.
    let ends = all.iter().flat_map(|(_, bytes)| *bytes.last_chunk::<8>().unwrap());
    guest.write("planted", ends.collect::<Vec<_>>());
    guest.run("cp planted /tmp").ok();
    let findings = Scanner::new(all.clone()).scan(&guest.freeze().dump());
    assert_found(&findings, all.iter().map(|(name, _)| name));
    guest.finish();
}

/// The key of one curve.
struct Case<'a> {
    guest: &'a Guest,
    store: &'a Store,
    watch: &'a mut Watch,
    curve: &'a str,
}

impl Case<'_> {
    /// Dumps while a request is repeated, and returns the secrets that its outputs lead to.
    ///
    /// The control: it goes on until those named in `sealed` were in a workspace during a dump.
    fn dump(
        &mut self,
        operation: u32,
        input: &[u8],
        sealed: &[&str],
        secrets_of: impl Fn(&[u8]) -> Secrets,
    ) -> Secrets {
        let Self { guest, store, watch, curve } = self;
        guest.write("key", store.wrapped(curve));
        guest.write("input", input);
        watch.unsealed.clear();
        let mut secrets = Secrets::default();
        for _ in 0..10 {
            let job = guest.spawn(&format!("tinkey-guest repeat {operation}"));
            for _ in 0..if soak() { 40 } else { 4 } {
                wait_for("a slice", || {
                    assert!(job.try_wait().is_none(), "a request on {curve} failed");
                    watch.try_dump(&guest.freeze(), |_| true)
                });
            }
            guest.write("stop", "");
            secrets = secrets + secrets_of(&job.wait().bytes());
            fs::remove_file(guest.share().join("stop")).unwrap();
            let findings = Scanner::new(secrets.clone()).scan(&watch.unsealed);
            if sealed.iter().all(|&name| findings.contains_key(name)) {
                let named = |(name, bytes)| Secrets::of(&format!("{curve} {name}"), bytes);
                return secrets.iter().map(named).fold(Secrets::default(), |sum, one| sum + one);
            }
        }
        panic!("no dump on {curve} was taken while {sealed:?} existed");
    }
}

fn number(big_endian: &[u8]) -> BigNum {
    BigNum::from_slice(big_endian).unwrap()
}

/// Checks an ECDSA signature, and recovers its nonce `(z + r d) / s`.
///
/// The backend inverts the nonce over R = 2^512, which it takes to be in the Montgomery form of the
/// order's own width. So those forms are looked for too.
fn nonce(key: &PKey<Private>, signature: &[u8]) -> Secrets {
    let (key, context) = (key.ec_key().unwrap(), &mut BigNumContext::new().unwrap());
    let [r, s] = <[_; 2]>::from(signature.split_at(signature.len() / 2)).map(number);
    let signature = EcdsaSig::from_private_components(r, s).unwrap();
    assert!(signature.verify(INPUT, &key).unwrap());
    let (one, mut order) = (number(&[1]), number(&[]));
    key.group().order(&mut order, context).unwrap();
    let mut over = |a: &BigNumRef, b: &BigNumRef| {
        let mut inverse = number(&[]);
        inverse.mod_inverse(b, &order, context).unwrap();
        &(a * &inverse) % &order
    };
    let nonce = over(&(&number(INPUT) + &(signature.r() * key.private_key())), signature.s());
    let operand = over(&nonce, &(&one << 512));
    Secrets::of("nonce", &nonce.to_vec())
        + Secrets::of("1 / nonce", &over(&one, &nonce).to_vec())
        + Secrets::of("nonce / R", &operand.to_vec())
        + Secrets::of("R / nonce", &over(&(&one << (2 * order.num_bits())), &operand).to_vec())
}

/// The secrets of RFC 8032, section 5.1.6, before and after their reduction.
fn ed25519_secrets(key: &PKey<Private>) -> Secrets {
    let low = BigNum::from_dec_str("27742317777372353535851937790883648493").unwrap();
    let order = &(&number(&[1]) << 252) + &low;
    let reduced = |little_endian: &[u8]| {
        (&number(&little_endian.iter().rev().copied().collect::<Vec<_>>()) % &order).to_vec()
    };
    let seed = key.raw_private_key().unwrap();
    let mut hash = sha512(&seed);
    (hash[0], hash[31]) = (hash[0] & 0xf8, hash[31] & 0x7f | 0x40);
    let (scalar, prefix) = hash.split_at(32);
    let nonce = sha512(&[prefix, INPUT].concat());
    Secrets::of("seed", &seed)
        + Secrets::of("unreduced scalar", scalar)
        + Secrets::of("scalar", &reduced(scalar))
        + Secrets::of("prefix", prefix)
        + Secrets::of("unreduced nonce", &nonce)
        + Secrets::of("nonce", &reduced(&nonce))
}
