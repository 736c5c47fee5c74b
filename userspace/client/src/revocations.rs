//! The file that lists a store's revoked keys. docs/formats.md has its format.

use crate::plain_file::open_plain;
use crate::{Error, Fingerprint, Hash, Result};
use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use tinkey_abi::MAX_REVOKED;

/// Room for a full list with long names. A file that goes on is taken for one that is cut short.
const MAX_FILE_LEN: u64 = 512 * MAX_REVOKED as u64;
const END: &str = "end ";

/// The keys that a store has revoked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Revocations(BTreeMap<Fingerprint, String>);

impl Revocations {
    /// Whether the key with this fingerprint is revoked.
    pub fn contains(&self, key: Fingerprint) -> bool {
        self.0.contains_key(&key)
    }

    /// Each key, in the order of the fingerprints.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Fingerprint> + '_ {
        self.0.keys().copied()
    }

    /// The name is a note for whoever reads the file.
    pub(crate) fn insert(&mut self, key: Fingerprint, name: &str) -> Result<()> {
        self.0.entry(key).or_insert_with(|| format!("{name:?}"));
        (self.0.len() <= MAX_REVOKED).then_some(()).ok_or(Error::RevocationsFull)
    }

    /// A file that does not exist is an empty list.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let (list, faults) = Self::salvage(path)?;
        let damaged = |fault| Err(Error::DamagedRevocations { path: path.into(), fault });
        faults.into_iter().next().map_or(Ok(list), damaged)
    }

    /// The entries that are whole, and a description of each fault.
    pub(crate) fn salvage(path: &Path) -> Result<(Self, Vec<String>)> {
        let mut bytes = Vec::new();
        match open_plain(path).and_then(|file| file.take(MAX_FILE_LEN).read_to_end(&mut bytes)) {
            // A link that leads nowhere has lost its list.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
                return Ok(Default::default())
            }
            read => read.map_err(Error::io("read", path))?,
        };
        let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
        Ok(Self::parse(&text))
    }

    fn parse(text: &str) -> (Self, Vec<String>) {
        let (mut list, mut faults, mut count) = (Self::default(), Vec::new(), None);
        for (line, number) in text.lines().map(str::trim_ascii).zip(1u64..) {
            if let Some((key, name)) = parse_entry(line) {
                list.0.insert(key, name.into());
            } else if let Some(stated) =
                line.strip_prefix(END).and_then(|n| n.parse::<usize>().ok())
            {
                count = Some(stated);
            } else if !line.is_empty() && faults.len() < 100 {
                faults.push(format!("line {number} fails its checksum"));
            }
        }
        match (count, list.0.len()) {
            (None, _) => faults.push("its last line is missing".into()),
            (Some(stated), found) if stated != found => {
                faults.push(format!("its last line counts {stated} keys, but it lists {found}"));
            }
            (Some(_), _) => {}
        }
        (list, faults)
    }

    pub(crate) fn to_text(&self) -> String {
        let entries = self.0.iter().map(|(key, name)| format!("{key} {name}"));
        let lines = entries.map(|entry| format!("{entry} {}\n", checksum(&entry)));
        lines.chain([format!("{END}{}\n", self.0.len())]).collect()
    }
}

fn parse_entry(line: &str) -> Option<(Fingerprint, &str)> {
    let (entry, _) = line.rsplit_once(' ').filter(|&(entry, sum)| checksum(entry) == sum)?;
    let (key, name) = entry.split_once(' ')?;
    Some((key.parse().ok()?, name))
}

fn checksum(entry: &str) -> String {
    base16ct::lower::encode_string(&Hash::Sha256.digest(&[entry.as_bytes()])[..4])
}

/// Follows the file for the unprotected engine, which no other process can tell of a change.
///
/// It has no lock, because a child of `fork` could inherit one that is taken.
pub(crate) struct Watch {
    path: PathBuf,
    start: Instant,
    /// The microseconds after `start` at which the last look runs out.
    valid_until: AtomicU64,
    /// A hash of the inode, the length and the time of change that the file had when it was last read.
    version: AtomicU64,
    hasher: RandomState,
}

impl Watch {
    /// How long one look at the file lasts. So whoever revokes a key waits this long.
    pub(crate) const LEASE: Duration = Duration::from_millis(10);

    pub(crate) fn new(path: &Path) -> Self {
        let (valid_until, version, hasher) = Default::default();
        Self { path: path.into(), start: Instant::now(), valid_until, version, hasher }
    }

    /// Calls `apply` with the list, if that is new or has changed.
    pub(crate) fn follow(&self, apply: impl FnOnce(Revocations)) -> Result<()> {
        let now = self.start.elapsed();
        if now < Duration::from_micros(self.valid_until.load(SeqCst)) {
            return Ok(());
        }
        let file = fs::metadata(&self.path).ok();
        let version = self
            .hasher
            .hash_one(file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())));
        if self.version.load(SeqCst) != version {
            apply(Revocations::read(&self.path)?);
            self.version.store(version, SeqCst);
        }
        self.valid_until.store((now + Self::LEASE).as_micros() as u64, SeqCst);
        Ok(())
    }
}
