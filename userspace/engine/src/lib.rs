//! The unprotected engine: the register backend's own code, run inside the calling process with
//! the master key in memory. **It protects nothing.** It is for trying tinkey without the module,
//! for preparing key files offline, and for tests and benchmarks at native speed.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod native;

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use tinkey_arena::{Arena, Job};
use tinkey_core::{Backend, Error, Request, VaultId};
use tinkey_registers::{Features, Host, Registers, Slice, Workspace};

pub use native::{
    features, has_vaes, missing_cpu_feature, tinkey_slice, tinkey_slice_offsets, Native,
};

thread_local! {
    /// Each thread keeps its workspace for the next request, as each CPU does in the module.
    static SPARE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
}

/// A master key in this process's memory, wiped on drop.
pub struct Engine {
    native: Native,
    count: AtomicU64,
}

impl Engine {
    /// An engine for `master_key`.
    ///
    /// Fails with [`Error::Unsupported`] if there is a [`missing_cpu_feature`], and with
    /// [`Error::MasterKeyLost`] if the key is not that of `vault`.
    pub fn new(master_key: &[u8; 32], vault: VaultId) -> Result<Self, Error> {
        let engine = Self { native: Native::new(master_key, vault)?, count: AtomicU64::new(0) };
        engine.with_backend(None, |backend| backend.check_master_key())?;
        Ok(engine)
    }

    /// Performs `request` as the device would. `progress` counts the candidates of key generation.
    pub fn perform(
        &self,
        request: &Request<'_>,
        output: &mut [u8],
        progress: Option<&AtomicU32>,
    ) -> Result<usize, Error> {
        self.with_backend(progress, |backend| backend.perform(request, output))
    }

    /// Performs `request` with the code of the tsx and copker backends, on this thread's stack.
    pub fn perform_as_arena(
        &self,
        request: &Request<'_>,
        output: &mut [u8],
    ) -> Result<usize, Error> {
        let mut fresh = [0; 15];
        getrandom::fill(&mut fresh).map_err(|_| Error::Fault)?;
        let count = self.count.fetch_add(1, Ordering::Relaxed);
        let job = Job::new(request, &self.native.vault(), fresh, count)?;
        let result = tinkey_arena::run_unprotected(&job, &self.native.master_key(), output);
        zeroize::zeroize_stack::<{ size_of::<Arena>() }>();
        result
    }

    fn with_backend<T>(
        &self,
        progress: Option<&AtomicU32>,
        work: impl FnOnce(&mut Registers<'_, Process<'_>>) -> T,
    ) -> T {
        let mut host = Process { engine: self, progress, fresh: Ok(()) };
        // A thread that is ending has no spare.
        let mut workspace = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let result = work(&mut Registers::new(&mut host, &mut workspace));
        let _ = SPARE.try_with(|spare| spare.set(Some(workspace)));
        result
    }
}

/// The host of one request.
struct Process<'a> {
    engine: &'a Engine,
    progress: Option<&'a AtomicU32>,
    /// Once the system has failed to give random bytes, nothing more runs.
    fresh: Result<(), Error>,
}

impl Host for Process<'_> {
    fn vault(&self) -> VaultId {
        self.engine.native.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        self.fresh.map(|()| self.engine.native.run(&slice))
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        self.fresh = self.fresh.and(getrandom::fill(bytes).map_err(|_| Error::Fault));
    }

    fn next_count(&mut self) -> u64 {
        self.engine.count.fetch_add(1, Ordering::Relaxed)
    }

    fn features(&self) -> Features {
        native::features()
    }

    fn progress(&mut self) {
        if let Some(progress) = self.progress {
            progress.fetch_add(1, Ordering::Relaxed);
        }
    }
}
