//! Asks for hardware breakpoints, as debuggers do.

use crate::system::{check, Child};
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

/// What the breakpoints watch.
static WATCHED: u64 = 0;

/// Opens an enabled watchpoint, which lasts as long as this process.
pub fn perf_breakpoint() -> io::Result<()> {
    // The first version of `perf_event_attr` that has breakpoints, as words.
    let (type_breakpoint, size, on_write, length) = (5, 72, 2, 8);
    let address = &raw const WATCHED as u64;
    let attr: [u64; 9] =
        [type_breakpoint | size << 32, 0, 0, 0, 0, 0, on_write << 32, address, length];
    // SAFETY: `attr` is as long as it says.
    check(unsafe { libc::syscall(libc::SYS_perf_event_open, &attr, 0, -1, -1, 0) }).map(drop)
}

/// Sets a watchpoint as gdb does, and lets the child run with it.
pub fn ptrace_breakpoint() -> io::Result<()> {
    let child = Child::traced()?;
    child.ptrace(libc::PTRACE_POKEUSER, 0, &raw const WATCHED as u64)?;
    child.ptrace(libc::PTRACE_POKEUSER, 7, 0x1_0001)?;
    child.ptrace(libc::PTRACE_CONT, 0, 0)?;
    child.wait();
    Ok(())
}

pub fn ptrace_peek() -> io::Result<String> {
    let child = Child::traced()?;
    let words = (0..4).map(|register| child.ptrace(libc::PTRACE_PEEKUSER, register, 0));
    Ok(format!("{:x?}", words.collect::<io::Result<Vec<_>>>()?))
}

/// Asks for a breakpoint until it gets one, and then holds it as [`hold`] says.
pub fn grab_a_breakpoint(file: &str) -> io::Result<()> {
    let child = Child::traced()?;
    while child.ptrace(libc::PTRACE_POKEUSER, 0, &raw const WATCHED as u64).is_err() {
        thread::yield_now();
    }
    hold(child.0, file)
}

/// Writes `process`, which has a breakpoint, to `file`. Returns once the file is gone.
pub fn hold(process: i32, file: &str) -> io::Result<()> {
    fs::write(file, process.to_string())?;
    while Path::new(file).exists() {
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
