//! Reads and removes single files, and says which modes new ones get.

use crate::plain_file::open_plain;
use crate::{Certificate, Error, Result};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// The mode of a vault or a key file.
pub(super) const PRIVATE: u32 = 0o600;
/// The mode of a file that holds nothing secret.
pub(super) const PUBLIC: u32 = 0o644;
/// No more of a file than this is read. It is enough for a parser to see that the file is too large.
const MAX_FILE_LEN: u64 = Certificate::MAX_FILE_LEN as u64 + 1;

/// Reads a file, or gives `None` if it does not exist.
pub(super) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match open_plain(path).and_then(read_limited) {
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
