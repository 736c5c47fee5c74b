//! Runs checks on chosen CPUs.

use super::outcome::{skip, Outcome};
use rustix::thread::{sched_getaffinity, sched_setaffinity, CpuSet};
use std::io;

/// The CPUs that this process was given. It keeps off the others, which may be set aside for work
/// that must not be disturbed.
pub struct Cpus(CpuSet);

impl Cpus {
    pub fn allowed() -> io::Result<Self> {
        Ok(Self(sched_getaffinity(None)?))
    }

    pub fn numbers(&self) -> Vec<usize> {
        (0..CpuSet::MAX_CPU).filter(|&cpu| self.0.is_set(cpu)).collect()
    }

    /// Runs `work` on one of [`Cpus::numbers`], and names that CPU in a failure.
    pub fn on<T>(&self, cpu: usize, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let mut only = CpuSet::new();
        only.set(cpu);
        if let Err(error) = sched_setaffinity(None, &only) {
            return skip(format_args!("cannot move to CPU {cpu}: {error}"));
        }
        let outcome = work();
        // If the others have gone meanwhile, staying here does no harm.
        let _ = sched_setaffinity(None, &self.0);
        outcome.map_err(|stop| stop.at(format_args!("CPU {cpu}")))
    }

    /// Runs `work` on one CPU after the other, and returns words for where it ran.
    pub fn on_each(&self, mut work: impl FnMut() -> Outcome<()>) -> Outcome {
        let numbers = self.numbers();
        numbers.iter().try_for_each(|&cpu| self.on(cpu, &mut work))?;
        Ok(match numbers[..] {
            [cpu] => format!("on CPU {cpu}"),
            _ => format!("on {} CPUs", numbers.len()),
        })
    }
}
