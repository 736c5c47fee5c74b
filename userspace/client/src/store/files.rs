//! Reads and removes single files, and says which modes new ones get.

use crate::plain_file::{open_plain, plain};
use crate::{Certificate, Error, Result};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

/// The mode of a vault or a key file.
pub(super) const PRIVATE: u32 = 0o600;
/// The mode of a file that holds nothing secret.
pub(super) const PUBLIC: u32 = 0o644;
/// No more of a file than this is read. It is enough for a parser to see that the file is too large.
const MAX_FILE_LEN: u64 = Certificate::MAX_FILE_LEN as u64 + 1;

/// Reads a file, or gives `None` if it does not exist.
pub(super) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    if_present(open_plain(path).and_then(read_limited), path)
}

/// As [`read`], for a file that no parser checks. A link counts only if it leads to a file of the
/// owner of `dir`. Otherwise that user could have root copy any file into a record.
pub(super) fn read_own(path: &Path, dir: &Path) -> Result<Option<Vec<u8>>> {
    let read = || {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = match File::options().read(true).custom_flags(flags).open(path) {
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                let file = open_plain(path)?;
                let is_own = file.metadata()?.uid() == dir.metadata()?.uid();
                is_own
                    .then_some(file)
                    .ok_or_else(|| io::Error::other("it links to another user's file"))?
            }
            file => plain(file?)?,
        };
        read_limited(file)
    };
    if_present(read(), path)
}

fn if_present(text: io::Result<Vec<u8>>, path: &Path) -> Result<Option<Vec<u8>>> {
    match text {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io("read", path)(error)),
    }
}

pub(super) fn read_limited(file: File) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    file.take(MAX_FILE_LEN).read_to_end(&mut text).map(|_| text)
}

pub(super) fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
