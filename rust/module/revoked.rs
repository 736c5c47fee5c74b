// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps the list of revoked keys, which only grows until an administrator locks the device.
//!
//! Every request looks its key up, so readers take no lock. An [`Editor`] publishes a whole new
//! list, and frees the old one after a grace period of RCU.

use crate::shims;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use kernel::prelude::*;
use kernel::sync::{new_mutex, rcu, Mutex, MutexGuard};
use tinkey_abi::MAX_REVOKED;
use tinkey_core::key::Fingerprint;

/// Fingerprints in rising order, each as a big-endian number.
pub(crate) struct Sorted(KVVec<u128>);

impl Sorted {
    /// Takes `count` fingerprints from `next`, which must give them in rising order. Sleeps.
    pub(crate) fn collect(
        count: usize,
        mut next: impl FnMut() -> Result<Fingerprint>,
    ) -> Result<Self> {
        if count > MAX_REVOKED {
            return Err(ENOSPC);
        }
        let mut keys = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            let key = u128::from_be_bytes(next()?);
            if keys.last().is_some_and(|&last| last >= key) {
                return Err(EINVAL);
            }
            keys.push(key, GFP_KERNEL)?;
            shims::tinkey_cond_resched();
        }
        Ok(Self(keys))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Fingerprint> + '_ {
        self.0.iter().map(|key| key.to_be_bytes())
    }

    fn union<'a>(mut left: &'a [u128], mut right: &'a [u128]) -> Result<Self> {
        let mut keys = KVVec::with_capacity(MAX_REVOKED.min(left.len() + right.len()), GFP_KERNEL)?;
        while let Some(&least) = [left.first(), right.first()].into_iter().flatten().min() {
            if keys.len() == MAX_REVOKED {
                return Err(ENOSPC);
            }
            keys.push(least, GFP_KERNEL)?;
            [left, right] = [left, right].map(|keys| keys.strip_prefix(&[least]).unwrap_or(keys));
            shims::tinkey_cond_resched();
        }
        Ok(Self(keys))
    }
}

/// # Invariants
///
/// `list` is null, or came from a [`KBox`] that this value owns. It changes only under `turn`, and
/// what it pointed to is freed only after a grace period.
#[pin_data(PinnedDrop)]
pub(crate) struct Revoked {
    #[pin]
    turn: Mutex<()>,
    list: AtomicPtr<Sorted>,
}

impl Revoked {
    pub(crate) fn new() -> Result<Pin<KBox<Self>>> {
        let revoked = pin_init!(Self { turn <- new_mutex!(()), list: AtomicPtr::new(null_mut()) });
        KBox::pin_init(revoked, GFP_KERNEL)
    }

    /// Calls `key` only if some key is revoked. It must not sleep.
    pub(crate) fn contains(&self, key: impl FnOnce() -> Fingerprint) -> bool {
        self.read(|keys| {
            !keys.is_empty() && keys.binary_search(&u128::from_be_bytes(key())).is_ok()
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.read(<[u128]>::len)
    }

    fn read<T>(&self, look: impl FnOnce(&[u128]) -> T) -> T {
        let _reading = rcu::read_lock();
        // SAFETY: No grace period can end before this function does.
        look(unsafe { self.keys() })
    }

    /// # Safety
    ///
    /// For as long as it uses the result, the caller holds `turn` or RCU's read lock.
    unsafe fn keys(&self) -> &[u128] {
        // SAFETY: By the invariant, either of the two keeps the list from being freed.
        unsafe { self.list.load(Acquire).as_ref() }.map_or(&[], |list| &list.0)
    }

    /// Sleeps until no other task is changing the list. The keeper's mutex is taken after this one.
    pub(crate) fn edit(&self) -> Editor<'_> {
        Editor { revoked: self, _turn: self.turn.lock() }
    }
}

#[pinned_drop]
impl PinnedDrop for Revoked {
    fn drop(self: Pin<&mut Self>) {
        self.edit().clear();
    }
}

/// The right to change the list. Its methods sleep.
pub(crate) struct Editor<'a> {
    revoked: &'a Revoked,
    _turn: MutexGuard<'a, ()>,
}

impl Editor<'_> {
    /// Adds all of `more`, or none.
    pub(crate) fn add(&mut self, more: &Sorted) -> Result {
        if !more.0.is_empty() {
            // SAFETY: This holds `turn`.
            let all = Sorted::union(unsafe { self.revoked.keys() }, &more.0)?;
            self.replace(Some(KBox::new(all, GFP_KERNEL)?));
        }
        Ok(())
    }

    /// Takes out of `keys` those that are on the list already.
    pub(crate) fn keep_new(&self, keys: &mut Sorted) {
        keys.0.retain(|key| {
            shims::tinkey_cond_resched();
            !self.revoked.contains(|| key.to_be_bytes())
        });
    }

    pub(crate) fn clear(&mut self) {
        self.replace(None);
    }

    fn replace(&mut self, list: Option<KBox<Sorted>>) {
        let old = self.revoked.list.swap(list.map_or(null_mut(), KBox::into_raw), AcqRel);
        if !old.is_null() {
            shims::tinkey_synchronize_rcu();
            // SAFETY: It came from a `KBox`, and every reader that saw it has ended.
            drop(unsafe { KBox::from_raw(old) });
        }
    }
}

#[kunit_tests(tinkey_revoked)]
mod tests {
    use super::*;

    fn sorted(keys: impl Iterator<Item = u128> + Clone) -> Result<Sorted> {
        let mut fingerprints = keys.clone().map(u128::to_be_bytes);
        Sorted::collect(keys.count(), || fingerprints.next().ok_or(EIO))
    }

    #[test]
    fn the_list_is_the_union_of_all_that_was_added() -> Result {
        let revoked = Revoked::new()?;
        revoked.edit().add(&sorted((0..60).step_by(2))?)?;
        revoked.edit().add(&sorted((0..60).step_by(3))?)?;
        let has = |key: u128| revoked.contains(|| key.to_be_bytes());
        assert!((0..60).all(|key| has(key) == (key % 2 == 0 || key % 3 == 0)));
        assert_eq!(revoked.count(), 40);
        revoked.edit().clear();
        assert!(!has(0));
        Ok(())
    }

    #[test]
    fn keys_out_of_order_are_refused() {
        assert_eq!(sorted([1, 3, 2].into_iter()).err(), Some(EINVAL));
        assert_eq!(sorted([1, 1].into_iter()).err(), Some(EINVAL));
    }
}
