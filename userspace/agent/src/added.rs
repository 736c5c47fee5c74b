//! The keys that clients have added. They are wrapped, and exist only in this process.

use crate::constraints::Constraints;
use crate::route::Route;
use anyhow::{ensure, Context, Result};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tinkey::Key;

const MAX_KEYS: usize = 1024;
/// Three quarters of the largest list, which the store's keys must fit into as well.
const MAX_LISTED_LEN: usize = 192 << 10;
const MAX_REQUESTS_LEN: usize = 4 << 20;
/// A wait does not count the time in suspend, so it is cut into pieces.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub struct AddedKey {
    /// Its public key or its certificate. A key that has both is added twice.
    pub blob: Vec<u8>,
    pub comment: Vec<u8>,
    pub key: Key,
    pub constraints: Constraints,
    /// The length of the request that added it, which is a measure of the memory that it takes.
    pub request_len: usize,
}

type List = Vec<Arc<AddedKey>>;

#[derive(Default)]
pub struct AddedKeys {
    list: Mutex<List>,
    grown: Condvar,
}

impl AddedKeys {
    /// In the order in which they were first added.
    pub fn all(&self) -> List {
        self.current().clone()
    }

    pub fn find(&self, blob: &[u8]) -> Option<Arc<AddedKey>> {
        self.current().iter().find(|added| added.blob == blob).cloned()
    }

    /// Adding a key again replaces its comment and its constraints.
    pub fn insert(&self, new: AddedKey, route: &Route) -> Result<()> {
        let mut list = self.current();
        let mut next = list.clone();
        match next.iter_mut().find(|old| old.blob == new.blob) {
            Some(old) => {
                ensure!(old.constraints.show_to(route), "it may not be changed from that host");
                *old = Arc::new(new);
            }
            None => next.push(Arc::new(new)),
        }
        let listed: usize = next.iter().map(|key| 8 + key.blob.len() + key.comment.len()).sum();
        let requests: usize = next.iter().map(|key| key.request_len).sum();
        ensure!(
            next.len() <= MAX_KEYS && listed <= MAX_LISTED_LEN && requests <= MAX_REQUESTS_LEN,
            "the agent is full: remove some keys with `ssh-add -d`"
        );
        *list = next;
        self.grown.notify_one();
        Ok(())
    }

    pub fn remove(&self, blob: &[u8], route: &Route) -> Result<()> {
        let mut list = self.current();
        let index = list.iter().position(|key| key.blob == blob && key.constraints.show_to(route));
        list.remove(index.context("it is not among the keys from `ssh-add`")?);
        Ok(())
    }

    pub fn clear(&self) {
        self.current().clear();
    }

    /// Drops each key when its time is up, even if no client comes.
    pub fn expire_forever(&self) -> ! {
        let mut list = self.current();
        loop {
            let next = list.iter().filter_map(|key| key.constraints.time_left()).min();
            let wait = next.map_or(Duration::MAX, |left| left.min(LONGEST_WAIT));
            list = self.grown.wait_timeout(list, wait).unwrap_or_else(PoisonError::into_inner).0;
            drop_expired(&mut list);
        }
    }

    fn current(&self) -> MutexGuard<'_, List> {
        let mut list = self.list.lock().unwrap_or_else(PoisonError::into_inner);
        drop_expired(&mut list);
        list
    }
}

fn drop_expired(list: &mut List) {
    list.retain(|key| key.constraints.time_left() != Some(Duration::ZERO));
}
