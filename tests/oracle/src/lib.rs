//! What the tests share. OpenSSL and RustCrypto compute every answer here, or check the model that does.
//! A failure panics.

pub mod curve;
pub mod lattice;
pub mod lattice_dsa;
pub mod lattice_kem;
pub mod master;
pub mod openssl4;
pub mod rsa;
pub mod secret;
pub mod slot;

use openssl::bn::BigNumRef;
use std::fmt::Display;
use std::io::Write;
use tinkey_core::{Error, VaultId};
use tinkey_registers::{Host, Slice};

/// Whether the long forms of the tests were asked for.
pub fn soak() -> bool {
    std::env::var_os("TINKEY_SOAK").is_some_and(|value| value == "1")
}

/// Says that a test passes over `what`, and why. The line shows even when the test passes, as it
/// goes straight to the standard error, past the test harness's capture.
pub fn skip(what: impl Display, why: impl Display) {
    std::io::stderr().write_all(format!("skipped {what}: {why}\n").as_bytes()).unwrap();
}

/// `number` in exactly `len` bytes.
pub fn little_endian(number: &BigNumRef, len: usize) -> Vec<u8> {
    number.to_vec_padded(len as i32).unwrap().into_iter().rev().collect()
}

/// A host whose generator and count never move, so that a request always takes the same steps.
pub struct FixedHost<F: FnMut(&Slice<'_>)> {
    /// The vault of the master key that `run` uses.
    pub vault: VaultId,
    /// Every fresh byte.
    pub fresh: u8,
    /// Every count.
    pub count: u64,
    /// Calls the assembly.
    pub run: F,
}

impl<F: FnMut(&Slice<'_>)> Host for FixedHost<F> {
    fn vault(&self) -> VaultId {
        self.vault
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        (self.run)(&slice);
        Ok(())
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        bytes.fill(self.fresh);
    }

    fn next_count(&mut self) -> u64 {
        self.count
    }
}
