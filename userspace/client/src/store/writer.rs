//! Writes that are atomic and durable, one writer at a time.

use super::{remove_if_present, PRIVATE};
use crate::{Error, Result};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{fchown, MetadataExt, PermissionsExt};
use std::path::Path;
use tempfile::{NamedTempFile, TempPath};
use xattr::FileExt;

/// A file is written under a name that starts so, then renamed. No key name starts with a dot.
const PENDING: &str = ".pending";
/// What decides who may read a file, beside its owner, group and mode.
const ACCESS_ATTRIBUTES: [&str; 2] = ["system.posix_acl_access", "security.selinux"];

/// The right to write to a store, held as a lock on its directory.
pub(super) struct Writer<'a> {
    dir: &'a Path,
    lock: File,
}

impl<'a> Writer<'a> {
    /// Waits for the turn to write, and clears what a writer that was killed left behind.
    pub(super) fn new(dir: &'a Path) -> Result<Self> {
        let lock = File::open(dir).map_err(Error::io("open", dir))?;
        lock.lock().map_err(Error::io("lock", dir))?;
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

    /// Writes and syncs what is to take the place of `path`, for the same readers. Dropping the
    /// result removes it.
    pub(super) fn stage(&self, path: &Path, text: &str) -> Result<TempPath> {
        let name = format!("{PENDING}.{}", path.file_name().unwrap_or_default().display());
        let failed = Error::io("write a new", path);
        let file = self.unsynced(&name, text, PRIVATE).map_err(&failed)?;
        copy_access(path, file.as_file()).map_err(Error::io("keep the owner and mode of", path))?;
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

/// The mode comes last: without the ACL, its group bits could let more users in.
fn copy_access(from: &Path, to: &File) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    fchown(to, Some(metadata.uid()), Some(metadata.gid()))?;
    let if_supported = |value: io::Result<Option<Vec<u8>>>| match value {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        other => other,
    };
    for name in ACCESS_ATTRIBUTES {
        match (if_supported(xattr::get(from, name))?, if_supported(to.get_xattr(name))?) {
            (wanted, inherited) if wanted == inherited => {}
            (Some(wanted), _) => to.set_xattr(name, &wanted)?,
            (None, _) => to.remove_xattr(name)?,
        }
    }
    to.set_permissions(Permissions::from_mode(metadata.mode() & 0o777))
}
