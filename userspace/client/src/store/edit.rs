//! Changes to a store's entries. Each has one step that makes it happen, so a kill or a full disk leaves
//! either the old state or the new.

use super::files::{read, remove_if_present, PRIVATE, PUBLIC};
use super::index::Index;
use super::layout::Store;
use super::objects::Entry;
use super::original::Original;
use super::writer::Writer;
use crate::record::{Attributes, Record};
use crate::{Certificate, Error, Hash, Key, Result};
use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The turn to change a store. What is read from the store meanwhile stays true.
pub struct Edit<'a> {
    pub(super) store: &'a Store,
    pub(super) writer: Writer<'a>,
}

impl Store {
    /// Waits for the turn to write.
    #[doc(hidden)]
    pub fn edit(&self) -> Result<Edit<'_>> {
        Ok(Edit { store: self, writer: Writer::new(&self.dir)? })
    }

    /// As [`Store::edit`], for a store that may not exist yet.
    #[doc(hidden)]
    pub fn create_and_edit(&self) -> Result<Edit<'_>> {
        self.create_dir().and_then(|()| self.edit())
    }

    /// Where a key's *side files* are, or would be: its certificates for X.509 and for SSH, its ID and
    /// its record.
    fn side_files(&self, name: &str) -> Result<[PathBuf; 4]> {
        Ok([
            self.certificate_path(name)?,
            self.ssh_certificate_path(name)?,
            self.id_path(name)?,
            self.record_path(&Entry::Key(name.into()))?,
        ])
    }
}

