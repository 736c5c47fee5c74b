// SPDX-License-Identifier: MIT OR GPL-2.0

//! Copker's validation (the paper's section V-A), in the module that `scripts/module --canary`
//! builds. It puts a canary in the RAM behind the arena's stack, runs the operation, and throws the
//! caches away. A line of the stack that ever reached RAM has then lost its canary.

use core::arch::asm;
use kernel::prelude::*;
use tinkey_arena::{Arena, Mode};

const CANARY: u8 = 0xc5;
const LINE: usize = 64;

/// For the waiting CPUs, once in no-fill mode: INVD must find nothing of theirs to lose.
pub(super) fn write_caches_back() {
    // SAFETY: It changes no value in memory.
    unsafe { asm!("wbinvd", options(nostack)) };
}

/// Stands in for the function of the same name.
///
/// # Safety
///
/// As for that. No NMI may come and no device may write to memory, or what they wrote is lost.
pub(super) unsafe fn tinkey_arena_run(arena: *mut Arena, mode: Mode) -> u32 {
    if mode == Mode::Transaction {
        // SAFETY: The caller vouches for it.
        return unsafe { super::arena::tinkey_arena_run(arena, mode) };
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
            run = sym super::arena::tinkey_arena_run,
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
