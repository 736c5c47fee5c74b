//! The lock on the library's state, in a process that forks and exits.
//!
//! Nothing here has a destructor, so calls from exit handlers find all as it was.

#![allow(unsafe_code)]

use crate::library::Library;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

type Guard = MutexGuard<'static, Option<Library>>;

static LIBRARY: Mutex<Option<Library>> = Mutex::new(None);

thread_local! {
    /// A thread holds the lock across its `fork`. Otherwise the child could inherit a lock whose
    /// owner it does not have, over a change that is half made.
    static HELD_FOR_FORK: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
}

/// The library's state, which is `None` unless it is initialized.
pub fn lock() -> Locked {
    // The program's own fork handler may call in while ours holds the lock.
    let held = HELD_FOR_FORK.take();
    Locked { is_held_for_fork: held.is_some(), guard: held.unwrap_or_else(take_lock) }
}

fn take_lock() -> ManuallyDrop<Guard> {
    ManuallyDrop::new(LIBRARY.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The lock on the library's state. One that is held for a fork goes back to being so.
pub struct Locked {
    guard: ManuallyDrop<Guard>,
    is_held_for_fork: bool,
}

impl Deref for Locked {
    type Target = Option<Library>;

    fn deref(&self) -> &Self::Target {
        &self.guard
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.guard
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let guard = unsafe { ManuallyDrop::take(&mut self.guard) };
        if self.is_held_for_fork {
            HELD_FOR_FORK.set(Some(ManuallyDrop::new(guard)));
        }
    }
}

/// Installs the fork handlers, once. glibc removes them when the library is unloaded.
pub fn watch_forks() {
    extern "C" fn before() {
        HELD_FOR_FORK.set(Some(take_lock()));
    }
    extern "C" fn after() {
        drop(HELD_FOR_FORK.take().map(ManuallyDrop::into_inner));
    }
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if !INSTALLED.swap(true, Ordering::Relaxed) {
        // SAFETY: the handlers are safe functions that do not unwind.
        unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
    }
}
