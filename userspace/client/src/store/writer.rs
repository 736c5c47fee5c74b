//! Writes that are atomic and durable, one writer at a time.

use super::files::{remove_if_present, PRIVATE};
use super::index::Index;
use super::original::Original;
use crate::{Error, Result};
use std::cell::Cell;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};
use tempfile::{NamedTempFile, TempPath};

/// A file is written under a name that starts so, then renamed. No key name starts with a dot.
const PENDING: &str = ".pending";
/// How long a writer that has a passphrase in RAM waits for its turn. Whoever can list the directory
/// can hold its lock.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(2);

/// The right to write to a store, held as a lock on its directory.
pub(super) struct Writer<'a> {
    dir: &'a Path,
    lock: File,
    /// Whether the store's index is whole, and this writer has kept it so.
    pub(super) keeps_index: Cell<bool>,
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        if self.keeps_index.get() && Index(self.dir).mark_current().is_err() {
            Index(self.dir).mark_stale();
        }
        // A child that another thread has forked meanwhile shares the descriptor, and would keep the lock.
        let _ = self.lock.unlock();
    }
}

impl<'a> Writer<'a> {
    /// Waits for the turn to write.
    pub(super) fn new(dir: &'a Path) -> Result<Self> {
        Self::locked_by(dir, |lock| lock.lock().map_err(Error::io("lock", dir)))
    }

    /// As [`Writer::new`], but gives up after [`PATIENCE`], so that the caller can wipe its secrets.
    pub(super) fn impatient(dir: &'a Path) -> Result<Self> {
        let start = Instant::now();
        Self::locked_by(dir, |lock| loop {
            match lock.try_lock() {
                Ok(()) => return Ok(()),
                Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => thread::sleep(PAUSE),
                Err(TryLockError::WouldBlock) => return Err(Error::StoreBusy(dir.into())),
                Err(TryLockError::Error(error)) => return Err(Error::io("lock", dir)(error)),
            }
        })
    }

    /// The turn to write, if that takes no waiting.
    pub(super) fn if_free(dir: &'a Path) -> Option<Self> {
        Self::locked_by(dir, |lock| lock.try_lock().or(Err(Error::StoreBusy(dir.into())))).ok()
    }

    /// Also clears what a writer that was killed left behind.
    fn locked_by(dir: &'a Path, take: impl FnOnce(&File) -> Result<()>) -> Result<Self> {
        let lock = File::open(dir).map_err(Error::io("open", dir))?;
        take(&lock)?;
        let index = Index(dir);
        let keeps_index = index.is_current() && index.mark_busy().is_ok();
        if !keeps_index && index.exists() {
            index.mark_stale();
        }
        let writer = Self { dir, lock, keeps_index: keeps_index.into() };
        remove_if_present(&dir.join(PENDING)).map_err(Error::io("write to", dir))?;
        Ok(writer)
    }

    pub(super) fn create(&self, path: &Path, text: &str, exists: Error) -> Result<()> {
        match self.pending(text, PRIVATE).and_then(|file| Ok(file.persist_noclobber(path)?)) {
            Ok(_) => self.sync(),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(exists),
            Err(error) => Err(Error::io("write", path)(error)),
        }
    }

    pub(super) fn replace(&self, path: &Path, text: impl AsRef<[u8]>, mode: u32) -> Result<()> {
        let replaced = self.pending(text, mode).and_then(|file| Ok(file.persist(path)?));
        replaced.map_err(Error::io("write", path))?;
        self.sync()
    }

    /// As [`Writer::replace`], for a file that everyone who uses a key has to read. So the umask does not
    /// count, and the readers of an older file stay, as far as this user may arrange that.
    pub(super) fn replace_shared(&self, path: &Path, text: &[u8], mode: u32) -> Result<()> {
        let replace = || {
            let file = self.unsynced(PENDING, text, mode)?;
            file.as_file().set_permissions(Permissions::from_mode(mode))?;
            if let Ok(original) = Original::read(path) {
                let _ = original.copy_access_to(file.as_file());
            }
            file.as_file().sync_all()?;
            Ok(file.persist(path)?)
        };
        replace().map_err(Error::io("write", path))?;
        self.sync()
    }

    /// Writes and syncs what is to be at `path`, for the readers of `original`. Dropping the
    /// result removes it.
    pub(super) fn stage(&self, path: &Path, text: &str, original: &Original) -> Result<TempPath> {
        let name = format!("{PENDING}.{}", path.file_name().unwrap_or_default().display());
        let failed = Error::io("write a new", path);
        remove_if_present(&self.dir.join(&name)).map_err(&failed)?;
        let file = self.unsynced(&name, text, PRIVATE).map_err(&failed)?;
        original
            .copy_access_to(file.as_file())
            .map_err(Error::io("keep the owner and mode of", path))?;
        file.as_file().sync_all().map_err(&failed)?;
        Ok(file.into_temp_path())
    }

    /// Removes what [`Writer::stage`] wrote for a process that was killed.
    pub(super) fn clear_stage(&self) -> Result<()> {
        let clear = || -> io::Result<()> {
            for entry in fs::read_dir(self.dir)? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().starts_with(&format!("{PENDING}.")) {
                    fs::remove_file(entry.path())?;
                }
            }
            Ok(())
        };
        clear().map_err(Error::io("write to", self.dir))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.lock.sync_all().map_err(Error::io("sync the completed change in", self.dir))
    }

    /// Syncs many small files at once.
    pub(super) fn sync_file_system(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.lock)?)
    }

    fn pending(&self, text: impl AsRef<[u8]>, mode: u32) -> io::Result<NamedTempFile> {
        let file = self.unsynced(PENDING, text, mode)?;
        file.as_file().sync_all()?;
        Ok(file)
    }

    fn unsynced(&self, name: &str, text: impl AsRef<[u8]>, mode: u32) -> io::Result<NamedTempFile> {
        let mut file = tempfile::Builder::new()
            .prefix(name)
            .rand_bytes(0)
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(self.dir)?;
        file.as_file_mut().write_all(text.as_ref())?;
        Ok(file)
    }
}
