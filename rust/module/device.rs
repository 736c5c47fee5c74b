// SPDX-License-Identifier: MIT OR GPL-2.0

//! Serves `/dev/tinkey`: copies each ioctl's arguments from the caller, checks them, and passes
//! them on.
//!
//! The caller can change its memory at any time. So every argument is copied exactly once, and only
//! the copy is checked and used.

use crate::backends::Choice;
use crate::budget::{Memory, Purpose};
use crate::compat::{self, EPROTO};
use crate::error::errno;
use crate::observe::Observer;
use crate::scratch::{Lease, Scratch};
use crate::service::Service;
use crate::session::{self, Session};
use crate::wipe::{StackWiped, Wiped};
use crate::{breakpoints, custody, features, first_use};
use kernel::fs::File;
use kernel::miscdevice::{MiscDevice, MiscDeviceOptions, MiscDeviceRegistration};
use kernel::sync::{Arc, ArcBorrow};
use kernel::transmute::{AsBytes, FromBytes};
use kernel::uaccess::UserSlice;
use kernel::{bindings, container_of, prelude::*};
use tinkey_abi as abi;
use tinkey_core::key::WrappedKey;
use tinkey_core::{Error as Failure, MasterKey, Request};
use tinkey_registers::Registers;

/// The device, together with the service that it offers.
#[pin_data(PinnedDrop)]
pub(crate) struct Registration {
    /// This comes first, so that the device is gone before the service drops.
    #[pin]
    device: MiscDeviceRegistration<Device>,
    service: Arc<Service>,
}

impl Registration {
    pub(crate) fn new(service: Arc<Service>) -> impl PinInit<Self, Error> {
        // The device can be opened as soon as it is registered, so the service is stored first.
        try_pin_init!(Self {
            service,
            device <- compat::register_device(MiscDeviceOptions { name: c"tinkey" }),
        })
    }
}

/// A forced unload leaves files open, and those keep the service from dropping. The master key must
/// go all the same.
#[pinned_drop]
impl PinnedDrop for Registration {
    fn drop(self: Pin<&mut Self>) {
        self.service.custodian().keeper().lock();
    }
}

/// The operations on the device. The type is private, so only a [`Registration`] can register it.
struct Device;

#[vtable]
impl MiscDevice for Device {
    /// Every open file keeps the service alive.
    type Ptr = Arc<Service>;

    fn open(_: &File, device: &MiscDeviceRegistration<Self>) -> Result<Arc<Service>> {
        let field = core::ptr::from_ref(device).cast_mut();
        // SAFETY: Every registration of `Device` is the field of a `Registration`, whose `service`
        // is valid and unchanged for as long as the device is registered.
        let service = unsafe { &(*container_of!(field, Registration, device)).service };
        Ok(service.clone())
    }

    fn ioctl(
        service: ArcBorrow<'_, Service>,
        _: &File,
        command: u32,
        argument: usize,
    ) -> Result<isize> {
        let argument = argument as u64;
        match command {
            abi::IOC_STATUS => status(&service, argument).map(|()| 0),
            abi::IOC_UNLOCK => unlock(&service, argument).map(|()| 0),
            abi::IOC_LOCK => lock(&service).map(|()| 0),
            abi::IOC_REQUEST => request(&service, argument, None).map(|length| length as isize),
            abi::IOC_REWRAP => rewrap(&service, argument).map(|length| length as isize),
            abi::IOC_CPU_PATH => Ok(features::in_use() as isize),
            abi::IOC_BREAKPOINT_USER => breakpoint_user(argument as usize),
            abi::IOC_OBSERVE => observe(&service, argument).map(|length| length as isize),
            _ => Err(ENOTTY),
        }
    }
}

fn status(service: &Service, address: u64) -> Result {
    let asked: abi::Status = read(address)?;
    require_version(asked.version)?;
    require(asked.reserved == [0], EINVAL)?;
    require((asked.obstacles, asked.tsx_aborts, asked.tsx_commits) == Default::default(), EINVAL)?;
    let status = Plain(service.status());
    user(address, size_of::<abi::Status>()).writer().write(&status)
}

