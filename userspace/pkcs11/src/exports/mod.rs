//! The C interface. Each function is a symbol, and is in the function lists.
//!
//! Every function here has the one safety condition that PKCS#11 sets, called *the contract* below:
//! each pointer is null, or valid during the call for the length that comes with it.

#![allow(unsafe_code, non_snake_case)]

mod boundary;
mod ciphers;
mod digests;
mod encapsulation;
mod lists;
mod memory;
mod objects;
mod parameters;
mod sessions;
mod signatures;
mod start;
mod wrapping;
