// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds out which holders still have the master key.
//!
//! A virtual machine can overwrite a CPU's debug registers, and nothing tells the module. A *census*
//! has each holder check its key, as every slice does. One that has lost it stops being a holder.

use crate::assembly::Steps;
use crate::cpu::Cpu;
use crate::custody::{Custodian, Tenure};
use crate::guard::HotplugOff;
use crate::scratch::Lease;
use crate::{holder, nmi, shims};
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Mutex};
use kernel::time::{delay::fsleep, Delta};
use tinkey_core::{Error as Failure, VaultId};
use tinkey_registers::{Host, Registers, Slice};

/// How often a CPU is interrupted, if each time some other code is using its FPU.
const ATTEMPTS: usize = 100;

/// The pause before each census, which limits how often callers can have the CPUs interrupted.
const PAUSE: Delta = Delta::from_millis(1);

#[pin_data]
pub(crate) struct Census {
    #[pin]
    turn: Mutex<()>,
    begun: AtomicU64,
}

impl Census {
    pub(crate) fn new() -> Result<Pin<KBox<Self>>> {
        KBox::pin_init(
            pin_init!(Self { turn <- new_mutex!(()), begun: AtomicU64::new(0) }),
            GFP_KERNEL,
        )
    }

    /// Returns once every holder has been checked since this call began. Callers who come together share
    /// one census. A holder that cannot be checked stays one. Sleeps.
    pub(crate) fn take(&self, custodian: Custodian) {
        let before = self.begun.load(SeqCst);
        let _turn = self.turn.lock();
        let Some(tenure) = custodian.tenure().filter(|_| self.begun.load(SeqCst) == before) else {
            return;
        };
        let Ok(mut scratch) = Lease::new() else { return };
        fsleep(PAUSE);
        self.begun.fetch_add(1, SeqCst);
        for cpu in holder::all(tenure.generation()).take_while(|_| nmi::can_scrub()) {
            let mut visit = Visit { tenure, cpu };
            let _ = Registers::new(&mut visit, &mut scratch.workspace).check_master_key();
        }
    }
}

/// Runs slices on one CPU, from an interrupt. A worker thread might wait for ever on a busy CPU.
struct Visit {
    tenure: Tenure,
    cpu: Cpu,
}

impl Host for Visit {
    fn vault(&self) -> VaultId {
        self.tenure.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Failure> {
        let (tenure, mut steps) = (self.tenure, Steps::new(slice).ok_or(Failure::Fault)?);
        for _ in 0..ATTEMPTS {
            shims::tinkey_cond_resched();
            let mut ran = Ok(None);
            self.cpu.interrupt(&HotplugOff::new(), || {
                ran = tenure.with_key(|custody, section| steps.run(custody, section));
            });
            if let Ok(ran) = ran {
                return ran.ok_or(Failure::MasterKeyLost);
            }
        }
        Err(Failure::Fault)
    }

    /// A check of the key seals nothing, so its sealing key need not be new.
    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        bytes.fill(0);
    }

    fn next_count(&mut self) -> u64 {
        0
    }
}