fn unlock(service: &Service, address: u64) -> Result {
    require_admin()?;
    let unlock: abi::Unlock = read(address)?;
    require_version(unlock.version)?;
    require(unlock.reserved == 0, EINVAL)?;
    custody::await_randomness()?;

    let _stack = StackWiped::new()?;
    let mut key = KBox::new([0; 32], GFP_KERNEL)?;
    let mut key = Wiped::new(&mut *key);
    read_secret(unlock.master_key, &mut key)?;
    let key = key.first_chunk().ok_or(EINVAL)?;
    service.custodian().keeper().unlock(key, unlock.vault, session::check_master_key)
}

fn lock(service: &Service) -> Result {
    require_admin()?;
    service.custodian().keeper().lock();
    Ok(())
}

fn breakpoint_user(from: usize) -> Result<isize> {
    require_admin()?;
    Ok(breakpoints::next_user(from).unwrap_or(0) as isize)
}

fn request(service: &Service, address: u64, observer: Option<&mut Observer>) -> Result<usize> {
    let raw: abi::Request = read(address)?;
    require_version(raw.version)?;
    require(raw.reserved == 0, EINVAL)?;
    let backend = service.backends().choose(raw.backend)?;

    require(raw.key_len as usize <= abi::MAX_KEY, EINVAL)?;
    require(raw.input_len as usize <= abi::max_input(raw.operation), EINVAL)?;

    let is_long = raw.input_len as usize > abi::MAX_INPUT;
    let mut long_message = is_long.then(|| room_for_message(service, backend, &raw)).transpose()?;
    let mut scratch = Lease::for_caller(service.budget())?;
    first_use::require_tested(backend, service.custodian(), &mut scratch)?;
    let Scratch { workspace, key, input, output } = &mut *scratch;
    let key = key.get_mut(..raw.key_len as usize).ok_or(EINVAL)?;
    let output = &mut output[..abi::MAX_OUTPUT.min(raw.output_len as usize)];
    user(raw.key, key.len()).reader().read_slice(key)?;
    let input = match &mut long_message {
        Some(memory) => memory.bytes(),
        None => input.get_mut(..raw.input_len as usize).ok_or(EINVAL)?,
    };
    let input_is_secret = raw.operation == abi::operation::IMPORT;
    let _stack = input_is_secret.then(StackWiped::new).transpose()?;
    if input_is_secret {
        read_secret(raw.input, input)?;
    } else {
        user(raw.input, input.len()).reader().read_slice(input)?;
    }

    let request = Request::parse(raw.operation, key, input).map_err(errno)?;
    let progress = (raw.progress != 0).then(|| UserPtr::from_addr(raw.progress as usize));
    let length = Session::join(service.custodian(), progress)
        .and_then(|mut session| match observer {
            None => backend.perform(&mut session, &request, workspace, output),
            Some(observer) => observer.perform(backend, &mut session, &request, workspace, output),
        })
        .map_err(errno)?;
    deliver(raw.output, output, length)
}

/// Takes memory for a long message, once the rest of the request has passed its checks.
///
/// The request gives its scratch back before it waits, or it would hold up others. So it copies the key
/// again afterwards, and checks that copy as any request does.
fn room_for_message<'a>(
    service: &'a Service,
    backend: Choice<'_>,
    raw: &abi::Request,
) -> Result<Memory<'a>> {
    let mut scratch = Lease::for_caller(service.budget())?;
    let Scratch { workspace, key, .. } = &mut *scratch;
    let key = key.get_mut(..raw.key_len as usize).ok_or(EINVAL)?;
    user(raw.key, key.len()).reader().read_slice(key)?;
    Request::parse(raw.operation, key, &[]).map_err(errno)?;
    let mut session = Session::join(service.custodian(), None).map_err(errno)?;
    require(!backend.uses_an_arena(), errno(Failure::ArenaMessage))?;
    let key = WrappedKey::parse(key).map_err(errno)?;
    Registers::new(&mut session, workspace).authenticate(&key).map_err(errno)?;
    drop(scratch);
    service.budget().allocate(Purpose::Message, raw.input_len as usize)
}

