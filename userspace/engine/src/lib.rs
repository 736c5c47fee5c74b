//! The unprotected engine: the register backend's own code, run inside the calling process with
//! the master key in memory. **It protects nothing.** It is for trying tinkey without the module,
//! for preparing key files offline, and for tests and benchmarks at native speed.

#![deny(unsafe_code)]

mod engine;
mod features;
mod gate;
#[allow(unsafe_code)]
mod native;

pub use engine::Engine;
pub use features::{allowed_features, features, has_vaes, missing_cpu_feature, UnknownFeatures};
pub use gate::{fingerprint, ProcessGate};
pub use native::{tinkey_slice, tinkey_slice_offsets, Native};
pub use tinkey_registers::Features;
