//! Opens a file of a store, where anything may lie under a file's name.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Refuses a FIFO, a device or a directory, and never waits for one.
pub fn open_plain(path: &Path) -> io::Result<File> {
    plain(File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?)
}

pub(crate) fn plain(file: File) -> io::Result<File> {
    file.metadata()?
        .is_file()
        .then_some(file)
        .ok_or_else(|| io::Error::other("it is no plain file"))
}
