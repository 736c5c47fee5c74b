//! The trait that a backend implements.

use crate::{Error, Request};

/// One way to compute with private keys without exposing them.
pub trait Backend {
    /// Performs `request`, and returns how many bytes of `output` hold the result.
    fn perform(&mut self, request: &Request<'_>, output: &mut [u8]) -> Result<usize, Error>;
}
