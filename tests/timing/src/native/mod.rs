//! The generated assembly, run natively. Class 0 is the fixed one, and class 1 the random one.

mod curves;
mod kem;
mod leak;
mod nonces;
mod replay;
mod rsa;
mod scalars;
mod tape;
mod wrap;

use crate::experiment::Row;
use tinkey_engine::Features;

/// Every row, on each of `paths`.
pub fn rows(paths: &[Features]) -> Vec<Row> {
    [curves::rows, nonces::rows, rsa::rows, kem::rows]
        .into_iter()
        .flat_map(|rows| rows(paths))
        .collect()
}
