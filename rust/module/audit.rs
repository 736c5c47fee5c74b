// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sends events to the kernel's audit system and to the tracepoint.
//!
//! An event names an action, a key and an outcome. It never holds an input or a result.

use crate::error::errno;
use crate::shims;
use core::ptr;
use kernel::prelude::*;
use tinkey_core::key::Fingerprint;
use tinkey_core::{Error as Failure, REFUSALS};

/// Something that the current task has done, or tried to do.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub(crate) action: &'static str,
    pub(crate) key: Option<Fingerprint>,
    pub(crate) outcome: Result,
}

/// What the audit system gets of an event. The tracepoint gets every one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// A record, which says how many of this user's events went without one before it.
    Record {
        suppressed: u32,
    },
    Suppress,
}

impl Event {
    /// The module has locked the device unasked.
    pub(crate) fn record_own_lock() {
        Self { action: "lock", key: None, outcome: Ok(()) }
            .record(Verdict::Record { suppressed: 0 });
    }

    /// Sleeps while the audit system's queue is full.
    pub(crate) fn record(&self, verdict: Verdict) {
        let reason = self.outcome.err().map_or("?", |error| rule(error).unwrap_or("error"));
        let event = shims::Event {
            op: self.action.as_ptr(),
            op_len: self.action.len(),
            reason: reason.as_ptr(),
            reason_len: reason.len(),
            fingerprint: self.key.as_ref().map_or(ptr::null(), |key| key.as_ptr()),
            error: self.outcome.err().map_or(0, |error| -error.to_errno()),
        };
        let (to_audit, suppressed) = match verdict {
            Verdict::Record { suppressed } => (true, suppressed),
            Verdict::Suppress => (false, 0),
        };
        // SAFETY: The pointers are to the strings and the fingerprint above.
        unsafe { shims::tinkey_record(&event, to_audit, suppressed) };
    }
}

/// The name of the rule that gives this error, if it is a refusal.
pub(crate) fn rule(error: Error) -> Option<&'static str> {
    match error {
        EPERM => Some("privilege"),
        _ if error == errno(Failure::NoMessage) => Some("padding"),
        _ => REFUSALS.iter().find(|&&(failure, _)| errno(failure) == error).map(|&(_, name)| name),
    }
}
