//! Operations with wrapped keys, the same over the device and the unprotected engine.

mod cipher;
mod keys;
mod mac;
mod operations;

pub use mac::MacStream;

use crate::revocations::Watch;
use crate::wiped;
use crate::{Backend, Device, Error, Key, MasterKey, Observer, Result, VaultId};
use std::fmt;
use std::sync::atomic::AtomicU32;
use std::sync::Arc;
use tinkey_core::Request;
use tinkey_engine::{Engine, Features};

/// Computes with wrapped keys. Clones are cheap, and calls from many threads run side by side.
#[derive(Clone)]
pub struct Hsm {
    executor: Arc<Executor>,
    backend: Backend,
}

enum Executor {
    Device(Device),
    Unprotected { engine: Engine, vault: VaultId, revoked: Option<Watch> },
}

impl Hsm {
    /// Uses the kernel module. While that is locked, operations fail with [`Error::Locked`]; once it
    /// is unlocked again, the same `Hsm` works.
    pub fn device() -> Result<Self> {
        Ok(Self::new(Executor::Device(Device::open()?)))
    }

    /// Runs the module's code in this process, with the master key in RAM. **This protects nothing.**
    /// It serves for trying tinkey, for preparing key files offline, and for tests.
    ///
    /// It applies each key's policy, and if `master_key` came from a [`Store`](crate::Store)'s vault,
    /// that store's list of revoked keys. It writes no audit records.
    ///
    /// It uses the fastest routines that the CPU can run, unless the environment variable
    /// `TINKEY_CPU` names a lower [`Hsm::cpu_path`].
    pub fn unprotected(master_key: &MasterKey) -> Result<Self> {
        let limit = tinkey_engine::allowed_features();
        Self::unprotected_up_to(master_key, limit.map_err(|e| Error::Unsupported(e.to_string()))?)
    }

    /// As [`Hsm::unprotected`], on no higher CPU path than `limit`. It serves `tinkey selftest`.
    #[doc(hidden)]
    pub fn unprotected_up_to(master_key: &MasterKey, limit: Features) -> Result<Self> {
        if let Some(feature) = tinkey_engine::missing_cpu_feature() {
            return Err(Error::CpuFeature(feature));
        }
        let vault = master_key.vault_id();
        let revoked = master_key.revocations.as_deref().map(Watch::new);
        let hsm = crate::scrubbed(|| {
            let engine = Engine::with_limit(master_key.expose(), vault.0, limit)
                .map_err(Error::from_backend)?;
            Ok::<_, Error>(Self::new(Executor::Unprotected { engine, vault, revoked }))
        })?;
        hsm.follow_revocations().map(|()| hsm)
    }

    /// As [`Hsm::device`], but `observer` measures every request. It serves `tinkey selftest`.
    #[doc(hidden)]
    pub fn observed(observer: &Observer) -> Result<Self> {
        Ok(Self::new(Executor::Device(Device::open()?.observed_by(observer))))
    }

    fn new(executor: Executor) -> Self {
        Self { executor: Arc::new(executor), backend: Backend::default() }
    }

    /// Chooses a backend, or fails if it cannot be used. Nothing ever falls back to another.
    pub fn with_backend(self, backend: Backend) -> Result<Self> {
        // The status interrupts every CPU, and the register backend is always there.
        if let (Executor::Device(device), true) = (&*self.executor, backend != Backend::Register) {
            if let Some(obstacle) = device.status()?.obstacle(backend) {
                let message = format!("the {backend} backend is not available: {obstacle}");
                return Err(Error::Unsupported(message));
            }
        }
        Ok(Self { backend, ..self })
    }

