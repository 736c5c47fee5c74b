// SPDX-License-Identifier: MIT OR GPL-2.0

//! The master key's life: unlocking, locking, and what a request may see of either.
//!
//! Changes are made by the [`Keeper`], under a mutex. Requests take no lock. They read with
//! interrupts off, and the keeper interrupts every CPU before it changes what they read.

use crate::cpu::{self, Cpu};
use crate::guard::{self, HotplugOff, InterruptsOff};
use crate::holder::{self, Generation};
use crate::scratch::Lease;
use crate::session::Session;
use crate::slots::Slots;
use crate::{defences, errno, nmi};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use kernel::error::to_result;
use kernel::sync::GlobalGuard;
use kernel::types::Opaque;
use kernel::{bindings, prelude::*};
use tinkey_abi::{protection, Status};
use tinkey_core::VaultId;
use tinkey_registers::{Custody, Registers};

kernel::sync::global_lock! {
    // SAFETY: `init` runs before all else in this file.
    pub(crate) unsafe(uninit) static KEEPER: Mutex<Keeper> =
        Keeper { generations: 0, slots: Slots::new(), powering_down: false };
}

/// The generation that new requests join, or zero while the device is locked.
static UNLOCKED: AtomicU64 = AtomicU64::new(0);

static SHARED: Shared = Shared(Opaque::zeroed());

/// The pad changes only while no CPU is a holder. So does the vault's identifier, and only while
/// no CPU can see a generation in [`UNLOCKED`].
struct Shared(Opaque<Custody>);

// SAFETY: By the rules above, no write meets a read.
unsafe impl Sync for Shared {}

impl Shared {
    fn pad(&self) -> *mut [u8; 32] {
        // SAFETY: The pointer is to a live `Custody`.
        unsafe { &raw mut (*self.0.get()).pad }
    }

    fn vault(&self) -> *mut VaultId {
        // SAFETY: The pointer is to a live `Custody`.
        unsafe { &raw mut (*self.0.get()).vault }
    }
}

/// One generation of one vault's master key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tenure {
    pub(crate) generation: Generation,
    pub(crate) vault: VaultId,
}

impl Tenure {
    /// `None` while the device is locked.
    pub(crate) fn current() -> Option<Self> {
        let _interrupts = guard::interrupts_off();
        let generation = Generation::new(UNLOCKED.load(Acquire))?;
        // SAFETY: This CPU saw a generation, and the keeper cannot interrupt it.
        Some(Self { generation, vault: unsafe { *SHARED.vault() } })
    }

    /// What the assembly needs beside the debug registers, if this CPU holds this tenure's key.
    pub(crate) fn here<'a>(&self, _: &'a InterruptsOff) -> Option<&'a Custody> {
        // SAFETY: This CPU is a holder, and stays one while its interrupts are off.
        holder::holds(Cpu::current(), self.generation).then(|| unsafe { &*SHARED.0.get() })
    }
}

/// # Safety
///
/// Call it once, before all else in this file.
pub(crate) unsafe fn init() {
    // SAFETY: By the safety requirements, this is the first and only use of the mutex so far.
    unsafe { KEEPER.init() };
}

/// Sleeps until any unlock or lock in progress is over.
pub(crate) fn keeper() -> GlobalGuard<KEEPER> {
    KEEPER.lock()
}

/// The right to change which key the CPUs hold.
pub(crate) struct Keeper {
    generations: u64,
    slots: Slots,
    powering_down: bool,
}

impl Keeper {
    /// Gives `key` to every online CPU, under a fresh pad. Any failure leaves the device locked.
    ///
    /// If the same vault is unlocked already, its generation goes on, and so do its requests.
    pub(crate) fn unlock(&mut self, key: &[u8; 32], vault: VaultId) -> Result {
        if self.powering_down || !defences::all_in_force() {
            self.lock();
            return Err(ENOLINK);
        }
        let tenure = self.load(key, vault)?;
        UNLOCKED.store(tenure.generation.get(), Release);
        Ok(())
    }

    /// Lets `test` alone use a key that is no secret, and locks.
    pub(crate) fn with_test_key<T>(
        &mut self,
        key: &[u8; 32],
        vault: VaultId,
        test: impl FnOnce(Tenure) -> T,
    ) -> Result<T> {
        let result = self.load(key, vault).map(test);
        self.lock();
        result
    }

