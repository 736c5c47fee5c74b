//! Keeps secrets from outlasting the process: in freed pages, a core dump or swap.

#![allow(unsafe_code)]

use anyhow::{Context, Result};
use rustix::mm::{mlockall, MlockAllFlags};
use rustix::process::{set_dumpable_behavior, setrlimit, DumpableBehavior, Resource, Rlimit};
use std::alloc::System;
use std::mem::MaybeUninit;
use std::ptr;
use zeroizing_alloc::ZeroAlloc;

const ENDING_SIGNALS: [libc::c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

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

/// Holds those signals back only while `work` runs, which wipes what it has used.
pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    mask_signals(libc::SIG_BLOCK);
    let result = work();
    mask_signals(libc::SIG_UNBLOCK);
    result
}

/// Waits for one of the signals that [`finish_undisturbed`] holds back, and consumes it.
pub fn wait_for_signal() {
    // SAFETY: the call reads the set and writes one integer.
    unsafe { libc::sigwait(&ending_signals(), &mut 0) };
}

/// Whether one of those signals has come, and is being held back.
pub fn is_asked_to_end() -> bool {
    let (ending, mut pending) = (ending_signals(), MaybeUninit::zeroed());
    // SAFETY: zeros are a valid set. `sigpending` writes only that, and `sigismember` only reads.
    unsafe {
        libc::sigpending(pending.as_mut_ptr());
        ENDING_SIGNALS.into_iter().any(|signal| {
            libc::sigismember(&ending, signal) == 1
                && libc::sigismember(pending.as_ptr(), signal) == 1
        })
    }
}

fn mask_signals(how: libc::c_int) {
    // SAFETY: the call only reads the set.
    unsafe { libc::pthread_sigmask(how, &ending_signals(), ptr::null_mut()) };
}

fn ending_signals() -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeros are a valid set, and each call writes only that. `sigaction` only reports.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in ENDING_SIGNALS {
            let mut action = MaybeUninit::<libc::sigaction>::zeroed();
            libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
            // `sigwait` would also return one that `nohup` has switched off.
            if action.assume_init().sa_sigaction != libc::SIG_IGN {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
        }
        set.assume_init()
    }
}
