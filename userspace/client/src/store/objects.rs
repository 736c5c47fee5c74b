//! Reads what the PKCS#11 library keeps in a store, and looks it up by label or ID.

use super::files::{read, read_own};
use super::index::Index;
use super::layout::{is_key_name, uri, Store};
use super::writer::Writer;
use crate::record::{Attributes, Record};
use crate::{Error, Hash, Key, Result};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// GnuTLS cannot use a key whose ID is longer.
const MAX_ID_LEN: usize = 128;

/// A key with its side files, or a file of objects that belong to no key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    /// `NAME.key`.
    Key(String),
    /// `NAME.obj`.
    Objects(String),
}

impl Entry {
    /// The entry that a file is a part of, if its extension is one of these.
    fn of_file(file: &str, extensions: &[&str]) -> Option<Self> {
        let (name, extension) = file
            .rsplit_once('.')
            .filter(|(name, own)| is_key_name(name) && extensions.contains(own))?;
        Some(if extension == "obj" { Self::Objects(name.into()) } else { Self::Key(name.into()) })
    }

    /// The name of the file that holds its record.
    pub(super) fn record_file(&self) -> String {
        match self {
            Self::Key(name) => format!("{name}.p11"),
            Self::Objects(name) => format!("{name}.obj"),
        }
    }
}

/// These serve tinkey's own PKCS#11 library, and are no part of the stable API.
#[doc(hidden)]
impl Store {
    /// The entries that have a file with one of these extensions, such as `key`, `crt` and `obj`.
    pub fn entries(&self, extensions: &[&str]) -> Result<BTreeSet<Entry>> {
        Ok(self.file_names()?.iter().filter_map(|file| Entry::of_file(file, extensions)).collect())
    }

    /// Every entry in which some object has `tag` for its label or its ID, and perhaps some others.
    pub fn entries_tagged(&self, tag: &[u8]) -> Result<BTreeSet<Entry>> {
        let named = str::from_utf8(tag).ok().filter(|name| self.check_exists(name).is_ok());
        let mut entries = BTreeSet::from_iter(named.map(|name| Entry::Key(name.into())));
        let index = Index(&self.dir);
        if !index.is_needed() && !entries.is_empty() {
            return Ok(entries);
        }
        let mended = || {
            self.mend_index(&Writer::if_free(&self.dir)?);
            index.look_up(tag)
        };
        match index.look_up(tag).or_else(|| index.is_needed().then(mended)?) {
            Some(files) => entries
                .extend(files.iter().filter_map(|file| Entry::of_file(file, &["p11", "obj"]))),
            None => {
                let may_have_it =
                    |entry: &Entry| self.tags(entry).map_or(true, |tags| tags.contains(tag));
                entries.extend(self.entries_with_tags()?.into_iter().filter(may_have_it));
            }
        }
        Ok(entries)
    }

    /// The record of a key, or an empty one.
    pub fn key_record(&self, name: &str, key: &Key) -> Result<Record> {
        let record = self.read_record(&Entry::Key(name.into()))?;
        Ok(record.filter(|record| record.key == Some(key.fingerprint())).unwrap_or_default())
    }

    /// The objects in `NAME.obj`, or an empty record.
    pub fn objects(&self, name: &str) -> Result<Record> {
        let is_waiting = |record: &Record| {
            record
                .waits_for
                .as_ref()
                .is_some_and(|file| self.dir.join(file).symlink_metadata().is_ok())
        };
        let record = self.read_record(&Entry::Objects(name.into()))?;
        Ok(record.filter(|record| !is_waiting(record)).unwrap_or_default())
    }

    /// The ID of a key whose record gives it none.
    pub fn default_id(&self, name: &str) -> Result<Vec<u8>> {
        let of_name = || {
            if name.len() > MAX_ID_LEN {
                Hash::Sha256.digest(&[name.as_bytes()])
            } else {
                name.into()
            }
        };
        Ok(read_own(&self.id_path(name)?, &self.dir)?.unwrap_or_else(of_name))
    }
}

