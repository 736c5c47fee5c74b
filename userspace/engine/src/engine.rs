//! Performs requests in this process, as the device would.

use crate::features::{allowed_features, features};
use crate::gate::ProcessGate;
use crate::native::{new_workspace, Native};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use tinkey_arena::{Arena, Job};
use tinkey_core::key::Fingerprint;
use tinkey_core::{gate, Backend, Error, Request, VaultId};
use tinkey_registers::{workspace_size, Features, Host, Registers, Slice, Workspace};

thread_local! {
    /// Each thread keeps its workspace for the next request, as each CPU does in the module.
    static SPARE: Cell<Option<Box<Workspace<[u8]>>>> = const { Cell::new(None) };
}

/// A master key in this process's memory, wiped on drop.
pub struct Engine {
    native: Native,
    features: Features,
    count: AtomicU64,
    gate: ProcessGate,
}

impl Engine {
    /// An engine for `master_key`.
    ///
    /// Fails with [`Error::Unsupported`] if there is a [`missing_cpu_feature`](crate::missing_cpu_feature)
    /// or if [`allowed_features`] fails, and with [`Error::MasterKeyLost`] if the key is not that of
    /// `vault`.
    pub fn new(master_key: &[u8; 32], vault: VaultId) -> Result<Self, Error> {
        let allowed = allowed_features().map_err(|_| Error::Unsupported)?;
        Self::with_limit(master_key, vault, allowed)
    }

    /// As [`Engine::new`], but `limit` takes the place of `TINKEY_CPU`.
    pub fn with_limit(
        master_key: &[u8; 32],
        vault: VaultId,
        limit: Features,
    ) -> Result<Self, Error> {
        let allowed = limit.min(features());
        let native = Native::new(master_key, vault)?;
        let (count, gate) = Default::default();
        let mut engine = Self { native, features: Features::Baseline, count, gate };
        engine.with_backend(0, None, |backend| backend.check_master_key())?;
        for features in Features::ALL.into_iter().rev().filter(|&features| features <= allowed) {
            engine.features = features;
            if features == Features::Baseline || engine.gives_known_answers() {
                break;
            }
        }
        Ok(engine)
    }

    /// The features that it uses: the largest allowed set that has passed its known-answer test.
    pub fn features(&self) -> Features {
        self.features
    }

    /// A set of features has to pass only once in a process.
    fn gives_known_answers(&self) -> bool {
        static HAS_PASSED: [AtomicBool; Features::ALL.len()] =
            [const { AtomicBool::new(false) }; Features::ALL.len()];
        let has_passed = &HAS_PASSED[self.features as usize];
        let passes = has_passed.load(Ordering::Relaxed)
            || self.with_backend(0, None, |backend| backend.check_features()).is_ok();
        has_passed.store(passes, Ordering::Relaxed);
        passes
    }

    /// Adds to the keys that it refuses.
    pub fn revoke(&self, keys: impl IntoIterator<Item = Fingerprint>) {
        self.gate.revoke(keys);
    }

    /// Performs `request` as the device would. `progress` counts the candidates of key generation.
    pub fn perform(
        &self,
        request: &Request<'_>,
        output: &mut [u8],
        progress: Option<&AtomicU32>,
    ) -> Result<usize, Error> {
        gate::pass(&self.gate, request, output, |request, output| {
            self.with_backend(workspace_size(request), progress, |backend| {
                backend.perform(request, output)
            })
        })
    }

    /// Performs `request` with the code of the tsx and copker backends, on this thread's stack.
    pub fn perform_as_arena(
        &self,
        request: &Request<'_>,
        output: &mut [u8],
    ) -> Result<usize, Error> {
        gate::pass(&self.gate, request, output, |request, output| self.in_arena(request, output))
    }

    fn in_arena(&self, request: &Request<'_>, output: &mut [u8]) -> Result<usize, Error> {
        let mut fresh = [0; 15];
        getrandom::fill(&mut fresh).map_err(|_| Error::Fault)?;
        let count = self.count.fetch_add(1, Ordering::Relaxed);
        let job = Job::new(request, &self.native.vault(), fresh, count)?;
        let result = tinkey_arena::run_unprotected(&job, &self.native.master_key(), output);
        zeroize::zeroize_stack::<{ size_of::<Arena>() }>();
        result
    }

    /// The workspace has at least the usual size, and at least `size` bytes.
    fn with_backend<T>(
        &self,
        size: usize,
        progress: Option<&AtomicU32>,
        work: impl FnOnce(&mut Registers<'_, Process<'_>>) -> T,
    ) -> T {
        let mut host = Process { engine: self, progress, fresh: Ok(()) };
        // A thread that is ending has no spare.
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let spare = spare.filter(|spare| size_of_val(&**spare) >= size);
        let mut workspace = spare.unwrap_or_else(|| new_workspace(size));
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
        self.engine.features
    }

    fn progress(&mut self) {
        if let Some(progress) = self.progress {
            progress.fetch_add(1, Ordering::Relaxed);
        }
    }
}
