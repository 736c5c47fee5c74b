//! What the backend needs from the place where it runs.

use crate::features::Features;
use crate::workspace::Workspace;
use core::marker::PhantomData;
use tinkey_core::{Error, VaultId};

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

    /// The CPU features that steps may use. It is asked once for each operation.
    fn features(&self) -> Features {
        Features::Baseline
    }

    /// Called once for each candidate that key generation tests.
    fn progress(&mut self) {}
}

/// A workspace with steps to run. Only the backend's queue makes one, and that takes only valid
/// steps. So a `Slice` is proof that the assembly will stay inside the workspace.
pub struct Slice<'a> {
    workspace: *mut Workspace,
    size: usize,
    features: Features,
    borrow: PhantomData<&'a mut Workspace>,
}

impl<'a> Slice<'a> {
    pub(crate) fn new(workspace: &'a mut Workspace<[u8]>, features: Features) -> Self {
        let size = size_of_val(workspace);
        Self {
            workspace: core::ptr::from_mut(workspace).cast(),
            size,
            features,
            borrow: PhantomData,
        }
    }

    /// The first argument of `tinkey_slice`.
    pub fn as_mut_ptr(&self) -> *mut Workspace {
        self.workspace
    }

    /// The bytes of the workspace, whose body may be of any length.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The features that the CPU must have to run it.
    pub fn features(&self) -> Features {
        self.features
    }
}
