//! The settings and the readings of the ioctl that measures a request.

use std::sync::{Arc, Mutex, PoisonError};
use tinkey_abi::{Observation, Readings, VERSION};
use tinkey_engine::Features;

/// Has the device measure requests, each on its caller's own CPU. That needs `CAP_SYS_ADMIN`. Clones
/// share their readings.
///
/// It serves `tinkey selftest`, and is no part of the stable API.
#[derive(Clone, Debug)]
pub struct Observer {
    cpu_path: Features,
    reader_cpu: u32,
    latest: Arc<Mutex<Readings>>,
}

impl Observer {
    /// Times the slices of the register backend, which takes `cpu_path`.
    pub fn of_slices(cpu_path: Features) -> Self {
        Self { cpu_path, reader_cpu: 0, latest: Arc::default() }
    }

    /// Reads the arena of the tsx backend from `reader_cpu`.
    pub fn of_arena(reader_cpu: u32) -> Self {
        Self { reader_cpu, ..Self::of_slices(Features::Baseline) }
    }

    /// The readings of the latest request, even if that failed.
    pub fn readings(&self) -> Readings {
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has `call` fill in an observation of the request at this address.
    pub(crate) fn observe<T>(&self, request: u64, call: impl FnOnce(&mut Observation) -> T) -> T {
        let mut observation = Observation {
            version: VERSION,
            cpu_path: self.cpu_path.number(),
            reader_cpu: self.reader_cpu,
            request,
            ..Default::default()
        };
        let result = call(&mut observation);
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = observation.readings;
        result
    }
}
