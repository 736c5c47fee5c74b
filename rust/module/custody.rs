// SPDX-License-Identifier: MIT OR GPL-2.0

//! Decides which master key the CPUs hold, and what a request may see of it.
//!
//! The *keeper* unlocks and locks the device, under a mutex. Requests take no lock. Each belongs to
//! a *tenure*, which is one generation of one vault's master key. A request reads what the keeper
//! has written only with interrupts off, and the keeper interrupts every CPU before it writes
//! again. So a write never meets a read.

use crate::bearer::{self, Bearers, Generation, Label};
use crate::compat::ENOLINK;
use crate::cpu::Cpu;
use crate::features::Baseline;
use crate::guard::{self, HotplugOff, InterruptsOff};
use crate::section::Section;
use crate::wipe::Wiped;
use crate::{fresh, nmi, vector};
use core::marker::PhantomData;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use kernel::prelude::*;
use kernel::sync::{GlobalGuard, SetOnce};
use kernel::types::Opaque;
use tinkey_abi::Status;
use tinkey_core::slot::Slot;
use tinkey_core::{Error as Failure, MasterKey, VaultId};
use tinkey_registers::{Custody, Scalar};

kernel::sync::global_lock! {
    // SAFETY: Only a `Custodian` takes the mutex, and there is none before it is initialised.
    unsafe(uninit) static KEEPER: Mutex<Keeper> =
        Keeper { office: None, generations: 0, powering_down: false, challenge: Challenge::None };
}

static CUSTODIAN: SetOnce<Custodian> = SetOnce::new();

/// The generation that new requests join, or zero while the device is locked.
static UNLOCKED: AtomicU64 = AtomicU64::new(0);

static VAULT: SharedVault = SharedVault(Opaque::zeroed());

/// The identifier of the vault that new requests join.
///
/// # Invariants
///
/// Only the keeper writes it, and only while no CPU can see a generation in [`UNLOCKED`].
struct SharedVault(Opaque<VaultId>);

// SAFETY: Readers have seen a generation. By the invariant, no write meets them.
unsafe impl Sync for SharedVault {}

/// Lets the keeper load keys for as long as it lives. When it drops, the device is locked for good,
/// and only then are the defences lowered.
pub(crate) struct Appointment(Custodian);

impl Appointment {
    pub(crate) fn new(baseline: Baseline, bearers: Bearers) -> Self {
        // SAFETY: Only one `Bearers` is ever made, and this takes it. So this is the only call.
        unsafe { KEEPER.init() };
        let custodian = Custodian(baseline);
        custodian.keeper().office = Some((custodian, bearers));
        CUSTODIAN.populate(custodian);
        Self(custodian)
    }

    pub(crate) fn custodian(&self) -> Custodian {
        self.0
    }
}

impl Drop for Appointment {
    fn drop(&mut self) {
        let mut keeper = self.0.keeper();
        keeper.lock();
        let office = keeper.office.take();
        // Unregistering a hook waits for its callbacks, which is best done with no lock held.
        drop(keeper);
        drop(office);
    }
}

/// The way to the keeper. It is proof that the mutex is initialised.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Custodian(Baseline);

impl Custodian {
    /// For code that the kernel calls without an argument. Before there is a custodian, there is no
    /// key either.
    pub(crate) fn get() -> Option<Self> {
        CUSTODIAN.copy()
    }

    /// Takes the mutex, and so sleeps until any unlock or lock in progress is over.
    pub(crate) fn keeper(self) -> KeeperGuard {
        KeeperGuard(KEEPER.lock())
    }

    /// The tenure that new requests join, or `None` while the device is locked.
    pub(crate) fn tenure(self) -> Option<Tenure> {
        let _interrupts = guard::interrupts_off();
        let generation = Generation::new(UNLOCKED.load(Acquire))?;
        // SAFETY: This CPU saw a generation, and the keeper cannot interrupt it.
        Some(Tenure { custodian: self, generation, vault: unsafe { *VAULT.0.get() } })
    }
}

/// Holds the keeper's mutex.
pub(crate) struct KeeperGuard(GlobalGuard<KEEPER>);

impl core::ops::Deref for KeeperGuard {
    type Target = Keeper;

    fn deref(&self) -> &Keeper {
        &self.0
    }
}

impl core::ops::DerefMut for KeeperGuard {
    fn deref_mut(&mut self) -> &mut Keeper {
        &mut self.0
    }
}

/// One generation of one vault's master key. It may have ended since this value was made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tenure {
    custodian: Custodian,
    generation: Generation,
    vault: VaultId,
}

impl Tenure {
    pub(crate) fn custodian(&self) -> Custodian {
        self.custodian
    }

    pub(crate) fn generation(&self) -> Generation {
        self.generation
    }

    pub(crate) fn vault(&self) -> VaultId {
        self.vault
    }

