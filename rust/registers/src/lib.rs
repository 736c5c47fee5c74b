//! The register backend: private-key algorithms whose plaintext exists only in CPU registers.
//!
//! The Rust compiler never sees a secret. The code here handles *sealed* numbers, and queues steps
//! on them for the assembly that `tinkey-asmgen` generates. A [`Host`] runs the queue in short
//! slices. Each step unseals its inputs in registers and seals its result, so between two steps no
//! plaintext is needed anywhere.
//!
//! Every place where something derived from a secret becomes public is marked `declassify`.

#![no_std]
#![forbid(unsafe_code)]

mod curve_keys;
mod ecdh;
mod ecdsa;
mod eddsa;
mod group;
mod k163;
mod keygen;
pub mod layout;
mod machine;
mod modulus;
mod queue;
mod rsa;
mod sealed;
mod sha512;
mod wrap;

use core::marker::PhantomData;
use group::Group;
use machine::Machine;
use tinkey_core::{Backend, Error, Request, VaultId};

pub use layout::{Custody, Workspace};

/// Where the assembly runs: the kernel module, the unprotected engine, or a test's emulator.
pub trait Host {
    /// The vault whose master key this host holds.
    fn vault(&self) -> VaultId;

    /// Calls the assembly once, as `tinkey_slice(slice.as_mut_ptr(), custody, words)`.
    ///
    /// A slice that an NMI cut short is no error: the backend sees what is left and calls again.
    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error>;

    /// Fills `bytes` from a random generator. They need not stay secret.
    fn fill_fresh(&mut self, bytes: &mut [u8]);

    /// A number that this host has never returned before.
    fn next_count(&mut self) -> u64;

    /// Whether the assembly may use 256-bit AES instructions.
    fn has_vaes(&self) -> bool {
        false
    }

    /// Called once for each candidate that key generation tests.
    fn progress(&mut self) {}
}

/// A workspace with steps to run. Only this crate makes one, so it is proof that every step stays
/// inside the workspace.
pub struct Slice<'a> {
    workspace: *mut Workspace,
    borrow: PhantomData<&'a mut Workspace>,
}

impl Slice<'_> {
    /// The first argument of `tinkey_slice`.
    pub fn as_mut_ptr(&self) -> *mut Workspace {
        self.workspace
    }
}

/// The register backend.
pub struct Registers<'a, H> {
    host: &'a mut H,
    workspace: &'a mut Workspace,
}

impl<'a, H: Host> Registers<'a, H> {
    /// A backend that runs on `host`. What `workspace` holds does not matter.
    pub fn new(host: &'a mut H, workspace: &'a mut Workspace) -> Self {
        Self { host, workspace }
    }

    /// Checks that the host's master key is that of its vault.
    pub fn check_master_key(&mut self) -> Result<(), Error> {
        Machine::new(self.host, self.workspace).finish()
    }
}

impl<H: Host> Backend for Registers<'_, H> {
    fn perform(&mut self, request: &Request<'_>, output: &mut [u8]) -> Result<usize, Error> {
        let machine = &Machine::new(self.host, self.workspace);
        let group = |curve| Group { machine, curve };
        match *request {
            Request::ImportOnCurve { curve, private, claimed, .. } => {
                curve_keys::import(group(curve), private, claimed, output)
            }
            Request::GenerateOnCurve { curve, .. } => curve_keys::generate(group(curve), output),
            Request::Ecdsa { key, curve, digest, .. } => {
                ecdsa::sign(group(curve), &machine.unwrap(&key)?, digest, output)
            }
            Request::Eddsa { key, public, message, .. } => eddsa::sign(
                group(public.curve()),
                &machine.unwrap(&key)?,
                public.as_bytes(),
                message,
                output,
            ),
            Request::Derive { key, peer, .. } => {
                ecdh::derive(group(peer.curve()), &machine.unwrap(&key)?, &peer, output)
            }
            Request::Import { public, private, .. } => {
                rsa::import(machine, &public, private, output)
            }
            Request::Rewrap { key, current, new, new_vault, .. } => {
                machine.rewrap(&key, current, (new, new_vault), output)
            }
            Request::GenerateRsa { bits, .. } => keygen::generate(machine, bits, output),
            Request::RsaPrivate { key, input, .. } => rsa::private(machine, &key, input, output),
        }
    }
}
