//! What the kernel module and the client agree on: the table of algorithms, requests, the
//! wrapped-key format, and the trait that backends implement. Nothing here allocates, or panics on
//! input.

#![no_std]
#![forbid(unsafe_code)]

pub mod algorithms;
pub mod curve;
pub mod descriptor;
mod error;
pub mod key;
mod request;
pub mod rsa;
pub mod subkey;

pub use error::Error;
pub use request::Request;

/// Identifies a vault: the block [`subkey::VAULT_ID`] encrypted under its master key.
pub type VaultId = [u8; 16];

/// A master key in RAM, which only a rewrap brings to a backend.
pub type MasterKey = [u8; 32];

/// One way to compute with private keys without exposing them.
pub trait Backend {
    /// Performs `request`, and returns how many bytes of `output` hold the result.
    fn perform(&mut self, request: &Request<'_>, output: &mut [u8]) -> Result<usize, Error>;
}
