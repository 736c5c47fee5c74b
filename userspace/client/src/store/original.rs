//! A file that a rekey is to replace: its contents, and who may read it.
//!
//! Both come from one descriptor. Looked up by name twice, they could be those of two files, and
//! root would hand the contents of one to the owner of the other.

use super::files::read_limited;
use crate::{Error, Result};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{fchown, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use xattr::FileExt;

/// What decides who may read a file, beside its owner, group and mode.
const ACCESS_ATTRIBUTES: [&str; 2] = ["system.posix_acl_access", "security.selinux"];

pub(super) struct Original {
    pub(super) text: Vec<u8>,
    pub(super) metadata: Metadata,
    attributes: Vec<Option<Vec<u8>>>,
}

impl Original {
    /// Replacing a link would leave its target behind, and following it would reach outside the
    /// store. So this takes plain files only.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let read = || {
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            let file = match File::options().read(true).custom_flags(flags).open(path) {
                Err(error) if error.raw_os_error() == Some(libc::ELOOP) => return Ok(None),
                file => file?,
            };
            let metadata = file.metadata()?;
            if !metadata.is_file() {
                return Ok(None);
            }
            let attributes = ACCESS_ATTRIBUTES.iter().map(|name| attribute(&file, name));
            let attributes = attributes.collect::<io::Result<_>>()?;
            Ok(Some(Self { text: read_limited(file)?, metadata, attributes }))
        };
        read().map_err(Error::io("read", path))?.ok_or_else(|| Error::NotPlainFile(path.into()))
    }

    /// Whether only root and this file's owner can put another file in its place in `dir`.
    pub(super) fn is_in_private(&self, dir: &Path) -> Result<bool> {
        let dir = dir.metadata().map_err(Error::io("open", dir))?;
        Ok(dir.mode() & 0o022 == 0 && [0, self.metadata.uid()].contains(&dir.uid()))
    }

    /// The mode comes last: without the ACL, its group bits could let more users in.
    pub(super) fn copy_access_to(&self, file: &File) -> io::Result<()> {
        fchown(file, Some(self.metadata.uid()), Some(self.metadata.gid()))?;
        for (name, wanted) in ACCESS_ATTRIBUTES.iter().zip(&self.attributes) {
            match wanted {
                _ if *wanted == attribute(file, name)? => {}
                Some(wanted) => file.set_xattr(name, wanted)?,
                None => file.remove_xattr(name)?,
            }
        }
        file.set_permissions(Permissions::from_mode(self.metadata.mode() & 0o777))
    }
}

fn attribute(file: &File, name: &str) -> io::Result<Option<Vec<u8>>> {
    match file.get_xattr(name) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        other => other,
    }
}
