// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sees one request through, on CPUs that hold the master key.
//!
//! A *session* is the kernel's side of one request. The backend hands it short pieces of work, and
//! it finds a bearer for each. Between two pieces the task may be rescheduled or killed, and the
//! device may be locked.

use crate::assembly::Steps;
use crate::cpu::Cpu;
use crate::custody::{Custodian, Tenure, TestKey, Trial};
use crate::error::errno;
use crate::scratch::Lease;
use crate::{bearer, features, fresh, nmi, shims, vector};
use kernel::uaccess::{UserPtr, UserSlice};
use kernel::{current, prelude::*};
use tinkey_core::{Error as Failure, VaultId};
use tinkey_registers::{Features, Host, Registers, Slice};

/// Whom a session works for.
#[derive(Clone, Copy)]
enum Client<'keeper> {
    /// A caller of the device.
    Caller(Tenure),
    /// The keeper, which is checking a key that it has just loaded.
    Keeper(Trial<'keeper>),
    /// The self-test. Its fresh bytes and its count are fixed, so that signatures have known
    /// answers. That would be unsafe under any key but a public one, which is why it takes this proof.
    SelfTest(TestKey<'keeper>),
}

pub(crate) struct Session<'keeper> {
    client: Client<'keeper>,
    tenure: Tenure,
    progress: Option<UserPtr>,
    candidates: u32,
}

impl<'keeper> Session<'keeper> {
    /// Joins the current tenure, for a caller of the device. `progress` is the address of the
    /// caller's `u32` that counts the candidates for a prime.
    pub(crate) fn join(custodian: Custodian, progress: Option<UserPtr>) -> Result<Self, Failure> {
        let tenure = custodian.tenure().ok_or(Failure::Locked)?;
        Ok(Self { progress, ..Self::new(Client::Caller(tenure)) })
    }

    /// A session whose every answer is known in advance.
    pub(crate) fn for_self_test(key: TestKey<'keeper>) -> Self {
        Self::new(Client::SelfTest(key))
    }

    fn new(client: Client<'keeper>) -> Self {
        let tenure = match client {
            Client::Caller(tenure) => tenure,
            Client::Keeper(trial) => trial.tenure(),
            Client::SelfTest(key) => key.tenure(),
        };
        Self { client, tenure, progress: None, candidates: 0 }
    }

    /// Chooses the CPU for an attempt in an arena: this one if it is a bearer, or else another.
    pub(crate) fn bearer(&self) -> Result<(Cpu, Tenure), Failure> {
        may_go_on()?;
        let here = Cpu::current();
        let cpu =
            if bearer::holds(here, self.tenure.generation()) { here } else { self.find_bearer()? };
        Ok((cpu, self.tenure))
    }

    fn find_bearer(&self) -> Result<Cpu, Failure> {
        if let Some(cpu) = self.any_bearer() {
            return Ok(cpu);
        }
        // There is no bearer while an unlock changes the pad, so a caller waits for any unlock to
        // end. The other clients hold the mutex already.
        let custodian = self.tenure.custodian();
        let _keeper = match self.client {
            Client::Caller(_) => Some(custodian.keeper()),
            Client::Keeper(_) => return Err(Failure::MasterKeyLost),
            Client::SelfTest(_) => None,
        };
        if custodian.tenure() != Some(self.tenure) {
            return Err(Failure::Locked);
        }
        self.any_bearer().ok_or(Failure::MasterKeyLost)
    }

    /// The choice depends on the thread, which spreads the load.
    fn any_bearer(&self) -> Option<Cpu> {
        let bearers = bearer::all(self.tenure.generation());
        let choice = (current!().pid() as usize).checked_rem(bearers.clone().count())?;
        bearers.take(choice + 1).last()
    }
}

/// Checks that the key on trial is the master key of its vault.
pub(crate) fn check_master_key(trial: Trial<'_>) -> Result {
    let (mut session, mut scratch) = (Session::new(Client::Keeper(trial)), Lease::new()?);
    Registers::new(&mut session, &mut scratch.workspace).check_master_key().map_err(errno)
}

