//! The register backend: private-key algorithms whose plaintext exists only in CPU registers.
//!
//! The Rust compiler never sees a secret. The code here handles *sealed* numbers, which lie
//! encrypted in the operation's [`Workspace`]. To compute with them it queues *steps*, each of which
//! names one routine of the assembly that `tinkey-asmgen` generates. A [`Host`] runs the queue in
//! short *slices*. A step unseals its inputs in registers and seals its result, so between two steps
//! no plaintext is needed anywhere.
//!
//! The crate has these layers, and each uses only those before it:
//!
//! | files | job |
//! |---|---|
//! | `workspace`, `layout`, `place`, `step/` | the memory, its parts, and the steps on them |
//! | `host`, `parity`, `queue`, `machine` | running steps, as arithmetic on sealed numbers |
//! | `division`, `modulus`, `power`, `group`, `strings`, `sha2`, `sha512`, `aes`, `wrap` | what several operations share |
//! | `rsa`, `keygen`, `curve_keys`, `ecdsa`, `eddsa`, `ecdh`, `rewrap`, `exchange` | the operations with private keys |
//! | `secret_keys`, `gcm`, `mac`, `key_wrap`, `symmetric` | the operations with secret keys |
//! | `keccak`, `lattice/` | ML-DSA and ML-KEM |
//!
//! Every place where something derived from a secret becomes public is marked `declassify`.

#![no_std]
#![forbid(unsafe_code)]
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod aes;
mod backend;
mod curve_keys;
mod division;
mod ecdh;
mod ecdsa;
mod eddsa;
mod exchange;
mod features;
mod gcm;
mod group;
mod host;
mod k163;
pub mod keccak;
mod key_wrap;
mod keygen;
mod known_answers;
mod lattice;
mod layout;
mod mac;
mod machine;
mod modulus;
mod parity;
mod place;
mod power;
mod queue;
mod radix;
mod rewrap;
mod rsa;
mod secret_keys;
mod sha2;
mod sha512;
pub mod step;
mod strings;
mod symmetric;
pub mod workspace;
mod wrap;

pub use backend::{workspace_size, Registers};
pub use exchange::Scalar;
pub use features::Features;
pub use host::{Host, Slice};
pub use workspace::{Custody, LargeWorkspace, Workspace};
