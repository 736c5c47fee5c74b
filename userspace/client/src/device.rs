//! `/dev/tinkey` and its ioctls.

#![allow(unsafe_code)]

use crate::{backend, Backend, Error, MasterKey, Result, Transactions, VaultId};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU32;
use std::{fmt, io, ptr};
use tinkey_abi::{self as abi, errno, protection};

/// The kernel module's device, for asking its state and for unlocking and locking it.
/// [`Hsm`](crate::Hsm) uses keys.
#[derive(Debug)]
pub struct Device(File);

impl Device {
    /// Opens `/dev/tinkey`, be it locked or not.
    pub fn open() -> Result<Self> {
        let file = File::options().read(true).write(true).open("/dev/tinkey");
        file.map(Self).map_err(|error| match error.raw_os_error() {
            Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => Error::DeviceMissing,
            Some(libc::EACCES | libc::EPERM) => Error::DeviceDenied,
            _ => Error::Device(error),
        })
    }

    /// The device's state at this moment.
    pub fn status(&self) -> Result<Status> {
        let mut status = abi::Status { version: abi::VERSION, ..Default::default() };
        // SAFETY: this command takes a `Status`, which holds no address.
        unsafe { self.ioctl(abi::IOC_STATUS, &mut status) }?;
        Ok(Status(status))
    }

    /// Loads the master key into every CPU, in place of any other. Needs `CAP_SYS_ADMIN`.
    pub fn unlock(&self, master_key: &MasterKey) -> Result<()> {
        let mut unlock = abi::Unlock {
            version: abi::VERSION,
            reserved: 0,
            master_key: address(master_key.expose().as_ptr()),
            vault: *master_key.vault_id().as_bytes(),
        };
        // SAFETY: this command takes an `Unlock`, and reads the 32 borrowed bytes that it names.
        unsafe { self.ioctl(abi::IOC_UNLOCK, &mut unlock) }.map(drop)
    }

    /// Clears the master key from every CPU. Needs `CAP_SYS_ADMIN`.
    pub fn lock(&self) -> Result<()> {
        // SAFETY: this command takes no argument.
        unsafe { self.ioctl(abi::IOC_LOCK, ptr::null_mut::<()>()) }.map(drop)
    }

    pub(crate) fn request(
        &self,
        backend: Backend,
        operation: u32,
        key: &[u8],
        input: &[u8],
        output: &mut [u8],
        progress: Option<&AtomicU32>,
    ) -> Result<usize> {
        let mut request = abi::Request {
            version: abi::VERSION,
            operation,
            backend: backend.number(),
            key_len: length(key),
            input_len: length(input),
            output_len: length(output),
            key: address(key.as_ptr()),
            input: address(input.as_ptr()),
            output: address(output.as_mut_ptr()),
            progress: progress.map_or(0, |count| address(count.as_ptr())),
            reserved: 0,
        };
        // SAFETY: this command takes a `Request`. Each address and length is that of a borrow that
        // outlasts the call, and only `output`, which is exclusive, and the atomic are written.
        unsafe { self.ioctl(abi::IOC_REQUEST, &mut request) }
    }

    pub(crate) fn rewrap(
        &self,
        backend: Backend,
        key: &[u8],
        [current, new]: [&MasterKey; 2],
        output: &mut [u8],
    ) -> Result<usize> {
        let mut rewrap = abi::Rewrap {
            version: abi::VERSION,
            backend: backend.number(),
            key_len: length(key),
            output_len: length(output),
            key: address(key.as_ptr()),
            output: address(output.as_mut_ptr()),
            master_key: address(current.expose().as_ptr()),
            new_master_key: address(new.expose().as_ptr()),
            new_vault: *new.vault_id().as_bytes(),
            reserved: 0,
        };
        // SAFETY: this command takes a `Rewrap`. Each address and length is that of a borrow that
        // outlasts the call, and only `output`, which is exclusive, is written.
        unsafe { self.ioctl(abi::IOC_REWRAP, &mut rewrap) }
    }

    /// # Safety
    ///
    /// `argument` and every address in it must be valid for what `command` does with them.
    unsafe fn ioctl<T>(&self, command: u32, argument: *mut T) -> Result<usize> {
        // SAFETY: the descriptor is open, and the caller vouches for the argument.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), command as _, argument) };
        usize::try_from(result).map_err(|_| explain(io::Error::last_os_error()))
    }
}

/// The device refuses a length that had to be capped, or needs less room than that.
fn length(bytes: &[u8]) -> u32 {
    u32::try_from(bytes.len()).unwrap_or(u32::MAX)
}

fn address<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

fn explain(error: io::Error) -> Error {
    match error.raw_os_error() {
        Some(libc::EPERM) => Error::NotAdministrator,
        Some(errno::EBUSY) => Error::BreakpointInUse,
        Some(errno::ENOLINK) => Error::ProtectionMissing,
        Some(errno::EPROTO | libc::ENOTTY) => Error::AbiVersion,
        number => number
            .and_then(tinkey_core::Error::from_errno)
            .map_or(Error::Device(error), Error::from_backend),
    }
}

/// The state of the [`Device`].
#[derive(Clone, Copy, Debug)]
pub struct Status(abi::Status);

impl Status {
    /// The vault that is unlocked, or `None` if the device is locked.
    pub fn vault_id(&self) -> Option<VaultId> {
        (self.0.unlocked != 0).then_some(VaultId(self.0.vault))
    }

    /// How many CPUs are online.
    pub fn cpus_online(&self) -> u32 {
        self.0.cpus_online
    }

    /// How many CPUs hold the master key. One that came online after the last unlock does not.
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
        (!self.offers(backend)).then(|| backend::describe(obstacle))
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
    /// The module holds every hardware breakpoint slot. On only while unlocked.
    BreakpointSlots,
    /// NMIs scrub the registers and abandon the slice.
    NmiScrub,
    /// A CPU is cleared as it goes offline.
    CpuHotplug,
    /// Suspend and hibernation lock the device first.
    SuspendLock,
    /// Reboot, power-off and kexec lock the device first.
    RebootLock,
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
    ];

    fn bit_and_name(self) -> (u32, &'static str) {
        match self {
            Self::LogGuard => (protection::LOG_GUARD, "log_guard"),
            Self::BreakpointSlots => (protection::BREAKPOINT_SLOTS, "breakpoint_slots"),
            Self::NmiScrub => (protection::NMI_SCRUB, "nmi_scrub"),
            Self::CpuHotplug => (protection::CPU_HOTPLUG, "cpu_hotplug"),
            Self::SuspendLock => (protection::SUSPEND_LOCK, "suspend_lock"),
            Self::RebootLock => (protection::REBOOT_LOCK, "reboot_lock"),
        }
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.bit_and_name().1)
    }
}
