// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which backends this machine can run. See `docs/backends.md`.

mod arena;
#[cfg(tinkey_canary)]
#[path = "../../../tests/arena/canary.rs"]
mod canary;
pub(crate) mod copker;
mod tsx;

use crate::session::Session;
use crate::{errno, selftest};
use arena::Sheltered;
use copker::Copker;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use kernel::prelude::*;

use tinkey_abi::{backend, obstacle, Status};

use tinkey_core::{Backend, Error as Failure, Request};
use tinkey_registers::{Registers, Workspace};
use tsx::Tsx;

/// A backend, or the [`obstacle`] that rules it out.
type Available<T> = Result<T, u8>;

/// Set for as long as there is a device to ask.
static BACKENDS: AtomicPtr<Backends> = AtomicPtr::new(null_mut());

struct Backends {
    tsx: Available<Tsx>,
    copker: Available<Copker>,
}

/// A backend that this machine can run.
#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    Register,
    Tsx(&'a Tsx),
    Copker(&'a Copker),
}

impl Choice<'_> {
    pub(crate) fn perform(
        self,
        session: &mut Session,
        request: &Request<'_>,
        workspace: &mut Workspace,
        output: &mut [u8],
    ) -> Result<usize, Failure> {
        match self {
            Self::Register => Registers::new(session, workspace).perform(request, output),
            Self::Tsx(shelter) => Sheltered { shelter, session }.perform(request, output),
            Self::Copker(shelter) => Sheltered { shelter, session }.perform(request, output),
        }
    }
}

/// Owns the arenas. It must outlive the device.
pub(crate) struct Arenas(());

impl Arenas {
    /// Sets up the backends that this machine can run, and tests each against the known answer.
    pub(crate) fn start(enable_copker: bool) -> Result<Self> {
        let (mut tsx, mut copker) = (Tsx::new()?, Copker::new(enable_copker)?);
        match tsx.as_ref().map(|tsx| selftest::run_on(Choice::Tsx(tsx))) {
            Ok(Err(error)) if error == errno(Failure::Aborted) => tsx = Err(obstacle::NO_COMMIT),
            Ok(trial) => trial?,
            Err(_) => {}
        }
        match usable(&copker) {
            Ok(ready) => selftest::run_on(Choice::Copker(ready))?,
            // It must not come into use later, untested.
            Err(obstacle) => copker = Err(obstacle),
        }
        BACKENDS.store(KBox::into_raw(KBox::new(Backends { tsx, copker }, GFP_KERNEL)?), Release);
        Ok(Self(()))
    }
}

impl Drop for Arenas {
    fn drop(&mut self) {
        // SAFETY: `start` stored a box, and the device, through which it was shared, is gone.
        drop(unsafe { KBox::from_raw(BACKENDS.swap(null_mut(), AcqRel)) });
    }
}

fn backends() -> Option<&'static Backends> {
    // SAFETY: Only ioctls and KUnit get here, and the module is not unloaded under either.
    unsafe { BACKENDS.load(Acquire).as_ref() }
}

/// SMT can come and go, so it is asked about each time.
fn usable(copker: &Available<Copker>) -> Available<&Copker> {
    let copker = copker.as_ref().map_err(|&obstacle| obstacle)?;
    (!crate::shims::tinkey_smt_active()).then_some(copker).ok_or(obstacle::SMT)
}

/// The backend with this number in the ABI.
pub(crate) fn choose(number: u32) -> Result<Choice<'static>> {
    let chosen = match number {
        backend::REGISTER => Some(Choice::Register),
        backend::TSX => backends().and_then(|all| all.tsx.as_ref().ok()).map(Choice::Tsx),
        backend::COPKER => backends().and_then(|all| usable(&all.copker).ok()).map(Choice::Copker),
        _ => None,
    };
    chosen.ok_or(EOPNOTSUPP)
}

/// Adds what there is to say about tsx and copker.
pub(crate) fn report(mut status: Status) -> Status {
    let Some(Backends { tsx, copker }) = backends() else { return status };
    let obstacles = [tsx.as_ref().err().copied(), usable(copker).err()];
    for (number, obstacle) in [backend::TSX, backend::COPKER].into_iter().zip(obstacles) {
        status.backends |= u32::from(obstacle.is_none()) << number;
        status.obstacles[number as usize] = obstacle.unwrap_or(0);
    }
    if let Ok(tsx) = tsx {
        (status.tsx_commits, status.tsx_aborts) = tsx.counts();
    }
    status
}

#[kunit_tests(tinkey_backends)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_backend_is_refused() {
        assert!(choose(3).is_err_and(|error| error == EOPNOTSUPP));
    }
}
