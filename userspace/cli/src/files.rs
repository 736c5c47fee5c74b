//! Input and output. The path `-` is standard input or output.

use anyhow::{ensure, Context, Result};
use rustix::fs::{fallocate, FallocateFlags};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use tinkey::Zeroizing;

/// Standard output's reader has gone, which needs no message.
#[derive(Debug)]
pub struct ClosedPipe;

impl Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output is closed")
    }
}

pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether two outputs would overwrite each other, or run together.
pub fn are_one(first: &Path, second: &Path) -> bool {
    let place = |path: &Path| {
        let path = if is_standard(path) { Path::new("/dev/stdout") } else { path };
        // A file that does not exist yet is known by its directory and its name.
        let (found, name) = match path.metadata() {
            Ok(file) => (file, None),
            Err(_) => {
                (std::path::absolute(path).ok()?.parent()?.metadata().ok()?, path.file_name())
            }
        };
        Some((found.dev(), found.ino(), name.map(OsStr::to_owned)))
    };
    first == second || place(first).is_some_and(|own| Some(own) == place(second))
}

/// What to call an input in a message.
pub fn name(path: &Path) -> String {
    if is_standard(path) {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// Hands an input to `read`, unbuffered: the standard library never wipes its buffer.
pub fn with_input<T>(path: &Path, read: impl FnOnce(File) -> io::Result<T>) -> Result<T> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    let file = if is_standard(path) {
        // A second reader would find it empty, and might sign that.
        ensure!(
            !TAKEN.swap(true, Ordering::Relaxed),
            "two inputs are standard input: name a file for one"
        );
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::open(path)
    };
    file.and_then(read).with_context(|| format!("cannot read {}", name(path)))
}

/// Reads an input of at most `limit` bytes into a buffer that never moves.
pub fn read(path: &Path, limit: usize) -> Result<Zeroizing<Vec<u8>>> {
    with_input(path, |mut file| {
        let mut bytes = Zeroizing::new(vec![0; limit + 1]);
        let mut length = 0;
        while length <= limit {
            match file.read(&mut bytes[length..])? {
                0 => {
                    bytes.truncate(length);
                    return Ok(bytes);
                }
                more => length += more,
            }
        }
        Err(io::Error::other(format!("it is too large: the limit is {} KiB", limit >> 10)))
    })
}

/// Reads an input of many megabytes, for which `job` names what takes at most `limit` bytes. A file
/// that is too long is not even read.
pub fn read_long(path: &Path, limit: usize, job: &str) -> Result<Vec<u8>> {
    with_input(path, |mut file| {
        let left = file.metadata()?.len().saturating_sub(file.stream_position().unwrap_or(0));
        let mut bytes = Vec::new();
        if left > limit as u64 || file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
            let limit = limit >> 20;
            return Err(io::Error::other(format!("it is too large: {job} up to {limit} MiB")));
        }
        Ok(bytes)
    })
}

/// Writes a finished result. A new file gets `mode`, less the umask.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    if is_standard(path) {
        return print(bytes);
    }
    let existed = path.symlink_metadata().is_ok();
    let written = overwrite(path, bytes, mode);
    if written.is_err() && !existed {
        let _ = fs::remove_file(path);
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Reserves the room first, so that a full disk leaves the old contents. Unlike a rename, this
/// respects links, devices and the file's owner.
fn overwrite(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut file =
        File::options().write(true).create(true).truncate(false).mode(mode).open(path)?;
    if !file.metadata()?.is_file() {
        return file.write_all(bytes);
    }
    // Any other error says that there is nothing to reserve, or no way to.
    if let Err(full @ (Errno::NOSPC | Errno::DQUOT)) =
        fallocate(&file, FallocateFlags::KEEP_SIZE, 0, bytes.len() as u64)
    {
        return Err(full.into());
    }
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)
}

/// Writes to standard output.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let stdout = io::stdout().as_fd().try_clone_to_owned();
    match stdout.and_then(|stdout| File::from(stdout).write_all(bytes.as_ref())) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(error).context(ClosedPipe),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error, if anyone listens.
pub fn note(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
