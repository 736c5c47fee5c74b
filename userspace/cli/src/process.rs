//! Keeps secrets from outlasting the process: in freed pages, a core dump or swap.

use anyhow::{Context, Result};
use rustix::mm::{mlockall, MlockAllFlags};
use rustix::process::{set_dumpable_behavior, setrlimit, DumpableBehavior, Resource, Rlimit};
use std::alloc::System;
use std::mem::MaybeUninit;
use std::ptr;
use zeroizing_alloc::ZeroAlloc;

/// Wipes every heap block as it is freed, those of libraries too.
#[global_allocator]
static ALLOCATOR: ZeroAlloc<System> = ZeroAlloc(System);

/// Runs `command` without core dumps, and scrubs the stack and the registers after it.
pub fn guarded(command: impl FnOnce() -> Result<()>) -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .and_then(|()| setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }))
        .context("cannot switch off core dumps")?;
    let result = tinkey::scrubbed(command);
    mask_signals(libc::SIG_UNBLOCK);
    result
}

/// Keeps the process out of swap, if it may lock any amount of memory, as root may. Under a limit,
/// locking would make Argon2's allocation fail.
pub fn avoid_swap() {
    if setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None }).is_ok() {
        let _ = mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT);
    }
}

/// Holds back Ctrl-C and its like until [`guarded`] has wiped everything. Call it once nothing is
/// left to wait for.
pub fn finish_undisturbed() {
    mask_signals(libc::SIG_BLOCK);
}

fn mask_signals(how: libc::c_int) {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before the other calls read it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(how, set.as_ptr(), ptr::null_mut());
    }
}
