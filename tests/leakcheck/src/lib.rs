//! The leak checker: emulates the machine code of `tinkey_slice`, marking all that derives from a
//! secret, and reports the first [`Violation`]. docs/leakcheck.md states the rules and their limits.
//!
//! It knows the workspace's layout and how subkeys are derived, and nothing of the generator. The
//! same emulator checks the functions that write the debug registers: see [`DebugRegisterCode`].

mod bus;
mod compare;
mod contract;
mod coverage;
mod cpu;
mod debugreg;
mod finding;
mod flat;
mod instruction;
mod keystream;
mod mark;
mod memory;
mod program;
mod scalar;
mod slice;
mod tracer;
mod vector;

pub use compare::compare_with_module;
pub use coverage::Coverage;
pub use debugreg::DebugRegisterCode;
pub use finding::{Finding, Violation};
pub use program::Program;
pub use slice::Aborts;
pub use tracer::{Tracer, MASTER_KEY};
