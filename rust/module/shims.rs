// SPDX-License-Identifier: MIT OR GPL-2.0

//! The C functions of `ffi/shims`. Those marked `safe` may be called wherever their description
//! says, with any argument.

use kernel::prelude::*;

unsafe extern "C" {
    /// Takes one breakpoint slot of `cpu`. Returns an error pointer on failure. Sleeps.
    pub(crate) safe fn tinkey_breakpoint_reserve(cpu: u32) -> *mut c_void;
    /// Gives back a reserved slot. Sleeps.
    pub(crate) fn tinkey_breakpoint_release(event: *mut c_void);

    pub(crate) safe fn tinkey_has_rtm() -> bool;
    /// Whether the CPU is open to TSX Asynchronous Abort, mitigated or not.
    pub(crate) safe fn tinkey_has_taa() -> bool;
    pub(crate) safe fn tinkey_has_hypervisor() -> bool;
    /// Whether any core has two threads online.
    pub(crate) safe fn tinkey_smt_active() -> bool;
    /// Names the last-level cache of `cpu`, which must be possible.
    pub(crate) fn tinkey_cache_set(cpu: u32) -> u32;
    /// This CPU's CR0.CD.
    pub(crate) safe fn tinkey_no_fill() -> bool;
    /// Sets this CPU's CR0.CD. Interrupts must be off.
    pub(crate) fn tinkey_set_no_fill(on: bool);
    /// Calls `function` on all online CPUs at once, with interrupts off on all. Sleeps.
    pub(crate) fn tinkey_stop_machine(
        function: unsafe extern "C" fn(*mut c_void) -> c_int,
        data: *mut c_void,
    );
    /// Asks the page tables and this CPU's MTRRs about an address in the direct map.
    pub(crate) fn tinkey_page_is_write_back(address: *const c_void) -> bool;

    /// The name of a baseline feature that the CPU lacks, or null.
    pub(crate) safe fn tinkey_missing_cpu_feature() -> *const c_char;
    /// Whether the CPU claims to have 256-bit AES instructions.
    pub(crate) safe fn tinkey_cpu_has_vaes() -> bool;
    /// `cpu` must be below `nr_cpu_ids`.
    pub(crate) fn tinkey_cpu_possible(cpu: u32) -> bool;
    /// `cpu` must be below `nr_cpu_ids`.
    pub(crate) fn tinkey_cpu_online(cpu: u32) -> bool;
    /// A per-CPU variable that starts as zero. `cpu` must be possible.
    pub(crate) fn tinkey_cpu_generation(cpu: u32) -> *mut u64;
    /// A per-CPU variable that starts as null. `cpu` must be possible.
    pub(crate) fn tinkey_cpu_spare(cpu: u32) -> *mut *mut c_void;
    /// Calls `function` on every online CPU with interrupts off, and waits.
    pub(crate) fn tinkey_on_each_cpu(
        function: unsafe extern "C" fn(*mut c_void),
        data: *mut c_void,
    );
    /// Calls `function` in a worker thread of `cpu`, and sleeps until it has returned.
    pub(crate) fn tinkey_work_on_cpu(
        cpu: u32,
        function: unsafe extern "C" fn(*mut c_void) -> c_long,
        data: *mut c_void,
    );
    pub(crate) fn tinkey_preempt_disable();
    pub(crate) fn tinkey_preempt_enable();
    /// `kernel_fpu_begin`, for MMX as well as vector registers.
    pub(crate) fn tinkey_fpu_begin();

    /// Subscribes to CPU hotplug, suspend, reboot and panic.
    pub(crate) fn tinkey_events_register() -> c_int;
    pub(crate) fn tinkey_events_unregister();

    /// Puts a kprobe on `__show_regs` that makes it leave the debug registers out.
    pub(crate) fn tinkey_kprobe_register() -> c_int;
    pub(crate) fn tinkey_kprobe_unregister();
    /// Whether that kprobe would fire now.
    pub(crate) safe fn tinkey_kprobe_armed() -> bool;

    /// Installs an NMI handler ahead of all others.
    pub(crate) fn tinkey_nmi_register() -> c_int;
    pub(crate) fn tinkey_nmi_unregister();
    /// `cpu` must be online.
    pub(crate) fn tinkey_nmi_send(cpu: u32);
    /// Whether events are delivered by FRED rather than through the IDT.
    pub(crate) safe fn tinkey_fred_enabled() -> bool;

    pub(crate) safe fn tinkey_fatal_signal_pending() -> bool;
    /// May sleep.
    pub(crate) safe fn tinkey_cond_resched();
    /// The lowest address that the current task may use of its stack.
    pub(crate) safe fn tinkey_stack_limit() -> *mut c_void;
}