/// Measures a request, which goes through all the checks of any other.
fn observe(service: &Service, address: u64) -> Result<usize> {
    require_admin()?;
    let asked: abi::Observation = read(address)?;
    require_version(asked.version)?;
    let mut observer = Observer::new(&asked)?;
    let length = request(service, asked.request, Some(&mut observer));
    let answer = Plain(abi::Observation { readings: observer.readings(), ..asked });
    user(address, size_of::<abi::Observation>()).writer().write(&answer)?;
    length
}

/// Wraps a key under another master key.
///
/// Whoever chooses the new master key can read the key. So the caller must be an administrator, and
/// must also present the current master key, which the backend checks before all else.
fn rewrap(service: &Service, address: u64) -> Result<usize> {
    require_admin()?;
    let raw: abi::Rewrap = read(address)?;
    require_version(raw.version)?;
    require(raw.reserved == 0, EINVAL)?;
    let backend = service.backends().choose(raw.backend)?;

    let mut scratch = Lease::new()?;
    let Scratch { workspace, key, input, output } = &mut *scratch;
    let key = key.get_mut(..raw.key_len as usize).ok_or(EINVAL)?;
    let output = &mut output[..abi::MAX_OUTPUT.min(raw.output_len as usize)];
    user(raw.key, key.len()).reader().read_slice(key)?;
    let _stack = StackWiped::new()?;
    let (current, rest): (&mut MasterKey, _) = input.split_first_chunk_mut().ok_or(EINVAL)?;
    let new: &mut MasterKey = rest.first_chunk_mut().ok_or(EINVAL)?;
    read_secret(raw.master_key, current)?;
    read_secret(raw.new_master_key, new)?;

    let request = Request::rewrap(key, current, new, &raw.new_vault).map_err(errno)?;
    let length = Session::join(service.custodian(), None)
        .and_then(|mut session| backend.perform(&mut session, &request, workspace, output))
        .map_err(errno)?;
    deliver(raw.output, output, length)
}

fn deliver(address: u64, output: &[u8], length: usize) -> Result<usize> {
    user(address, length).writer().write_slice(output.get(..length).ok_or(EIO)?)?;
    Ok(length)
}

fn require(condition: bool, error: Error) -> Result {
    condition.then_some(()).ok_or(error)
}

fn require_version(version: u32) -> Result {
    require(version == abi::VERSION, EPROTO)
}

fn require_admin() -> Result {
    // SAFETY: The capability exists, and the function only reads the current task's credentials.
    require(unsafe { bindings::capable(bindings::CAP_SYS_ADMIN as c_int) }, EPERM)
}

fn user(address: u64, length: usize) -> UserSlice {
    UserSlice::new(UserPtr::from_addr(address as usize), length)
}

fn read<T>(address: u64) -> Result<T>
where
    Plain<T>: FromBytes,
{
    Ok(user(address, size_of::<T>()).reader().read::<Plain<T>>()?.0)
}

/// Copies a secret from the caller.
///
/// A wide copy may pass whole words through a register, which an interrupt would leave on a stack.
/// So this copies a byte at a time. The backend takes the same care of a master key, but not of a
/// private key that is being imported.
fn read_secret(address: u64, secret: &mut [u8]) -> Result {
    let mut reader = user(address, secret.len()).reader();
    secret.chunks_mut(1).try_for_each(|byte| reader.read_slice(byte))
}

/// A structure of the ABI. The wrapper lets this crate implement the kernel's traits for it.
#[repr(transparent)]
struct Plain<T>(T);

// SAFETY: It is made of integers, so any bytes are a valid value.
unsafe impl FromBytes for Plain<abi::Status> {}
// SAFETY: It is made of integers, so any bytes are a valid value.
unsafe impl FromBytes for Plain<abi::Unlock> {}
// SAFETY: It is made of integers, so any bytes are a valid value.
unsafe impl FromBytes for Plain<abi::Request> {}
// SAFETY: It is made of integers, so any bytes are a valid value.
unsafe impl FromBytes for Plain<abi::Rewrap> {}
// SAFETY: It is made of integers, and has no padding.
unsafe impl AsBytes for Plain<abi::Status> {}
// SAFETY: It is made of integers, so any bytes are a valid value.
unsafe impl FromBytes for Plain<abi::Observation> {}
// SAFETY: It is made of integers, and has no padding.
unsafe impl AsBytes for Plain<abi::Observation> {}
