//! System calls, and child processes.

use std::ptr::null_mut;
use std::{io, mem};

pub fn check(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into()).filter(|&result| result != -1).ok_or_else(io::Error::last_os_error)
}

/// A child process, which is killed when this drops.
pub struct Child(pub libc::pid_t);

impl Child {
    pub fn fork(work: impl FnOnce()) -> io::Result<Self> {
        // SAFETY: This process has one thread.
        let pid = check(unsafe { libc::fork() })?;
        if pid == 0 {
            work();
            std::process::exit(0);
        }
        Ok(Self(pid as libc::pid_t))
    }

    /// A child that has stopped under this process's trace, and stops again whenever it is resumed.
    pub fn traced() -> io::Result<Self> {
        // SAFETY: Neither call takes a pointer.
        let child = Self::fork(|| unsafe {
            libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0);
            while libc::raise(libc::SIGSTOP) == 0 {}
        })?;
        child.wait();
        Ok(child)
    }

    pub fn ptrace(
        &self,
        request: libc::c_uint,
        debug_register: usize,
        data: u64,
    ) -> io::Result<i64> {
        let offset = mem::offset_of!(libc::user, u_debugreg) + 8 * debug_register;
        // SAFETY: None of the requests used here takes a pointer.
        check(unsafe { libc::ptrace(request, self.0, offset, data) })
    }

    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: It takes no pointer.
        unsafe { libc::kill(self.0, signal) };
    }

    pub fn wait(&self) {
        // SAFETY: The status may be null.
        unsafe { libc::waitpid(self.0, null_mut(), 0) };
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        self.wait();
    }
}
