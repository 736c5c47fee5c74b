//! What the kernel module and the client agree on: the table of algorithms, requests, the
//! wrapped-key format, the rules of a key's policy, and the trait that backends implement. Nothing here allocates memory, and
//! no input makes it panic.

#![no_std]
#![forbid(unsafe_code)]
// A catch-all would give a new variant the behaviour of an old one, and still compile.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

pub mod algorithms;
mod backend;
pub mod curve;
pub mod descriptor;
mod error;
pub mod gate;
pub mod key;
mod kind;
pub mod lattice;
mod list;
pub mod padding;
pub mod policy;
mod request;
pub mod rsa;
pub mod secret;
pub mod slot;
pub mod subkey;
pub mod task;
mod vault;

pub use backend::Backend;
pub use error::{Error, REFUSALS};
pub use kind::KeyKind;
pub use list::List;
pub use request::Request;
pub use vault::{MasterKey, VaultId};
