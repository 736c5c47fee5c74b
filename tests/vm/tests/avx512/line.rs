//! The host's ends of the guest's serial lines.

use crate::debugger::Debugger;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

/// How many bytes may be sent before the guest has read. Bochs drops any above 16. From 8 on, the port
/// interrupts early, and its timeout may then announce a byte that is not there.
pub const BURST: usize = 7;

/// A pseudo-terminal that Bochs connects to a serial port.
pub struct Line {
    /// The port's number, from 0.
    port: usize,
    pub ours: File,
    /// The end that Bochs opens. While nobody has it open, a read from ours fails.
    theirs: File,
}

impl Line {
    pub fn open(port: usize) -> Self {
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: `openpty` writes only the two descriptors, which nothing else then owns.
        unsafe {
            assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()), 0);
            Self { port, ours: File::from_raw_fd(ours), theirs: File::from_raw_fd(theirs) }
        }
    }

    /// The name of the end that Bochs opens.
    pub fn path(&self) -> PathBuf {
        fs::read_link(format!("/proc/self/fd/{}", self.theirs.as_raw_fd())).unwrap()
    }

    pub fn write(&self, bytes: &[u8]) {
        (&self.ours).write_all(bytes).unwrap();
    }

    /// Whether the guest has read all that was written.
    pub fn is_drained(&self, debugger: &Debugger) -> bool {
        // Unlike a count of the bytes, `poll` also sees those that are still on their way.
        let mut file =
            libc::pollfd { fd: self.theirs.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: `poll` reads and writes this one structure.
        let is_empty = unsafe { libc::poll(&mut file, 1, 0) } == 0;
        is_empty && debugger.parameter(&format!("serial.{}.rx_fifo_end", self.port)) == 0
    }
}

/// What a pipe or a terminal has to be read, without waiting for more.
pub fn read_available(mut file: impl Read + AsFd) -> Vec<u8> {
    let mut count: libc::c_int = 0;
    // SAFETY: this command writes one `int`.
    assert_eq!(unsafe { libc::ioctl(file.as_fd().as_raw_fd(), libc::FIONREAD, &mut count) }, 0);
    let mut bytes = vec![0; count as usize];
    file.read_exact(&mut bytes).unwrap();
    bytes
}
