// SPDX-License-Identifier: MIT OR GPL-2.0

//! Which backends this machine can run, and what tsx and copker share. See `docs/backends.md`.

mod arena;
#[cfg(tinkey_canary)]
#[path = "../../../tests/arena/canary.rs"]
mod canary;
pub(crate) mod copker;
mod tsx;

use crate::session::Session;
use crate::{errno, selftest};
use copker::Copker;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use kernel::prelude::*;
use kernel::time::{delay::fsleep, Delta};
use tinkey_abi::{backend, obstacle, Status};
use tinkey_arena::{retry, Job};
use tinkey_core::{Error as Failure, Request};
use tinkey_registers::Host;
use tsx::Tsx;

/// A backend, or the [`obstacle`] that rules it out.
type Available<T> = Result<T, u8>;

/// Set for as long as there is a device to ask.
static BACKENDS: AtomicPtr<Backends> = AtomicPtr::new(null_mut());

struct Backends {
    tsx: Available<Tsx>,
    copker: Available<Copker>,
}

/// A backend that runs in an arena.
#[derive(Clone, Copy)]
pub(crate) enum ArenaBackend<'a> {
    Tsx(&'a Tsx),
    Copker(&'a Copker),
}

/// Owns the arenas. It must outlive the device.
pub(crate) struct Arenas(());

impl Arenas {
    /// Sets up the backends that this machine can run, and tests each against the known answer.
    pub(crate) fn start(enable_copker: bool) -> Result<Self> {
        let (mut tsx, mut copker) = (Tsx::new()?, Copker::new(enable_copker)?);
        match tsx.as_ref().map(|tsx| selftest::run_on(Some(ArenaBackend::Tsx(tsx)))) {
            Ok(Err(error)) if error == errno(Failure::Aborted) => tsx = Err(obstacle::NO_COMMIT),
            Ok(trial) => trial?,
            Err(_) => {}
        }
        match usable(&copker) {
            Ok(ready) => selftest::run_on(Some(ArenaBackend::Copker(ready)))?,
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

/// The backend with this number in the ABI. `None` is the register backend.
pub(crate) fn choose(number: u32) -> Result<Option<ArenaBackend<'static>>> {
    let chosen = match number {
        backend::REGISTER => return Ok(None),
        backend::TSX => backends().and_then(|all| all.tsx.as_ref().ok()).map(ArenaBackend::Tsx),
        backend::COPKER => {
            backends().and_then(|all| usable(&all.copker).ok()).map(ArenaBackend::Copker)
        }
        _ => None,
    };
    chosen.map(Some).ok_or(EOPNOTSUPP)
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

impl ArenaBackend<'_> {
    /// Makes attempts, with interrupts on between them, until one gets to its end.
    pub(crate) fn perform(
        self,
        session: &mut Session,
        request: &Request<'_>,
        output: &mut [u8],
    ) -> Result<usize, Failure> {
        let mut fresh = [0; 15];
        session.fill_fresh(&mut fresh);
        let job = Job::new(request, &session.vault(), fresh, session.next_count())?;
        let attempt = || {
            let (cpu, tenure) = session.holder()?;
            match self {
                Self::Tsx(tsx) => tsx.attempt(cpu, &tenure, &job, output),
                Self::Copker(copker) => copker.attempt(cpu, &tenure, &job, output),
            }
            .transpose()
        };
        let exhausted = match self {
            Self::Tsx(_) => Failure::Aborted,
            Self::Copker(_) => Failure::NmiStorm,
        };
        retry::persist(attempt, |pause| fsleep(Delta::from_millis(pause.into())), exhausted)
    }
}

#[kunit_tests(tinkey_retry)]
mod tests {
    use super::*;

    /// The result, the attempts made and the milliseconds paused, if attempt `last` gives `end`.
    fn play(last: u32, end: Result<Option<()>, Failure>) -> (Result<(), Failure>, u32, u32) {
        let (mut attempts, mut paused) = (0, 0);
        let attempt = || {
            attempts += 1;
            if attempts == last {
                end
            } else {
                Ok(None)
            }
        };
        let result = retry::persist(attempt, |pause| paused += pause, Failure::Aborted);
        (result, attempts, paused)
    }

    #[test]
    fn a_burst_has_no_pause_and_later_pauses_double() {
        assert_eq!(play(5, Ok(Some(()))), (Ok(()), 5, 0));
        assert_eq!(play(6, Ok(Some(()))), (Ok(()), 6, 1));
        assert_eq!(play(16, Ok(Some(()))), (Ok(()), 16, 1 + 2 + 4));
    }

    #[test]
    fn endless_aborts_end_in_an_error() {
        assert_eq!(play(0, Ok(None)), (Err(Failure::Aborted), 40, 127));
    }

    #[test]
    fn an_error_is_not_retried() {
        assert_eq!(play(2, Err(Failure::Locked)), (Err(Failure::Locked), 2, 0));
    }

    #[test]
    fn an_unknown_backend_is_refused() {
        assert!(choose(3).is_err_and(|error| error == EOPNOTSUPP));
    }
}
