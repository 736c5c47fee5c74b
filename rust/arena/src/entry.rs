//! The way into an arena and out again, in the object that the module links.

#![allow(unsafe_code)]

use crate::{compute, Arena, COMPLETED};
use core::arch::{asm, global_asm};
use tinkey_core::Error;

global_asm!(
    include_str!("entry.s"),
    SIZE = const size_of::<Arena>(),
    GUARD = const Arena::GUARD.start,
    STACK = const Arena::STACK.start,
    TOP = const Arena::STACK.end,
    COMPLETED = const COMPLETED,
    FAULT = const -Error::Fault.errno(),
    work = sym work,
);

extern "C" {
    /// Returns from [`work`] with [`Error::Fault`], from any depth.
    fn tinkey_arena_fail();
}

/// Runs on the arena's stack, and returns the outcome.
///
/// # Safety
///
/// Nothing else uses the arena, and the CPU is in ring 0.
unsafe extern "C" fn work(arena: *mut Arena) -> i64 {
    // SAFETY: These fields are ours, and apart from the stack that this runs on.
    let (pad, job, output) = unsafe { (&(*arena).pad, &(*arena).job, &mut (*arena).output) };
    let mut words = [0u64; 4];
    // SAFETY: Ring 0 may read the debug registers.
    unsafe {
        asm!(
            "mov {}, dr0", "mov {}, dr1", "mov {}, dr2", "mov {}, dr3",
            out(reg) words[0], out(reg) words[1], out(reg) words[2], out(reg) words[3],
            options(nomem, nostack),
        );
    }
    let master_key = core::array::from_fn(|i| words[i / 8].to_le_bytes()[i % 8] ^ pad[i]);
    compute::run(job, &master_key, output).map_or_else(|e| (-e.errno()).into(), |len| len as i64)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: All Rust code of this object runs below `work`, and the call never comes back.
    unsafe {
        tinkey_arena_fail();
        core::hint::unreachable_unchecked()
    }
}
