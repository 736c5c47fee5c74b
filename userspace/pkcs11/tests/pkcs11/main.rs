//! The library through its C interface, on the unprotected engine, against OpenSSL.

mod interface;
mod lattices;
mod ml_dsa;
mod ml_kem;
mod objects;
mod operations;
mod peer;
mod processes;
mod secrets;
mod settings;
mod token;
mod wrapping;
mod writing;
