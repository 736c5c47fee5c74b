// SPDX-License-Identifier: MIT OR GPL-2.0

//! Runs a session's slices on the caller's own CPU, and times them.

use crate::assembly::{self, Steps};
use crate::custody::Tenure;
use crate::session::Session;
use kernel::time::{Instant, Monotonic};
use tinkey_abi::Readings;
use tinkey_core::{Error as Failure, VaultId};
use tinkey_registers::{Features, Host, Slice};

pub(crate) struct Stopwatch<'a, 'keeper> {
    session: &'a mut Session<'keeper>,
    cpu_path: Features,
    readings: &'a mut Readings,
}

impl<'a, 'keeper> Stopwatch<'a, 'keeper> {
    /// The session must be a caller's, because this may take the keeper's mutex.
    pub(crate) fn new(
        session: &'a mut Session<'keeper>,
        cpu_path: Features,
        readings: &'a mut Readings,
    ) -> Self {
        let secret = assembly::secret_offsets();
        (readings.secret_begin, readings.secret_end) = (secret.start, secret.end);
        Self { session, cpu_path, readings }
    }
}

/// Runs `steps` if this CPU is a bearer, and returns how many nanoseconds they took. The clock is
/// read inside the section, so no interrupt or other task counts.
fn time(tenure: &Tenure, steps: &mut Steps<'_>) -> Result<Option<u32>, Failure> {
    tenure.with_key(|custody, section| {
        let start = Instant::<Monotonic>::now();
        steps.run(custody, section)?;
        Ok(u32::try_from(start.elapsed().as_nanos()).unwrap_or(u32::MAX))
    })
}

impl Host for Stopwatch<'_, '_> {
    fn vault(&self) -> VaultId {
        self.session.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Failure> {
        let mut steps = Steps::new(slice).ok_or(Failure::Fault)?;
        let (_, tenure) = self.session.bearer()?;
        let nanoseconds = match time(&tenure, &mut steps)? {
            Some(nanoseconds) => nanoseconds,
            // An unlock takes the key from every CPU for a moment, so this waits for any to end.
            None => {
                let _keeper = tenure.custodian().keeper();
                if tenure.custodian().tenure() != Some(tenure) {
                    return Err(Failure::Locked);
                }
                time(&tenure, &mut steps)?.ok_or(Failure::MasterKeyLost)?
            }
        };
        self.readings.slices = self.readings.slices.saturating_add(1);
        self.readings.longest_slice = self.readings.longest_slice.max(nanoseconds);
        Ok(())
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        self.session.fill_fresh(bytes);
    }

    fn next_count(&mut self) -> u64 {
        self.session.next_count()
    }

    fn features(&self) -> Features {
        self.cpu_path
    }

    fn progress(&mut self) {
        self.session.progress();
    }
}
