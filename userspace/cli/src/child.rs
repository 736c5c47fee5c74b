//! Starts a program without copying this process.
//!
//! A fork would copy each page of the stack that either side writes, secrets and all, and free the child's
//! copies unwiped. The standard library forks as soon as a child needs a signal mask or a session of its own.

#![allow(unsafe_code)]

use rustix::process::{kill_process, kill_process_group, waitpid, Pid, Signal, WaitOptions};
use std::ffi::{CString, OsStr};
use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr;

extern "C" {
    static environ: *const *mut libc::c_char;
}

/// A running program. It is killed when this drops, unless it was seen to end.
pub struct Child {
    /// Until the child is waited for, no other process can have its number.
    id: Option<Pid>,
    is_detached: bool,
}

impl Child {
    /// Starts the program at the path `arguments[0]`, with no signal blocked. If it `is_detached`, it gets
    /// a session and a process group of its own, and so has no terminal.
    pub fn start(
        arguments: &[&OsStr],
        (input, output): (PipeReader, PipeWriter),
        is_detached: bool,
    ) -> io::Result<Self> {
        let arguments = arguments.iter().map(|argument| CString::new(argument.as_bytes()));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let pointers = arguments.iter().map(|argument| argument.as_ptr().cast_mut());
        let pointers: Vec<_> = pointers.chain([ptr::null_mut()]).collect();
        let session = if is_detached { libc::POSIX_SPAWN_SETSID } else { 0 };
        let flags = (libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF) as i16 | session;
        let (mut actions, mut attributes) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
        let (actions, attributes) = (actions.as_mut_ptr(), attributes.as_mut_ptr());
        let (mut signals, mut id) = (MaybeUninit::zeroed(), 0);
        let check = |code| (code == 0).then_some(()).ok_or(io::Error::from_raw_os_error(code));
        // SAFETY: each structure is initialised before its use, and destroyed after it. Both lists end in
        // a null pointer, and nothing in this program changes the environment.
        let started = unsafe {
            libc::posix_spawn_file_actions_init(actions);
            libc::posix_spawnattr_init(attributes);
            libc::posix_spawnattr_setflags(attributes, flags);
            libc::sigemptyset(signals.as_mut_ptr());
            libc::posix_spawnattr_setsigmask(attributes, signals.as_ptr());
            // Rust's runtime ignores this one.
            libc::sigaddset(signals.as_mut_ptr(), libc::SIGPIPE);
            libc::posix_spawnattr_setsigdefault(attributes, signals.as_ptr());
            let connect =
                |from, to| check(libc::posix_spawn_file_actions_adddup2(actions, from, to));
            let started =
                connect(input.as_raw_fd(), 0).and(connect(output.as_raw_fd(), 1)).and_then(|()| {
                    check(libc::posix_spawn(
                        &mut id,
                        pointers[0],
                        actions,
                        attributes,
                        pointers.as_ptr(),
                        environ,
                    ))
                });
            libc::posix_spawnattr_destroy(attributes);
            libc::posix_spawn_file_actions_destroy(actions);
            started
        };
        started.map(|()| Self { id: Pid::from_raw(id), is_detached })
    }

    /// How it has ended, if it has since the last call.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let ended = self.id.map(|id| waitpid(Some(id), WaitOptions::NOHANG)).transpose()?.flatten();
        self.id.take_if(|_| ended.is_some());
        Ok(ended.map(|(_, status)| ExitStatus::from_raw(status.as_raw())))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            let kill = if self.is_detached { kill_process_group } else { kill_process };
            let _ = kill(id, Signal::KILL).and_then(|()| waitpid(Some(id), WaitOptions::empty()));
        }
    }
}
