//! `/dev/tinkey` and its ioctls.

#![allow(unsafe_code)]

use crate::vault::Point;
use crate::{
    Backend, Counters, Error, Fingerprint, MasterKey, Observer, PublicKey, Result, Revocations,
    Status, Vault,
};
use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::{io, ptr};
use tinkey_abi::{self as abi, errno};
use tinkey_engine::Features;

/// The kernel module's device, for asking its state and for unlocking and locking it.
/// [`Hsm`](crate::Hsm) uses keys.
#[derive(Debug)]
pub struct Device(File, Option<Observer>);

impl Device {
    /// Opens `/dev/tinkey`, be it locked or not.
    pub fn open() -> Result<Self> {
        let file = File::options().read(true).write(true).open("/dev/tinkey");
        file.map(|file| Self(file, None)).map_err(|error| match error.raw_os_error() {
            Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => Error::DeviceMissing,
            Some(libc::EACCES | libc::EPERM) => Error::DeviceDenied,
            _ => Error::Device(error),
        })
    }

    pub(crate) fn observed_by(self, observer: &Observer) -> Self {
        Self(self.0, Some(observer.clone()))
    }

    /// The device's state at this moment.
    pub fn status(&self) -> Result<Status> {
        let mut status = abi::Status { version: abi::VERSION, ..Default::default() };
        // SAFETY: this command takes a `Status`, which holds no address.
        unsafe { self.ioctl(abi::IOC_STATUS, &mut status) }?;
        Ok(Status(status))
    }

    /// What the module has counted since it was loaded.
    pub fn counters(&self) -> Result<Counters> {
        let mut counters = abi::Counters { version: abi::VERSION, ..Default::default() };
        // SAFETY: this command takes `Counters`, which hold no address.
        unsafe { self.ioctl(abi::IOC_COUNTERS, &mut counters) }?;
        Ok(Counters(counters))
    }

