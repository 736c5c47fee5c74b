//! The leak checker: emulates the machine code of `tinkey_slice`, marking all that derives from a
//! secret, and reports the first [`Violation`]. docs/leakcheck.md states the rules and their limits.
//!
//! It knows the workspace's layout and how subkeys are derived, and nothing of the generator. The
//! same emulator checks the functions that write the debug registers: see [`DebugRegisterCode`].

mod bus;
mod ciphered;
mod compare;
mod contract;
mod coverage;
mod cpu;
mod cpuid;
mod debugreg;
mod finding;
mod flat;
mod footprint;
mod instruction;
mod keystream;
mod mark;
mod mask;
mod memory;
mod permute;
mod program;
mod rdrand;
mod released;
mod room;
mod rounds;
mod scalar;
mod sha;
mod slice;
mod snippet;
mod tracer;
mod vector;
mod writemask;

pub use compare::compare_with_module;
pub use contract::sealed_inputs;
pub use coverage::Coverage;
pub use cpuid::Cpuid;
pub use debugreg::DebugRegisterCode;
pub use finding::{Finding, Violation};
pub use footprint::Footprint;
pub use iced_x86::CpuidFeature;
pub use program::Program;
pub use rdrand::Rdrand;
pub use slice::Aborts;
pub use snippet::{Snippet, State};
pub use tracer::{Tracer, MASTER_KEY};