    /// What a CPU with this pad needs to be a bearer.
    pub(crate) fn label<'a>(&self, pad: &'a MasterKey) -> Label<'a> {
        Label { generation: self.generation, vault: self.vault, pad }
    }

    /// Calls `work` in a section, with what the assembly needs beside the debug registers. Gives
    /// `None` instead if this CPU does not hold this tenure's key. If `work` finds that the debug registers have been
    /// overwritten, this CPU stops being a bearer, and the answer is `None` too.
    pub(crate) fn with_key<T: Send>(
        &self,
        work: impl FnOnce(&Custody, &Section) -> Result<T, Failure> + Send,
    ) -> Result<Option<T>, Failure> {
        Section::run(self.custodian.0, |section| {
            if !bearer::holds(Cpu::current(), self.generation) {
                return Ok(None);
            }
            // SAFETY: It is this CPU's, and this is a section. The reference ends before the CPU is
            // cleared below, and no `work` clears it.
            match work(unsafe { &*bearer::custody(Cpu::current()) }, section) {
                Err(Failure::MasterKeyLost) => {
                    bearer::clear_this_cpu(section.interrupts());
                    Ok(None)
                }
                result => result.map(Some),
            }
        })?
    }
}

/// A tenure that the keeper is trying out. It is proof that the caller holds the keeper's mutex.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'keeper>(Tenure, PhantomData<&'keeper Keeper>);

impl Trial<'_> {
    pub(crate) fn tenure(self) -> Tenure {
        self.0
    }
}

/// Proof that the key on trial is the public test key, in a generation that no request can join.
#[derive(Clone, Copy)]
pub(crate) struct TestKey<'keeper>(Trial<'keeper>);

impl TestKey<'_> {
    pub(crate) fn tenure(self) -> Tenure {
        self.0.tenure()
    }
}

/// How far a blinded unlock has come. `blinded.rs` sees to it, and every unlock and lock ends it.
pub(crate) enum Challenge {
    None,
    Waiting(KBox<Waiting>),
    Expired,
}

/// A challenge that waits for its answer.
pub(crate) struct Waiting {
    /// Whose master key wraps the scalar: the unlocked one, or else a temporary one.
    pub(crate) tenure: Tenure,
    pub(crate) scalar: Scalar,
    pub(crate) slot: Slot,
    /// The last second after the boot in which an answer is taken.
    pub(crate) deadline: u64,
}

/// The right to change which key the CPUs hold. The only one is under the mutex.
pub(crate) struct Keeper {
    /// What the [`Appointment`] gave. No key can be loaded without it.
    office: Option<(Custodian, Bearers)>,
    generations: u64,
    powering_down: bool,
    pub(crate) challenge: Challenge,
}

