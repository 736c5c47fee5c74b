//! The SSH certificate of a key in the store, which is the file `NAME-cert.pub` there.

use crate::public::{self, Certificate};
use crate::wire;
use anyhow::{ensure, Context, Result};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io::Read;
use tinkey::{PublicKey, Store};

const MAX_FILE_LEN: u64 = 64 << 10;

/// The blob of the certificate of the key `name`, whose own blob is `key`. A file that an earlier key
/// of that name has left behind is an error.
pub fn certificate(store: &Store, name: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let path = store.dir().join(format!("{name}-cert.pub"));
    // Opening a FIFO would otherwise wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    match rustix::fs::open(&path, flags, Mode::empty()) {
        Err(Errno::NOENT) => Ok(None),
        Err(error) => Err(error.into()),
        Ok(file) => read(file.into(), key).map(Some),
    }
    .with_context(|| format!("cannot offer {}", path.display()))
}

fn read(file: File, key: &[u8]) -> Result<Vec<u8>> {
    ensure!(file.metadata()?.is_file(), "it is no regular file");
    let mut line = Vec::new();
    file.take(MAX_FILE_LEN + 1).read_to_end(&mut line)?;
    parse(&line, key)
}

/// Checks that `file` holds an OpenSSH certificate of `key`, so that the agent would offer it.
pub fn check_certificate(file: &[u8], key: &PublicKey) -> Result<()> {
    parse(file, &public::from_line(&key.to_openssh()?)?).map(drop)
}

fn parse(file: &[u8], key: &[u8]) -> Result<Vec<u8>> {
    ensure!(file.len() as u64 <= MAX_FILE_LEN, "it is larger than 64 KiB");
    let blob = public::from_line(&String::from_utf8_lossy(file))?;
    let certificate = Certificate::parse(&blob)?.context("it is a key, and no certificate")?;
    ensure!(wire::strings(&certificate.key) == key, "it is the certificate of another key");
    Ok(blob)
}
