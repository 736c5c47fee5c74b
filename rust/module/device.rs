// SPDX-License-Identifier: MIT OR GPL-2.0

//! `/dev/tinkey`: copies each argument once, checks it, and passes it on.

use crate::guard::{StackWiped, Wiped};
use crate::scratch::{Lease, Scratch};
use crate::session::Session;
use crate::{backends, custody, errno};
use kernel::alloc::flags::{__GFP_NOWARN, GFP_KERNEL_ACCOUNT};
use kernel::fs::File;
use kernel::miscdevice::{MiscDevice, MiscDeviceRegistration};
use kernel::transmute::{AsBytes, FromBytes};
use kernel::uaccess::UserSlice;
use kernel::{bindings, prelude::*};
use tinkey_abi as abi;
use tinkey_core::{MasterKey, Request};

pub(crate) struct Device;

#[vtable]
impl MiscDevice for Device {
    type Ptr = ();

    fn open(_: &File, _: &MiscDeviceRegistration<Self>) -> Result {
        Ok(())
    }

    fn ioctl((): (), _: &File, command: u32, argument: usize) -> Result<isize> {
        let argument = argument as u64;
        match command {
            abi::IOC_STATUS => status(argument).map(|()| 0),
            abi::IOC_UNLOCK => unlock(argument).map(|()| 0),
            abi::IOC_LOCK => lock().map(|()| 0),
            abi::IOC_REQUEST => request(argument).map(|length| length as isize),
            abi::IOC_REWRAP => rewrap(argument).map(|length| length as isize),
            _ => Err(ENOTTY),
        }
    }
}

fn status(address: u64) -> Result {
    let asked: abi::Status = read(address)?;
    require_version(asked.version)?;
    require(asked.reserved == [0], EINVAL)?;
    require((asked.obstacles, asked.tsx_aborts, asked.tsx_commits) == Default::default(), EINVAL)?;
    let status = Plain(backends::report(custody::keeper().status()));
    user(address, size_of::<abi::Status>()).writer().write(&status)
}

fn unlock(address: u64) -> Result {
    require_admin()?;
    let unlock: abi::Unlock = read(address)?;
    require_version(unlock.version)?;
    require(unlock.reserved == 0, EINVAL)?;
    custody::await_randomness()?;

    // SAFETY: An ioctl runs on its task's stack.
    let _stack = unsafe { StackWiped::new() };
    let mut key = KBox::new([0; 32], GFP_KERNEL)?;
    let mut key = Wiped::new(&mut *key);
    read_secret(unlock.master_key, &mut key)?;
    custody::keeper().unlock(key.first_chunk().ok_or(EINVAL)?, unlock.vault)
}

fn lock() -> Result {
    require_admin()?;
    custody::keeper().lock();
    Ok(())
}

fn request(address: u64) -> Result<usize> {
    let raw: abi::Request = read(address)?;
    require_version(raw.version)?;
    require(raw.reserved == 0, EINVAL)?;
    let backend = backends::choose(raw.backend)?;

    let mut scratch = Lease::new()?;
    let Scratch { workspace, key, input, output } = &mut *scratch;
    let key = key.get_mut(..raw.key_len as usize).ok_or(EINVAL)?;
    require(raw.input_len as usize <= abi::max_input(raw.operation), EINVAL)?;
    let mut long_message = KVVec::new();
    let input = match input.get_mut(..raw.input_len as usize) {
        Some(input) => input,
        None => {
            long_message.resize(raw.input_len as usize, 0, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
            &mut long_message[..]
        }
    };
    let output = &mut output[..abi::MAX_OUTPUT.min(raw.output_len as usize)];
    user(raw.key, key.len()).reader().read_slice(key)?;
    let input_is_secret = raw.operation == abi::operation::IMPORT;
    // SAFETY: An ioctl runs on its task's stack.
    let _stack = input_is_secret.then(|| unsafe { StackWiped::new() });
    if input_is_secret {
        read_secret(raw.input, input)?;
    } else {
        user(raw.input, input.len()).reader().read_slice(input)?;
    }

    let request = Request::parse(raw.operation, key, input).map_err(errno)?;
    let progress = (raw.progress != 0).then(|| UserPtr::from_addr(raw.progress as usize));
    let length = Session::join(progress)
        .and_then(|mut session| session.perform(backend, &request, workspace, output))
        .map_err(errno)?;
    deliver(raw.output, output, length)
}

/// Whoever chooses the new master key can read the key. So this takes an administrator, who must
/// also have the current one: the backend checks that before all else.
fn rewrap(address: u64) -> Result<usize> {
    require_admin()?;
    let raw: abi::Rewrap = read(address)?;
    require_version(raw.version)?;
    require(raw.reserved == 0, EINVAL)?;
    let backend = backends::choose(raw.backend)?;

    let mut scratch = Lease::new()?;
    let Scratch { workspace, key, input, output } = &mut *scratch;
    let key = key.get_mut(..raw.key_len as usize).ok_or(EINVAL)?;
    let output = &mut output[..abi::MAX_OUTPUT.min(raw.output_len as usize)];
    user(raw.key, key.len()).reader().read_slice(key)?;
    // SAFETY: An ioctl runs on its task's stack.
    let _stack = unsafe { StackWiped::new() };
    let (current, rest): (&mut MasterKey, _) = input.split_first_chunk_mut().ok_or(EINVAL)?;
    let new: &mut MasterKey = rest.first_chunk_mut().ok_or(EINVAL)?;
    read_secret(raw.master_key, current)?;
    read_secret(raw.new_master_key, new)?;

    let request = Request::rewrap(key, current, new, &raw.new_vault).map_err(errno)?;
    let length = Session::join(None)
        .and_then(|mut session| session.perform(backend, &request, workspace, output))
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
    // SAFETY: The capability exists, and the caller is a task.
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

/// Copies a byte at a time. A wider copy may pass whole words through a register, which an
/// interrupt would leave on a stack. The backend takes the same care of a master key, but not of
/// an imported one.
fn read_secret(address: u64, secret: &mut [u8]) -> Result {
    let mut reader = user(address, secret.len()).reader();
    secret.chunks_mut(1).try_for_each(|byte| reader.read_slice(byte))
}

/// Carries the kernel's traits for the structures of the ABI.
#[repr(transparent)]
struct Plain<T>(T);

// SAFETY: It is made of integers.
unsafe impl FromBytes for Plain<abi::Status> {}
// SAFETY: It is made of integers.
unsafe impl FromBytes for Plain<abi::Unlock> {}
// SAFETY: It is made of integers.
unsafe impl FromBytes for Plain<abi::Request> {}
// SAFETY: It is made of integers.
unsafe impl FromBytes for Plain<abi::Rewrap> {}
// SAFETY: It is made of integers, and has no padding.
unsafe impl AsBytes for Plain<abi::Status> {}
