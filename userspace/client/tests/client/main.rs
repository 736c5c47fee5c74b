//! The client crate over the unprotected engine, against OpenSSL, RustCrypto and known answers.

mod agreement;
mod formats;
mod import;
mod known_answers;
mod padding;
mod parsers;
mod store;
mod support;
