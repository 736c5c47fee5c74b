// SPDX-License-Identifier: MIT OR GPL-2.0

//! Runs slices on one given CPU, from an interrupt. A worker thread might wait for ever on a busy CPU.

use crate::assembly::Steps;
use crate::cpu::Cpu;
use crate::custody::Tenure;
use crate::guard::HotplugOff;
use crate::{fresh, nmi, shims};
use kernel::time::{delay::fsleep, Delta};
use tinkey_core::{Error as Failure, VaultId};
use tinkey_registers::{Host, Slice};

/// How often a CPU is interrupted, if each time some other code is using its FPU.
const ATTEMPTS: usize = 100;
/// The time between two attempts. Together they outlast a burst of softirqs.
const PAUSE: Delta = Delta::from_micros(100);

/// A host for the module's own work. Its slices fail unless `cpu` holds the key of `tenure`.
pub(crate) struct Visit {
    pub(crate) tenure: Tenure,
    pub(crate) cpu: Cpu,
}

impl Host for Visit {
    fn vault(&self) -> VaultId {
        self.tenure.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Failure> {
        let (tenure, mut steps) = (self.tenure, Steps::new(slice).ok_or(Failure::Fault)?);
        for _ in (0..ATTEMPTS).take_while(|_| nmi::can_scrub()) {
            shims::tinkey_cond_resched();
            let mut ran = Ok(None);
            self.cpu.interrupt(&HotplugOff::new(), || {
                ran = tenure.with_key(|custody, section| steps.run(custody, section));
            });
            if let Ok(ran) = ran {
                return ran.ok_or(Failure::MasterKeyLost);
            }
            fsleep(PAUSE);
        }
        Err(Failure::Fault)
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        fresh::fill(bytes);
    }

    fn next_count(&mut self) -> u64 {
        fresh::count()
    }
}
