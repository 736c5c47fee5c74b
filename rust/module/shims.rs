// SPDX-License-Identifier: MIT OR GPL-2.0

//! Declares the *shims*: the C functions of `ffi/shims`, which reach the kernel's macros, inline
//! functions and static objects for Rust.
//!
//! A shim that is marked `safe` has no requirement, except that
//! some of them sleep. For every other shim, the description states what the caller must
//! ensure.

use kernel::prelude::*;

/// `struct tinkey_event`. The strings have no terminator, and the fingerprint may be null.
#[repr(C)]
pub(crate) struct Event {
    pub(crate) op: *const u8,
    pub(crate) op_len: usize,
    pub(crate) reason: *const u8,
    pub(crate) reason_len: usize,
    pub(crate) fingerprint: *const u8,
    pub(crate) error: c_int,
}

unsafe extern "C" {
    /// Whether the audit system takes records.
    pub(crate) safe fn tinkey_audit_enabled() -> bool;
    /// Traces `event`, whose pointers must be valid, and audits it if `to_audit`. Sleeps.
    pub(crate) fn tinkey_record(event: &Event, to_audit: bool, suppressed: u32);

    /// Reserves one hardware breakpoint of `cpu`, which must be possible. Returns an error pointer
    /// on failure. Sleeps.
    pub(crate) fn tinkey_breakpoint_reserve(cpu: u32) -> *mut c_void;
    /// Gives back a breakpoint. `event` must be reserved, and must not be used again. Sleeps.
    pub(crate) fn tinkey_breakpoint_release(event: *mut c_void);
    /// The first thread from the identifier `from` on that has a hardware breakpoint, or zero. Sleeps.
    pub(crate) safe fn tinkey_breakpoint_user(from: c_int) -> c_int;

    /// Whether the CPU has the instructions for transactions.
    pub(crate) safe fn tinkey_has_rtm() -> bool;
    /// Whether the CPU is open to TSX Asynchronous Abort, mitigated or not.
    pub(crate) safe fn tinkey_has_taa() -> bool;
    /// Whether the CPU says that it runs under a hypervisor.
    pub(crate) safe fn tinkey_has_hypervisor() -> bool;
    /// Whether any core has two threads online.
    pub(crate) safe fn tinkey_smt_active() -> bool;
    /// Names the last-level cache of `cpu`, which must be possible.
    pub(crate) fn tinkey_cache_set(cpu: u32) -> u32;
    /// Whether this CPU is in no-fill mode, which is the bit CR0.CD.
    pub(crate) safe fn tinkey_no_fill() -> bool;
    /// Sets this CPU's CR0.CD. Interrupts must be off.
    pub(crate) fn tinkey_set_no_fill(on: bool);
    /// Calls `function` on all online CPUs at once, with interrupts off on all. It must be sound to
    /// do so with `data`. Sleeps until every call has returned.
    pub(crate) fn tinkey_stop_machine(
        function: unsafe extern "C" fn(*mut c_void) -> c_int,
        data: *mut c_void,
    );
    /// Whether the page tables and this CPU's MTRRs let writes to `address` stay in the cache. The
    /// address must lie in the direct map.
    pub(crate) fn tinkey_page_is_write_back(address: *const c_void) -> bool;

    /// The name of a baseline feature that the CPU lacks, or null.
    pub(crate) safe fn tinkey_missing_cpu_feature() -> *const c_char;
    /// Whether the CPU has RDRAND, and the kernel has found no fault with it.
    pub(crate) safe fn tinkey_cpu_has_rdrand() -> bool;
    /// Whether the CPU claims to have 256-bit AES instructions.
    pub(crate) safe fn tinkey_cpu_has_sha() -> bool;
    pub(crate) safe fn tinkey_cpu_has_vaes() -> bool;
    /// Whether the CPU has AVX-512 F, VL, DQ, BW and IFMA, and the kernel has enabled their registers.
    pub(crate) safe fn tinkey_cpu_has_avx512() -> bool;
    /// Whether `cpu` is possible. It must be below `nr_cpu_ids`.
    pub(crate) fn tinkey_cpu_possible(cpu: u32) -> bool;
    /// Whether `cpu` is online. It must be below `nr_cpu_ids`.
    pub(crate) fn tinkey_cpu_online(cpu: u32) -> bool;
    /// A per-CPU variable that starts as zero. `cpu` must be possible. Only `bearer.rs` may call
    /// it.
    pub(crate) fn tinkey_cpu_generation(cpu: u32) -> *mut u64;
    /// 48 per-CPU bytes that start as zeros. `cpu` must be possible. Only `bearer.rs` may call it.
    pub(crate) fn tinkey_cpu_custody(cpu: u32) -> *mut c_void;
    /// A per-CPU variable that starts as null. `cpu` must be possible. Only `scratch.rs` may call
    /// it.
    pub(crate) fn tinkey_cpu_spare(cpu: u32) -> *mut *mut c_void;
    /// Four per-CPU words that start as zero. `cpu` must be possible. Only `cpu.rs` may call it.
    pub(crate) fn tinkey_cpu_variables(cpu: u32) -> *mut u64;
    /// Calls `function` on `cpu` with interrupts off, if it is online, and waits. `cpu` must be possible,
    /// and the call must be sound with `data`.
    pub(crate) fn tinkey_on_cpu(
        cpu: u32,
        function: unsafe extern "C" fn(*mut c_void),
        data: *mut c_void,
    );
    /// Calls `function` on every online CPU with interrupts off, and waits. It must be sound to do
    /// so with `data`.
    pub(crate) fn tinkey_on_each_cpu(
        function: unsafe extern "C" fn(*mut c_void),
        data: *mut c_void,
    );
    /// Calls `function` in a worker thread of `cpu`, and sleeps until it has returned. `cpu` must
    /// be possible, and the call must be sound with `data`.
    pub(crate) fn tinkey_work_on_cpu(
        cpu: u32,
        function: unsafe extern "C" fn(*mut c_void) -> c_long,
        data: *mut c_void,
    );
    /// Calls `there` in a worker thread of `cpu` while it calls `here` itself, and sleeps until both
    /// have returned. `cpu` must have been online, and each call must be sound with its data.
    pub(crate) fn tinkey_work_beside(
        cpu: u32,
        there: unsafe extern "C" fn(*mut c_void) -> c_long,
        there_data: *mut c_void,
        here: unsafe extern "C" fn(*mut c_void) -> c_long,
        here_data: *mut c_void,
    );
    /// Turns preemption off. The same task must turn it on again.
    pub(crate) fn tinkey_preempt_disable();
    /// Undoes one call of `tinkey_preempt_disable`, which this task must have made.
    pub(crate) fn tinkey_preempt_enable();
    /// Claims the FPU, for MMX as well as vector registers. `irq_fpu_usable` must be true.
    pub(crate) fn tinkey_fpu_begin();

    /// Hashes `algorithm` and `len` readable bytes into the 16 at `out`.
    pub(crate) fn tinkey_fingerprint(algorithm: u8, number: *const u8, len: usize, out: *mut u8);
    /// Hashes two readable parts into the start of the 64 bytes at `out`. `hash` is the ABI's number.
    pub(crate) fn tinkey_digest(
        hash: u8,
        first: *const u8,
        first_len: usize,
        second: *const u8,
        second_len: usize,
        out: *mut u8,
    );

    /// Whether the CPU is of a make whose idle cores save their registers to RAM.
    pub(crate) safe fn tinkey_has_cc6() -> bool;
    /// Rules out idle states that take longer to wake from. The result must be released. Returns null
    /// if there is no memory. Sleeps.
    pub(crate) fn tinkey_latency_request(microseconds: c_int) -> *mut c_void;
    /// Withdraws a request, which must be in force and must not be used again. Sleeps.
    pub(crate) fn tinkey_latency_release(request: *mut c_void);

    /// Allocates zeros at the current task's expense, or returns null. The same task must free them
    /// before it returns from the kernel. Sleeps.
    pub(crate) fn tinkey_caller_alloc(size: usize) -> *mut c_void;
    /// Frees what `tinkey_caller_alloc` gave for this `size`. Sleeps.
    pub(crate) fn tinkey_caller_free(memory: *mut c_void, size: usize);
    /// The most memory that allocating `size` bytes takes.
    pub(crate) safe fn tinkey_footprint(size: usize) -> usize;
    /// A number for the user or the container that answers for the current task.
    pub(crate) safe fn tinkey_caller_account() -> u64;
    /// Whether the current task has `CAP_SYS_ADMIN`. A no is not logged.
    pub(crate) safe fn tinkey_caller_is_admin() -> bool;
    /// The bytes of RAM that the kernel manages.
    pub(crate) safe fn tinkey_total_ram() -> usize;
    /// Sleeps until `value`, which must stay readable, is at most `limit`. Returns false if a fatal
    /// signal came first.
    pub(crate) fn tinkey_wait_until_at_most(value: *mut usize, limit: usize) -> bool;
    /// Makes all who wait on `value` look at it again.
    pub(crate) safe fn tinkey_wake_waiters(value: *mut usize);

    /// Whether the CPU has the kind of PEBS that is switched on for each counter separately.
    pub(crate) safe fn tinkey_has_architectural_pebs() -> bool;
    /// Whether the older kind of PEBS is on for any counter of this CPU.
    pub(crate) safe fn tinkey_pebs_is_enabled() -> bool;
    /// This CPU's `IA32_PERF_GLOBAL_CTRL`, or zero if it has none.
    pub(crate) safe fn tinkey_running_counters() -> u64;
    /// Writes that register, which must exist and accept the value. Interrupts must be off.
    pub(crate) fn tinkey_run_counters(counters: u64);
    /// Whether this CPU has DOITM.
    pub(crate) safe fn tinkey_has_doitm() -> bool;
    /// Whether it is on.
    pub(crate) safe fn tinkey_doitm() -> bool;
    /// Turns it on or off, if the CPU lets it. Interrupts must be off.
    pub(crate) fn tinkey_set_doitm(on: bool);

    /// Whether the kprobe on `__show_regs` would fire now.
    pub(crate) safe fn tinkey_kprobe_armed() -> bool;

    /// Sends an NMI to `cpu`, which must be online. A handler must be ready to claim it.
    pub(crate) fn tinkey_nmi_send(cpu: u32);
    /// Whether events are delivered by FRED rather than through the IDT.
    pub(crate) safe fn tinkey_fred_enabled() -> bool;

    /// Whether this is the current task's effective user ID, in the initial namespace.
    pub(crate) safe fn tinkey_caller_is_user(id: u32) -> bool;
    /// Whether this is its effective group ID or a supplementary one, in the initial namespace.
    pub(crate) safe fn tinkey_caller_is_in_group(id: u32) -> bool;
    /// The seconds since 1970.
    pub(crate) safe fn tinkey_real_seconds() -> i64;
    /// The seconds since the boot, which never go back.
    pub(crate) safe fn tinkey_uptime_seconds() -> u64;
    /// Has the timer fire after this time, unless it is set already. Its hook must be attached, or have
    /// been.
    pub(crate) fn tinkey_timer_start(milliseconds: u32);
    /// Sleeps until every reader of RCU that has begun has ended.
    pub(crate) safe fn tinkey_synchronize_rcu();
    /// Whether the current task is being killed.
    pub(crate) safe fn tinkey_fatal_signal_pending() -> bool;
    /// Lets other tasks run, if any is waiting. Sleeps.
    pub(crate) safe fn tinkey_cond_resched();
    /// The lowest address that the current task may use of its stack, or null if the caller runs on
    /// another stack.
    pub(crate) safe fn tinkey_stack_limit() -> *mut c_void;
}

// Only `hook.rs` may call these. Each `register` may be called once, and its `unregister` once
// after it has succeeded. All of them sleep.
unsafe extern "C" {
    pub(crate) fn tinkey_hotplug_register() -> c_int;
    pub(crate) fn tinkey_hotplug_unregister();
    pub(crate) fn tinkey_kprobe_register() -> c_int;
    pub(crate) fn tinkey_kprobe_unregister();
    pub(crate) fn tinkey_nmi_register() -> c_int;
    pub(crate) fn tinkey_nmi_unregister();
    pub(crate) fn tinkey_power_register() -> c_int;
    pub(crate) fn tinkey_power_unregister();
    pub(crate) fn tinkey_timer_register() -> c_int;
    pub(crate) fn tinkey_timer_unregister();
}
