// SPDX-License-Identifier: MIT OR GPL-2.0

//! Starts and owns all that stands behind the device.

use crate::backends::{Backends, Choice};
use crate::bearer::Bearers;
use crate::budget::Budget;
use crate::census::Census;
use crate::custody::{Appointment, Custodian};
use crate::defences::Defences;
use crate::features::Baseline;
use crate::idle::IdleLimit;
use crate::ledger::Ledger;
use crate::power::PowerWatch;
use crate::revoked::Revoked;
use crate::scratch::Spares;
use crate::selftest;
use kernel::prelude::*;
use kernel::sync::Arc;
use tinkey_abi::Status;

/// The module's parameters, as `lib.rs` describes them.
pub(crate) struct Parameters {
    pub(crate) copker: bool,
    pub(crate) baseline: bool,
    pub(crate) deep_idle: bool,
}

/// A module that has passed its self-test.
///
/// The fields drop from the top. So the master key is gone before the module stops watching for a
/// suspend or a panic.
pub(crate) struct Service {
    appointment: Appointment,
    power: PowerWatch,
    backends: Backends,
    budget: Pin<KBox<Budget>>,
    census: Pin<KBox<Census>>,
    revoked: Pin<KBox<Revoked>>,
    ledger: Pin<KBox<Ledger>>,
    _spares: Spares,
}

impl Service {
    /// Raises the defences and tests the backends. The device is then locked.
    pub(crate) fn start(parameters: Parameters) -> Result<Arc<Self>> {
        let baseline = Baseline::detect()?;
        let _spares = Spares;
        let bearers = Bearers::new(Defences::raise()?, IdleLimit::new(parameters.deep_idle))?;
        let appointment = Appointment::new(baseline, bearers);
        let power = PowerWatch::start()?;

        let test = |backend: Choice<'_>| selftest::run_on(appointment.custodian(), backend);
        let backends = Backends::start(parameters.copker, test)?;
        if !parameters.baseline {
            selftest::try_cpu_features(appointment.custodian())?;
        }
        let (budget, census) = (Budget::new()?, Census::new()?);
        let (revoked, ledger) = (Revoked::new()?, Ledger::new()?);
        pr_info!("self-test passed, locked\n");
        Ok(Arc::new(
            Self { appointment, power, backends, budget, census, revoked, ledger, _spares },
            GFP_KERNEL,
        )?)
    }

    pub(crate) fn custodian(&self) -> Custodian {
        self.appointment.custodian()
    }

    pub(crate) fn backends(&self) -> &Backends {
        &self.backends
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    pub(crate) fn revoked(&self) -> &Revoked {
        &self.revoked
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Sleeps until any unlock or lock in progress is over.
    pub(crate) fn status(&self) -> Status {
        self.census.take(self.custodian());
        let mut status = self.custodian().keeper().status();
        status.protections |= self.power.protections();
        self.backends.report(&mut status);
        status
    }
}
