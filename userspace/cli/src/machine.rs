//! What weakens the protection on this machine.

use std::arch::x86_64::__cpuid;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

pub struct Weakness {
    pub name: &'static str,
    /// `None` if the kernel does not tell.
    pub present: Option<bool>,
    /// The harm, and the fix.
    pub advice: &'static str,
}

pub fn weaknesses() -> [Weakness; 4] {
    const HYPERVISOR_BIT: u32 = 1 << 31;
    [
        Weakness {
            name: "hypervisor",
            present: Some(__cpuid(1).ecx & HYPERVISOR_BIT != 0),
            advice: "it keeps the registers in its own memory, so keys are safe only from readers of guest memory",
        },
        Weakness {
            name: "nmi_watchdog",
            present: setting("/proc/sys/kernel", "nmi_watchdog", |on| on != 0),
            advice: "each NMI puts registers in RAM for an instant; set kernel.nmi_watchdog=0",
        },
        Weakness {
            name: "unprivileged_perf",
            present: setting("/proc/sys/kernel", "perf_event_paranoid", |level| level < 3),
            advice: "any user can raise NMIs; set kernel.perf_event_paranoid=3",
        },
        Weakness {
            name: "kdump",
            present: setting("/sys/kernel", "kexec_crash_loaded", |loaded| loaded != 0),
            advice: "a crash dump keeps the registers; unload the crash kernel with `kexec -p -u`",
        },
    ]
}

/// Whether the CPU is QEMU's emulator, which gives its name where a hypervisor would.
pub fn is_emulated() -> bool {
    let leaf = __cpuid(0x4000_0000);
    [leaf.ebx, leaf.ecx, leaf.edx].map(u32::to_le_bytes).as_flattened() == b"TCGTCGTCGTCG"
}

/// A kernel without the file lacks the feature.
fn setting(dir: &str, file: &str, is_weak: fn(i32) -> bool) -> Option<bool> {
    let dir = Path::new(dir);
    match fs::read_to_string(dir.join(file)) {
        Ok(text) => text.trim().parse().ok().map(is_weak),
        Err(error) => (error.kind() == ErrorKind::NotFound && dir.exists()).then_some(false),
    }
}
