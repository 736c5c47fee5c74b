//! What the device reports about itself.

use crate::{Backend, VaultId};
use std::fmt;
use tinkey_abi::{self as abi, obstacle, protection};

/// The state of the [`Device`].
#[derive(Clone, Copy, Debug)]
pub struct Status(pub(crate) abi::Status);

impl Status {
    /// The vault that is unlocked, or `None` if the device is locked.
    pub fn vault_id(&self) -> Option<VaultId> {
        (self.0.unlocked != 0).then_some(VaultId(self.0.vault))
    }

    /// How many CPUs are online.
    pub fn cpus_online(&self) -> u32 {
        self.0.cpus_online
    }

    /// How many CPUs hold the master key. One that came online after the last unlock does not,
    /// nor does one on which a virtual machine has overwritten it.
    pub fn cpus_with_key(&self) -> u32 {
        self.0.cpus_with_key
    }

    /// Whether `protection` is in force.
    pub fn is_on(&self, protection: Protection) -> bool {
        self.0.protections & protection.bit_and_name().0 != 0
    }

    /// Whether `backend` can be used.
    pub fn offers(&self, backend: Backend) -> bool {
        self.0.backends >> backend.number() & 1 != 0
    }

    /// Why `backend` cannot be used, in words, or `None` if it can.
    pub fn obstacle(&self, backend: Backend) -> Option<&'static str> {
        let obstacle = self.0.obstacles[backend.number() as usize];
        (!self.offers(backend)).then(|| describe(obstacle))
    }

    /// Why `backend` can or cannot be used, in words.
    pub fn reason(&self, backend: Backend) -> &'static str {
        self.obstacle(backend).unwrap_or(match backend {
            Backend::Register => "the CPU has all that it needs",
            Backend::Tsx if self.0.tsx_commits == 0 => {
                "the CPU has RTM, and the first request tries it out"
            }
            Backend::Tsx => "a trial transaction committed",
            Backend::Copker => "enabled, but it stalls every CPU, and DMA can read the master key",
        })
    }

    /// The counts of the tsx backend.
    pub fn transactions(&self) -> Transactions {
        let [conflict_aborts, capacity_aborts, other_aborts] = self.0.tsx_aborts.map(u64::from);
        Transactions { commits: self.0.tsx_commits, conflict_aborts, capacity_aborts, other_aborts }
    }

    /// How many slices NMIs have cut short since the module was loaded.
    pub fn abandoned_slices(&self) -> u64 {
        self.0.abandoned_slices
    }
}

/// One of the module's defences of the master key. Prints as its name, such as `log_guard`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protection {
    /// Register dumps in the kernel log leave the debug registers out.
    LogGuard,
    /// The module has reserved every hardware breakpoint. It does so only while it is unlocked.
    BreakpointSlots,
    /// NMIs scrub the registers and abandon the slice.
    NmiScrub,
    /// A CPU is cleared as it goes offline.
    CpuHotplug,
    /// Suspend and hibernation lock the device first.
    SuspendLock,
    /// Reboot, power-off and kexec lock the device first.
    RebootLock,
    /// No performance counter runs during a slice if Intel's PEBS could record its registers.
    PebsGuard,
    /// A CPU that has Intel's mode for constant time, DOITM, holds the master key only with that on.
    ConstantTime,
    /// While the device is unlocked, no core enters AMD's idle state CC6, which saves registers to RAM.
    ShallowIdle,
}

impl Protection {
    /// Every protection of this release.
    pub const ALL: &'static [Self] = &[
        Self::LogGuard,
        Self::BreakpointSlots,
        Self::NmiScrub,
        Self::CpuHotplug,
        Self::SuspendLock,
        Self::RebootLock,
        Self::PebsGuard,
        Self::ConstantTime,
        Self::ShallowIdle,
    ];

    fn bit_and_name(self) -> (u32, &'static str) {
        match self {
            Self::LogGuard => (protection::LOG_GUARD, "log_guard"),
            Self::BreakpointSlots => (protection::BREAKPOINT_SLOTS, "breakpoint_slots"),
            Self::NmiScrub => (protection::NMI_SCRUB, "nmi_scrub"),
            Self::CpuHotplug => (protection::CPU_HOTPLUG, "cpu_hotplug"),
            Self::SuspendLock => (protection::SUSPEND_LOCK, "suspend_lock"),
            Self::RebootLock => (protection::REBOOT_LOCK, "reboot_lock"),
            Self::PebsGuard => (protection::PEBS_GUARD, "pebs_guard"),
            Self::ConstantTime => (protection::CONSTANT_TIME, "constant_time"),
            Self::ShallowIdle => (protection::SHALLOW_IDLE, "shallow_idle"),
        }
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.bit_and_name().1)
    }
}

/// How the tsx backend's transactions have ended since the module was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transactions {
    /// They committed.
    pub commits: u64,
    /// They aborted as another CPU or a device touched their memory.
    pub conflict_aborts: u64,
    /// They aborted as they did not fit the cache.
    pub capacity_aborts: u64,
    /// They aborted for any other cause, such as an NMI.
    pub other_aborts: u64,
}

/// What the module has counted since it was loaded.
#[derive(Clone, Copy, Debug)]
pub struct Counters(pub(crate) abi::Counters);

impl Counters {
    /// How many requests have ended, in whatever way.
    pub fn requests(&self) -> u64 {
        self.0.requests
    }

    /// How many of them failed, other than by a refusal.
    pub fn errors(&self) -> u64 {
        self.0.errors
    }

    /// The name of each rule, as in audit records, and how often it has refused. Bad padding is not
    /// counted, because anyone could use that count as a padding oracle.
    pub fn refusals(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let rules = tinkey_core::REFUSALS.into_iter().map(|(_, name)| name).chain(["privilege"]);
        rules.zip(self.0.refusals)
    }

    /// How many keys the module's list of revoked keys holds now.
    pub fn revoked_keys(&self) -> u64 {
        self.0.revoked_keys
    }

    /// Whether the kernel's audit system is taking records now.
    pub fn is_auditing(&self) -> bool {
        self.0.auditing != 0
    }
}

fn describe(obstacle: u8) -> &'static str {
    match obstacle {
        obstacle::NO_RTM => "the CPU lacks RTM, or has it switched off",
        obstacle::TAA => "the CPU is open to TSX Asynchronous Abort",
        obstacle::NO_COMMIT => "a trial transaction never committed",
        obstacle::NOT_ENABLED => "it needs the module parameter copker=1",
        obstacle::HYPERVISOR => "a hypervisor controls the caches",
        obstacle::SMT => "threads of one core share no-fill mode, so SMT must be off from before the module loads",
        obstacle::NOT_WRITE_BACK => "its arena is not write-back memory",
        _ => "the module does not offer it",
    }
}
