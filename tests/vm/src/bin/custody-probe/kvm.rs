//! The smallest virtual machine that uses a debug register.

use crate::system::check;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const CREATE_VM: u64 = 0xae01;
const CREATE_VCPU: u64 = 0xae41;
const SET_USER_MEMORY_REGION: u64 = 0x4020_ae46;
const RUN: u64 = 0xae80;

/// `mov dr0, eax; hlt`, in real mode.
const CODE: [u8; 4] = [0x0f, 0x23, 0xc0, 0xf4];
/// A CPU starts 16 bytes before the end of this page.
const RESET_PAGE: u64 = 0xffff_f000;

#[repr(align(4096))]
struct Page([u8; 4096]);

/// Runs the machine on this CPU until it halts. Its descriptors last as long as this process.
pub fn run_a_guest() -> io::Result<()> {
    let kvm = File::options().read(true).write(true).open("/dev/kvm")?;
    let page = Box::leak(Box::new(Page([0; 4096])));
    page.0[4096 - 16..][..CODE.len()].copy_from_slice(&CODE);
    let region: [u64; 4] = [0, RESET_PAGE, 4096, page.0.as_ptr() as u64];
    // SAFETY: Only the region is an address. It is a `kvm_userspace_memory_region` for a leaked page.
    unsafe {
        let vm = check(libc::ioctl(kvm.as_raw_fd(), CREATE_VM, 0))? as i32;
        check(libc::ioctl(vm, SET_USER_MEMORY_REGION, &region))?;
        let cpu = check(libc::ioctl(vm, CREATE_VCPU, 0))? as i32;
        check(libc::ioctl(cpu, RUN, 0)).map(drop)
    }
}
