//! The agent's socket.

use anyhow::{bail, ensure, Context, Result};
use rustix::fs::{fchmod, Mode};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

const BACKLOG: i32 = 128;

/// A listening socket that only its owner can connect to. Dropping it removes its file.
#[derive(Debug)]
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl Socket {
    /// Creates the socket. Of what may be at `path`, it replaces only a socket that nobody serves.
    pub fn bind(path: &Path) -> Result<Self> {
        let bind = || {
            remove_stale(path)?;
            let flags = SocketFlags::CLOEXEC;
            let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
            // Linux gives the file the socket's mode, so at no instant is it open to others.
            fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
            net::bind(&socket, &SocketAddrUnix::new(path)?)?;
            net::listen(&socket, BACKLOG)?;
            let inode = path.symlink_metadata()?.ino();
            anyhow::Ok(Self { listener: socket.into(), path: path.into(), inode })
        };
        bind().with_context(|| format!("cannot listen on {}", path.display()))
    }

    pub(crate) fn listener(&self) -> io::Result<UnixListener> {
        self.listener.try_clone()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.path.symlink_metadata().is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn remove_stale(path: &Path) -> Result<()> {
    let Ok(file) = path.symlink_metadata() else { return Ok(()) };
    ensure!(file.file_type().is_socket(), "it exists, and is no socket");
    match UnixStream::connect(path) {
        Ok(_) => bail!("another agent is listening there"),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(fs::remove_file(path)?),
        Err(error) => Err(error.into()),
    }
}
