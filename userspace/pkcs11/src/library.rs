//! The state that lives from `C_Initialize` to `C_Finalize`: the tokens, their sessions, and the objects
//! with their handles.

use crate::digest::Digesting;
use crate::error::Result;
use crate::object::{Object, Place};
use crate::operation::{Check, Crypt, Operation, Proof};
use crate::settings::Settings;
use cryptoki_sys::*;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Arc;
use tinkey::token::Entry;
use tinkey::Hsm;

/// The handle of each part of an entry.
pub type Parts = BTreeMap<u64, CK_OBJECT_HANDLE>;

pub struct Library {
    /// The process that last called `C_Initialize`.
    pub pid: u32,
    pub tokens: BTreeMap<CK_SLOT_ID, Token>,
    sessions: BTreeMap<CK_SESSION_HANDLE, Session>,
    objects: BTreeMap<CK_OBJECT_HANDLE, (CK_SLOT_ID, Arc<Object>)>,
}

pub struct Token {
    pub settings: Arc<Settings>,
    /// What computes with the keys. It is `None` while the device cannot be opened, or while the
    /// unprotected engine waits for its PIN.
    pub hsm: Option<Hsm>,
    /// Who is logged in.
    pub user: Option<CK_USER_TYPE>,
    /// The entries of the store as they were last read.
    known: BTreeMap<Entry, Parts>,
}

#[derive(Default)]
pub struct Session {
    pub slot: CK_SLOT_ID,
    pub writable: bool,
    pub search: Option<std::vec::IntoIter<CK_OBJECT_HANDLE>>,
    pub signing: Option<Operation<Proof>>,
    pub verification: Option<Operation<Check>>,
    pub encryption: Option<Operation<Crypt>>,
    pub decryption: Option<Operation<Crypt>>,
    pub digesting: Option<Digesting>,
    /// The objects that end with this session.
    objects: BTreeSet<CK_OBJECT_HANDLE>,
}

