//! The register backend at native speed, against plain models and OpenSSL.

mod absurd;
mod bench;
mod curve_faults;
mod curves;
mod exchange;
mod faults;
mod fields;
mod ifma;
mod keys;
mod known_answers;
mod lattice_faults;
mod lattices;
mod modes;
mod montgomery;
mod nonces;
mod polynomials;
mod routines;
mod rsa;
mod secret_keys;
mod steps;

/// How many times more cases `make soak` runs.
fn scale() -> usize {
    if tinkey_oracle::soak() {
        50
    } else {
        1
    }
}
