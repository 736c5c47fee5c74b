//! ML-DSA (FIPS 204) and ML-KEM (FIPS 203). Each request expands its key from the seed.
//!
//! | files | job |
//! |---|---|
//! | `fields`, `matrix` | what is public: encodings, and the matrix |
//! | `lists`, `shake` | steps on sealed polynomials, and on sealed strings |
//! | `dsa_key`, `dsa`, `kem`, `keys` | the operations |
//! | `known_answer` | the test of a CPU path |

pub(crate) mod dsa;
mod dsa_key;
mod fields;
pub(crate) mod kem;
pub(crate) mod keys;
pub(crate) mod known_answer;
mod lists;
mod matrix;
mod shake;

pub(crate) use lists::Lists;
