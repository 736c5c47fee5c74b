//! The register backend at native speed, against plain models and OpenSSL.

mod bench;
mod faults;
mod keys;
mod routines;
mod rsa;

/// How many times more cases `make soak` runs.
fn scale() -> usize {
    if std::env::var_os("TINKEY_SOAK").is_some() {
        50
    } else {
        1
    }
}