impl Store {
    /// The key's `CKA_ID`. Unless it was given another, that is its name, or the SHA-256 of a name of
    /// more than 128 bytes.
    pub fn pkcs11_id(&self, name: &str) -> Result<Vec<u8>> {
        self.chosen(name, Record::ID)?.map_or_else(|| self.default_id(name), Ok)
    }

    /// The URI of a key in this store. It differs from [`Store::pkcs11_uri`] for a secret key, and
    /// if a PKCS#11 client has given the key a label other than its name.
    pub fn uri(&self, name: &str) -> Result<String> {
        let is_secret = self.key(name).is_ok_and(|key| key.key_type().is_secret());
        let class = if is_secret { "secret-key" } else { "private" };
        Ok(match self.chosen(name, Record::LABEL)? {
            None => uri(name.as_bytes(), None, class),
            Some(label) => uri(&label, Some(&self.pkcs11_id(name)?), class),
        })
    }

    /// An attribute that a client has given to the private half of a key.
    fn chosen(&self, name: &str, kind: u64) -> Result<Option<Vec<u8>>> {
        if !self.record_path(&Entry::Key(name.into()))?.exists() {
            return Ok(None);
        }
        let mut record = self.key_record(name, &self.key(name)?)?;
        Ok(record.parts.get_mut(&Record::PRIVATE).and_then(|part| part.remove(&kind)))
    }

    pub(super) fn record_path(&self, entry: &Entry) -> Result<PathBuf> {
        let (Entry::Key(name) | Entry::Objects(name)) = entry;
        Ok(self.key_path(name)?.with_file_name(entry.record_file()))
    }

    fn read_record(&self, entry: &Entry) -> Result<Option<Record>> {
        read(&self.record_path(entry)?)?.map(|text| Record::from_pem(&text)).transpose()
    }

    /// The labels and IDs in an entry, but for a key's own name.
    pub(super) fn tags(&self, entry: &Entry) -> Result<BTreeSet<Vec<u8>>> {
        let mut tags: BTreeSet<_> =
            self.read_record(entry)?.iter().flat_map(Record::tags).cloned().collect();
        if let Entry::Key(name) = entry {
            tags.extend(Some(self.default_id(name)?).filter(|id| id != name.as_bytes()));
        }
        Ok(tags)
    }

    /// The objects that belong to no key's entry and have this ID. One that cannot be read is left out.
    pub(super) fn loose_objects(&self, id: &[u8]) -> Result<Vec<Attributes>> {
        if !Index(&self.dir).is_needed() {
            return Ok(Vec::new());
        }
        let records = self.entries_tagged(id)?.into_iter().filter_map(|entry| match entry {
            Entry::Objects(name) => self.objects(&name).ok(),
            Entry::Key(_) => None,
        });
        let has_id = |object: &Attributes| object.get(&Record::ID).is_some_and(|own| own == id);
        Ok(records.flat_map(|record| record.parts.into_values()).filter(has_id).collect())
    }

    fn entries_with_tags(&self) -> Result<BTreeSet<Entry>> {
        let is_long_key =
            |file: &str| file.strip_suffix(".key").is_some_and(|name| name.len() > MAX_ID_LEN);
        let entry = |file: &String| {
            Entry::of_file(file, if is_long_key(file) { &["key"] } else { &["id", "p11", "obj"] })
        };
        Ok(self.file_names()?.iter().filter_map(entry).collect())
    }

    /// Makes the index whole, if it is not. If that fails, searches are only slower.
    pub(super) fn mend_index(&self, writer: &Writer<'_>) {
        let index = Index(&self.dir);
        let mend = || {
            index.create().ok()?;
            index.mark_stale();
            for entry in self.entries_with_tags().ok()? {
                // A damaged record has no object that could be found.
                let tags = self
                    .tags(&entry)
                    .or_else(|error| {
                        matches!(error, Error::DamagedRecord(_)).then(BTreeSet::new).ok_or(())
                    })
                    .ok()?;
                tags.iter().try_for_each(|tag| index.add(tag, &entry.record_file())).ok()?;
            }
            writer.sync_file_system().and_then(|()| index.mark_busy()).ok()
        };
        if !writer.keeps_index.get() {
            writer.keeps_index.set(mend().is_some());
        }
    }
}