    /// As [`Device::cpu_path`], for the device or the unprotected engine.
    pub fn cpu_path(&self) -> Option<&'static str> {
        match &*self.executor {
            Executor::Device(device) => device.cpu_path(),
            Executor::Unprotected { engine, .. } => Some(engine.features().name()),
        }
    }

    /// The vault whose keys can be used, and that new keys will belong to.
    pub fn vault_id(&self) -> Result<VaultId> {
        match &*self.executor {
            Executor::Device(device) => device.status()?.vault_id().ok_or(Error::Locked),
            Executor::Unprotected { vault, .. } => Ok(*vault),
        }
    }

    /// Unlocks the device for a rekey. The unprotected engine keeps the master key that it has.
    pub(crate) fn load(&self, master_key: &MasterKey) -> Result<()> {
        match &*self.executor {
            Executor::Device(device) => device.unlock(master_key).map_err(denied_rekey),
            Executor::Unprotected { .. } => Ok(()),
        }
    }

    fn follow_revocations(&self) -> Result<()> {
        let Executor::Unprotected { engine, revoked: Some(watch), .. } = &*self.executor else {
            return Ok(());
        };
        watch.follow(|list| engine.revoke(list.iter().map(|key| key.0)))
    }

    fn use_key(&self, operation: u32, key: &Key, input: &[u8], output: &mut [u8]) -> Result<usize> {
        self.perform(operation, key.as_bytes(), input, output, None)
            .map_err(|error| error.with_details_of(key.policy()))
    }

    /// As [`Hsm::use_key`], for a result that is exactly as long as `output`.
    fn fill(&self, operation: u32, key: &Key, input: &[u8], output: &mut [u8]) -> Result<()> {
        let is_full = self.use_key(operation, key, input, output)? == output.len();
        is_full.then_some(()).ok_or(Error::Fault)
    }

    /// Encrypts or decrypts the input that is `head` and then `text`. Leaves `prefix` in `output`, and after
    /// it the result of `len` bytes. A pass over a long text takes a good part of the time of AES, so this
    /// makes only one.
    fn cipher(
        &self,
        operation: u32,
        key: &Key,
        parts @ [prefix, head, text]: [&[u8]; 3],
        len: usize,
        output: &mut Vec<u8>,
    ) -> Result<()> {
        self.follow_revocations()?;
        let start = prefix.len();
        let written = match &*self.executor {
            Executor::Device(device) => {
                output.clear();
                output.reserve(start + head.len() + text.len());
                parts.iter().for_each(|part| output.extend_from_slice(part));
                device.request_in_place(
                    self.backend,
                    operation,
                    key.as_bytes(),
                    &mut output[start..],
                )
            }
            Executor::Unprotected { engine, .. } => {
                output.resize(start + len, 0);
                output[..start].copy_from_slice(prefix);
                Request::parse_cipher(operation, key.as_bytes(), head, text)
                    .and_then(|request| {
                        self.on_engine(engine, &request, &mut output[start..], None)
                    })
                    .map_err(Error::from_backend)
            }
        };
        let result = written
            .map_err(|error| error.with_details_of(key.policy()))
            .and_then(|written| (written == len).then_some(()).ok_or(Error::Fault));
        // What is not the result may be plaintext.
        wiped::truncate(output, if result.is_ok() { start + len } else { 0 });
        result
    }

    fn perform(
        &self,
        operation: u32,
        key: &[u8],
        input: &[u8],
        output: &mut [u8],
        progress: Option<&AtomicU32>,
    ) -> Result<usize> {
        self.follow_revocations()?;
        match &*self.executor {
            Executor::Device(device) => {
                device.request(self.backend, operation, key, input, output, progress)
            }
            Executor::Unprotected { engine, .. } => Request::parse(operation, key, input)
                .and_then(|request| self.on_engine(engine, &request, output, progress))
                .map_err(Error::from_backend),
        }
    }

    fn on_engine(
        &self,
        engine: &Engine,
        request: &Request<'_>,
        output: &mut [u8],
        progress: Option<&AtomicU32>,
    ) -> Result<usize, tinkey_core::Error> {
        match self.backend {
            Backend::Register => engine.perform(request, output, progress),
            Backend::Tsx | Backend::Copker => engine.perform_as_arena(request, output),
        }
    }
}

/// The device's refusal speaks of unlocking, but here it is a rekey that lacks the privilege.
fn denied_rekey(error: Error) -> Error {
    if matches!(error, Error::NotAdministrator) {
        return Error::RekeyDenied;
    }
    error
}

impl fmt::Debug for Hsm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protected = matches!(*self.executor, Executor::Device(_));
        f.debug_struct("Hsm")
            .field("protected", &protected)
            .field("backend", &self.backend)
            .finish()
    }
}
