//! `/dev/tinkey` without the client crate, which would refuse to send much of what the tests do.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use tinkey_abi as abi;

/// The return value of an ioctl, or its error number.
pub type Outcome = Result<usize, i32>;

/// The open device.
pub struct Device(File);

impl Device {
    /// Only a program in the guest may call this.
    pub fn open() -> Self {
        Self(File::options().read(true).write(true).open("/dev/tinkey").unwrap())
    }

    /// Sends any command.
    ///
    /// # Safety
    ///
    /// Whatever `command` would write to, through `argument` or an address in it, must be either
    /// unwritable or free to be changed.
    pub unsafe fn ioctl(&self, command: u32, argument: u64) -> Outcome {
        // SAFETY: the descriptor is open, and the caller vouches for the argument.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), command as _, argument) };
        usize::try_from(result).map_err(|_| io::Error::last_os_error().raw_os_error().unwrap())
    }

    /// Sends a request whose addresses are right, and returns its output.
    pub fn perform(&self, operation: u32, key: &[u8], input: &[u8]) -> Result<Vec<u8>, i32> {
        self.perform_on(abi::backend::REGISTER, operation, key, input)
    }

    /// [`Device::perform`] on any backend.
    pub fn perform_on(
        &self,
        backend: u32,
        operation: u32,
        key: &[u8],
        input: &[u8],
    ) -> Result<Vec<u8>, i32> {
        let mut output = vec![0; abi::max_output(operation, input.len())];
        let request = abi::Request { backend, ..request(operation, key, input, &mut output) };
        // SAFETY: only `output` is written.
        let length = unsafe { self.ioctl(abi::IOC_REQUEST, address(&request)) }?;
        Ok(output[..length].into())
    }
}

/// A well-formed request on these buffers.
pub fn request(operation: u32, key: &[u8], input: &[u8], output: &mut [u8]) -> abi::Request {
    abi::Request {
        version: abi::VERSION,
        operation,
        key_len: key.len() as u32,
        input_len: input.len() as u32,
        output_len: output.len() as u32,
        key: address(key),
        input: address(input),
        output: address(output.as_mut_ptr()),
        ..Default::default()
    }
}

/// A well-formed rewrap on these buffers.
pub fn rewrap(
    key: &[u8],
    [master_key, new_master_key]: [&[u8]; 2],
    new_vault: [u8; 16],
    output: &mut [u8],
) -> abi::Rewrap {
    abi::Rewrap {
        version: abi::VERSION,
        key_len: key.len() as u32,
        output_len: output.len() as u32,
        key: address(key),
        output: address(output.as_mut_ptr()),
        master_key: address(master_key),
        new_master_key: address(new_master_key),
        new_vault,
        ..Default::default()
    }
}

/// A policy without auditing, as docs/formats.md lays it out.
pub fn policy(uses: u8, not_after: u64, users: &[u32], groups: &[u32]) -> Vec<u8> {
    let start =
        [uses, 0, users.len() as u8, groups.len() as u8].into_iter().chain(not_after.to_le_bytes());
    start.chain(users.iter().chain(groups).flat_map(|id| id.to_le_bytes())).collect()
}

/// A pointer as the ABI holds it.
pub fn address<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}
