//! Counts the instructions of the generated assembly in each kind of request, by tracing it.
//!
//! The keys and all randomness are fixed, so the counts change only when the code does.

use openssl::bn::{BigNum, BigNumContext};
use tinkey_abi::operation::{DECAPSULATE, DERIVE, ECDSA_SIGN, EDDSA_SIGN};
use tinkey_abi::operation::{GENERATE, IMPORT, MLDSA_SIGN, RSA_PRIVATE};
use tinkey_core::curve::Curve;
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::lattice::{Kem, Lattice, MU_LEN};
use tinkey_core::Request;
use tinkey_leakcheck::{Program, Tracer, MASTER_KEY};
use tinkey_oracle::{master, rsa};

/// Prints the row of a request, and returns its output.
fn row(name: String, request: &Request<'_>) -> Vec<u8> {
    let mut tracer = Tracer::new(Program::linked(), 1);
    let output = tracer.perform(request).expect("no leak").expect("a result");
    println!("| {name} | {} |", tracer.coverage().instructions);
    output
}

/// The row of each of these requests that parses, which means that the key's type has it.
fn uses(name: &str, key: &[u8], requests: &[(&str, u32, &[u8])]) {
    for &(what, operation, input) in requests {
        if let Ok(request) = Request::parse(operation, key, input) {
            row(format!("{name} {what}"), &request);
        }
    }
    let vault = master::vault_of(&MASTER_KEY);
    let rewrap = Request::rewrap(key, &MASTER_KEY, &MASTER_KEY, &vault).expect("a wrapped key");
    row(format!("{name} rewrap"), &rewrap);
}

/// The first prime from `start × 2^(bits - 3)` on.
fn prime(start: u32, bits: i32) -> BigNum {
    let (mut candidate, context) =
        (&BigNum::from_u32(start).unwrap() << (bits - 3), &mut BigNumContext::new().unwrap());
    candidate.add_word(1).unwrap();
    while !candidate.is_prime_fasttest(1, context, true).unwrap() {
        candidate.add_word(2).unwrap();
    }
    candidate
}

fn main() {
    println!("| request | instructions |\n|---|---:|");
    let sizes = [1024, 2048, 3072, 4096].map(|bits| (Algorithm::RsaCrt, bits));
    for (algorithm, bits) in sizes.into_iter().chain([(Algorithm::RsaPlain, 2048)]) {
        let key = rsa::from_primes(
            &[6, 7].map(|start| prime(start, bits / 2)),
            &BigNum::from_u32(65537).unwrap(),
        );
        let (name, (public, private)) =
            (format!("{algorithm:?} {bits}"), rsa::import_fields(&key, algorithm));
        let key =
            row(format!("{name} import"), &Request::parse(IMPORT, &public, &private).unwrap());
        uses(&name, &key, &[("private", RSA_PRIVATE, &vec![1; bits as usize / 8])]);
    }
    row(
        "RsaCrt 2048 generate".into(),
        &Request::parse(GENERATE, &[Algorithm::RsaCrt as u8], &2048u16.to_le_bytes()).unwrap(),
    );
    for curve in Curve::ALL {
        let (name, algorithm) = (curve.descriptor().title, [Algorithm::from(curve) as u8]);
        let key =
            row(format!("{name} generate"), &Request::parse(GENERATE, &algorithm, &[]).unwrap());
        row(
            format!("{name} import"),
            &Request::parse(IMPORT, &algorithm, &master::open(&MASTER_KEY, &key)).unwrap(),
        );
        let peer = WrappedKey::parse(&key).expect("a wrapped key").public.encoding().1;
        uses(
            name,
            &key,
            &[
                ("sign", ECDSA_SIGN, &[1; 32]),
                ("sign", EDDSA_SIGN, &[1; 32]),
                ("derive", DERIVE, peer),
            ],
        );
    }
    for lattice in Lattice::ALL {
        let (name, algorithm) = (lattice.descriptor().title, [Algorithm::from(lattice) as u8]);
        let key =
            row(format!("{name} generate"), &Request::parse(GENERATE, &algorithm, &[]).unwrap());
        let ciphertext = vec![1; lattice.kem().map_or(0, Kem::ciphertext_len)];
        uses(
            name,
            &key,
            &[("sign", MLDSA_SIGN, &[1; MU_LEN]), ("decapsulate", DECAPSULATE, &ciphertext)],
        );
    }
}
