//! Keeps a server and its clients on separate CPUs, so that the clients take no time from it.

use libc::{cpu_set_t, pid_t};
use std::{io, mem};

/// A set of CPUs.
#[derive(Clone, Copy)]
pub struct Cpus(cpu_set_t);

impl Cpus {
    /// Divides this thread's CPUs into the last one and the rest. A single CPU is in both.
    pub fn last_and_rest() -> [Self; 2] {
        // SAFETY: zeros are the empty set, and the size is that of the set. Every index is below
        // `CPU_SETSIZE`.
        unsafe {
            let [mut last, mut rest]: [cpu_set_t; 2] = mem::zeroed();
            assert_eq!(libc::sched_getaffinity(0, size_of_val(&rest), &mut rest), 0);
            let cpu = (0..libc::CPU_SETSIZE as usize).rfind(|&cpu| libc::CPU_ISSET(cpu, &rest));
            let cpu = cpu.expect("this thread runs on a CPU");
            libc::CPU_SET(cpu, &mut last);
            if libc::CPU_COUNT(&rest) > 1 {
                libc::CPU_CLR(cpu, &mut rest);
            }
            [Self(last), Self(rest)]
        }
    }

    /// Confines a thread to these CPUs. 0 stands for the calling thread.
    pub fn confine(&self, thread: u32) {
        // SAFETY: the size is that of the set.
        let result =
            unsafe { libc::sched_setaffinity(thread as pid_t, size_of_val(&self.0), &self.0) };
        assert_eq!(result, 0, "{}", io::Error::last_os_error());
    }
}
