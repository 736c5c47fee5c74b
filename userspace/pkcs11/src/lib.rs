//! `libtinkey_pkcs11.so`: each tinkey store as a PKCS#11 token.
//! docs/pkcs11.md is its manual.
//!
//! `exports` turns C's pointers into values, and `lock` and `process` call the C library. The rest is
//! safe code. All state is in one `Library`, which other files reach through `state`. Its lock is
//! held only to look things up, and never while computing or reading a file.

#![deny(unsafe_code)]
// A catch-all would give a new variant the behaviour of an old one, and still compile.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod change;
mod cipher;
mod create;
mod curve;
mod derive;
mod digest;
mod error;
mod exports;
mod family;
mod generate;
mod info;
mod keep;
mod library;
mod lock;
mod mechanism;
mod ml_dsa;
mod new_secret;
mod object;
mod operation;
mod parameter_set;
mod permission;
mod prehash;
mod process;
mod rules;
mod schema;
mod search;
mod secret;
mod settings;
mod sign;
mod state;
mod stored;
mod template;
mod token;
mod wrap;