/// Lets other tasks run, and checks that the request should continue.
fn may_go_on() -> Result<(), Failure> {
    shims::tinkey_cond_resched();
    if shims::tinkey_fatal_signal_pending() {
        return Err(Failure::Interrupted);
    }
    if !nmi::can_scrub() {
        return Err(Failure::Locked);
    }
    Ok(())
}

impl Host for Session<'_> {
    fn vault(&self) -> VaultId {
        self.tenure.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Failure> {
        let (tenure, mut steps) = (self.tenure, Steps::new(slice).ok_or(Failure::Fault)?);
        let mut run_here = || tenure.with_key(|custody, section| steps.run(custody, section));
        loop {
            may_go_on()?;
            let mut ran = run_here();
            if ran == Ok(None) {
                // The slice moves to a bearer and the caller does not, so that the caller's
                // affinity is never touched.
                self.find_bearer()?.run(|| ran = run_here());
            }
            if ran?.is_some() {
                return Ok(());
            }
        }
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        match self.client {
            Client::Caller(_) | Client::Keeper(_) => fresh::fill(bytes),
            Client::SelfTest(_) => bytes.fill(vector::FRESH_BYTE),
        }
    }

    fn next_count(&mut self) -> u64 {
        match self.client {
            Client::Caller(_) | Client::Keeper(_) => fresh::count(),
            Client::SelfTest(_) => vector::COUNT,
        }
    }

    fn features(&self) -> Features {
        features::in_use()
    }

    fn progress(&mut self) {
        self.candidates = self.candidates.saturating_add(1);
        if let Some(address) = self.progress {
            // A key is worth more than its progress bar, so a bad address is no failure.
            let _ = UserSlice::new(address, size_of::<u32>()).writer().write(&self.candidates);
        }
    }
}

#[kunit_tests(tinkey_session)]
mod tests {
    use super::*;
    use crate::scratch::Scratch;
    use tinkey_abi::protection::BREAKPOINT_SLOTS;
    use tinkey_core::{Backend, Request};

    #[test]
    fn a_wrong_master_key_leaves_the_device_locked() -> Result {
        let mut keeper = Custodian::get().ok_or(ENODEV)?.keeper();
        let result = keeper.unlock(&[0; 32], vector::VAULT, check_master_key);
        let status = keeper.status();
        drop(keeper);
        assert_eq!(result, Err(errno(Failure::MasterKeyLost)));
        assert_eq!((status.unlocked, status.protections & BREAKPOINT_SLOTS), (0, 0));
        Ok(())
    }

    #[test]
    fn a_request_of_an_earlier_generation_is_refused() -> Result {
        let vector::Case { operation, key, input, .. } = vector::RSA;
        let request = Request::parse(operation, key, input).map_err(errno)?;
        let mut scratch = Lease::new()?;
        let Scratch { workspace, output, .. } = &mut *scratch;

        let mut keeper = Custodian::get().ok_or(ENODEV)?.keeper();
        let earlier = keeper.with_test_key(|key| key.tenure())?;
        let result = keeper.with_test_key(|key| {
            let mut session = Session { tenure: earlier, ..Session::for_self_test(key) };
            Registers::new(&mut session, workspace).perform(&request, output)
        })?;
        drop(keeper);
        assert_eq!(result, Err(Failure::Locked));
        Ok(())
    }

    #[test]
    fn only_the_self_test_gets_the_same_fresh_bytes_and_count_twice() -> Result {
        fn repeats(mut session: Session<'_>) -> (bool, bool) {
            let mut fresh = [[0; 16]; 2];
            fresh.iter_mut().for_each(|bytes| session.fill_fresh(bytes));
            (fresh[0] == fresh[1], session.next_count() == session.next_count())
        }
        let custodian = Custodian::get().ok_or(ENODEV)?;
        let mut keeper = custodian.keeper();
        let in_self_test = keeper.with_test_key(|key| repeats(Session::for_self_test(key)))?;
        // A caller's are fresh even if an administrator has unlocked with the public test key.
        keeper.unlock(vector::MASTER_KEY, vector::VAULT, check_master_key)?;
        let for_a_caller = Session::join(custodian, None).map(repeats);
        keeper.lock();
        drop(keeper);
        assert_eq!((in_self_test, for_a_caller), ((true, true), Ok((false, false))));
        Ok(())
    }
}
