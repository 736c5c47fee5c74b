//! Finds the files that have a label or an ID, without reading the others.
//!
//! The *index* is a directory for each such value, with an empty file for each of the store's files that
//! has it. It may name too many, so a reader checks each. It is only a cache: its *stamp* holds the time
//! at which the store last changed, and if anything but a writer has changed it since, nobody trusts it.

use crate::Hash;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const INDEX: &str = "index";
const STAMP: &str = "stamp";
/// The stamp while a writer is at work. A writer adds to the index before it changes the store.
const BUSY: &str = "busy";

/// The index of the store in this directory.
#[derive(Clone, Copy)]
pub(super) struct Index<'a>(pub(super) &'a Path);

impl Index<'_> {
    pub(super) fn exists(self) -> bool {
        self.dir().symlink_metadata().is_ok_and(|index| index.is_dir())
    }

    pub(super) fn create(self) -> io::Result<()> {
        create_dir(&self.dir())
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
        match fs::read_dir(self.dir_of(tag)) {
            Ok(files) => files.map(|file| file.ok()?.file_name().into_string().ok()).collect(),
            Err(error) => (error.kind() == ErrorKind::NotFound).then(Vec::new),
        }
    }

    pub(super) fn add(self, tag: &[u8], file: &str) -> io::Result<()> {
        let dir = self.dir_of(tag);
        create_dir(&dir)?;
        match File::create_new(dir.join(file)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            created => created.map(drop),
        }
    }

    /// Makes all that was added durable. Until then, the stamp must not vouch for it.
    pub(super) fn sync<'t>(self, tags: impl IntoIterator<Item = &'t Vec<u8>>) -> io::Result<()> {
        let mut dirs = tags.into_iter().map(|tag| self.dir_of(tag)).chain([self.dir()]);
        dirs.try_for_each(|dir| File::open(dir)?.sync_all())
    }

    /// An entry that stays does no harm, so this cannot fail.
    pub(super) fn remove(self, tag: &[u8], file: &str) {
        let dir = self.dir_of(tag);
        let _ = fs::remove_file(dir.join(file)).and_then(|()| fs::remove_dir(dir));
    }

    pub(super) fn mark_busy(self) -> io::Result<()> {
        self.write_stamp(BUSY)
    }

    pub(super) fn mark_current(self) -> io::Result<()> {
        self.write_stamp(&self.state()?)
    }

    pub(super) fn mark_stale(self) {
        let _ = fs::remove_file(self.dir().join(STAMP));
    }

    fn dir(self) -> PathBuf {
        self.0.join(INDEX)
    }

    fn dir_of(self, tag: &[u8]) -> PathBuf {
        self.dir().join(base16ct::lower::encode_string(&Hash::Sha256.digest(&[tag])[..16]))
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
        let new = self.dir().join("stamp.new");
        super::files::remove_if_present(&new)?;
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o644)
            .open(&new)?
            .write_all(text.as_bytes())?;
        fs::rename(new, self.dir().join(STAMP))
    }
}

fn create_dir(dir: &Path) -> io::Result<()> {
    match fs::create_dir(dir) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}
