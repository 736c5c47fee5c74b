//! Removes what a computation leaves outside its variables: on the stack and in vector registers.

#![allow(unsafe_code)]

use std::arch::{asm, is_x86_feature_detected};
use std::mem::MaybeUninit;

const STACK_BYTES: usize = 64 << 10;

/// Runs `work`. Then, even if it panics, wipes the 64 KiB of stack below the caller, the vector
/// registers, and the kernel's saved copy of those. That takes a short sleep.
///
/// This crate's calls do so wherever they compute with a secret. Wrap your own code that reads or
/// copies a passphrase or a private key, and return no secret by value. The PEM, ASN.1 and integer
/// libraries also free heap blocks unwiped while they parse a private key: to catch those, install
/// a global allocator that wipes, as the `tinkey` command does.
pub fn scrubbed<T>(work: impl FnOnce() -> T) -> T {
    scrubbed_down_to::<STACK_BYTES, T>(work)
}

/// As [`scrubbed`], for work that takes up to `DEPTH` bytes of stack.
pub(crate) fn scrubbed_down_to<const DEPTH: usize, T>(work: impl FnOnce() -> T) -> T {
    struct Scrub<const DEPTH: usize>;

    impl<const DEPTH: usize> Drop for Scrub<DEPTH> {
        fn drop(&mut self) {
            zeroize::zeroize_stack::<DEPTH>();
            scrub_vector_registers();
        }
    }

    /// Only the stack below the caller is wiped, so the locals of `work` must not be inlined into it.
    #[inline(never)]
    fn below<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    let _scrub = Scrub::<DEPTH>;
    below(work)
}

/// At each context switch the kernel saves the vector registers, to memory that it later frees
/// unwiped. XSAVE skips a component that is in its initial state, so zeroed registers would leave
/// the old copy there. So this fills them with ones, and then gets the thread switched out.
fn scrub_vector_registers() {
    let before = voluntary_switches();
    // A short sleep can be over before the thread is switched out.
    for microseconds in [20, 200, 2_000, 20_000] {
        sleep_with_full_registers(&libc::timespec { tv_sec: 0, tv_nsec: 1000 * microseconds });
        if voluntary_switches() != before {
            break;
        }
    }
}

/// This is one block of assembly, so that the compiler can put no `vzeroupper` between the filling
/// and the sleep.
fn sleep_with_full_registers(time: &libc::timespec) {
    // SAFETY: each group of instructions runs only if the CPU has it, and writes only registers
    // that are declared as clobbered. `nanosleep` reads `time` and writes no memory.
    unsafe {
        asm!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            "pcmpeqd xmm\\n, xmm\\n",
            ".endr",
            "test {avx:e}, {avx:e}",
            "jz 2f",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            "vinsertf128 ymm\\n, ymm\\n, xmm\\n, 1",
            ".endr",
            "test {avx512:e}, {avx512:e}",
            "jz 2f",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            "vpternlogd zmm\\n, zmm\\n, zmm\\n, 0xff",
            ".endr",
            "2:",
            "syscall",
            "test {avx:e}, {avx:e}",
            "jz 3f",
            "vzeroupper",
            "3:",
            avx = in(reg) u32::from(is_x86_feature_detected!("avx")),
            avx512 = in(reg) u32::from(is_x86_feature_detected!("avx512f")),
            inout("rax") libc::SYS_nanosleep => _,
            in("rdi") time,
            in("rsi") 0,
            out("rcx") _,
            out("r11") _,
            clobber_abi("C"),
            options(nostack),
        );
    }
}

fn voluntary_switches() -> libc::c_long {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call writes one `rusage`, or nothing, and zeros are a valid one.
    unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init().ru_nvcsw
    }
}
