//! The code of the tsx and copker backends: a whole private-key operation, from the master key to
//! the result, that writes nothing but one small [`Arena`]. See `docs/backends.md`.
//!
//! Secrets are plaintext here, so the caller must keep the arena out of RAM. No branch and no
//! address depends on a secret, except where a comment with the word `declassify` says so.

#![no_std]
#![deny(unsafe_code)]
// A catch-all would give a new variant the behaviour of an old one, and still compile.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

#[cfg(feature = "compute")]
mod compute;
#[cfg(all(feature = "compute", target_os = "none"))]
mod entry;
// Kbuild compiles these three, with the kernel's rustc.
#[clippy::msrv = "1.85"]
mod job;
#[clippy::msrv = "1.85"]
mod layout;
#[clippy::msrv = "1.85"]
pub mod retry;

#[cfg(feature = "compute")]
pub use compute::run_unprotected;
pub use job::{Job, MAX_MESSAGE};
pub use layout::{Arena, Mode, COMPLETED};
