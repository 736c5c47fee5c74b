//! `libtinkey_pkcs11.so`: the keys and certificates of a tinkey store as one PKCS#11 token.
//! docs/pkcs11.md is its manual.
//!
//! `exports` turns C's pointers into values, and `lock` and `process` call the C library. The rest is
//! safe code. All state is in one `Library`, whose lock is held only to look things up: never while
//! computing or reading a file.

#![deny(unsafe_code)]

mod curve;
mod decrypt;
mod derive;
mod error;
mod exports;
mod generate;
mod info;
mod library;
mod lock;
mod mechanism;
mod object;
mod process;
mod search;
mod settings;
mod sign;
mod template;
mod token;