    /// Clears every CPU. Requests in progress fail at their next slice.
    pub(crate) fn lock(&mut self) {
        UNLOCKED.store(0, Relaxed);
        self.clear_cpus();
    }

    /// Locks, and refuses to unlock until [`Keeper::resume`]: tasks run on for a while after the
    /// kernel has announced a suspend or a reboot.
    pub(crate) fn power_down(&mut self) {
        self.powering_down = true;
        self.lock();
    }

    pub(crate) fn resume(&mut self) {
        self.powering_down = false;
    }

    pub(crate) fn status(&self) -> Status {
        let hotplug = HotplugOff::new();
        let tenure = Tenure::current();
        let slots = if self.slots.is_empty() { 0 } else { protection::BREAKPOINT_SLOTS };
        Status {
            version: tinkey_abi::VERSION,
            unlocked: tenure.is_some().into(),
            cpus_online: Cpu::online(&hotplug).count() as u32,
            cpus_with_key: tenure.map_or(0, |t| holder::all(t.generation).count() as u32),
            protections: defences::in_force() | slots,
            backends: 1 << tinkey_abi::backend::REGISTER,
            vault: tenure.map(|t| t.vault).unwrap_or_default(),
            abandoned_slices: nmi::abandoned_slices(),
            ..Status::default()
        }
    }

    fn load(&mut self, key: &[u8; 32], vault: VaultId) -> Result<Tenure> {
        let tenure = self.vacate_for(vault);
        self.distribute(key, tenure).inspect_err(|_| self.lock())?;
        Ok(tenure)
    }

    /// Clears every CPU, and returns the tenure that the key of `vault` will have.
    fn vacate_for(&mut self, vault: VaultId) -> Tenure {
        if let Some(tenure) = Tenure::current().filter(|tenure| tenure.vault == vault) {
            self.clear_cpus();
            return tenure;
        }
        self.lock();
        // SAFETY: The device is locked, and every CPU has been interrupted since.
        unsafe { *SHARED.vault() = vault };
        self.generations += 1;
        Tenure { generation: Generation::MIN.saturating_add(self.generations), vault }
    }

    /// Loads vacant CPUs, and checks that the key is the vault's.
    fn distribute(&mut self, key: &[u8; 32], tenure: Tenure) -> Result {
        let mut scratch = Lease::new()?;
        let hotplug = HotplugOff::new();
        self.slots.reserve(&hotplug)?;
        // SAFETY: No CPU is a holder, so nothing else uses the pad. It is drawn in place.
        let pad = unsafe {
            bindings::get_random_bytes(SHARED.pad().cast(), size_of::<[u8; 32]>());
            &*SHARED.pad()
        };
        cpu::on_each(&hotplug, |interrupts| {
            // SAFETY: The slots of every online CPU are reserved until `clear_cpus`.
            unsafe { holder::load(key, pad, tenure.generation, interrupts) }
        });
        if !Cpu::online(&hotplug).all(|cpu| holder::holds(cpu, tenure.generation)) {
            return Err(errno(tinkey_core::Error::NmiStorm));
        }
        let mut session = Session::for_keeper(tenure);
        Registers::new(&mut session, &mut scratch.workspace).check_master_key().map_err(errno)
    }

    fn clear_cpus(&mut self) {
        cpu::on_each(&HotplugOff::new(), holder::clear);
        // SAFETY: No CPU is a holder: those that are offline were cleared as they left.
        unsafe { guard::wipe(SHARED.pad(), 1) };
        self.slots = Slots::new();
    }
}

/// Waits until the kernel's generator can give a pad. A signal ends the wait.
pub(crate) fn await_randomness() -> Result {
    // SAFETY: It has no preconditions but that the caller may sleep.
    to_result(unsafe { bindings::wait_for_random_bytes() })
}

/// Destroys the key without help from other CPUs: their words mean nothing once the pad is gone.
///
/// # Safety
///
/// The kernel has panicked, and has stopped the other CPUs.
pub(crate) unsafe fn destroy(interrupts: &InterruptsOff) {
    UNLOCKED.store(0, Relaxed);
    holder::clear(interrupts);
    // SAFETY: Nothing that could read the pad will run again.
    unsafe { guard::wipe(SHARED.pad(), 1) };
}
