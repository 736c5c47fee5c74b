//! The library through its C interface, on the unprotected engine, against OpenSSL.

mod interface;
mod objects;
mod operations;
mod processes;
mod secrets;
mod settings;
mod token;
mod wrapping;
mod writing;
