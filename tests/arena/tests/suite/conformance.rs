//! One suite for all three backends: the same key files give OpenSSL's results, and the same errors.

use crate::cases::{bytes, named, rsa_key, weierstrass_curves, Case, COUNT, FRESH, PAIRS};
use crate::machine::Machine;
use crate::program::Form;
use crate::rounds;
use openssl::bn::BigNum;
use tinkey_abi::operation::{GENERATE, IMPORT};
use tinkey_arena::{run_unprotected, Job, Mode, MAX_MESSAGE};
use tinkey_core::curve::Curve;
use tinkey_core::key::Algorithm;
use tinkey_core::{Error, Request};

struct Backends(Machine);

impl Backends {
    fn new() -> Self {
        Self(Machine::new(Form::Modelled))
    }

    fn all_agree(&mut self, case: &Case) {
        assert_eq!(case.on_registers(), case.expected, "register: {}", case.name);
        self.arenas_agree(case);
    }

    fn arenas_agree(&mut self, case: &Case) {
        for mode in [Mode::Transaction, Mode::Cached] {
            let trace = self.0.run(case, mode);
            assert_eq!(trace.result.as_ref(), Some(&case.expected), "{mode:?}: {}", case.name);
            assert_eq!(trace.findings, [].into(), "{mode:?}: {}", case.name);
            let has_result = case.expected.iter().flatten().any(|&byte| byte != 0);
            assert_eq!(trace.published, has_result, "{mode:?}: {}", case.name);
        }
        assert_eq!(in_the_engine(case), case.expected, "unprotected: {}", case.name);
    }
}

fn in_the_engine(case: &Case) -> Result<Vec<u8>, Error> {
    let request = Request::parse(case.operation, &case.key, &case.input)?;
    let (job, mut output) = (Job::new(&request, &case.vault, FRESH, COUNT)?, [0; 512]);
    run_unprotected(&job, &case.master_key, &mut output).map(|len| output[..len].to_vec())
}

fn failing(case: &Case, error: Error, change: impl FnOnce(&mut Case)) -> Case {
    let mut case = Case { expected: Err(error), ..case.clone() };
    change(&mut case);
    case
}

#[test]
fn every_size_and_curve() {
    let mut backends = Backends::new();
    PAIRS.iter().flatten().for_each(|case| backends.all_agree(case));
}

#[test]
fn rsa_on_edge_inputs_and_odd_sizes() {
    let mut backends = Backends::new();
    for seed in 0..rounds(6) {
        let key = rsa_key(fastrand::Rng::with_seed(seed).u32(1024..1700));
        let [zero, one] = [0, 1].map(|number| BigNum::from_u32(number).unwrap());
        let (p, q) = (key.p().unwrap(), key.q().unwrap());
        for input in [&zero + &zero, &zero + &one, p + &zero, q * &(p - &one), key.n() - &one] {
            let input = input.to_vec_padded(key.size() as i32).unwrap();
            for algorithm in [Algorithm::RsaCrt, Algorithm::RsaPlain] {
                backends.all_agree(&Case::rsa(seed, &key, algorithm, &input));
            }
        }
    }
}

#[test]
fn curves_with_random_keys_and_lengths() {
    let mut backends = Backends::new();
    for seed in 0..rounds(50) {
        let len = seed as usize % 70;
        for curve in weierstrass_curves() {
            let digest = if seed % 3 == 0 { vec![0xff; len + 1] } else { bytes(seed, len + 1) };
            backends.all_agree(&Case::ecdsa(seed, curve, &digest));
            backends.all_agree(&Case::ecdh(seed, curve));
        }
        backends.all_agree(&Case::ed25519(seed, &bytes(seed, 5 * len)));
        backends.all_agree(&Case::x25519(seed));
    }
}

#[test]
fn bad_keys_and_points_give_the_same_errors() {
    let mut backends = Backends::new();
    for [case, other] in ["RsaCrt 1024", "ECDSA P256", "Ed25519"].map(named) {
        // The nonce, the private part and the tag.
        for byte in [24, case.key.len() - 17, case.key.len() - 1] {
            backends.all_agree(&failing(case, Error::DamagedKey, |case| case.key[byte] ^= 1));
        }
        backends.all_agree(&failing(case, Error::OtherVault, |case| case.key = other.key.clone()));
        backends.all_agree(&failing(case, Error::MasterKeyLost, |case| case.master_key[31] ^= 1));
    }
    let [ed25519, x25519] = ["Ed25519", "X25519"].map(|name| &named(name)[0]);
    backends.all_agree(&failing(ed25519, Error::DamagedKey, |case| case.key[40] ^= 1));
    backends.all_agree(&failing(x25519, Error::InvalidPoint, |case| case.input.fill(0)));
    for curve in weierstrass_curves() {
        let [case, _] = named(&format!("ECDH {curve:?}"));
        backends.all_agree(&failing(case, Error::InvalidPoint, |case| case.input[9] ^= 1));
    }
}

#[test]
fn a_faulty_rsa_result_is_withheld() {
    let mut backends = Backends::new();
    (0..5).for_each(|part| backends.all_agree(&named("RsaCrt 1024")[0].with_fault(64 * part + 9)));
    backends.all_agree(&named("RsaPlain 1024")[0].with_fault(9));
}

#[test]
fn what_does_not_fit_is_refused_by_name() {
    let mut backends = Backends::new();
    let p256 = |operation, input: &[u8]| Case {
        key: vec![Algorithm::P256 as u8],
        ..named("ECDSA P256")[0].clone().asking(operation, input, Ok(Vec::new()))
    };
    let k163 = Case::ecdh(1, Curve::K163);
    for (case, error, name) in [
        (k163, Error::ArenaCurve, "K-163"),
        (Case::ed25519(1, &[0; MAX_MESSAGE + 1]), Error::ArenaMessage, "4 KiB with Ed25519"),
        (p256(GENERATE, &[]), Error::ArenaNewKey, "generate"),
        (p256(IMPORT, &[vec![1], vec![0; 63]].concat()), Error::ArenaNewKey, "import"),
    ] {
        assert!(case.on_registers().is_ok() && error.to_string().contains(name));
        backends.arenas_agree(&failing(&case, error, |_| ()));
    }
}
