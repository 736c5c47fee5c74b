// SPDX-License-Identifier: MIT OR GPL-2.0

//! Holds what the tsx and copker backends have in common.
//!
//! Each is a *shelter*: a way to keep an arena out of RAM while it is in use. Either can be cut
//! short at any moment, so a request is a series of attempts.

use crate::cpu::Cpu;
use crate::custody::Tenure;
use crate::session::Session;
use kernel::time::{delay::fsleep, Delta};
use tinkey_arena::{retry, Job};
use tinkey_core::{Error as Failure, Request};
use tinkey_registers::Host;

/// A backend, or the [`tinkey_abi::obstacle`] that rules it out on this machine.
pub(super) type Available<T> = Result<T, u8>;

/// How an [`Attempt`](crate::arena::Attempt) ended, or `None` if the CPU did not have the master key.
pub(super) type Outcome = Result<Option<Option<usize>>, Failure>;

pub(super) trait Shelter {
    /// The error of a request whose attempts were all cut short.
    const EXHAUSTED: Failure;

    /// Tries `job` once on `cpu`. Sleeps.
    fn attempt(&self, cpu: Cpu, tenure: &Tenure, job: &Job<'_>, output: &mut [u8]) -> Outcome;

    /// Makes attempts, with interrupts on between them, until one gets to its end.
    fn perform(
        &self,
        session: &mut Session<'_>,
        request: &Request<'_>,
        output: &mut [u8],
    ) -> Result<usize, Failure> {
        let mut fresh = [0; 15];
        session.fill_fresh(&mut fresh);
        let job = Job::new(request, &session.vault(), fresh, session.next_count())?;
        // A CPU without the key does not use up an attempt, as the session does not choose it again.
        let attempt = || loop {
            let (cpu, tenure) = session.bearer()?;
            if let Some(length) = self.attempt(cpu, &tenure, &job, output)? {
                return Ok(length);
            }
        };
        retry::persist(attempt, |pause| fsleep(Delta::from_millis(pause.into())), Self::EXHAUSTED)
    }
}
