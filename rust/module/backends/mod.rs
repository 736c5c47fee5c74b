// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds out which backends this machine can run, and sends each request to the one that it names.
//!
//! A *backend* is one way to compute with a private key without leaving it in RAM. The register
//! backend runs everywhere. `docs/backends.md` describes the other two, tsx and copker.

mod copker;
pub(crate) mod reader;
mod shelter;
mod tsx;

use crate::compat::EOPNOTSUPP;
use crate::session::Session;
use copker::Copker;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::prelude::*;
use shelter::{Available, Shelter};
use tinkey_abi::{backend, Status};
use tinkey_core::{Backend, Error as Failure, Request};
use tinkey_registers::{Registers, Workspace};
use tsx::Tsx;

/// Owns the backends that need memory of their own.
pub(crate) struct Backends {
    tsx: Available<Tsx>,
    copker: Available<Copker>,
}

impl Backends {
    /// Sets up the backends that this machine can run, and has `test` try each but tsx, which
    /// [`Choice::awaits_a_test`]. A backend that fails is an error.
    pub(crate) fn start(enable_copker: bool, test: impl Fn(Choice<'_>) -> Result) -> Result<Self> {
        test(Choice::Register)?;
        let mut all = Self { tsx: Tsx::new()?, copker: Copker::new(enable_copker)? };
        match all.copker() {
            Ok(copker) => test(Choice::Copker(copker))?,
            // The obstacle may go away, but the backend must not come into use untested.
            Err(obstacle) => all.copker = Err(obstacle),
        }
        Ok(all)
    }

    fn tsx(&self) -> Available<&Tsx> {
        self.tsx.as_ref().map_err(|&obstacle| obstacle)
    }

    fn copker(&self) -> Available<&Copker> {
        self.copker.as_ref().map_err(|&obstacle| obstacle)?.if_usable()
    }

    /// The backend with this number in the ABI, if there is one and it can be used now.
    pub(crate) fn choose(&self, number: u32) -> Result<Choice<'_>> {
        let chosen = match number {
            backend::REGISTER => Some(Choice::Register),
            backend::TSX => self.tsx().ok().map(Choice::Tsx),
            backend::COPKER => self.copker().ok().map(Choice::Copker),
            _unknown => None,
        };
        chosen.ok_or(EOPNOTSUPP)
    }

    /// Fills in the part of the device's status that concerns the backends.
    pub(crate) fn report(&self, status: &mut Status) {
        for (number, obstacle) in [
            (backend::REGISTER, None),
            (backend::TSX, self.tsx().err()),
            (backend::COPKER, self.copker().err()),
        ] {
            status.backends |= u32::from(obstacle.is_none()) << number;
            status.obstacles[number as usize] = obstacle.unwrap_or(0);
        }
        if let Ok(tsx) = self.tsx() {
            (status.tsx_commits, status.tsx_aborts) = tsx.counts();
        }
    }
}

/// A backend that this machine can run.
#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    Register,
    Tsx(&'a Tsx),
    Copker(&'a Copker),
}

impl<'a> Choice<'a> {
    /// If the backend has yet to pass a test, the flag to set once it has.
    pub(crate) fn awaits_a_test(self) -> Option<&'a AtomicBool> {
        match self {
            Self::Register | Self::Copker(_) => None,
            Self::Tsx(tsx) => Some(&tsx.has_passed).filter(|has_passed| !has_passed.load(Relaxed)),
        }
    }

    pub(crate) fn uses_an_arena(self) -> bool {
        match self {
            Self::Register => false,
            Self::Tsx(_) | Self::Copker(_) => true,
        }
    }

    /// Performs `request`, and returns how many bytes of `output` hold the result. Sleeps.
    pub(crate) fn perform(
        self,
        session: &mut Session<'_>,
        request: &Request<'_>,
        workspace: &mut Workspace<[u8]>,
        output: &mut [u8],
    ) -> Result<usize, Failure> {
        match self {
            Self::Register => Registers::new(session, workspace).perform(request, output),
            Self::Tsx(tsx) => tsx.perform(session, request, output),
            Self::Copker(copker) => copker.perform(session, request, output),
        }
    }
}

#[kunit_tests(tinkey_backends)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_backend_is_refused() -> Result {
        assert_eq!(Backends::start(false, |_| Ok(()))?.choose(3).err(), Some(EOPNOTSUPP));
        Ok(())
    }
}
