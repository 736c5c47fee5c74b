//! Tests of the object that the module runs in an arena. docs/backends.md describes them.

mod cases;
mod conformance;
mod machine;
mod object;
mod program;
mod traces;
mod transactions;

/// `quick`, or many more with `TINKEY_SOAK=1`.
fn rounds(quick: u64) -> u64 {
    quick * if tinkey_oracle::soak() { 20 } else { 1 }
}
