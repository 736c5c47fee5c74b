//! Writes that are atomic and durable, one writer at a time.

use super::files::{remove_if_present, PRIVATE};
use super::original::Original;
use crate::{Error, Result};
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

    /// Also clears what a writer that was killed left behind.
    fn locked_by(dir: &'a Path, take: impl FnOnce(&File) -> Result<()>) -> Result<Self> {
        let lock = File::open(dir).map_err(Error::io("open", dir))?;
        take(&lock)?;
        remove_if_present(&dir.join(PENDING)).map_err(Error::io("write to", dir))?;
        Ok(Self { dir, lock })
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

    /// Writes and syncs what is to be at `path`, for the readers of `original`. Dropping the
    /// result removes it.
    pub(super) fn stage(&self, path: &Path, text: &str, original: &Original) -> Result<TempPath> {
        let name = format!("{PENDING}.{}", path.file_name().unwrap_or_default().display());
        let failed = Error::io("write a new", path);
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