/// No handle is given twice in a process, so a stale one never names something else.
fn new_handle() -> CK_ULONG {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Token {
    pub fn new(settings: Settings, hsm: Option<Hsm>) -> Self {
        Self { settings: Arc::new(settings), hsm, user: None, known: BTreeMap::new() }
    }

    fn log_out(&mut self) {
        self.user = None;
        if self.settings.needs_pin() {
            self.hsm = None;
        }
    }
}

impl Library {
    pub fn new(tokens: BTreeMap<CK_SLOT_ID, Token>) -> Self {
        Self {
            pid: std::process::id(),
            tokens,
            sessions: BTreeMap::new(),
            objects: BTreeMap::new(),
        }
    }

    pub fn token(&mut self, slot: CK_SLOT_ID) -> Result<&mut Token> {
        self.tokens.get_mut(&slot).ok_or(CKR_SLOT_ID_INVALID)
    }

    pub fn open_session(&mut self, slot: CK_SLOT_ID, writable: bool) -> CK_SESSION_HANDLE {
        let handle = new_handle();
        self.sessions.insert(handle, Session { slot, writable, ..Session::default() });
        handle
    }

    pub fn session(&mut self, handle: CK_SESSION_HANDLE) -> Result<&mut Session> {
        self.sessions.get_mut(&handle).ok_or(CKR_SESSION_HANDLE_INVALID)
    }

    pub fn sessions(&self, slot: CK_SLOT_ID) -> impl Iterator<Item = &Session> {
        self.sessions.values().filter(move |session| session.slot == slot)
    }

    /// The last one logs out. Handles of stored objects go on working, as servers keep them.
    pub fn close_session(&mut self, handle: CK_SESSION_HANDLE) -> Result {
        let session = self.sessions.remove(&handle).ok_or(CKR_SESSION_HANDLE_INVALID)?;
        session.objects.iter().for_each(|object| drop(self.objects.remove(object)));
        if self.sessions(session.slot).next().is_none() {
            self.token(session.slot)?.log_out();
        }
        Ok(())
    }

    pub fn close_all_sessions(&mut self, slot: CK_SLOT_ID) {
        let handles: Vec<_> = self
            .sessions
            .iter()
            .filter(|(_, own)| own.slot == slot)
            .map(|(&handle, _)| handle)
            .collect();
        handles.into_iter().for_each(|handle| _ = self.close_session(handle));
    }

    /// Ends private session objects, the handles of all private objects, and operations with private or
    /// secret keys.
    pub fn log_out(&mut self, slot: CK_SLOT_ID) -> Result {
        let is_private = |_: &_, (own, object): &mut (CK_SLOT_ID, Arc<Object>)| {
            *own == slot && object.is(CKA_PRIVATE)
        };
        let mut ended: BTreeMap<_, _> = self.objects.extract_if(.., is_private).collect();
        for session in self.sessions.values_mut().filter(|session| session.slot == slot) {
            session.objects.retain(|handle| !ended.contains_key(handle));
            (session.signing, session.decryption) = (None, None);
            session.verification.take_if(|own| matches!(own.work.proof, Proof::Tag(_)));
            session.encryption.take_if(|own| matches!(own.work, Crypt::Aes(_)));
        }
        let token = self.tokens.get_mut(&slot).ok_or(CKR_SLOT_ID_INVALID)?;
        // A worker that can no longer read the store still finds its keys, under new handles.
        for handle in token.known.values_mut().flat_map(Parts::values_mut) {
            if let Some(object) = ended.remove(handle) {
                *handle = new_handle();
                self.objects.insert(*handle, object);
            }
        }
        token.log_out();
        Ok(())
    }

    /// Looks up an object. A private one is hidden for as long as a PIN is still due.
    pub fn object(&self, slot: CK_SLOT_ID, handle: CK_OBJECT_HANDLE) -> Option<&Arc<Object>> {
        let token = self.tokens.get(&slot)?;
        let is_pin_due = token.settings.needs_pin() && token.user != Some(CKU_USER);
        let (own, object) = self.objects.get(&handle)?;
        (*own == slot && !(is_pin_due && object.is(CKA_PRIVATE))).then_some(object)
    }

    pub fn add_session_object(
        &mut self,
        session: CK_SESSION_HANDLE,
        object: Object,
    ) -> Result<CK_OBJECT_HANDLE> {
        let (handle, session) = (new_handle(), self.session(session)?);
        session.objects.insert(handle);
        let slot = session.slot;
        self.objects.insert(handle, (slot, Arc::new(object)));
        Ok(handle)
    }

    pub fn session_objects(&self, slot: CK_SLOT_ID) -> Vec<CK_OBJECT_HANDLE> {
        self.sessions(slot).flat_map(|session| &session.objects).copied().collect()
    }

    pub fn replace(&mut self, handle: CK_OBJECT_HANDLE, object: Object) -> Result {
        self.objects.get_mut(&handle).ok_or(CKR_OBJECT_HANDLE_INVALID)?.1 = Arc::new(object);
        Ok(())
    }

    pub fn forget(&mut self, handle: CK_OBJECT_HANDLE) -> Result {
        let (slot, object) = self.objects.remove(&handle).ok_or(CKR_OBJECT_HANDLE_INVALID)?;
        self.sessions.values_mut().for_each(|session| _ = session.objects.remove(&handle));
        if let Some(Place { entry, .. }) = &object.place {
            let known = &mut self.token(slot)?.known;
            known.entry(entry.clone()).or_default().retain(|_, own| *own != handle);
            if known[entry].is_empty() {
                known.remove(entry);
            }
        }
        Ok(())
    }

    /// Takes note of what an entry holds now. An object keeps its handle through any change of its
    /// attributes. If another key has taken its place, the old handle goes on naming the old key, as an
    /// open file would.
    pub fn learn(
        &mut self,
        slot: CK_SLOT_ID,
        entry: &Entry,
        objects: Vec<Object>,
    ) -> Result<Parts> {
        let (before, mut parts) = (self.known(slot, entry)?, Parts::new());
        for object in objects {
            let part = object.place.as_ref().ok_or(CKR_GENERAL_ERROR)?.part;
            let is_same = |handle: &_| {
                self.objects.get(handle).is_some_and(|(_, old)| old.identity() == object.identity())
            };
            let handle = before.get(&part).copied().filter(is_same).unwrap_or_else(new_handle);
            self.objects.insert(handle, (slot, Arc::new(object)));
            parts.insert(part, handle);
        }
        self.token(slot)?.known.insert(entry.clone(), parts.clone());
        Ok(parts)
    }

    /// Lets the handles of some parts follow them to another entry.
    pub fn move_parts(&mut self, slot: CK_SLOT_ID, from: &Entry, to: &Entry, parts: &[u64]) {
        let Some(Token { known, .. }) = self.tokens.get_mut(&slot) else { return };
        for &part in parts {
            let Some(handle) = known.get_mut(from).and_then(|own| own.remove(&part)) else {
                continue;
            };
            known.entry(to.clone()).or_default().insert(part, handle);
            if let Some((_, object)) = self.objects.get_mut(&handle) {
                Arc::make_mut(object).place = Some(Place { entry: to.clone(), part });
            }
        }
    }

    /// What [`Library::learn`] last gave for an entry.
    pub fn known(&mut self, slot: CK_SLOT_ID, entry: &Entry) -> Result<Parts> {
        Ok(self.token(slot)?.known.get(entry).cloned().unwrap_or_default())
    }

    pub fn known_entries(&mut self, slot: CK_SLOT_ID) -> Result<BTreeSet<Entry>> {
        Ok(self.token(slot)?.known.keys().cloned().collect())
    }
}
