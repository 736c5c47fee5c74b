//! The client crate over the unprotected engine, against OpenSSL, RustCrypto and known answers.

mod agreement;
mod containers;
mod curves;
mod formats;
mod forms;
mod import;
mod known_answers;
mod lattice;
mod lattice_import;
mod padding;
mod parsers;
mod policy;
mod rekey;
mod revocation;
mod rsa_uses;
mod secret;
mod slot_format;
mod slots;
mod store;
mod support;
mod tls;
