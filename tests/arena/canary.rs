// SPDX-License-Identifier: MIT OR GPL-2.0

//! Checks that copker keeps an arena's stack out of RAM, as in section V-A of its paper. This is
//! part of the module that `scripts/module --canary` builds, and of no other.
//!
//! The *canary* is a known byte. The check fills the RAM behind the stack with it, runs the
//! operation, and then discards the caches without writing them back. Any line of the stack that
//! reached RAM in the meantime has lost its canary.
//!
//! Discarding the caches also loses whatever an NMI or a device wrote during the run. No code can
//! rule that out, so this build is only for a machine whose state may be lost.

use crate::assembly;
use core::arch::asm;
use kernel::prelude::*;
use tinkey_arena::{Arena, Mode};

const CANARY: u8 = 0xc5;
const LINE: usize = 64;

/// Each waiting CPU calls this once it is in no-fill mode, so that INVD loses nothing of its own.
pub(crate) fn write_caches_back() {
    // SAFETY: It changes no value in memory.
    unsafe { asm!("wbinvd", options(nostack)) };
}

/// Stands in for [`assembly::tinkey_arena_run`].
///
/// # Safety
///
/// The requirements are that function's. Besides, no NMI may come and no device may write to
/// memory.
pub(crate) unsafe fn tinkey_arena_run(arena: *mut Arena, mode: Mode) -> u32 {
    if mode == Mode::Transaction {
        // SAFETY: The caller meets that function's requirements.
        return unsafe { assembly::tinkey_arena_run(arena, mode) };
    }
    let (start, len) = (arena.cast::<u8>().wrapping_add(Arena::STACK.start), Arena::STACK.len());
    let status;
    // SAFETY: The stack is the caller's. Of all that is written between WBINVD and INVD, only the
    // mailbox is needed afterwards, and that is flushed.
    let stack = unsafe {
        start.write_bytes(CANARY, len);
        asm!(
            "wbinvd",
            "call {run}",
            "2: clflush [r12]",
            "add r12, 64",
            "cmp r12, r13",
            "jb 2b",
            "mfence",
            "invd",
            run = sym assembly::tinkey_arena_run,
            in("rdi") arena,
            in("esi") mode as u32,
            inout("r12") arena as usize + Arena::MAILBOX.start => _,
            in("r13") arena as usize + Arena::MAILBOX.end,
            lateout("eax") status,
            clobber_abi("C"),
        );
        core::slice::from_raw_parts_mut(start, len)
    };
    let lost = stack.chunks(LINE).filter(|line| line.iter().any(|&byte| byte != CANARY)).count();
    stack.fill(0);
    pr_info!("canary: {} of {} lines reached RAM\n", lost, len / LINE);
    status
}
