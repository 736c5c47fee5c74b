//! The client crate's calls beside OpenSSL 4 and aws-lc-rs, with the same key, on one core. A
//! signature is of a 32-byte message, hashing included, and RSA's is PKCS#1 v1.5. Decryption is OAEP
//! with SHA-256. tinkey runs on the unprotected engine, and unwraps the key for every operation.
//! For ML-DSA and ML-KEM that includes expanding it from its seed, which the peers do only once.

#[cfg(feature = "aws-lc")]
mod aws_lc;
mod case;
mod chart;
mod libcrypto;
#[cfg(feature = "aws-lc")]
mod libsecp256k1;
mod ours;
mod scaling;
mod symmetric;

use case::{Case, Keys, Operation};
use scaling::Scaling;
use std::{env, fs};
use tinkey::Backend;
use tinkey_benches::{cpu_paths, refuse, timer, Filter, Pace, Table, Timer};

const OPENSSL: &str = "OpenSSL";
const AWS_LC: &str = "aws-lc-rs";
const LIBSECP256K1: &str = "libsecp256k1";

fn main() {
    refuse_slow_peers();
    let names = Case::ALL
        .iter()
        .map(Case::to_string)
        .chain(symmetric::Work::ALL.map(|work| work.name().into()));
    let filter = Filter::from_arguments(names.chain(Scaling::ALL.map(|row| row.name.into())));

    let cases: Vec<_> = Case::ALL.iter().filter(|case| filter.selects(&case.to_string())).collect();
    let works: Vec<_> =
        symmetric::Work::ALL.into_iter().filter(|work| filter.selects(work.name())).collect();
    if !cases.is_empty() || !works.is_empty() {
        compare_with_peers(&cases, &works);
    }
    if !works.is_empty() {
        symmetric::report_copies();
    }
    let scalings: Vec<_> = Scaling::ALL.iter().filter(|row| filter.selects(row.name)).collect();
    if !scalings.is_empty() {
        scaling::report(&scalings);
    }
}

/// A ratio to a peer that is old, missing or held back would flatter tinkey.
fn refuse_slow_peers() {
    if openssl::version::number() >> 28 < 4 {
        let found = openssl::version::version();
        refuse(format!("this needs OpenSSL 4 or later, and has {found}: use `benches/run sign`"));
    }
    if !cfg!(feature = "aws-lc") {
        refuse("this was built without aws-lc-rs: use `benches/run sign`");
    }
    if env::var_os("OPENSSL_ia32cap").is_some() {
        refuse("OPENSSL_ia32cap is set, and could hide CPU features from both peers: unset it");
    }
}

fn compare_with_peers(cases: &[&Case], works: &[symmetric::Work]) {
    println!(
        "\nOn one core, beside {}, aws-lc-rs and libsecp256k1:\n",
        openssl::version::version()
    );
    let table = Table::start(&[OPENSSL, AWS_LC, LIBSECP256K1]);
    let mut bars = Vec::new();
    for &&case in cases {
        let keys = case.keys();
        let ratios = table.row(
            &case.to_string(),
            Pace::SHORT,
            |path| checked(case, &keys, Box::new(ours::operation(case, &keys, path))),
            |name| Some(checked(case, &keys, peer(name, case, &keys)?)),
        );
        if case.backend == Backend::Register {
            bars.push((case.to_string(), ratios));
        }
    }
    bars.extend(works.iter().map(|work| (work.name().into(), work.measure(&table))));
    if let Some(file) = env::var_os("TINKEY_CHART") {
        fs::write(file, chart::svg(&cpu_paths(), &bars)).expect("the chart can be written");
    }
}

fn peer(name: &str, case: Case, keys: &Keys) -> Option<Operation> {
    match name {
        OPENSSL => Some(libcrypto::operation(case, keys)),
        #[cfg(feature = "aws-lc")]
        AWS_LC => aws_lc::operation(case, keys),
        #[cfg(feature = "aws-lc")]
        LIBSECP256K1 => libsecp256k1::operation(case, keys),
        _ => unreachable!("{name} is no peer of this build"),
    }
}

/// Nothing is timed until its result has been checked against OpenSSL's.
fn checked(case: Case, keys: &Keys, mut operation: Operation) -> Timer {
    case.check(keys, &operation(), libcrypto::operation(case, keys));
    timer(operation)
}
