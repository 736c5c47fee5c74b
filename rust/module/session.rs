// SPDX-License-Identifier: MIT OR GPL-2.0

//! Runs the slices of one request, each on a CPU that holds the key.

use crate::backends::Choice;
use crate::cpu::{self, Cpu};
use crate::custody::{self, Tenure};
use crate::guard::{self, Fpu, HotplugOff, PreemptionOff};
use crate::{assembly, holder, nmi, shims};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use kernel::uaccess::{UserPtr, UserSlice};
use kernel::{bindings, current};
use tinkey_core::{Error, Request, VaultId};
use tinkey_registers::{Host, Slice, Workspace};

/// Set by the self-test, before the device exists.
pub(crate) static USE_VAES: AtomicBool = AtomicBool::new(false);

/// The kernel's side of the register backend, for one request.
pub(crate) struct Session {
    tenure: Tenure,
    /// Whether the caller holds the keeper's mutex, and so must not wait for it.
    is_keeper: bool,
    /// Where the last slice ran.
    cpu: Option<Cpu>,
    progress: Option<UserPtr>,
    candidates: u32,
}

impl Session {
    /// Joins the current generation. `progress` is a `u32` that counts prime candidates.
    pub(crate) fn join(progress: Option<UserPtr>) -> Result<Self, Error> {
        let tenure = Tenure::current().ok_or(Error::Locked)?;
        Ok(Self { is_keeper: false, progress, ..Self::for_keeper(tenure) })
    }

    pub(crate) fn for_keeper(tenure: Tenure) -> Self {
        Self { tenure, is_keeper: true, cpu: None, progress: None, candidates: 0 }
    }

    pub(crate) fn perform(
        &mut self,
        backend: Choice<'_>,
        request: &Request<'_>,
        workspace: &mut Workspace,
        output: &mut [u8],
    ) -> Result<usize, Error> {
        let result = backend.perform(self, request, workspace, output);
        if let (Err(Error::MasterKeyLost), Some(cpu)) = (result, self.cpu) {
            self.retire(cpu);
        }
        result
    }

    /// The CPU for an attempt in an arena: this one, if it holds the key.
    pub(crate) fn holder(&mut self) -> Result<(Cpu, Tenure), Error> {
        may_go_on()?;
        let here = Cpu::current();
        let cpu =
            if holder::holds(here, self.tenure.generation) { here } else { self.find_holder()? };
        self.cpu = Some(cpu);
        Ok((cpu, self.tenure))
    }

    /// Something has overwritten the debug registers of `cpu`: send no more requests there.
    fn retire(&self, cpu: Cpu) {
        let generation = self.tenure.generation;
        cpu::on_each(&HotplugOff::new(), |interrupts| {
            if Cpu::current() == cpu && holder::holds(cpu, generation) {
                holder::clear(interrupts);
            }
        });
    }

    fn find_holder(&self) -> Result<Cpu, Error> {
        if let Some(cpu) = self.any_holder() {
            return Ok(cpu);
        }
        // An unlock may be changing the pad.
        let _keeper = (!self.is_keeper).then(custody::keeper);
        if Tenure::current() != Some(self.tenure) {
            return Err(Error::Locked);
        }
        self.any_holder().ok_or(Error::MasterKeyLost)
    }

    /// Chooses by thread, to spread the load.
    fn any_holder(&self) -> Option<Cpu> {
        let holders = holder::all(self.tenure.generation);
        let choice = (current!().pid() as usize).checked_rem(holders.clone().count())?;
        holders.take(choice + 1).last()
    }
}

/// Lets other tasks run, and checks that the request should continue.
fn may_go_on() -> Result<(), Error> {
    shims::tinkey_cond_resched();
    if shims::tinkey_fatal_signal_pending() {
        return Err(Error::Interrupted);
    }
    if !nmi::can_scrub() {
        return Err(Error::Locked);
    }
    Ok(())
}

/// Runs `slice` if this CPU holds the key, and returns the CPU. The caller is a task that may sleep.
fn run_here(tenure: &Tenure, slice: &Slice<'_>) -> Option<Cpu> {
    let mut preemption = PreemptionOff::new();
    // SAFETY: A task that may sleep has interrupts on and no claim to the FPU. The guard below
    // drops first.
    let fpu = unsafe { Fpu::claim(&mut preemption) };
    let interrupts = guard::interrupts_off();
    assembly::run(slice, tenure.here(&interrupts)?, &fpu, &interrupts);
    Some(Cpu::current())
}

/// A slice on loan to a worker thread, while its owner sleeps.
struct Lent<'a>(&'a Slice<'a>);

// SAFETY: A workspace is plain bytes, and only the worker uses it during the loan.
unsafe impl Sync for Lent<'_> {}

impl Lent<'_> {
    fn run_here(&self, tenure: &Tenure) -> Option<Cpu> {
        run_here(tenure, self.0)
    }
}

impl Host for Session {
    fn vault(&self) -> VaultId {
        self.tenure.vault
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        let tenure = self.tenure;
        self.cpu = None;
        while self.cpu.is_none() {
            may_go_on()?;
            self.cpu = run_here(&tenure, &slice);
            if self.cpu.is_none() {
                // The slice moves and the caller does not, so its affinity is never touched.
                let lent = Lent(&slice);
                self.find_holder()?.run(|| self.cpu = lent.run_here(&tenure));
            }
        }
        Ok(())
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        // SAFETY: The pointer and the length are those of `bytes`.
        unsafe { bindings::get_random_bytes(bytes.as_mut_ptr().cast(), bytes.len()) };
    }

    fn next_count(&mut self) -> u64 {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        COUNT.fetch_add(1, Relaxed)
    }

    fn has_vaes(&self) -> bool {
        USE_VAES.load(Relaxed)
    }

    fn progress(&mut self) {
        self.candidates = self.candidates.saturating_add(1);
        if let Some(address) = self.progress {
            // A key is worth more than its progress bar, so a bad address is no failure.
            let _ = UserSlice::new(address, size_of::<u32>()).writer().write(&self.candidates);
        }
    }
}
