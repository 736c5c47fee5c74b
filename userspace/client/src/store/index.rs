//! Finds the files that have a label or an ID, without reading the others.
//!
//! The *index* is a directory for each such value, with an empty file for each of the store's files that
//! has it. It may name too many, so a reader checks each. It is only a cache: its *stamp* holds the time
//! at which the store last changed, and if anything but a writer has changed it since, nobody trusts it.

use crate::Hash;
use rustix::fs::{mkdirat, openat, renameat, unlinkat, AtFlags, Mode, OFlags, CWD};
use rustix::io::Errno;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const INDEX: &str = "index";
/// A file beside the index. It tells a store that has lost its index from one that never needed any.
const MARKER: &str = "indexed";
const STAMP: &str = "stamp";
const NEW_STAMP: &str = "stamp.new";
/// The stamp while a writer is at work. A writer adds to the index before it changes the store.
const BUSY: &str = "busy";

/// The index of the store in this directory.
#[derive(Clone, Copy)]
pub(super) struct Index<'a>(pub(super) &'a Path);

impl Index<'_> {
    pub(super) fn exists(self) -> bool {
        self.dir().symlink_metadata().is_ok_and(|index| index.is_dir())
    }

    /// Whether the store has ever had a record.
    pub(super) fn is_needed(self) -> bool {
        self.exists() || self.0.join(MARKER).exists()
    }

    pub(super) fn create(self) -> io::Result<()> {
        allow_existing(create_file(CWD, self.0.join(MARKER)).map(drop))?;
        create_dir(CWD, self.dir()).map(drop)
    }

    /// Whether nothing has changed the store since the last writer ended.
    pub(super) fn is_current(self) -> bool {
        self.exists()
            && self.stamp().is_some_and(|stamp| self.state().is_ok_and(|state| state == stamp))
    }

    /// The files that may have `tag`, or `None` if the index cannot be trusted.
    pub(super) fn look_up(self, tag: &[u8]) -> Option<Vec<String>> {
        let has_writer = || {
            matches!(
                File::open(self.0).map(|dir| dir.try_lock_shared()),
                Ok(Err(TryLockError::WouldBlock))
            )
        };
        if !(self.is_current() || self.stamp()? == BUSY && has_writer()) {
            return None;
        }
        match fs::read_dir(self.dir().join(name_of(tag))) {
            Ok(files) => files.map(|file| file.ok()?.file_name().into_string().ok()).collect(),
            Err(error) => (error.kind() == ErrorKind::NotFound).then(Vec::new),
        }
    }

    pub(super) fn add(self, tag: &[u8], file: &str) -> io::Result<()> {
        let dir = create_dir(self.open()?, name_of(tag))?;
        allow_existing(create_file(dir, file).map(drop))
    }

    /// Makes all that was added durable. Until then, the stamp must not vouch for it.
    pub(super) fn sync<'t>(self, tags: impl IntoIterator<Item = &'t Vec<u8>>) -> io::Result<()> {
        let index = self.open()?;
        for tag in tags {
            rustix::fs::fsync(open_dir(&index, name_of(tag))?)?;
        }
        Ok(rustix::fs::fsync(index)?)
    }

    /// An entry that stays does no harm, so this cannot fail.
    pub(super) fn remove(self, tag: &[u8], file: &str) {
        let _ = self.open().and_then(|index| {
            unlinkat(open_dir(&index, name_of(tag))?, file, AtFlags::empty())?;
            unlinkat(index, name_of(tag), AtFlags::REMOVEDIR)
        });
    }

    pub(super) fn mark_busy(self) -> io::Result<()> {
        self.write_stamp(BUSY)
    }

    pub(super) fn mark_current(self) -> io::Result<()> {
        self.write_stamp(&self.state()?)
    }

    pub(super) fn mark_stale(self) {
        let _ = self.open().and_then(|index| unlinkat(index, STAMP, AtFlags::empty()));
    }

    fn dir(self) -> PathBuf {
        self.0.join(INDEX)
    }

    fn open(self) -> Result<OwnedFd, Errno> {
        open_dir(CWD, self.dir())
    }

    fn state(self) -> io::Result<String> {
        let dir = self.0.metadata()?;
        Ok(format!("{} {} {}", dir.ino(), dir.mtime(), dir.mtime_nsec()))
    }

    fn stamp(self) -> Option<String> {
        String::from_utf8(super::files::read(&self.dir().join(STAMP)).ok()??).ok()
    }

    /// It is replaced whole, so that a reader never sees half of one.
    fn write_stamp(self, text: &str) -> io::Result<()> {
        let index = self.open()?;
        let _ = unlinkat(&index, NEW_STAMP, AtFlags::empty());
        File::from(create_file(&index, NEW_STAMP)?).write_all(text.as_bytes())?;
        Ok(renameat(&index, NEW_STAMP, &index, STAMP)?)
    }
}

fn name_of(tag: &[u8]) -> String {
    base16ct::lower::encode_string(&Hash::Sha256.digest(&[tag])[..16])
}

/// Follows no link, because root may be writing to a store that a user owns.
fn open_dir(parent: impl AsFd, name: impl AsRef<Path>) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat(parent, name.as_ref(), flags, Mode::empty())
}

fn create_dir(parent: impl AsFd, name: impl AsRef<Path>) -> io::Result<OwnedFd> {
    allow_existing(mkdirat(&parent, name.as_ref(), Mode::from(0o777)))?;
    Ok(open_dir(parent, name)?)
}

fn create_file(parent: impl AsFd, name: impl AsRef<Path>) -> Result<OwnedFd, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    openat(parent, name.as_ref(), flags, Mode::from(super::files::PUBLIC))
}

fn allow_existing(created: Result<(), Errno>) -> io::Result<()> {
    match created {
        Err(Errno::EXIST) => Ok(()),
        created => Ok(created?),
    }
}