impl Keeper {
    /// Gives `key` to every online CPU, under a fresh pad. Requests may use it once `check` has
    /// found that it is the key of `vault`. Any failure leaves the device locked.
    ///
    /// If the same vault is unlocked already, its generation goes on, and so do its requests.
    pub(crate) fn unlock(
        &mut self,
        key: &[u8; 32],
        vault: VaultId,
        check: impl FnOnce(Trial<'_>) -> Result,
    ) -> Result {
        let loaded = self.defended_bearers().map(drop).and_then(|()| self.load(key, vault, check));
        let tenure = loaded.inspect_err(|_| self.lock())?;
        self.publish(tenure);
        Ok(())
    }

    /// Lets `test` alone use the public test key. The device is locked before and after.
    pub(crate) fn with_test_key<T>(&mut self, test: impl FnOnce(TestKey<'_>) -> T) -> Result<T> {
        // With no generation to go on with, the test key gets a new one, which is never published.
        UNLOCKED.store(0, Relaxed);
        let loaded = self.load(vector::MASTER_KEY, vector::VAULT, |_| Ok(()));
        let result = loaded.map(|tenure| test(TestKey(Trial(tenure, PhantomData))));
        self.lock();
        result
    }

    /// Clears every CPU. Requests in progress fail at their next slice.
    pub(crate) fn lock(&mut self) {
        self.end_all(Bearers::release);
    }

    /// As [`Keeper::lock`], but keeps what a new key would need.
    pub(crate) fn forget(&mut self) {
        self.end_all(Bearers::clear);
    }

    fn end_all(&mut self, clear: fn(&mut Bearers)) {
        UNLOCKED.store(0, Relaxed);
        self.challenge = Challenge::None;
        if let Ok(bearers) = self.bearers() {
            clear(bearers);
        }
    }

    /// Tasks run on for a while after the kernel has announced a suspend or a reboot. So this not
    /// only locks, but refuses to unlock until [`Keeper::resume`].
    pub(crate) fn power_down(&mut self) {
        self.powering_down = true;
        self.lock();
    }

    pub(crate) fn resume(&mut self) {
        self.powering_down = false;
    }

    /// The part of the device's status that concerns the master key.
    pub(crate) fn status(&self) -> Status {
        let hotplug = HotplugOff::new();
        let tenure = self.office.as_ref().and_then(|(custodian, _)| custodian.tenure());
        Status {
            version: tinkey_abi::VERSION,
            unlocked: tenure.is_some().into(),
            cpus_online: Cpu::online(&hotplug).count() as u32,
            cpus_with_key: tenure.map_or(0, |t| bearer::all(t.generation).count() as u32),
            protections: self.office.as_ref().map_or(0, |(_, bearers)| bearers.protections()),
            vault: tenure.map(|t| t.vault).unwrap_or_default(),
            abandoned_slices: nmi::abandoned_slices(),
            ..Status::default()
        }
    }

    /// Replaces whatever the CPUs hold with `key`, and calls `check` before any can go offline.
    /// After a failure, the caller must lock.
    fn load(
        &mut self,
        key: &[u8; 32],
        vault: VaultId,
        check: impl FnOnce(Trial<'_>) -> Result,
    ) -> Result<Tenure> {
        let (custodian, bearers) = self.office.as_mut().ok_or(ENOLINK)?;
        bearers.prepare()?;
        let ongoing = custodian.tenure().filter(|tenure| tenure.vault == vault);
        if ongoing.is_none() {
            UNLOCKED.store(0, Relaxed);
        }
        bearers.clear();
        self.challenge = Challenge::None;
        let tenure = ongoing.map_or_else(|| self.begin(vault), Ok)?;
        let mut pad = MasterKey::default();
        let mut pad = Wiped::new(&mut pad);
        fresh::fill(&mut pad);
        let hotplug = HotplugOff::new();
        self.bearers()?.load(key, tenure.label(pad.first_chunk().ok_or(EIO)?), &hotplug)?;
        check(Trial(tenure, PhantomData))?;
        Ok(tenure)
    }

    /// A new tenure, which no CPU holds and no request can join yet.
    pub(crate) fn begin(&mut self, vault: VaultId) -> Result<Tenure> {
        let &(custodian, _) = self.office.as_ref().ok_or(ENOLINK)?;
        self.generations += 1;
        Ok(Tenure {
            custodian,
            generation: Generation::MIN.saturating_add(self.generations),
            vault,
        })
    }

    /// Lets requests join `tenure`, unless they can join one already.
    pub(crate) fn publish(&mut self, tenure: Tenure) {
        if UNLOCKED.load(Relaxed) == 0 {
            // SAFETY: The device is locked, and whatever locked it has interrupted every CPU since.
            unsafe { *VAULT.0.get() = tenure.vault };
            UNLOCKED.store(tenure.generation.get(), Release);
        }
    }

    /// The right to make bearers, while every defence is in force.
    pub(crate) fn defended_bearers(&mut self) -> Result<&mut Bearers> {
        let is_powering_down = self.powering_down;
        self.bearers()
            .ok()
            .filter(|bearers| bearers.are_defended() && !is_powering_down)
            .ok_or(ENOLINK)
    }

    pub(crate) fn bearers(&mut self) -> Result<&mut Bearers> {
        self.office.as_mut().map(|(_, bearers)| bearers).ok_or(ENOLINK)
    }
}

/// Destroys the key without help from the other CPUs. Their debug registers keep their words, but
/// those mean nothing once the pads are gone.
///
/// # Safety
///
/// The kernel has panicked, and has stopped the other CPUs.
pub(crate) unsafe fn destroy(interrupts: &InterruptsOff) {
    UNLOCKED.store(0, Relaxed);
    bearer::clear_this_cpu(interrupts);
    // SAFETY: The other CPUs have stopped for good.
    unsafe { bearer::wipe_all_pads(interrupts) };
}

#[kunit_tests(tinkey_custody)]
mod tests {
    use super::*;
    use tinkey_abi::protection::BREAKPOINT_SLOTS;

    #[test]
    fn a_test_key_reaches_every_cpu_and_no_request() -> Result {
        let custodian = Custodian::get().ok_or(ENODEV)?;
        let mut keeper = custodian.keeper();
        let bearers = |tenure: Tenure| bearer::all(tenure.generation).count() as u32;
        let (tenure, held, open) = keeper
            .with_test_key(|key| (key.tenure(), bearers(key.tenure()), custodian.tenure()))?;
        let status = keeper.status();
        drop(keeper);
        assert_eq!((held, bearers(tenure)), (status.cpus_online, 0));
        assert!(open.is_none());
        assert_eq!((status.unlocked, status.protections & BREAKPOINT_SLOTS), (0, 0));
        Ok(())
    }

    #[test]
    fn nothing_unlocks_between_power_down_and_resume() -> Result {
        let mut keeper = Custodian::get().ok_or(ENODEV)?.keeper();
        keeper.power_down();
        let result = keeper.unlock(vector::MASTER_KEY, vector::VAULT, |_| Ok(()));
        keeper.resume();
        drop(keeper);
        assert_eq!(result, Err(ENOLINK));
        Ok(())
    }
}