    /// The name of the CPU features that the register backend uses: `baseline`, `sha`, `vaes` or
    /// `avx512`. A module of an earlier or a later release may not say.
    pub fn cpu_path(&self) -> Option<&'static str> {
        // SAFETY: this command takes no argument.
        let number = unsafe { self.ioctl(abi::IOC_CPU_PATH, ptr::null_mut::<()>()) }.ok()?;
        Features::from_number(number.try_into().ok()?).map(Features::name)
    }

    /// Loads the master key into every CPU, in place of any other. Needs `CAP_SYS_ADMIN`.
    ///
    /// If the key came from a [`Store`](crate::Store)'s vault, that store's list of revoked keys is
    /// loaded first. If the list is damaged, nothing is.
    pub fn unlock(&self, master_key: &MasterKey) -> Result<()> {
        let keys = revoked_keys(master_key.revocations.as_deref())?;
        let mut unlock = abi::Unlock {
            version: abi::VERSION,
            reserved: 0,
            master_key: address(master_key.expose().as_ptr()),
            vault: *master_key.vault_id().as_bytes(),
        };
        // The module of an earlier release, which stays loaded after an upgrade, knows only this command.
        if keys.is_empty() {
            // SAFETY: this command takes an `Unlock`, and reads the 32 borrowed bytes that it names.
            return unsafe { self.ioctl(abi::IOC_UNLOCK, &mut unlock) }.map(drop);
        }
        let mut both = abi::UnlockStore { unlock, revoked: revocations(&keys) };
        // SAFETY: this command takes an `UnlockStore`, and reads only the borrowed bytes that it names.
        unsafe { self.ioctl(abi::IOC_UNLOCK_STORE, &mut both) }.map(drop)
    }

    /// Begins a blinded unlock, in which the master key is never in RAM. Needs `CAP_SYS_ADMIN`.
    ///
    /// The holder of `slot` must do ECDH with the public key that this returns, and the result must reach
    /// [`Device::answer`] within `seconds`. Any earlier challenge ends. On a device that is unlocked with
    /// this vault, the answer is only verified.
    ///
    /// Anyone can make a vault that a given holder opens. So take `vault` from
    /// [`Store::private_vault`](crate::Store::private_vault).
    pub fn challenge(&self, vault: &Vault, slot: &str, seconds: u32) -> Result<PublicKey> {
        if !(1..=abi::MAX_CHALLENGE_SECONDS).contains(&seconds) {
            return Err(Error::ChallengeTime);
        }
        let slot = vault.slot_for_device(slot)?;
        let mut challenge = abi::Challenge { version: abi::VERSION, seconds, slot, x: [0; 32] };
        // SAFETY: this command takes a `Challenge`, which holds no address.
        unsafe { self.ioctl(abi::IOC_CHALLENGE, &mut challenge) }.map_err(explain_blinded)?;
        Ok(Point::with_x(&challenge.x).ok_or(Error::Fault)?.to_public_key())
    }

    /// Ends a blinded unlock with the holder's 32 bytes. Needs `CAP_SYS_ADMIN`.
    ///
    /// The list of revoked keys goes with it, as in [`Device::unlock`]. A wrong answer uses the challenge
    /// up, unless it is no x of a point at all.
    pub fn answer(&self, vault: &Vault, slot: &str, answer: &[u8]) -> Result<()> {
        let keys = revoked_keys(vault.revocations())?;
        let mut answer = abi::Answer {
            version: abi::VERSION,
            reserved: 0,
            slot: vault.slot_for_device(slot)?,
            point: Point::from_answer(answer)?.coordinates(),
            revoked: revocations(&keys),
        };
        // SAFETY: this command takes an `Answer`, and reads the borrowed fingerprints that it names.
        unsafe { self.ioctl(abi::IOC_ANSWER, &mut answer) }.map(drop).map_err(explain_blinded)
    }

    /// Makes the module refuse these keys until the next [`Device::lock`]. Needs `CAP_SYS_ADMIN`.
    /// [`Store::revoke`](crate::Store::revoke) ends a key for good.
    pub fn revoke(&self, keys: impl IntoIterator<Item = Fingerprint>) -> Result<()> {
        let keys: Vec<_> = BTreeSet::from_iter(keys).into_iter().map(|key| key.0).collect();
        // SAFETY: this command takes `Revocations`, and reads the borrowed fingerprints that they name.
        match unsafe { self.ioctl(abi::IOC_REVOKE, &mut revocations(&keys)) } {
            Err(Error::NotAdministrator) => Err(Error::RevokeDenied),
            result => result.map(drop),
        }
    }

    /// The threads that have a hardware breakpoint, and so cause [`Error::BreakpointInUse`]. Each can be
    /// ended by its identifier, like a process. Needs `CAP_SYS_ADMIN`.
    pub fn breakpoint_users(&self) -> Result<Vec<u32>> {
        let mut threads = Vec::new();
        loop {
            let from =
                ptr::without_provenance_mut::<()>(*threads.last().unwrap_or(&0) as usize + 1);
            // SAFETY: this command takes a number, and no address.
            match unsafe { self.ioctl(abi::IOC_BREAKPOINT_USER, from) }? {
                0 => return Ok(threads),
                thread => threads.push(thread as u32),
            }
        }
    }

    /// Clears the master key from every CPU, and empties the module's list of revoked keys. Needs `CAP_SYS_ADMIN`.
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
        // SAFETY: both are borrows that outlast the call, and `output` is exclusive.
        unsafe { self.submit(backend, operation, key, (input, output), progress) }
    }

    /// As [`Device::request`], but the output overwrites the start of the input. The module has copied
    /// all of that by then.
    pub(crate) fn request_in_place(
        &self,
        backend: Backend,
        operation: u32,
        key: &[u8],
        buffer: &mut [u8],
    ) -> Result<usize> {
        let buffer = ptr::from_mut(buffer);
        // SAFETY: it comes from an exclusive borrow that outlasts the call.
        unsafe { self.submit(backend, operation, key, (buffer, buffer), None) }
    }

    /// # Safety
    ///
    /// `input` must be valid for reads, and `output` for writes.
    unsafe fn submit(
        &self,
        backend: Backend,
        operation: u32,
        key: &[u8],
        (input, output): (*const [u8], *mut [u8]),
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
            input: address(input.cast::<u8>()),
            output: address(output.cast::<u8>()),
            progress: progress.map_or(0, |count| address(count.as_ptr())),
            reserved: 0,
        };
        if let Some(observer) = &self.1 {
            return observer.observe(address(&request), |observation| {
                // SAFETY: this command takes an `Observation`, and treats its request as below.
                unsafe { self.ioctl(abi::IOC_OBSERVE, observation) }
            });
        }
        // SAFETY: this command takes a `Request`. The caller vouches for the input and the output. The
        // other addresses are those of borrows, of which only the atomic is written.
        match unsafe { self.ioctl(abi::IOC_REQUEST, &mut request) } {
            // The first release's module has no later operation, and no counters either.
            Err(error @ Error::Unsupported(_)) if operation > abi::operation::DERIVE => {
                self.counters().and(Err(error))
            }
            result => result,
        }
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

fn revoked_keys(list: Option<&Path>) -> Result<Vec<[u8; 16]>> {
    let list = list.map(Revocations::read).transpose()?;
    Ok(list.iter().flat_map(Revocations::iter).map(|key| key.0).collect())
}

fn revocations(keys: &[[u8; 16]]) -> abi::Revocations {
    abi::Revocations {
        version: abi::VERSION,
        count: length(keys),
        fingerprints: address(keys.as_ptr()),
        reserved: 0,
    }
}

/// The device refuses a length that had to be capped, or needs less room than that.
fn length<T>(items: *const [T]) -> u32 {
    u32::try_from(items.len()).unwrap_or(u32::MAX)
}

fn address<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

#[expect(clippy::wildcard_enum_match_arm, reason = "any other error is passed on unchanged")]
fn explain_blinded(error: Error) -> Error {
    match error {
        Error::OtherVault => Error::UnlockedWithOther,
        Error::AbiVersion => Error::NoBlindedUnlock,
        other => other,
    }
}

fn explain(error: io::Error) -> Error {
    match error.raw_os_error() {
        Some(libc::EPERM) => Error::NotAdministrator,
        Some(errno::EBUSY) => Error::BreakpointInUse,
        Some(errno::ENOSPC) => Error::RevocationsFull,
        Some(errno::ENOLINK) => Error::ProtectionMissing,
        Some(errno::EPROTO | libc::ENOTTY) => Error::AbiVersion,
        number => number
            .and_then(tinkey_core::Error::from_errno)
            .map_or(Error::Device(error), Error::from_backend),
    }
}
