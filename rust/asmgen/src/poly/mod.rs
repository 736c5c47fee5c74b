//! The coefficients of ML-DSA's and ML-KEM's polynomials, in vector registers.
//!
//! A *row* is as many coefficients as one register holds: a tile's 16 with AVX-512, and otherwise
//! half of them. Each routine is written once in terms of rows, and generated for both widths.

mod modular;
mod row;
mod sealer;

pub(crate) use modular::{power, Factors};
pub(crate) use row::{rows_in_tile, width, Row, ODD_DOWN};
pub(crate) use sealer::Sealer;
