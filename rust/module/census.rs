// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds out which bearers still have the master key.
//!
//! A virtual machine can overwrite a CPU's debug registers, and nothing tells the module. A *census*
//! has each bearer check its key, as every slice does. One that has lost it stops being a bearer.

use crate::bearer;
use crate::custody::{Custodian, Tenure};
use crate::scratch::Lease;
use crate::visit::Visit;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Mutex};
use kernel::time::{delay::fsleep, Delta};
use tinkey_registers::Registers;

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

    /// Returns once every bearer has been checked since this call began. Callers who come together share
    /// one census. A bearer that cannot be checked stays one. Sleeps.
    pub(crate) fn take(&self, custodian: Custodian) {
        let before = self.begun.load(SeqCst);
        let _turn = self.turn.lock();
        let Some(tenure) = custodian.tenure().filter(|_| self.begun.load(SeqCst) == before) else {
            return;
        };
        fsleep(PAUSE);
        self.begun.fetch_add(1, SeqCst);
        check_each(tenure);
    }
}

/// Has each bearer of `tenure` check its key, now. Sleeps.
pub(crate) fn check_each(tenure: Tenure) {
    let Ok(mut scratch) = Lease::new() else { return };
    for cpu in bearer::all(tenure.generation()) {
        let _ =
            Registers::new(&mut Visit { tenure, cpu }, &mut scratch.workspace).check_master_key();
    }
}