impl Edit<'_> {
    /// Adds a key under a free name. Its side files come first, and count only once the key is there.
    pub fn insert(
        &self,
        name: &str,
        key: &Key,
        record: &Record,
        chain: &[Certificate],
    ) -> Result<()> {
        self.store.check_insert(name, key.vault_id())?;
        let (entry, path) = (Entry::Key(name.into()), self.store.key_path(name)?);
        self.remove_side_files(name)?;
        let insert = || {
            // Clients pair objects by ID, and an earlier key of this name may have left some behind.
            let public = key.public_key().to_der();
            let is_foreign = |object: &Attributes| {
                object.get(&Record::PUBLIC_KEY_INFO).is_some_and(|own| *own != public)
            };
            if self.store.loose_objects(&self.store.default_id(name)?)?.iter().any(is_foreign) {
                self.write_id(name, &Hash::Sha256.digest(&[&public])[..20])?;
            }
            if *record == Record::default() {
                self.index(&entry, &self.store.tags(&entry)?, false);
            } else {
                self.set_key_record(name, key, record)?;
            }
            if !chain.is_empty() {
                self.set_chain(name, key, chain)?;
            }
            self.writer.create(&path, &key.to_pem(), Error::KeyExists(name.into()))
        };
        insert().inspect_err(|_| {
            // Only the last sync can fail with the key in place.
            if !path.exists() {
                let _ = self.remove_side_files(name);
            }
        })
    }

    /// Replaces the file of a key, and keeps who may read it. `also` runs once nothing but a kill can
    /// keep that from happening.
    pub fn replace_key_and(
        &self,
        name: &str,
        make: impl FnOnce(&Key) -> Result<Key>,
        also: impl FnOnce() -> Result<()>,
    ) -> Result<Key> {
        let path = self.store.key_path(name)?;
        self.store.check_no_rekey()?;
        if path.is_symlink() {
            return Err(Error::KeyIsLink(path));
        }
        let original = Original::read(&path)?;
        let key = make(&Key::from_pem(&original.text)?)?;
        let staged = self.writer.stage(&path, &key.to_pem(), &original)?;
        also()?;
        staged.persist(&path).map_err(|failure| Error::io("write", &path)(failure.error))?;
        self.writer.sync().map(|()| key)
    }

    /// Replaces the record of a key.
    pub fn set_key_record(&self, name: &str, key: &Key, record: &Record) -> Result<()> {
        let record = Record { key: Some(key.fingerprint()), ..record.clone() };
        self.write_record(&Entry::Key(name.into()), &record, PUBLIC)
    }

    /// Replaces or creates `NAME.obj`, or deletes it if `record` has no part.
    pub fn set_objects(&self, name: &str, record: &Record, is_private: bool) -> Result<()> {
        let entry = Entry::Objects(name.into());
        if record.parts.is_empty() {
            let path = self.store.record_path(&entry)?;
            return self
                .retagging(&entry, BTreeSet::new(), || self.remove(&path))
                .and_then(|()| self.writer.sync());
        }
        let record = Record { waits_for: None, ..record.clone() };
        self.write_record(&entry, &record, if is_private { PRIVATE } else { PUBLIC })
    }

    /// Replaces a key's certificates. One must be the key's own.
    pub fn set_chain(&self, name: &str, key: &Key, chain: &[Certificate]) -> Result<()> {
        let chain = Certificate::chain(chain, key.try_public_key()?)
            .ok_or_else(|| Error::OtherCertificate(name.into()))?;
        let text: String = chain.iter().map(Certificate::to_pem).collect();
        Error::check_limit("certificate chain", text.as_bytes(), Certificate::MAX_FILE_LEN)?;
        self.writer.replace(&self.store.certificate_path(name)?, text, PUBLIC)
    }

    /// Deletes a key and its side files. The objects in `heirs` appear at that same moment, in the entry
    /// that is returned.
    pub fn remove_key(&self, name: &str, heirs: &Record) -> Result<Entry> {
        let entry = self.bequeath(&self.store.key_path(name)?, heirs)?;
        self.remove_side_files(name).and_then(|()| self.writer.sync()).map(|()| entry)
    }

    /// The same for a key's certificates.
    pub fn remove_chain(&self, name: &str, heirs: &Record) -> Result<Entry> {
        self.bequeath(&self.store.certificate_path(name)?, heirs)
    }

    fn bequeath(&self, path: &Path, heirs: &Record) -> Result<Entry> {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // A second try, after a kill, gets the same name, and so replaces what the first has left.
        let changed = path
            .symlink_metadata()
            .and_then(|file| file.modified())
            .map_err(Error::io("delete", path))?;
        let text = read(path).ok().flatten().unwrap_or_default();
        let digest = Hash::Sha256.digest(&[format!("{file}{changed:?}").as_bytes(), &text]);
        let name = base16ct::lower::encode_string(&digest[..8]);
        let entry = Entry::Objects(name.clone());
        if heirs.parts.is_empty() {
            return self.remove(path).and_then(|()| self.writer.sync()).map(|()| entry);
        }
        self.write_record(&entry, &Record { waits_for: Some(file), ..heirs.clone() }, PUBLIC)?;
        self.remove(path)
            .inspect_err(|_| drop(self.set_objects(&name, &Record::default(), false)))?;
        self.writer.sync()?;
        // This only keeps a later file of that name from hiding them again.
        let _ = self.set_objects(&name, heirs, false);
        Ok(entry)
    }

    /// Gives a key and its side files a free name. A kill may leave the key under both.
    pub(super) fn rename(&self, old: &str, new: &str) -> Result<()> {
        let (store, path) = (self.store, self.store.key_path(new)?);
        if path.symlink_metadata().is_ok() {
            return Err(Error::KeyExists(new.into()));
        }
        self.remove_side_files(new)?;
        let link = || {
            for (from, to) in store.side_files(old)?.iter().zip(store.side_files(new)?) {
                match fs::hard_link(from, &to) {
                    Err(error) if error.kind() != ErrorKind::NotFound => {
                        return Err(Error::io("write", &to)(error))
                    }
                    _ => {}
                }
            }
            // An ID that follows the name would part the key from its objects, or join it to others.
            let ids = [store.default_id(old)?, store.default_id(new)?];
            let is_shared = |id| store.loose_objects(id).map(|objects| !objects.is_empty());
            if ids[0] != ids[1] && (is_shared(&ids[0])? || is_shared(&ids[1])?) {
                self.write_id(new, &ids[0])?;
            }
            let entry = Entry::Key(new.into());
            self.index(&entry, &store.tags(&entry).unwrap_or_default(), false);
            self.writer.sync()?;
            fs::hard_link(store.key_path(old)?, &path).map_err(Error::io("write", &path))
        };
        link().inspect_err(|_| drop(self.remove_side_files(new)))?;
        self.writer.sync()?;
        self.remove_key(old, &Record::default()).map(drop)
    }

    pub(super) fn set_id(&self, name: &str, id: &[u8]) -> Result<()> {
        let key = self.store.key(name)?;
        let mut record = self.store.key_record(name, &key)?;
        if record == Record::default() {
            return self.write_id(name, id);
        }
        for part in [Record::PRIVATE, Record::PUBLIC] {
            record.parts.entry(part).or_default().insert(Record::ID, id.into());
        }
        self.set_key_record(name, &key, &record)
    }

    fn write_id(&self, name: &str, id: &[u8]) -> Result<()> {
        let entry = Entry::Key(name.into());
        let mut tags = self.store.tags(&entry).unwrap_or_default();
        tags.remove(&self.store.default_id(name).unwrap_or_default());
        tags.insert(id.into());
        self.retagging(&entry, tags, || {
            self.writer.replace_shared(&self.store.id_path(name)?, id, PUBLIC)
        })
    }

    /// Also those that an earlier key of that name has left behind.
    fn remove_side_files(&self, name: &str) -> Result<()> {
        let files = self.store.side_files(name)?;
        self.retagging(&Entry::Key(name.into()), BTreeSet::new(), || {
            files.iter().try_for_each(|file| self.remove(file))
        })
    }

    fn remove(&self, path: &Path) -> Result<()> {
        remove_if_present(path).map_err(Error::io("delete", path))
    }

    fn write_record(&self, entry: &Entry, record: &Record, mode: u32) -> Result<()> {
        let (path, text) = (self.store.record_path(entry)?, record.to_pem()?);
        let mut tags: BTreeSet<_> = record.tags().cloned().collect();
        if let Entry::Key(name) = entry {
            tags.extend(Some(self.store.default_id(name)?).filter(|id| id != name.as_bytes()));
        }
        self.index(entry, &BTreeSet::new(), true);
        self.retagging(entry, tags, || self.writer.replace_shared(&path, text.as_bytes(), mode))
    }

    /// Makes a change after which `entry` has these tags, and keeps the index in step.
    fn retagging(
        &self,
        entry: &Entry,
        tags: BTreeSet<Vec<u8>>,
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let index = Index(&self.store.dir);
        let before = if index.exists() {
            self.store.tags(entry).unwrap_or_default()
        } else {
            BTreeSet::new()
        };
        self.index(entry, &(&tags - &before), false);
        change()?;
        before.difference(&tags).for_each(|tag| index.remove(tag, &entry.record_file()));
        Ok(())
    }

    /// Adds to the index. A store has none until its first record `needs_one`.
    fn index(&self, entry: &Entry, tags: &BTreeSet<Vec<u8>>, needs_one: bool) {
        let index = Index(&self.store.dir);
        if needs_one {
            self.store.mend_index(&self.writer);
        }
        let add = || {
            tags.iter()
                .try_for_each(|tag| index.add(tag, &entry.record_file()))
                .and_then(|()| index.sync(tags))
        };
        if !tags.is_empty() && self.writer.keeps_index.get() && add().is_err() {
            self.writer.keeps_index.set(false);
            index.mark_stale();
        }
    }
}
