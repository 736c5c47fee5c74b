//! The state that lives from `C_Initialize` to `C_Finalize`: the sessions, and the objects with their
//! handles.

use crate::decrypt::Decryption;
use crate::error::{ensure, Result};
use crate::object::{Object, Pair};
use crate::settings::Settings;
use crate::sign::Signing;
use cryptoki_sys::*;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Arc;
use tinkey::Hsm;

pub struct Library {
    pub settings: Arc<Settings>,
    /// The process that last called `C_Initialize`.
    pub pid: u32,
    /// What computes with the keys. It is `None` while the device cannot be opened, or while the
    /// unprotected engine waits for its PIN.
    pub hsm: Option<Hsm>,
    pub logged_in: bool,
    sessions: BTreeMap<CK_SESSION_HANDLE, Session>,
    objects: BTreeMap<CK_OBJECT_HANDLE, Object>,
    /// The keys of the store as they were last read, each with the handles of its objects.
    stored: BTreeMap<String, (Arc<Pair>, Vec<CK_OBJECT_HANDLE>)>,
}

#[derive(Default)]
pub struct Session {
    pub writable: bool,
    pub search: Option<std::vec::IntoIter<CK_OBJECT_HANDLE>>,
    pub signing: Option<Signing>,
    pub verification: Option<Signing>,
    pub decryption: Option<Decryption>,
    /// The objects that end with this session.
    objects: Vec<CK_OBJECT_HANDLE>,
}

/// No handle is given twice in a process, so a stale one never names something else.
fn new_handle() -> CK_ULONG {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Library {
    pub fn new(settings: Settings, hsm: Option<Hsm>) -> Self {
        Self {
            settings: Arc::new(settings),
            pid: std::process::id(),
            hsm,
            logged_in: false,
            sessions: BTreeMap::new(),
            objects: BTreeMap::new(),
            stored: BTreeMap::new(),
        }
    }

    pub fn open_session(&mut self, writable: bool) -> CK_SESSION_HANDLE {
        let handle = new_handle();
        self.sessions.insert(handle, Session { writable, ..Session::default() });
        handle
    }

    pub fn session(&mut self, handle: CK_SESSION_HANDLE) -> Result<&mut Session> {
        self.sessions.get_mut(&handle).ok_or(CKR_SESSION_HANDLE_INVALID)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.values()
    }

    pub fn close_session(&mut self, handle: CK_SESSION_HANDLE) -> Result {
        for object in self.sessions.remove(&handle).ok_or(CKR_SESSION_HANDLE_INVALID)?.objects {
            self.objects.remove(&object);
        }
        if self.sessions.is_empty() {
            self.log_out();
        }
        Ok(())
    }

    pub fn close_all_sessions(&mut self) {
        while let Some(&handle) = self.sessions.keys().next() {
            let _ = self.close_session(handle);
        }
    }

    pub fn log_out(&mut self) {
        self.logged_in = false;
        if self.settings.needs_pin() {
            self.hsm = None;
        }
    }

    /// Looks up an object. A private key is hidden for as long as a PIN is still due.
    pub fn object(&self, handle: CK_OBJECT_HANDLE) -> Option<&Object> {
        let pin_due = self.settings.needs_pin() && !self.logged_in;
        self.objects
            .get(&handle)
            .filter(|object| !(pin_due && matches!(object, Object::Private(_))))
    }

    pub fn add_session_object(
        &mut self,
        session: CK_SESSION_HANDLE,
        object: Object,
    ) -> Result<CK_OBJECT_HANDLE> {
        let handle = new_handle();
        self.session(session)?.objects.push(handle);
        self.objects.insert(handle, object);
        Ok(handle)
    }

    pub fn session_objects(&self) -> Vec<CK_OBJECT_HANDLE> {
        self.sessions().flat_map(|session| &session.objects).copied().collect()
    }

    pub fn destroy_object(&mut self, handle: CK_OBJECT_HANDLE) -> Result {
        let object = self.object(handle).ok_or(CKR_OBJECT_HANDLE_INVALID)?;
        ensure(!object.is_stored(), CKR_ACTION_PROHIBITED)?;
        self.objects.remove(&handle);
        for session in self.sessions.values_mut() {
            session.objects.retain(|&other| other != handle);
        }
        Ok(())
    }

    /// The handles of [`Pair::objects`] for a key of the store. They stay the same while its files
    /// do. After a change, the old handles go on naming the old key, as an open file would.
    pub fn add_stored(&mut self, pair: Pair) -> Vec<CK_OBJECT_HANDLE> {
        match self.stored.get(&pair.label) {
            Some((known, handles)) if **known == pair => handles.clone(),
            _ => {
                let pair = Arc::new(pair);
                let objects: Vec<_> = pair.objects().map(|object| (new_handle(), object)).collect();
                let handles: Vec<_> = objects.iter().map(|(handle, _)| *handle).collect();
                self.objects.extend(objects);
                self.stored.insert(pair.label.clone(), (pair, handles.clone()));
                handles
            }
        }
    }

    /// What [`Library::add_stored`] last gave for a key.
    pub fn stored_handles(&self, name: &str) -> Vec<CK_OBJECT_HANDLE> {
        self.stored.get(name).map(|(_, handles)| handles.clone()).unwrap_or_default()
    }

    pub fn stored_names(&self) -> Vec<String> {
        self.stored.keys().cloned().collect()
    }
}
